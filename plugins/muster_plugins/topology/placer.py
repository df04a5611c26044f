"""Finds nodes for a scope: counting proposes, and a trial of every filter has the last word."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import chain, takewhile

import numpy as np

from muster.framework import Cluster, Counts, Mask, Member, Placement, Rejection
from muster_plugins.topology.fewest import fewest
from muster_plugins.topology.scopes import Scope, Seat
from muster_plugins.topology.tree import Tree

ELSEWHERE = Rejection("node(s) were outside the domain that was chosen for the group")

# In placements tried. Looking at a domain counts as a few.
_BASE_BUDGET, _BUDGET_PER_POD, _LOOK = 4096, 10, 8
# Where pods may not fit as counted, so many of a level's tightest domains are tried, and of its roomiest.
_TRIED_PER_LEVEL = 4
_RECOUNTS = 6
# Counting costs a pass over the nodes. Past so many specs, pods with equal requests are taken to be alike.
_MAX_SPECS = 16

# A placement for each member of a scope.
Way = Sequence[Placement]
Trial = Callable[[Sequence[Member]], Sequence[Placement]]


class Kind:
    """Members that fit the same nodes equally often."""

    def __init__(self, room: Counts) -> None:
        self.room = room
        self.seats: list[Seat] = []


def kinds_of(cluster: Cluster, seats: Sequence[Seat], within: Mask) -> list[Kind]:
    """The most numerous first."""
    known: dict[Hashable, Kind] = {}
    alike: dict[Hashable, Kind] = {}
    for seat in seats:
        assert seat.member is not None
        pod, nodes, _ = seat.member
        key: Hashable = id(pod.shape.spec), id(nodes)
        if key not in known:
            size = tuple(pod.shape.requests.items())
            key = key if len(known) < _MAX_SPECS else (size, id(nodes))
        if key not in known:
            # A pod that needs a sibling beside it fits nowhere yet.
            feasible = cluster.feasible(pod)
            allowed = within & feasible if feasible.any() else within
            room = cluster.copies(pod) * (allowed if nodes is None else allowed & nodes)
            known[key] = alike.setdefault((size, room.tobytes()), Kind(room))
        known[key].seats.append(seat)
    return sorted(alike.values(), key=lambda kind: -len(kind.seats))


def candidates(tree: Tree, level: int, kinds: Sequence[Kind], sizes: Mapping[int, int] = {}) -> list[int]:
    """The domains that have room for each kind by itself, tightest first."""
    sums = [tree.sums(kind.room, sizes) for kind in kinds]
    holding = np.logical_and.reduce(
        [own[level] >= len(kind.seats) for own, kind in zip(sums, kinds, strict=True)]
    )
    domains = np.flatnonzero(holding)
    line = tree.ancestors(level, domains)
    found: list[int] = domains[np.lexsort([sums[0][at][above] for at, above in enumerate(line)])].tolist()
    return found


def confined(
    member: Member, nodes: Mask, why: Rejection, masks: dict[Hashable, Mask], key: Hashable
) -> Member:
    """Members that shared a mask go on sharing one, as the search tells them apart by it."""
    key = key, id(member.nodes)
    if key not in masks:
        masks[key] = nodes if member.nodes is None else nodes & member.nodes
    if member.elsewhere and member.elsewhere is not why:
        why = why._replace(message=f"{why.message} or {member.elsewhere.message}")
    return Member(member.pod, masks[key], why)


class Placer:
    """`ways` holds no what-if while it is suspended, and expects the cluster as it left it."""

    def __init__(self, cluster: Cluster, trial: Trial, pods: int, limit: Counts | None = None) -> None:
        """With `limit`, no node gets more pods than that."""
        self._cluster = cluster
        self._trial = trial
        self._limit = limit
        self._budget = _BASE_BUDGET + _BUDGET_PER_POD * pods

    def ways(self, scope: Scope, within: Mask, near: Sequence[int] = ()) -> Iterator[Way]:
        """Best first, each in another domain or on other nodes, and close to the rows `near` if it can be."""
        tree = scope.tree
        if anchor := scope.anchor():
            within = within & anchor[0]
        near = _neighbours(scope) or near
        close = []
        if tree and near and scope.compact:
            levels = range(tree.depth, scope.required if anchor else 0, -1)
            close = [(level, rows) for level in levels for rows in (near[:1], near)[: len(near)]]
        for nodes in chain((tree.around(*each) for each in close if tree), [within]):
            while way := self._best(scope, within & nodes):
                yield way
                rows = [each.row for each in way]
                used = np.bincount(rows, minlength=len(within)) > 0
                within = within & ~(tree.around(scope.required, rows) if tree and scope.required else used)

    def _best(self, scope: Scope, within: Mask) -> Way | None:
        tree = scope.tree
        if not (within.any() and self._spend(0)):
            return None
        kinds = kinds_of(self._cluster, scope.members, within)
        if self._limit is not None:
            for kind in kinds:
                kind.room = np.minimum(kind.room, self._limit)
        if any(kind.room.sum() < len(kind.seats) for kind in kinds):
            return None
        if tree is None or not scope.compact:
            return self._inside(scope, kinds, within)
        slices = scope.slices() if scope.sizes else []
        begun = any(each.placed for each in slices)
        whole = len(slices) * scope.slice_size == len(scope.members)
        if not (scope.parts or scope.growing or begun) and (len(kinds) == 1 or slices):
            room = np.minimum.reduce([kind.room for kind in kinds])
            count = len(slices) * scope.slice_size or len(scope.members)
            if leaves := fewest(tree, room, count, scope.required, scope.sizes):
                if way := self._as_counted(scope, tree, room, leaves):
                    return way
            elif len(kinds) == 1 and (whole or not slices):
                return None
            elif not whole and scope.placed and self._limit is None:
                return None  # the rest of the slice would find no room beside these
        domains = takewhile(lambda _: self._spend(0), self._domains(scope, tree, kinds))
        return next(filter(None, (self._inside(scope, kinds, within & nodes) for nodes in domains)), None)

    def _as_counted(self, scope: Scope, tree: Tree, room: Counts, leaves: list[int] | None) -> Way | None:
        """A filter that cannot count may refuse some. Then what did fit is taken for the room there is."""
        size, codes = scope.slice_size, tree.codes[-1]
        slots = _slots(scope.members, size) if scope.sizes else range(len(scope.members))
        for _ in range(_RECOUNTS):
            if leaves is None or not self._spend(len(scope.members)):
                break
            masks: dict[Hashable, Mask] = {}
            usable = room > 0
            nodes = {leaf: (codes == leaf) & usable for leaf in set(leaves)}
            own = [leaves[slot] for slot in slots]
            members = [
                confined(m, nodes[at], ELSEWHERE, masks, at) for m, at in zip(scope.pods, own, strict=True)
            ]
            placements = self._trial(members)
            if len(placements) == len(members):
                return placements
            got = np.bincount(np.array([each.row for each in placements], np.intp), minlength=tree.size)
            short = np.bincount(own, minlength=len(tree.paths[-1])) > tree.sums(got)[-1]
            refused = np.append(short, False)[codes]
            # Nodes are mostly alike, so what these refused the others will too.
            most = got[refused].max()
            room = np.where(refused, got, np.minimum(room, most) if most else room)
            leaves = fewest(tree, room, len(leaves), scope.required, scope.sizes)
        return None

    def _domains(self, scope: Scope, tree: Tree, kinds: Sequence[Kind]) -> Iterator[Mask]:
        own = scope.required or scope.preferred
        for level in range(own if scope.growing else tree.depth, scope.required - 1, -1):
            domains = candidates(tree, level, kinds)
            if scope.growing:
                domains.sort(key=(-tree.sums(kinds[0].room)[level]).__getitem__)
            if level != own and level > scope.required and len(domains) > 2 * _TRIED_PER_LEVEL:
                domains = domains[:_TRIED_PER_LEVEL] + domains[-_TRIED_PER_LEVEL:]
            yield from (tree.mask(level, domain) for domain in domains)

    def _inside(self, scope: Scope, kinds: Sequence[Kind], within: Mask) -> Way | None:
        """The members go anywhere on these nodes that their own requests allow."""
        parts = scope.parts or (scope.slices() if scope.sizes else [])
        if not parts and len(kinds) > 1 and scope.tree and scope.compact:
            parts = [Scope(scope.tree, kind.seats, scope.placed) for kind in kinds]
        if parts:
            # The largest may take the only nodes that suit a smaller one.
            orders = [parts, parts[::-1]] if len(kinds) > 1 and len(parts) > 1 else [parts]
            return next(filter(None, (self._together(each, within) for each in orders)), None)
        masks: dict[Hashable, Mask] = {}
        members = [confined(member, within, ELSEWHERE, masks, None) for member in scope.pods]
        if not self._spend(len(members)) or len(placements := self._trial(members)) < len(members):
            return None
        if (tree := scope.tree) and len(kinds) == 1 < len(members):
            ordered = sorted(placements, key=lambda each: (tree.codes[-1][each.row], each.node))
            masks = {each.node: self._cluster.nodes.mask(each.node) for each in ordered}
            in_order = self._trial(
                [Member(m.pod, masks[p.node]) for m, p in zip(members, ordered, strict=True)]
            )
            return in_order if len(in_order) == len(members) else placements
        return placements

    def _together(self, parts: Sequence[Scope], within: Mask) -> Way | None:
        """Each part in turn, near those before it. If one finds no room, the one before takes another way."""
        chosen: list[Way] = []
        tries = [self.ways(parts[0], within)]
        with self._cluster.what_if() as what_if:
            while tries:
                if (found := next(tries[-1], None)) is None:
                    tries.pop()
                    for placement in chosen.pop() if chosen else ():
                        what_if.remove(placement)
                    continue
                chosen.append(found)
                if len(chosen) == len(parts):
                    return list(chain.from_iterable(chosen))
                for placement in found:
                    what_if.add(placement)
                near = list(dict.fromkeys(each.row for way in chosen[::-1] for each in way[::-1]))
                tries.append(self.ways(parts[len(chosen)], within, near))
        return None

    def _spend(self, pods: int) -> bool:
        self._budget -= pods or _LOOK
        return self._budget > 0


def _neighbours(scope: Scope) -> list[int]:
    """The siblings' rows, that of the nearest in rank first."""
    first = scope.members[0].position or 0
    siblings = sorted(scope.placed, key=lambda seat: abs((seat.position or 0) - first))
    return list(dict.fromkeys(seat.row for seat in siblings))


def _slots(seats: Sequence[Seat], size: int) -> list[int]:
    """Each one's place among the slices that have members, which may have gaps."""
    indexes: dict[int, int] = {}
    parts = (divmod(seat.position or 0, size) for seat in seats)
    return [indexes.setdefault(index, len(indexes)) * size + offset for index, offset in parts]
