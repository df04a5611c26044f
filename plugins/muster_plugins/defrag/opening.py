"""The fewest and cheapest moves after which a waiting unit fits.

Sums of requests say which sets of pods could open enough room. Those sets are then tried in what-ifs,
smallest first and cheapest first.
"""

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from muster.framework import Failure, Placement, Plan, Pod, Unit
from muster_plugins.defrag.movable import controller
from muster_plugins.defrag.search import GangMove, Move, Search
from muster_plugins.defrag.survey import Matrix, Requests, covers

# The search is exhaustive within these limits. The second to fifth count for each number of moves.
_NODES = 256
_SUBSETS_PER_NODE = 300
_SETS = 2000
_TRIALS = 128
_STEPS = 50_000
_ALL_TRIALS = 512
_MAX_MOVES = 32
SECONDS = 3
# In a chain, a mover takes the place of another.
_CHAINS = 8
_MAX_CHAINED_MOVES = 4
_NODES_PER_TURN = 32


class Opened(NamedTuple):
    plan: Plan
    moves: list[Move]
    # Pods that were on their way out already, whose room the plan also needs.
    leaving: list[Pod]
    gangs: tuple[GangMove, ...] = ()

    @property
    def every_move(self) -> list[Move]:
        return [*(move for gang in self.gangs for move in gang.moves), *self.moves]


class _Candidate(NamedTuple):
    movers: tuple[Placement, ...]
    # How many more pods may move to make room for these.
    extra: int = 0


class _Opening(NamedTuple):
    """Some pods of one node, and how many more of the unit's pods it could take without them."""

    movers: tuple[Placement, ...]
    slots: int


class _Site(NamedTuple):
    # Largest first, with the requests of each.
    movers: list[Placement]
    taken: Matrix
    free: Matrix
    # The slots that it has now. None of them count if something other than room is in the way.
    slots: int
    fewest: int


def wanted_size(unit: Unit, failure: Failure) -> Requests:
    return tuple((failure.pod or unit.smallest[0]).shape.requests.items())


def find_opening(
    search: Search, unit: Unit, failure: Failure, place: Callable[[], Plan | None], most: int
) -> Generator[None, None, Opened | None]:
    """`place` tries the unit on the cluster as it is at that moment."""
    survey, now = search.survey, search.cluster.now
    while survey.catch_up():
        yield
    survey.refresh()
    # Remedies run for one unit at a time, and a what-if of a large gang is slow.
    deadline, width = now() + SECONDS, len(survey.columns)
    for candidate in _candidates(search, unit, failure, most):
        if candidate and (opened := _try(search, unit, candidate, place)):
            return opened
        yield
        survey.refresh()
        if now() > deadline or width != len(survey.columns):
            search.look_again()
            break
    return None


def _candidates(search: Search, unit: Unit, failure: Failure, most: int) -> Iterator[_Candidate | None]:
    """By their number of moves, and direct ones before chains. None is a pause."""
    survey = search.survey
    pod, short = _shortage(search, unit, failure)
    size = survey.vector(pod.shape.requests)
    # Moves free nothing in total.
    if not covers(survey.free[survey.open].clip(0).sum(0), short * size):
        return
    sites = yield from _best_sites(_sites(search, pod, size, failure, direct=True), _NODES)
    chained: list[_Site] = []
    # For each site, its openings by their number of movers.
    openings: list[list[list[_Opening]]] = [[[]] for _ in sites]
    trials, movers_in_all = _ALL_TRIALS, sum(len(site.movers) for site in sites)
    for moves in range(1, min(most, _MAX_MOVES, max(movers_in_all, _MAX_CHAINED_MOVES)) + 1):
        for count, (site, of_site) in enumerate(zip(sites, openings, strict=True), 1):
            of_site.append(_openings(site, size, moves))
            if count % _NODES_PER_TURN == 0:
                yield None
        if len(unit.pods) == 1:
            sets = [opening.movers for of_site in openings for opening in of_site[moves]]
        else:
            sets = list(islice(_combined(openings, moves, short), _SETS))
        sets = sorted(sets, key=_cost)[: min(_TRIALS, trials)]
        yield from map(_Candidate, sets)
        if not (trials := trials - len(sets)):
            return
        if moves == 2:
            chained = yield from _best_sites(_sites(search, pod, size, failure, direct=False), _CHAINS)
        for own in range(moves - 1, 0, -1) if moves <= _MAX_CHAINED_MOVES else ():
            sets = [o.movers for site in chained for o in _openings(site, size, own) if o.slots >= short]
            yield from (_Candidate(movers, moves - own) for movers in sorted(sets, key=_cost)[:_CHAINS])


