"""Each waiting gang's place in line, kept roughly true with few writes."""

from collections.abc import Callable, Iterable

from muster.framework import Cluster, Controller
from muster_plugins.gang.group import Group

_PERIOD_SECONDS = 2
_GROUPS_PER_SECOND = 2000
_EXACT_PLACES = 10
_TOLERANCE = 0.2


class Positions(Controller[None]):
    def __init__(self, cluster: Cluster, moved: Callable[[Group], None]) -> None:
        super().__init__(cluster)
        self._moved = moved
        self.waiting: dict[str, Group] = {}
        self._next_pass = 0.0

    def keys(self) -> Iterable[None]:
        return ()

    def join(self, group: Group) -> None:
        if self.waiting.get(group.key) is not group:
            self.waiting[group.key] = group
            group.position = self.cluster.line.position(group.key)
            self.changed()

    def leave(self, group: Group) -> None:
        group.position = None
        self.waiting.pop(group.key, None)

    def changed(self) -> None:
        self.mark(None, self._next_pass - self.cluster.now())

    async def reconcile(self, key: None) -> None:
        places = ((self.cluster.line.position(group.key), group) for group in self.waiting.values())
        moves = [(place, group) for place, group in places if place and _differs(group.position, place)]
        self._next_pass = self.cluster.now() + _PERIOD_SECONDS + len(self.waiting) / _GROUPS_PER_SECOND
        moves.sort(key=lambda move: move[0])
        for place, group in moves:
            group.position = place
            self._moved(group)


def _differs(shown: int | None, place: int) -> bool:
    if shown is None or min(shown, place) <= _EXACT_PLACES:
        return shown != place
    return abs(shown - place) > _TOLERANCE * place
