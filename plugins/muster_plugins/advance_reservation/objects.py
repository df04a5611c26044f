"""The Reservation kind, and the rule for who may be on its nodes."""

import math
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from muster.framework import Fields, Kind, Mask, Nodes, Object, Pod, QueueInfo, Selector, timestamp

# A scavenger gets at most 25 s of its grace period, and the calls that stop it take some more.
_MOST_GRACE_SECONDS, _MARGIN_SECONDS = 25, 5
# The last second that a timestamp can show.
_LATEST = 253402300799


class ReservationSpec(Fields, frozen=True):
    node_selector: dict[str, str] = {}
    # As text, so that a bad time can be reported on the object.
    start: str | None = None
    end: str | None = None
    cluster_queues: tuple[str, ...] = ()
    notice_seconds: int = 24 * 3600
    evict: bool = False


class Reservation(Object, frozen=True):
    spec: ReservationSpec = ReservationSpec()
    status: dict[str, Any] = {}


RESERVATION = Kind(
    "muster.dev/v1alpha1", "Reservation", "reservations", Reservation, namespaced=False, optional=True
)


class BadTimes(ValueError):
    pass


@dataclass(slots=True)
class Window:
    """A Reservation whose times make sense."""

    name: str
    spec: ReservationSpec
    start: float
    end: float
    _mask: tuple[tuple[int, int], Mask] | None = None

    @staticmethod
    def of(reservation: Reservation) -> "Window":
        spec = reservation.spec
        if spec.start is None and spec.end is None:
            raise BadTimes("it needs a start or an end")
        start = reservation.metadata.created if spec.start is None else _seconds("start", spec.start)
        end = math.inf if spec.end is None else _seconds("end", spec.end)
        if end <= start:
            raise BadTimes(f"its end, {timestamp(end)}, is not after its start, {timestamp(start)}")
        if spec.notice_seconds < 0:
            raise BadTimes("noticeSeconds is negative")
        return Window(reservation.metadata.name, spec, start, end)

    @property
    def notice(self) -> float:
        return self.start - self.spec.notice_seconds

    @property
    def times(self) -> str:
        return f"from {timestamp(self.start)}" + (f" to {timestamp(self.end)}" if self.end < math.inf else "")

    def nodes(self, nodes: Nodes) -> Mask:
        version = nodes.revision, nodes.size
        if self._mask is None or self._mask[0] != version:
            self._mask = version, nodes.matching(Selector.of(self.spec.node_selector))
        return self._mask[1]

    def welcomes(self, pod: Pod, standing: QueueInfo) -> bool:
        """Whether the pod may be there at any time."""
        owner = pod.shape.owner
        of_the_node = owner is not None and owner.kind in ("DaemonSet", "Node")
        return of_the_node or (bool(standing.lane) and standing.lane in self.spec.cluster_queues)

    def ends_first(self, standing: QueueInfo, now: float) -> bool:
        began = now if standing.started is None else standing.started
        return standing.run_seconds is not None and now < self.start >= began + standing.run_seconds

    def leave_by(self, scavenger: Pod) -> float:
        grace = scavenger.shape.spec.termination_grace_period_seconds
        return self.start - min(grace, _MOST_GRACE_SECONDS) - _MARGIN_SECONDS

    def bars(self, pod: Pod, standing: QueueInfo, now: float) -> bool:
        """Whether the pod may not start on its nodes. In a forecast, `started` is yet to come."""
        now = max(now, standing.started or 0)
        if now >= self.end or self.welcomes(pod, standing) or self.ends_first(standing, now):
            return False
        if standing.scavenger:
            return now >= self.leave_by(pod)
        return standing.run_seconds is not None or now >= self.notice


def _seconds(field: str, text: str) -> float:
    try:
        moment = datetime.fromisoformat(text.upper())
        if moment.tzinfo is not None and 0 <= moment.timestamp() <= _LATEST:
            return moment.timestamp()
    except (ValueError, OverflowError):
        pass
    raise BadTimes(f"its {field}, {text[:40]!r}, is not a time such as 2027-03-01T08:00:00Z")