def _best_sites(found: Iterator[_Site | None], most: int) -> Generator[None, None, list[_Site]]:
    sites: list[_Site] = []
    for count, site in enumerate(found, 1):
        sites += [site] if site else []
        if len(sites) >= 2 * most:
            break
        if count % _NODES_PER_TURN == 0:
            yield
    return sorted(sites, key=lambda site: (site.fewest, _cost(site.movers[-site.fewest :])))[:most]


def _shortage(search: Search, unit: Unit, failure: Failure) -> tuple[Pod, int]:
    """The kind of member that most lacks room, and at least how many more of it must fit."""
    missing = max(failure.need - failure.fitted, 1)
    samples = {tuple(pod.shape.requests.items()): pod for pod in unit.smallest}
    if len(samples) == 1:
        return failure.pod or unit.smallest[0], missing
    counts = Counter(tuple(pod.shape.requests.items()) for pod in unit.smallest)
    lacking = [
        (count - (len(unit.smallest) - unit.need) - int(search.cluster.copies(samples[size]).sum()), size)
        for size, count in counts.most_common(8)
    ]
    short, size = max(lacking)
    return (samples[size], min(short, missing)) if short > 0 else (failure.pod or unit.smallest[0], 1)


def _sites(
    search: Search, pod: Pod, size: Matrix, failure: Failure, *, direct: bool
) -> Iterator[_Site | None]:
    """The nodes that could be opened, likeliest first. If `direct`, only by pods that fit elsewhere now."""
    survey = search.survey
    rows = survey.openable(size) & survey.open
    helpable = failure.helpable
    if failure.need == 1 and helpable is not None and len(helpable) == len(rows):
        rows &= helpable
    copies = search.cluster.copies(pod) * search.cluster.feasible(pod) * (failure.need > 1)
    # By requests: up to two nodes with room for such a pod, since one may be its own.
    homes: dict[Requests, list[int]] = {}

    def has_somewhere(placement: Placement) -> bool:
        requests = tuple(placement.pod.shape.requests.items())
        if requests not in homes:
            homes[requests] = np.flatnonzero(survey.fitting(survey.vector(requests)))[:2].tolist()
        return any(row != placement.row for row in homes[requests])

    found = np.flatnonzero(rows)
    average = survey.spare[found] / survey.tenancy[found, 1:]
    likely_moves = ((size - survey.free[found]).clip(0) / average.clip(1e-9)).max(1)
    for row in found[likely_moves.argsort(kind="stable")].tolist():
        tenants = survey.tenants.get(row)
        movers = [
            p
            for p in (tenants.movable if tenants else ())
            if (not direct or has_somewhere(p)) and search.may_move(p)
        ]
        if not movers or (failure.need > 1 and not _takes_without(search, pod, movers)):
            yield None
            continue
        taken, free = survey.taken_by(movers), survey.free[row].copy()
        slots = min(int(_slots(free, size)), int(copies[row]))
        lacking = np.maximum((slots + 1) * size - free, 0) * (size > 0)
        # Taking the largest of each resource first gives a lower bound.
        enough = (np.cumsum(-np.sort(-taken, 0), 0) >= lacking).all(1)
        order = (-(taken / np.maximum(lacking, 1) * (lacking > 0)).sum(1)).argsort(kind="stable")
        site = _Site([movers[index] for index in order], taken[order], free, slots, int(enough.argmax()) + 1)
        yield site if enough[-1] else None


