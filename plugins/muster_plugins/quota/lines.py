"""The units that wait, by LocalQueue."""

from collections.abc import Callable
from itertools import count

from sortedcontainers import SortedList

from muster.framework import Unit, object_key

_Rank = tuple[int, float, int, str]


class Lines:
    def __init__(self) -> None:
        self.by_namespace: dict[str, dict[str, Unit]] = {}
        # By lane, then by the LocalQueue's namespace and name. Units that are not to be tried are left out.
        self._lines: dict[str, dict[tuple[str, str], SortedList[_Rank]]] = {}
        self._ranks: dict[str, _Rank] = {}
        self._serials = count()

    def __contains__(self, unit_key: str) -> bool:
        return unit_key in self._ranks

    def change(self, old: Unit | None, new: Unit | None) -> None:
        rank = None
        if old is not None and old.pods:
            namespace, standing = old.pods[0].namespace, old.standing
            units = self.by_namespace[namespace]
            del units[old.key]
            if not units:
                del self.by_namespace[namespace]
            if standing.lane and (rank := self._ranks.pop(old.key, None)):
                lane = self._lines[standing.lane]
                lane[namespace, standing.queue].remove(rank)
                if not lane[namespace, standing.queue]:
                    del lane[namespace, standing.queue]
                    if not lane:
                        del self._lines[standing.lane]
        if new is not None and new.pods:
            namespace, standing = new.pods[0].namespace, new.standing
            self.by_namespace.setdefault(namespace, {})[new.key] = new
            if standing.lane and new.waits is None:
                serial = rank[2] if rank else next(self._serials)
                self._ranks[new.key] = rank = -standing.priority, standing.since, serial, new.key
                lane = self._lines.setdefault(standing.lane, {})
                if (namespace, standing.queue) not in lane:
                    lane[namespace, standing.queue] = SortedList()
                lane[namespace, standing.queue].add(rank)

    def head(self, lane: str, is_open: Callable[[str, str], bool]) -> str | None:
        """The key of the first unit in any open LocalQueue."""
        heads = [line[0] for local, line in self._lines.get(lane, {}).items() if is_open(*local)]
        return min(heads)[-1] if heads else None

    def counts(self, lane: str) -> dict[str, int]:
        """By the key of the LocalQueue."""
        return {object_key(*local): len(line) for local, line in self._lines.get(lane, {}).items()}
