"""The domains in which a search for victims should make room, cheapest first."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from muster.framework import Mask, Member, Pod, Prices, Target
from muster_plugins.topology.scopes import Scope
from muster_plugins.topology.tree import Array, Tree

_COMPARED = 8


class _Places(NamedTuple):
    """Room for one pod each, or one slice each."""

    # One line for each, with the row of every pod in it.
    rows: Array
    prices: Array


class _Choice(NamedTuple):
    nodes: dict[str, Mask]
    # The rows that it counts on, once for each pod.
    rows: Array


class Targets:
    def __init__(self, prices: Callable[[Pod], Prices], within: Mask) -> None:
        self._prices = prices
        self._within = within

    def of(self, scope: Scope) -> Iterator[Target]:
        taken = np.zeros(len(self._within), np.int64)
        for choice in islice(self._choices(scope, self._within, taken, scope.required), _COMPARED):
            yield Target(choice.nodes)
        if scope.preferred:
            for choice in islice(self._choices(scope, self._within, taken, scope.preferred), _COMPARED):
                yield Target(choice.nodes, preferred=True)

    def _choices(self, scope: Scope, within: Mask, taken: Array, level: int) -> Iterator[_Choice]:
        """`taken` has, by row, the places that other parts of the unit count on."""
        tree = scope.tree
        if anchor := scope.anchor():
            within = within & anchor[0]
        parts = scope.parts or (scope.slices() if scope.sizes and scope.placed else [])
        if tree is None or not (level or scope.sizes):
            if parts:
                yield from self._together(parts, within, taken)
            else:
                yield _Choice(dict.fromkeys(_uids(scope), within), np.zeros(0, np.intp))
            return
        member, count = _main(scope.pods)
        sizes = {} if parts else scope.sizes
        if sizes:
            count = len(scope.slices())
        places = self._places(
            member, within & (tree.codes[0] == 0), taken, len(scope.members) + scope.slice_size
        )
        for at, size in sorted(sizes.items(), reverse=True):
            places = _bundled(tree, at, places, size // places.rows.shape[1])
        places = _bundled(tree, level, places, count, only_cheapest=True)
        for rows in places.rows[np.argsort(places.prices, kind="stable")]:
            domain = within & tree.around(level, rows[:1])
            if parts:
                yield from islice(self._together(parts, domain, taken), 1)
            elif sizes:
                yield _Choice(_by_slice(scope, tree, rows, within), rows)
            else:
                yield _Choice(dict.fromkeys(_uids(scope), domain), rows)

    def _together(self, parts: Sequence[Scope], within: Mask, taken: Array) -> Iterator[_Choice]:
        """Only the first part has a choice. Each of the others takes the cheapest that is left."""
        for nodes, rows in islice(self._choices(parts[0], within, taken, parts[0].required), _COMPARED):
            for part in parts[1:]:
                used = taken + np.bincount(rows, minlength=len(taken))
                if (choice := next(self._choices(part, within, used, part.required), None)) is None:
                    break
                nodes, rows = nodes | choice.nodes, np.concatenate((rows, choice.rows))
            else:
                yield _Choice(nodes, rows)

    def _places(self, member: Member, within: Mask, taken: Array, most: int) -> _Places:
        now, cleared, each = self._prices(member.pod)
        counts = np.clip(cleared - taken, 0, most).astype(np.intp) * within
        rows = np.repeat(np.arange(len(counts)), counts)
        nth = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts) + taken[rows]
        return _Places(rows[:, None], np.where(nth < now[rows], 0, each[rows]))


def _bundled(tree: Tree, level: int, places: _Places, count: int, *, only_cheapest: bool = False) -> _Places:
    """In each domain of the level, the cheapest `count` places as one, then the next, and so on."""
    domains = tree.codes[level][places.rows[:, 0]]
    order = np.lexsort((places.prices, domains))
    domains = domains[order]
    first, end = (np.searchsorted(domains, domains, side) for side in ("left", "right"))
    whole = (end - first) // count
    order = order[np.arange(len(order)) - first < (np.minimum(whole, 1) if only_cheapest else whole) * count]
    rows = places.rows[order].reshape(-1, count * places.rows.shape[1])
    return _Places(rows, places.prices[order].reshape(-1, count).sum(axis=1))


def _by_slice(scope: Scope, tree: Tree, rows: Array, within: Mask) -> dict[str, Mask]:
    size, codes = scope.slice_size, tree.codes[max(scope.sizes)]
    masks = {domain: within & (codes == domain) for domain in set(codes[rows].tolist())}
    return {
        seat.ranked.pod.uid: masks[codes[rows[index * size + (seat.position or 0) % size]]]
        for index, each in enumerate(scope.slices())
        for seat in each.members
    }


def _main(members: Sequence[Member]) -> tuple[Member, int]:
    """One of the most numerous size, and their number."""
    sizes = [tuple(member.pod.shape.requests.items()) for member in members]
    size, count = Counter(sizes).most_common(1)[0]
    return members[sizes.index(size)], count


def _uids(scope: Scope) -> Iterator[str]:
    return (seat.ranked.pod.uid for seat in scope.members)
