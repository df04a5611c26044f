"""Each waiting gang's place in line, kept roughly true with few writes."""

from collections.abc import Callable

from muster.framework import Cluster
from muster_plugins.gang.group import Group

_PERIOD_SECONDS = 2
# Sorting a long queue is not free, so it is done less often.
_UNITS_PER_SECOND = 2000
_EXACT_PLACES = 10
_TOLERANCE = 0.2
_MOVES_PER_PASS = 20


class Line:
    def __init__(self, cluster: Cluster, moved: Callable[[Group], None]) -> None:
        self._cluster = cluster
        self._moved = moved
        self.waiting: dict[str, Group] = {}
        self._next_pass = 0.0
        self._marked = False
        self._queue = cluster.reconciler(self._count)

    def join(self, group: Group) -> None:
        if self.waiting.get(group.key) is not group:
            self.waiting[group.key] = group
            self.changed()

    def leave(self, group: Group) -> None:
        group.position = None
        self.waiting.pop(group.key, None)

    def changed(self) -> None:
        if not self._marked:
            self._marked = True
            self._queue.mark(None, self._next_pass - self._cluster.now())

    async def _count(self, _: None) -> None:
        self._marked = False
        moves, units = [], 0
        for lane in {group.lane for group in self.waiting.values()}:
            line = self._cluster.waiting(lane)
            units += len(line)
            for place, unit in enumerate(line, 1):
                group = self.waiting.get(unit.key)
                if group is not None and _differs(group.position, place):
                    moves.append((place, group))
        self._next_pass = self._cluster.now() + _PERIOD_SECONDS + units / _UNITS_PER_SECOND
        moves.sort(key=lambda move: move[0])
        for place, group in moves[:_MOVES_PER_PASS]:
            group.position = place
            self._moved(group)
        if len(moves) > _MOVES_PER_PASS:
            self.changed()


def _differs(shown: int | None, place: int) -> bool:
    if shown is None or min(shown, place) <= _EXACT_PLACES:
        return shown != place
    return abs(shown - place) > _TOLERANCE * place
