"""The demands that wait on one plugin, with indexes that spare its hint a look at each."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from typing import Any, Generic, TypeVar

import numpy as np

D = TypeVar("D", bound=Hashable)
K = TypeVar("K", bound=Hashable)

Size = Iterable[tuple[str, float]]
Room = Callable[[str], float]

# Up to this many, a plain loop is quicker than numpy.
_FEW = 16
_MAX_INDEXES = 8


class Demands(Collection[D]):
    """An index is built when it is first asked for, and then follows each change.

    It is known by its function, which must depend on the demand alone. Pass the same function object each
    time: a new lambda builds a new index.
    """

    __slots__ = ("_all", "_indexes")

    def __init__(self, demands: Iterable[D] = ()) -> None:
        self._all = dict.fromkeys(demands)
        self._indexes: dict[tuple[type, object], Any] = {}

    def __len__(self) -> int:
        return len(self._all)

    def __iter__(self) -> Iterator[D]:
        return iter(self._all)

    def __contains__(self, demand: object) -> bool:
        return demand in self._all

    def by(self, key: Callable[[D], K]) -> Mapping[K, "Demands[D]"]:
        """In groups of equal key."""
        index: _Groups[K, D] = self._index(_Groups, key)
        return index.groups

    def fitting(self, size: Callable[[D], Size], room: Room) -> list[D]:
        """Those that ask for no more than `room(name)` of each resource that their size names."""
        if len(self._all) <= _FEW:
            return [d for d in self._all if all(amount <= room(name) for name, amount in size(d))]
        index: _Sizes[D] = self._index(_Sizes, size)
        found: list[D] = []
        for table in index.tables.values():
            found += table.fitting(room)
        return found

    # For the core, and for tests.

    def add(self, demand: D) -> None:
        if demand not in self._all:
            self._all[demand] = None
            self._update("add", demand)

    def remove(self, demand: D) -> None:
        del self._all[demand]
        self._update("remove", demand)

    def _index(self, kind: type, function: object) -> Any:
        index = self._indexes.get((kind, function))
        if index is None:
            index = kind(function)
            for demand in self._all:
                index.add(demand)
            if len(self._indexes) >= _MAX_INDEXES:
                del self._indexes[next(iter(self._indexes))]
            self._indexes[kind, function] = index
        return index

    def _update(self, change: str, demand: D) -> None:
        for name, index in list(self._indexes.items()):
            try:
                getattr(index, change)(demand)
            except Exception:
                # It is built anew inside the hint, where the plugin's error is reported as its own.
                del self._indexes[name]


class _Groups(Generic[K, D]):
    def __init__(self, key: Callable[[D], K]) -> None:
        self._key = key
        self.groups: dict[K, Demands[D]] = {}

    def add(self, demand: D) -> None:
        key = self._key(demand)
        if key not in self.groups:
            self.groups[key] = Demands()
        self.groups[key].add(demand)

    def remove(self, demand: D) -> None:
        key = self._key(demand)
        self.groups[key].remove(demand)
        if not self.groups[key]:
            del self.groups[key]


class _Sizes(Generic[D]):
    """A table for each combination of resources, so that a rare resource costs the others nothing."""

    def __init__(self, size: Callable[[D], Size]) -> None:
        self._size = size
        self.tables: dict[tuple[str, ...], _Table[D]] = {}

    def add(self, demand: D) -> None:
        amounts = dict(self._size(demand))
        names = tuple(amounts)
        if names not in self.tables:
            self.tables[names] = _Table(names)
        self.tables[names].add(demand, list(amounts.values()))

    def remove(self, demand: D) -> None:
        names = tuple(dict(self._size(demand)))
        self.tables[names].remove(demand)
        if not self.tables[names].demands:
            del self.tables[names]


class _Table(Generic[D]):
    """Amounts are floats, whose rounding keeps order: past 2**53 a few too many may fit, never too few."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names
        self.demands: list[D] = []
        self._places: dict[D, int] = {}
        self._amounts = np.empty((len(names), 1))
        # No demand asks for less. Removals can leave it too low, until a search finds nothing.
        self._least = [np.inf] * len(names)
        self._least_is_exact = True

    def add(self, demand: D, amounts: list[float]) -> None:
        place = self._places[demand] = len(self.demands)
        self.demands.append(demand)
        if place == self._amounts.shape[1]:
            self._amounts = np.hstack([self._amounts, self._amounts])
        self._amounts[:, place] = amounts
        self._least = list(map(min, self._least, map(float, amounts)))

    def remove(self, demand: D) -> None:
        place, last = self._places.pop(demand), self.demands.pop()
        if place < len(self.demands):
            self.demands[place], self._places[last] = last, place
            self._amounts[:, place] = self._amounts[:, len(self.demands)]
        self._least_is_exact = False

    def fitting(self, room: Room) -> list[D]:
        limits = []
        for name, least in zip(self._names, self._least, strict=True):
            limits.append(float(room(name)))
            if limits[-1] < least:
                return []
        amounts = self._amounts[:, : len(self.demands)]
        fits = np.ones(len(self.demands), np.bool_)
        for column, limit in zip(amounts, limits, strict=True):
            fits &= column <= limit
        found = [self.demands[place] for place in fits.nonzero()[0].tolist()]
        if not found and not self._least_is_exact:
            self._least, self._least_is_exact = amounts.min(1).tolist(), True
        return found
