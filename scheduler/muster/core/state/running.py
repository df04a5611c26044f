"""Every placement as an entry in numpy arrays, for the searches that look at all running pods at once."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from muster.core.runtime.tasks import Tasks
from muster.core.runtime.timers import Clock
from muster.core.state.placements import Placements
from muster.framework.endings import Endings
from muster.framework.events import Event, PlacementChanged
from muster.framework.nodes import Counts, Mask
from muster.framework.occupancy import Occupancy
from muster.framework.placement import Placement
from muster.framework.units import QueueInfo
from muster.framework.views import Ends, Needs, Room
from muster.model.pod import Pod

PODS = "pods"
Array = NDArray[Any]

_PER_TURN = 4096
_LEAST_SIZE = 1e-12
# From here on floats round, so taking an amount off again would not undo adding it.
_EXACT = 2**53
# The lane of held room, of other schedulers' pods and of unused slots.
_NO_LANE = 0
_COLUMNS = {
    "row": np.intp,
    "lane": np.intp,
    "priority": float,
    # An index into `Running.grades`.
    "grade": np.intp,
    "created": float,
    "started": float,
    "ends": np.int8,
    # The declared end: infinity if there is none, and minus infinity for a scavenger.
    "until": float,
}


class Running:
    """Implements `muster.framework.views.Running`. Changes are only noted until someone reads."""

    def __init__(
        self,
        cache: Placements,
        names: Collection[str],
        tasks: Tasks,
        now: Clock,
        standing: Callable[[Pod], QueueInfo],
    ) -> None:
        self._cache = cache
        self._nodes = cache.nodes
        self._names = names
        self._tasks = tasks
        self._now = now
        self.standing = standing
        # By UID, when each pod that is on its way out should be gone.
        self.due: dict[str, float] = {}
        # By slot. An unused slot asks for nothing.
        self.placements: list[Placement | None] = []
        self._readers: WeakSet[object] = WeakSet()
        self.columns: dict[str, Array] = {name: np.zeros(0, dtype) for name, dtype in _COLUMNS.items()}
        self.slots: dict[Placement, int] = {}
        self._requests: dict[str, Array] = {}
        # Kept up from the first time that they are read: `sizes` by slot, and what is in use by row.
        self._sizes: Array | None = None
        self._used: Room = {}
        self._unused: list[int] = []
        self._lanes: dict[str, int] = {}
        # Each lane and priority that has been seen. The first stands for pods on their way out.
        self.grades: list[tuple[str, float]] = [("", -math.inf)]
        self._grade_of: dict[tuple[str, float], int] = {}
        # Not entered yet: those that this process placed, whose priority it has given to `expect`; others.
        self._placed: dict[Placement, None] = {}
        self._found: dict[Placement, None] = {}
        self._floor = math.inf
        # By lane, until the next change.
        self._lowest: Array | None = None
        self._offered: Room = {}
        self._capacity: dict[str, float] = {}
        self._revision = -1

    def observe(self, event: Event) -> None:
        assert type(event) is PlacementChanged
        if (old := event.old) is not None:
            self._strike(old)
        if (new := event.new) is not None:
            # Whoever heard of a sibling's placement may have had this one reviewed already.
            self._strike(new)
            (self._found if new.pod.node else self._placed)[new] = None

    def validate(self) -> None:
        assert len(self.slots) + len(self._unused) == len(self.placements), "a running pod's slot has leaked"
        for name, used in self._used.items():
            recount = self.by_row(name, slice(None))[: len(used)]
            assert np.array_equal(used, recount), f"the {name} in use differs from a recount"
        if self._sizes is not None:
            slots = list(self.slots.values())
            assert np.array_equal(self._sizes[slots], self._all_sizes()[slots]), "a pod's size is outdated"

    def expect(self, standing: QueueInfo) -> None:
        if not standing.lane and standing.priority < self._floor and not standing.scavenger:
            self._floor = standing.priority

    def review(self, placement: Placement | None) -> None:
        """Its standing or start time may have changed."""
        if placement is not None:
            self._strike(placement)
            self._found[placement] = None

    @property
    def floor(self) -> float:
        if self._found:
            self._enter(self._found)
        return self._floor

    async def catch_up(self) -> None:
        for pending in (self._found, self._placed):
            while len(pending) > _PER_TURN:
                self._enter(pending, _PER_TURN)
                await self._tasks.sleep(0)

    def leaving(self, pod: Pod) -> bool:
        return pod.uid in self.due and self.due[pod.uid] > self._now()

    def leaving_slots(self) -> list[int]:
        self._fold()
        now, by_uid = self._now(), self._cache.by_uid
        return [self.slots[by_uid[uid]] for uid, due in self.due.items() if due > now and uid in by_uid]

    def below(self, priorities: Mapping[str, float]) -> Mask:
        """By slot: the pods of these lanes that are below their lane's priority."""
        self._fold()
        bounds = np.full(len(self._lanes) + 1, -np.inf)
        for lane, priority in priorities.items():
            if lane in self._lanes:
                bounds[self._lanes[lane]] = priority
        return self.columns["priority"] < bounds[self.columns["lane"]]

    def placements_for(self, reader: object) -> Sequence[Placement | None]:
        """By slot, as they are now. The list is copied only if it must change while the reader lives."""
        self._readers.add(reader)
        return self.placements

    def lane_names(self) -> list[str]:
        """By the code in the column `lane`."""
        return ["", *self._lanes]

    def of(self, lane: str) -> list[Placement]:
        slots = np.flatnonzero(self.below({lane: math.inf})).tolist()
        return [placement for slot in slots if (placement := self.placements[slot])]

    def all(self) -> list[Placement]:
        return [*self.slots, *self._found, *self._placed]

    def lowest(self, lane: str) -> float:
        self._fold()
        if self._lowest is None:
            self._lowest = np.full(len(self._lanes) + 1, math.inf)
            np.minimum.at(self._lowest, self.columns["lane"], self.columns["priority"])
        return float(self._lowest[self._lanes[lane]]) if lane in self._lanes else math.inf

    def end(self, placement: Placement) -> tuple[Ends, float | None]:
        if not placement.held_for and self.leaving(placement.pod):
            return Ends.ON_TIME, self._now()
        slot = self.slots.get(placement)
        if slot is not None and placement.pod.started and math.isfinite(until := self.columns["until"][slot]):
            return Ends.ON_TIME, float(until)
        return self._end(placement, None if placement.held_for else self.standing(placement.pod))

    def endings(
        self, names: Iterable[str], without: Iterable[Placement] = (), held: Mapping[Placement, float] = {}
    ) -> Endings:
        without, leaving = list(without), self.leaving_slots()
        times = self.columns["until"].copy()
        times[leaving] = -np.inf
        times[self.slots_of(held)] = list(held.values())
        times[self.slots_of(without)] = np.inf
        free, slots = self.free(names, without), np.flatnonzero(times < np.inf)
        requests = {name: self.requests(name)[slots] for name in free}
        return Endings(free, slots, self.columns["row"][slots], times[slots], requests, self.placements)

    def copies(self, needs: Needs, without: Iterable[Placement] = ()) -> Counts:
        return Occupancy.copies(self.endings(dict(needs), without).room_at(-math.inf), needs)

    def rooms(self, needs: Needs, without: Iterable[Placement] = ()) -> list[Room]:
        leaving = self.leaving_slots()
        ends = self.columns["ends"].copy()
        ends[leaving] = Ends.ON_TIME
        rooms = [self.free(dict(needs), without)]
        for level in (Ends.ON_TIME, Ends.SOME_TIME, Ends.IF_STOPPED):
            slots = np.flatnonzero(ends == level)
            rooms.append({name: room + self.by_row(name, slots) for name, room in rooms[-1].items()})
        return rooms

    def free(self, names: Iterable[str], without: Iterable[Placement] = ()) -> Room:
        gone, offered = self.slots_of(set(without)), self._offers()
        free = {name: offered.get(name, 0) - self._in_use(name) for name in names}
        return {name: room + self.by_row(name, gone) for name, room in free.items()} if len(gone) else free

    def slots_of(self, placements: Iterable[Placement]) -> Array:
        self._fold()
        return np.array([self.slots[placement] for placement in placements], np.intp)

    def by_row(self, name: str, slots: Any) -> Array:
        """What the pods in these slots take of a resource, on each row."""
        taken = np.bincount(self.columns["row"][slots], self.requests(name)[slots], self._nodes.size)
        return taken.astype(float, copy=False)

    def requests(self, name: str) -> Array:
        """By slot."""
        if name not in self._requests:
            if name not in self._offers():
                # No column is kept for it, since users can make up such names without end.
                return np.zeros(len(self.placements))
            self._requests[name] = np.array([taken(p.pod, name) if p else 0 for p in self.placements], float)
        return self._requests[name]

    def sizes(self, slots: Array) -> Array:
        """Each pod's share of the cluster, summed over resources. No pod counts as nothing."""
        self._offers()
        if self._sizes is None:
            self._sizes = self._all_sizes()
        sizes: Array = self._sizes[slots]
        return sizes

    def share(self, requests: Mapping[str, float]) -> float:
        self._offers()
        return sum(requests.get(name, 0) / total for name, total in self._capacity.items())

    def _all_sizes(self) -> Array:
        sizes = np.full(len(self.placements), _LEAST_SIZE)
        for name, total in self._capacity.items():
            sizes += self.requests(name) / total
        return sizes

    def _in_use(self, name: str) -> Array:
        used = self._used.get(name)
        if used is None or len(used) != self._nodes.size:
            used = self.by_row(name, slice(None))
            if name in self._requests:
                self._used[name] = used
        return used

    def _count(self, slot: int, row: int, sign: int) -> None:
        for name, used in list(self._used.items()):
            if row < len(used) and used[row] < _EXACT:
                used[row] += sign * self._requests[name][slot]
            else:
                del self._used[name]

    def _offers(self) -> Room:
        nodes = self._nodes
        if self._revision != nodes.revision:
            self._revision, self._offered, self._sizes = nodes.revision, {}, None
            # Nodes of one size share their mapping.
            rows: dict[int, tuple[Mapping[str, int], list[int]]] = {}
            for node in nodes:
                rows.setdefault(id(node.allocatable), (node.allocatable, []))[1].append(nodes.row(node.name))
            for allocatable, alike in rows.values():
                for name, amount in allocatable.items():
                    if amount:
                        self._offered.setdefault(name, np.zeros(nodes.size))[alike] = amount
            self._capacity = {name: float(row.sum()) for name, row in self._offered.items() if name != PODS}
        return self._offered

    def _end(self, placement: Placement, standing: QueueInfo | None) -> tuple[Ends, float | None]:
        shape = placement.pod.shape
        if standing is None or (shape.owner and shape.owner.kind in ("DaemonSet", "Node")):
            return Ends.NEVER, None
        if standing.scavenger and not placement.pod.deleting:
            return Ends.ON_TIME, self._now()
        if standing.run_seconds is not None and not placement.pod.deleting:
            started = self._now() if standing.started is None else standing.started
            return Ends.ON_TIME, started + standing.run_seconds
        return Ends.IF_STOPPED if shape.spec.restart_policy == "Always" else Ends.SOME_TIME, None

    def _fold(self) -> None:
        for pending in (self._found, self._placed):
            if pending:
                self._enter(pending)

    def _enter(self, pending: dict[Placement, None], most: int | None = None) -> None:
        self._before_change()
        columns = self.columns
        for placement in list(islice(pending, most)):
            pod, lane = placement.pod, _NO_LANE
            standing = None if placement.held_for else self.standing(pod)
            if not self._unused:
                self._grow()
            slot = self.slots[placement] = self._unused.pop()
            self.placements[slot] = placement
            del pending[placement]
            if standing and pod.shape.spec.scheduler_name in self._names and not pod.deleting:
                lane = self._lanes.setdefault(standing.lane, len(self._lanes) + 1)
                grade = standing.lane, float(standing.priority)
                if grade not in self._grade_of:
                    self._grade_of[grade] = len(self.grades)
                    self.grades.append(grade)
                columns["priority"][slot], columns["grade"][slot] = standing.priority, self._grade_of[grade]
                self.expect(standing)
            columns["row"][slot], columns["lane"][slot] = placement.row, lane
            columns["created"][slot] = pod.created
            columns["started"][slot] = math.inf if pod.started is None else pod.started
            columns["ends"][slot], until = self._end(placement, standing)
            yields = standing and standing.scavenger
            columns["until"][slot] = math.inf if until is None else -math.inf if yields else until
            for name, column in self._requests.items():
                column[slot] = taken(pod, name)
            self._count(slot, placement.row, 1)
            if self._sizes is not None:
                self._sizes[slot] = _LEAST_SIZE
                for name, total in self._capacity.items():
                    self._sizes[slot] += self._requests[name][slot] / total

    def _strike(self, placement: Placement) -> None:
        slot = self.slots.pop(placement, None)
        if slot is None:
            self._placed.pop(placement, None)
            self._found.pop(placement, None)
            return
        self._before_change()
        self.placements[slot] = None
        self._unused.append(slot)
        self.columns["lane"][slot], self.columns["until"][slot] = _NO_LANE, math.inf
        self._count(slot, self.columns["row"][slot], -1)
        for column in self._requests.values():
            column[slot] = 0

    def _before_change(self) -> None:
        self._lowest = None
        if self._readers:
            self.placements = self.placements.copy()
            self._readers.clear()

    def _grow(self) -> None:
        size = len(self.placements)
        extra = 16 + size // 8
        self.placements += [None] * extra
        self._sizes = None
        self._unused += reversed(range(size, size + extra))
        for arrays in (self.columns, self._requests):
            for name, column in arrays.items():
                arrays[name] = np.pad(column, (0, extra))
        self.columns["until"][size:] = math.inf


def taken(pod: Pod, name: str) -> int:
    return 1 if name == PODS else pod.shape.requests.get(name, 0)
