"""A unit's place in the queue."""

from enum import Enum
from typing import TYPE_CHECKING

from muster.core.timers import Timer
from muster.framework.units import Failure, Unit

if TYPE_CHECKING:
    from muster.core.pool import Cohort


class State(Enum):
    GATED = "gated"
    ACTIVE = "active"
    BACKOFF = "backoff"
    UNSCHEDULABLE = "unschedulable"
    IN_FLIGHT = "in_flight"
    COMMITTING = "committing"
    GONE = "gone"


class Entry:
    __slots__ = (
        "attempts", "backoff_until", "cohort", "entered", "errors", "failure", "outdated", "rank", "serial",
        "state", "timer", "unit",
    )  # fmt: skip

    # Set each time that it is queued.
    rank: "Rank"

    def __init__(self, unit: Unit, serial: int, now: float) -> None:
        self.unit = unit
        self.serial = serial
        self.entered = now
        self.state = State.GONE
        self.attempts = 0
        # Errors in a row. After one, the backoff is always served in full.
        self.errors = 0
        self.backoff_until = 0.0
        self.timer: Timer | None = None
        self.failure: Failure | None = None
        # The cohort that it is in, or that it was woken from and still answers for.
        self.cohort: Cohort | None = None
        # The unit changed, or was woken, while it was in flight.
        self.outdated = False

    def ranked(self) -> "Rank":
        """Higher priority first, then older. The serial is unique, so entries are never compared."""
        standing = self.unit.standing
        return -standing.priority, standing.since, self.serial, self


Rank = tuple[int, float, int, Entry]
