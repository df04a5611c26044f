"""Options that keep only the hard rules. The planner searches them, and learns from them what is lacking."""

from collections.abc import Hashable, Iterator

import numpy as np

from muster.framework import Cluster, Mask, Member, Rejection
from muster_plugins.topology.fewest import fewest
from muster_plugins.topology.placer import Kind, candidates, confined, kinds_of
from muster_plugins.topology.scopes import Scope
from muster_plugins.topology.tree import Tree

Confined = dict[str, Member]


def anchored(scope: Scope) -> Confined:
    """The members, kept to the domains that are settled already."""
    members = {member.pod.uid: member for member in scope.pods}
    _anchor(scope, members)
    return members


def _anchor(scope: Scope, members: Confined) -> None:
    if anchor := scope.anchor():
        _confine(scope, members, *anchor)
    for part in scope.parts or (scope.slices() if scope.sizes and scope.placed else ()):
        _anchor(part, members)


def _confine(scope: Scope, members: Confined, nodes: Mask, why: Rejection) -> None:
    masks: dict[Hashable, Mask] = {}
    for member in scope.pods:
        members[member.pod.uid] = confined(members[member.pod.uid], nodes, why, masks, None)


class Misses:
    def __init__(self, cluster: Cluster, within: Mask) -> None:
        self._cluster = cluster
        self._within = within
        # For people: which request lacks room, and how much.
        self.shortages: dict[str, None] = {}

    def options(self, scope: Scope, need: int) -> Iterator[Confined]:
        """At least one. With a single request, one for each domain that may have room."""
        tree, level = scope.tree, scope.required
        if tree and level and not (scope.parts or scope.sizes or scope.placed):
            within = self._within & anchor[0] if (anchor := scope.anchor()) else self._within
            kinds = kinds_of(self._cluster, scope.members, within)
            if domains := candidates(tree, level, kinds) if need == len(scope.members) else []:
                for domain in domains:
                    members = {member.pod.uid: member for member in scope.pods}
                    _confine(scope, members, tree.mask(level, domain), _outside(tree, level))
                    yield members
                return
        members = {member.pod.uid: member for member in scope.pods}
        self._closest(scope, members, self._within, need)
        yield members

    def _closest(self, scope: Scope, members: Confined, within: Mask, need: int) -> None:
        tree, level = scope.tree, scope.required
        if anchor := scope.anchor():
            within = within & anchor[0]
            _confine(scope, members, *anchor)
        if tree and (level or scope.sizes) and not len(tree.rows):
            lacking = Rejection(f"node(s) didn't have the label {tree.levels[level or min(scope.sizes)]}")
            _confine(scope, members, self._cluster.nodes.mask(), lacking)
            return
        if tree and level and not (anchor and scope.placed):
            kinds = kinds_of(self._cluster, scope.members, within)
            domain = self._roomiest(scope, tree, kinds, within, need)
            within = within & tree.mask(level, domain)
            _confine(scope, members, tree.mask(level, domain), _outside(tree, level))
        if tree and scope.sizes:
            self._slices(scope, tree, members, within)
        for part in scope.parts:
            self._closest(part, members, within, len(part.members))

    def _roomiest(self, scope: Scope, tree: Tree, kinds: list[Kind], within: Mask, need: int) -> int:
        level = scope.required
        sums = [tree.sums(kind.room, scope.sizes if len(kinds) == 1 else {})[level] for kind in kinds]
        takes = sum(np.minimum(own, len(kind.seats)) for own, kind in zip(sums, kinds, strict=True))
        # With room in none, it must still be one that its flavor allows, or the filters would not be asked.
        nodes = scope.pods[0].nodes
        allowed = tree.sums((within if nodes is None else within & nodes).astype(np.int64))[level]
        domain = int(np.lexsort((-allowed, -np.asarray(takes)))[0])
        if (room := int(np.asarray(takes)[domain])) < need and not scope.sizes:
            what = f"{room} free node{'s' * (room != 1)}"
            if self._shares_nodes(scope.pods[0], tree.mask(level, domain)):
                what = f"room for {room} member{'s' * (room != 1)}"
            self.shortages[f"the largest {tree.noun(level)} has {what}; {_needed(need)}"] = None
        return domain

    def _shares_nodes(self, member: Member, domain: Mask) -> bool:
        """Whether a node there could take two such pods."""
        requests, rows = member.pod.shape.requests.items(), np.flatnonzero(domain).tolist()
        nodes = filter(None, map(self._cluster.nodes.at, rows))
        return any(all(2 * n <= node.allocatable.get(name, 0) for name, n in requests) for node in nodes)

    def _slices(self, scope: Scope, tree: Tree, members: Confined, within: Mask) -> None:
        """As many new slices as fit get their domains, and the others no node."""
        new: list[Scope] = []
        for each in scope.slices():
            if each.placed:
                self._closest(each, members, within, len(each.members))
            else:
                new.append(each)
        if not new:
            return
        size, level = scope.slice_size, min(scope.sizes)
        seats = [seat for each in new for seat in each.members]
        room = np.minimum.reduce([kind.room for kind in kinds_of(self._cluster, seats, within)])
        fitting = min(int(tree.sums(room, scope.sizes)[0].sum()) // size, len(new))
        leaves = (fitting and fewest(tree, room, fitting * size, 0, scope.sizes)) or []
        narrowest = max(scope.sizes)
        domains = tree.ancestors(tree.depth, np.array(leaves, np.intp))[narrowest].tolist()
        nodes = {domain: tree.mask(narrowest, domain) for domain in set(domains)} | {-1: within & False}
        why = Rejection(f"node(s) were in no {tree.levels[level]} domain with room for a slice")
        masks: dict[Hashable, Mask] = {}
        for index, each in enumerate(new):
            for seat in each.members:
                domain = domains[index * size + (seat.position or 0) % size] if index < fitting else -1
                uid = seat.ranked.pod.uid
                members[uid] = confined(members[uid], nodes[domain], why, masks, domain)
        if fitting < len(new):
            where = f"the largest {tree.noun(scope.required)} has" if scope.required else "there is"
            what = f"{fitting} slice{'s' * (fitting != 1)} of {size} in one {tree.noun(level)} each"
            self.shortages[f"{where} room for {what}; {_needed(len(new))}"] = None


def _outside(tree: Tree, level: int) -> Rejection:
    return Rejection(f"node(s) were outside the group's {tree.levels[level]} domain")


def _needed(count: int) -> str:
    return f"{count} {'is' if count == 1 else 'are'} needed"
