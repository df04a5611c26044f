"""The waiting units in their order, and the running pods by queue and by when they end."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Any, Protocol, TypeVar

from muster.framework.demands import Demands
from muster.framework.endings import Endings, Needs, Room
from muster.framework.nodes import Counts
from muster.framework.placement import Placement
from muster.framework.units import Tier, Unit

D = TypeVar("D", bound=Hashable)

__all__ = ["Ends", "Line", "Needs", "Room", "Running", "Waiting"]


class Line(Protocol):
    """Within a lane: by precedence, priority, admitted work and age. Gated units are not in line."""

    def heads(self, lane: str) -> Sequence[Unit]:
        """The first unit of each LocalQueue of the lane, in order."""

    def first(self, lane: str, wanted: Callable[[Unit], bool]) -> Unit | None:
        """The first wanted unit of the lane."""

    def counts(self, lane: str) -> Mapping[str, int]:
        """How many wait, by the LocalQueue's `namespace/name`."""

    def position(self, key: str) -> int | None:
        """A unit's place in its lane, from 1."""

    def in_namespace(self, namespace: str) -> Collection[Unit]:
        """Gated units too."""

    def tier(self, unit: Unit) -> Tier: ...

    def starving(self, wanted: Callable[[Unit], bool], lane: str | None = None) -> Unit | None:
        """The first wanted unit that failed and has waited `gangs.reserveAfterSeconds`.

        Of units that failed alike, only the first is considered, and the first with no hold.
        """


class Ends(IntEnum):
    """How sure a pod's end is."""

    ON_TIME = 0
    SOME_TIME = 1
    # A service: only its owner can end it.
    IF_STOPPED = 2
    # A DaemonSet's or static pod, or held room.
    NEVER = 3


class Running(Protocol):
    """The placements as they really are: what-ifs do not show here."""

    @property
    def floor(self) -> float:
        """No pod of this scheduler that is under no quota has run with a lower priority. It is cheap.

        Scavengers do not count.
        """

    async def catch_up(self) -> None:
        """Await this before other reads, of which the first could take a second."""

    def of(self, lane: str) -> Sequence[Placement]:
        """This scheduler's pods in a lane."""

    def all(self) -> Sequence[Placement]:
        """Those of every scheduler and of holds too."""

    def lowest(self, lane: str) -> float:
        """The lowest priority among those, or infinity."""

    def end(self, placement: Placement) -> tuple[Ends, float | None]:
        """A scavenger, like a pod that is leaving, ends now."""

    def endings(
        self, names: Iterable[str], without: Iterable[Placement] = (), held: Mapping[Placement, float] = {}
    ) -> Endings:
        """For these resources. `held` gives the ends of held placements, which otherwise have none."""

    def copies(self, needs: Needs, without: Iterable[Placement] = ()) -> Counts:
        """By row, how many such pods would fit without these, scavengers and the pods that are leaving."""

    def share(self, requests: Mapping[str, float]) -> float:
        """Their share of the cluster, summed over resources."""

    def rooms(self, needs: Needs, without: Iterable[Placement] = ()) -> list[Room]:
        """The room now, and then with the pods of each `Ends` gone in turn, up to services."""


class Waiting(Protocol[D]):
    """The units that one plugin has refused."""

    @property
    def demands(self) -> Demands[D]: ...

    def untried(self, demand: D) -> Iterable[Unit]:
        """Of each equivalence class not tried since the plugin's last hint: its first, and its shortest."""

    def tried(self, demand: D) -> Iterable[Unit]:
        """Of each equivalence class that has failed since the plugin's last hint, its first."""

    def cause(self, unit: Unit) -> Hashable:
        """Equal for units that failed alike. Past usage alone may keep them in different classes."""

    def best_rank(self, demand: D) -> Any:
        """No unit that waits on this demand, tried or not, has a lower rank."""

    def rank(self, unit: Unit) -> Any:
        """Orders the units of a lane, and those of lanes with equal shares."""