def _takes_without(search: Search, pod: Pod, movers: Sequence[Placement]) -> bool:
    """A gang's failure does not say which nodes its members could never use."""
    with search.cluster.what_if() as what_if:
        for placement in search.cluster.placements(movers[0].node):
            if placement in movers or search.cluster.disruption.leaving(placement.pod):
                what_if.remove(placement)
        return bool(search.cluster.copies(pod)[movers[0].row])


def _slots(free: Matrix, size: Matrix) -> Matrix:
    asked = size > 0
    slots: Matrix = np.maximum((free[..., asked] // size[asked]).min(-1), 0)
    return slots


def _openings(site: _Site, size: Matrix, moves: int) -> list[_Opening]:
    if not site.fewest <= moves <= len(site.movers):
        return []
    subsets = np.array(list(islice(combinations(range(len(site.movers)), moves), _SUBSETS_PER_NODE)))
    gained = _slots(site.free + site.taken[subsets].sum(1), size) - site.slots
    # Replicas of one workload are interchangeable.
    found: dict[object, _Opening] = {}
    for index in np.flatnonzero(gained > 0):
        movers = tuple(site.movers[each] for each in subsets[index])
        alike = tuple(sorted(id(mover.pod.shape) for mover in movers))
        found.setdefault(alike, _Opening(movers, int(gained[index])))
    return sorted(found.values(), key=lambda opening: (-opening.slots, _cost(opening.movers)))[:_TRIALS]


def _combined(
    openings: Sequence[Sequence[Sequence[_Opening]]], moves: int, short: int
) -> Iterator[tuple[Placement, ...]]:
    """Sets of exactly this many movers, on any of the nodes, that open at least `short` slots."""
    sites = [
        sorted((o for sized in site for o in sized), key=_slots_per_move, reverse=True) for site in openings
    ]
    sites = sorted(filter(None, sites), key=lambda site: -_slots_per_move(site[0]))
    steps = _STEPS

    def extend(start: int, moves: int, short: int) -> Iterator[tuple[Placement, ...]]:
        nonlocal steps
        if not moves:
            if short <= 0:
                yield ()
            return
        for index in range(start, len(sites)):
            if steps <= 0 or _slots_per_move(sites[index][0]) * moves < short - 1e-9:
                return
            steps -= len(sites[index])
            for opening in sites[index]:
                if len(opening.movers) <= moves:
                    for rest in extend(index + 1, moves - len(opening.movers), short - opening.slots):
                        yield opening.movers + rest

    return extend(0, moves, short)


def _slots_per_move(opening: _Opening) -> float:
    return opening.slots / len(opening.movers)


def _cost(movers: Sequence[Placement]) -> tuple[int, ...]:
    """Lowest priority first; then fewest accelerators, least memory and least CPU; then fewest workloads."""
    shapes = [mover.pod.shape for mover in movers]
    return (
        max(shape.spec.priority for shape in shapes),
        sum(amount for shape in shapes for name, amount in shape.requests.items() if "/" in name),
        sum(shape.requests.get("memory", 0) for shape in shapes),
        sum(shape.requests.get("cpu", 0) for shape in shapes),
        len({controller(mover.pod) for mover in movers}),
    )


def _try(
    search: Search, unit: Unit, candidate: _Candidate, place: Callable[[], Plan | None]
) -> Opened | None:
    cluster, (movers, extra) = search.cluster, candidate
    search.recheck()
    if not all(map(search.may_move, movers)):
        return None
    sources = {mover.node for mover in movers}
    leaving = [
        placement
        for node in sorted(sources)
        for placement in cluster.placements(node)
        if not placement.held_for and cluster.disruption.leaving(placement.pod)
    ]
    earlier = cluster.holds.get(unit.key)
    with cluster.what_if() as what_if:
        for placement in (*movers, *leaving, *(earlier.placements if earlier else ())):
            what_if.remove(placement)
        plan = place()
        if plan is None:
            return None
        for placement in plan.placements:
            what_if.add(placement)
        moves = search.rehouse(movers, search.survey.open & ~cluster.nodes.mask(*sources), extra=extra)
    # Asked last, so that only a budget which is truly in the way is named.
    if moves is None or not search.may_stop([move.source for move in moves]):
        return None
    return Opened(plan, moves, [placement.pod for placement in leaving])
