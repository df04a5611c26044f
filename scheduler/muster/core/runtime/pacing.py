"""How often waiting pods, Jobs and groups are told why they wait, however often they are tried."""

from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

from muster.core.runtime.timers import Timer, Timers
from muster.model.job_report import JOB_REPORT
from muster.model.objects import AnyKind


class _Rate(NamedTuple):
    """A token bucket. Its whole state is the time at which it will be full again."""

    burst: int
    seconds: float

    def due(self, full_at: float) -> float:
        return full_at - (self.burst - 1) * self.seconds

    def spend(self, full_at: float, now: float) -> float:
        return max(full_at, now) + self.seconds


# For each object. Only a reason that flaps uses up its burst.
_REASONS = _Rate(8, 30)
_REWORDINGS = _Rate(3, 30)
# For the whole cluster.
_ALL_REWORDINGS = _Rate(20, 1)
# A JobReport speaks for a whole namespace, so these have so many turns for each of another kind's.
_REPORT_TURNS = 3


class Pacer:
    """The budget for rewordings. Kinds take turns, so that a backlog of pods cannot starve the groups."""

    def __init__(self, timers: Timers) -> None:
        self.timers = timers
        self._lines: OrderedDict[AnyKind, OrderedDict[Pace, Callable[[], object]]] = OrderedDict()
        self._full_at = 0.0
        self._reports_in_a_row = 0
        self._timer: Timer | None = None

    def __len__(self) -> int:
        return sum(map(len, self._lines.values()))

    def pace(self, kind: AnyKind) -> "Pace":
        return Pace(self, kind)

    def join(self, pace: "Pace", again: Callable[[], object]) -> None:
        if self._lines or _ALL_REWORDINGS.due(self._full_at) > self.timers.now():
            self._lines.setdefault(pace.kind, OrderedDict())[pace] = again
            self._set_timer()
        else:
            self._grant(pace)

    def leave(self, pace: "Pace") -> None:
        if self._lines and (line := self._lines.get(pace.kind)) and line.pop(pace, None) and not line:
            del self._lines[pace.kind]

    def _grant(self, pace: "Pace") -> None:
        self._full_at = _ALL_REWORDINGS.spend(self._full_at, self.timers.now())
        pace.grant_rewording()

    def _set_timer(self) -> None:
        if self._lines and self._timer is None:
            self._timer = self.timers.at(_ALL_REWORDINGS.due(self._full_at), self._serve)

    def _serve(self) -> None:
        self._timer = None
        if self._lines and _ALL_REWORDINGS.due(self._full_at) <= self.timers.now():
            if JOB_REPORT in self._lines:
                self._lines.move_to_end(JOB_REPORT, last=self._reports_in_a_row >= _REPORT_TURNS)
            kind, line = self._lines.popitem(last=False)
            self._reports_in_a_row = self._reports_in_a_row + 1 if kind is JOB_REPORT else 0
            pace, again = line.popitem(last=False)
            if line:
                self._lines[kind] = line
            self._grant(pace)
            again()
        self._set_timer()


class Pace:
    """`muster.framework.Pace` documents it."""

    __slots__ = ("_granted", "_pacer", "_reasons_full_at", "_rewordings_full_at", "_timer", "kind")

    def __init__(self, pacer: Pacer, kind: AnyKind) -> None:
        self._pacer = pacer
        self.kind = kind
        self._reasons_full_at = self._rewordings_full_at = 0.0
        # Kept until `done`, so that a write that fails does not queue again.
        self._granted = False
        self._timer: Timer | None = None

    def allows(self, again: Callable[[], object], *, new_reason: bool) -> bool:
        if self._granted:
            return True
        timers = self._pacer.timers
        now = timers.now()
        due = _REASONS.due(self._reasons_full_at) if new_reason else _REWORDINGS.due(self._rewordings_full_at)
        # One pace serves all JobReports, which keep limits of their own.
        if due > now and self.kind is not JOB_REPORT:
            self.done()
            self._timer = timers.at(due, again)
        elif new_reason:
            self.done()
            self._reasons_full_at, self._granted = _REASONS.spend(self._reasons_full_at, now), True
        else:
            self._pacer.join(self, again)
        return self._granted

    def grant_rewording(self) -> None:
        self._rewordings_full_at = _REWORDINGS.spend(self._rewordings_full_at, self._pacer.timers.now())
        self._granted = True

    def done(self) -> None:
        self._pacer.leave(self)
        self._pacer.timers.cancel(self._timer)
        self._granted, self._timer = False, None
