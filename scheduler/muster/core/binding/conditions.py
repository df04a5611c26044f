"""Tells waiting pods why they wait: the PodScheduled condition, its event, and the nominated node."""

from collections import OrderedDict
from collections.abc import Iterable
from functools import partial
from typing import Any

from muster.core.runtime.faults import log
from muster.core.runtime.outbox import Note, Outbox, Outgoing
from muster.core.runtime.pacing import Pace
from muster.core.runtime.timers import Timers
from muster.core.state.owners import Owners
from muster.core.state.placements import Placements
from muster.framework.events import HoldChanged
from muster.framework.units import Failure, Unit
from muster.model.calls import STRATEGIC_PATCH, Call, Reply
from muster.model.kinds import POD
from muster.model.objects import timestamp
from muster.model.pod import Pod
from muster.model.reasons import is_new_reason

# The API server sets this reason itself, when it creates a gated pod.
_GATED = "SchedulingGated"
_MAX_MESSAGE = 4096


class _Notice:
    __slots__ = ("busy", "message", "pace", "reason", "sent_version")

    def __init__(self, pace: Pace) -> None:
        self.pace = pace
        self.reason = self.message = ""
        # Queued, on the wire or waiting for a timer.
        self.busy = False
        # Until the watch shows a later version than this, the last write's effect is not known.
        self.sent_version: str | None = None


class Conditions:
    def __init__(
        self, pods: dict[str, Pod], cache: Placements, owners: Owners, outbox: Outbox, timers: Timers
    ) -> None:
        self._owners = owners
        self._pods = pods
        self._cache = cache
        self._outbox = outbox
        self._timers = timers
        self.notices: dict[str, _Notice] = {}
        self._nominated: dict[str, str] = {}
        self._due: OrderedDict[str, None] = OrderedDict()

    def show(self, pods: Iterable[Pod], reason: str, message: str, *, after: float = 0) -> None:
        for pod in pods:
            if pod.uid in self._pods:
                if (notice := self.notices.get(pod.uid)) is None:
                    notice = self.notices[pod.uid] = _Notice(self._outbox.pacer.pace(POD))
                notice.reason, notice.message = reason, message[:_MAX_MESSAGE]
                if after and not notice.busy:
                    notice.busy = True
                    self._timers.at(self._timers.now() + after, partial(self._retry, pod.uid, notice))
                self.review(pod.uid)

    def forget(self, uid: str) -> None:
        if notice := self.notices.pop(uid, None):
            notice.pace.done()
        self._due.pop(uid, None)

    def hold_changed(self, event: HoldChanged) -> None:
        old = event.old.placements if event.old and event.old.nominate else ()
        new = event.new.placements if event.new and event.new.nominate else ()
        for placement in old:
            self._nominated.pop(placement.pod.uid, None)
        self._nominated.update((placement.pod.uid, placement.node) for placement in new)
        for placement in (*old, *new):
            self.review(placement.pod.uid)

    def review(self, uid: str) -> None:
        notice = self.notices.get(uid)
        if notice is not None and not notice.busy:
            notice.busy = True
            self._due[uid] = None

    def next_write(self) -> Outgoing | None:
        while self._due:
            uid, _ = self._due.popitem(last=False)
            notice, pod = self.notices.get(uid), self._pods.get(uid)
            if notice is None or pod is None:
                continue
            notice.busy = False
            if (
                pod.node
                or pod.deleting
                or uid in self._cache.by_uid
                or pod.resource_version == notice.sent_version
            ):
                continue
            if (outgoing := self._write(pod, notice)) is not None:
                return outgoing
        return None

    def _write(self, pod: Pod, notice: _Notice) -> Outgoing | None:
        now = self._timers.now()
        shown = pod.unscheduled
        new_reason = shown is None or is_new_reason(shown.reason, notice.reason)
        same = shown is not None and (shown.reason, shown.message) == (notice.reason, notice.message)
        news = notice.reason != _GATED and not same
        status: dict[str, Any] = {}
        nominated = self._nominated.get(pod.uid, "")
        if nominated != pod.nominated_node:
            status["nominatedNodeName"] = nominated or None
        elif not news:
            notice.pace.done()
            return None
        elif not notice.pace.allows(partial(self.review, pod.uid), new_reason=new_reason):
            return None
        if news:
            status["conditions"] = [condition(pod, notice.reason, notice.message, now)]
        notice.busy, notice.sent_version = True, pod.resource_version
        message = notice.message if news else ""
        call = status_patch(pod, status)
        if inherited := self._owners.unstored(pod):
            call.body["metadata"]["annotations"] = inherited
        return call, lambda reply: self._written(pod, notice, message, reply)

    def _written(self, pod: Pod, notice: _Notice, message: str, reply: Reply) -> None:
        now = self._timers.now()
        notice.busy = False
        if reply.ok:
            notice.pace.done()
            if message:
                scheduler = pod.shape.spec.scheduler_name
                about = POD, pod.namespace, pod.name, pod.uid
                self._outbox.record(
                    Note(now, *about, "FailedScheduling", "Scheduling", message, True, scheduler)
                )
        elif reply.status not in (404, 409):
            log.warning("cannot write a pod's status", extra={"pod": pod.key, "cause": reply.message})
            notice.busy, notice.sent_version = True, None
            self._timers.at(now + (1 if reply.uncertain else 10), lambda: self._retry(pod.uid, notice))
            return
        self.review(pod.uid)

    def _retry(self, uid: str, notice: _Notice) -> None:
        notice.busy = False
        self.review(uid)


def pod_message(unit: Unit, failure: Failure) -> str:
    """A gang's counts move with every pod that comes or goes, so only its PodGroup shows them."""
    if failure.need == 1 or not (unit.pod_sets and failure.refusals):
        return failure.message
    causes = ", ".join(sorted({rejection.message for _, rejection in failure.refusals}))
    return f"its pod group does not fit: {causes}."


def condition(pod: Pod, reason: str, message: str, now: float) -> dict[str, str]:
    fields = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
    return fields if pod.unscheduled else {**fields, "lastTransitionTime": timestamp(now)}


def status_patch(pod: Pod, status: dict[str, Any]) -> Call:
    """It applies to this version of the pod alone, so it can never land on a pod that is bound since."""
    body = {"metadata": {"resourceVersion": pod.resource_version}, "status": status}
    return Call("PATCH", POD, pod.namespace, pod.name, "status", body, STRATEGIC_PATCH)
