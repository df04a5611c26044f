"""Claims on future room and quota."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import Protocol

from muster.framework.placement import Placement
from muster.framework.units import QueueInfo, Unit, Usage


class Lending(Flag):
    """Who may use a hold beside its owner. Queues and ages are compared with `Hold.standing`."""

    NOBODY = 0
    HIGHER_PRIORITY = auto()
    HIGHER_IN_QUEUE = auto()
    # Work of its queue that is not behind it in line.
    AHEAD_IN_QUEUE = auto()
    OWN_QUEUE = auto()
    OTHER_QUEUES = auto()
    # Other queues, while they stay within their nominal quota.
    NOMINAL = auto()
    # Work whose declared run time ends by `Hold.start`.
    ENDS_IN_TIME = auto()
    # Work that is admitted, or for which pods are being stopped.
    ADMITTED = auto()
    SCAVENGERS = auto()


@dataclass(frozen=True, slots=True, eq=False)
class Hold:
    """A claim on future room. It charges every ledger, even where running pods still fill the node."""

    # If this is a unit's key, that unit may use the room, and the hold ends when it is placed or gone.
    owner: str
    placements: tuple[Placement, ...]
    rank: int
    expires: float
    # Why it is held, for people: "preemption", "move".
    purpose: str
    # Who else may use the room. By default, units whose priority is above `rank`, and that are in the queue
    # of `standing` if it names one. It must give alike answers for units with the same namespace and
    # standing, whatever their age. After a loan, an owner that is a unit is planned again; any other hold
    # shrinks by what was taken from its nodes.
    lends_to: Callable[[Unit], bool] | None = None
    # A controller's UID or a group's key. Its pods are steered into the room, and use it up.
    claim_key: str = ""
    # Which of the hold's placements such a unit takes. By default one for each pod.
    claim: "Callable[[Hold, Unit], Sequence[Placement]] | None" = None
    # Show the nodes in the pods' `status.nominatedNodeName`.
    nominate: bool = False
    # In place of `lends_to`. Unlike that rule, it lets the core treat waiters of different run times alike.
    lending: Lending | None = None
    # Its owner's.
    standing: QueueInfo | None = None
    # When its owner will need it, if that is known.
    start: float | None = None
    # In place of placements: quota of the owner's queue that others must leave unused. It is in no share.
    quota: Usage = field(default_factory=dict)
    # Of two waiters whose holds have turns, the earlier may use the later one's: once its own start has come,
    # or at any time if it `leads`.
    turn: float | None = None
    leads: bool = False
    # The nodes on which a unit that may not use the hold would still leave enough for its owner. It is told
    # whether a plan depends on the answer; if not, it may name too many.
    spare: Callable[[Unit, bool], Collection[str]] | None = None

    def lends(self, unit: Unit) -> bool:
        return self.lends_to(unit) if self.lends_to else unit.standing.priority > self.rank


class Timeline(Protocol):
    """All holds. `Cluster.hold` and `Cluster.release` put and end them."""

    @property
    def quota_holds(self) -> Mapping[str, Hold]:
        """By owner, those on quota alone. They are not in `Cluster.holds`."""

    def against(self, unit: Unit) -> Sequence[Hold]:
        """The holds on quota that the unit may not use."""

    def usable(self, unit: Unit) -> Sequence[Hold]:
        """The holds on nodes that the unit may use: its own, those that it claims, and those that lend."""

    def extend(self, hold: Hold) -> None:
        """Like `Cluster.hold`, but the owner also keeps what it has, and the later expiry."""

    def use_up(self, placements: Sequence[Placement]) -> None:
        """Stop holding these. A hold that is left with none ends."""
