"""Which members of an elastic gang to place: as many as its required domain takes, or else the fewest."""

from muster.framework import Cluster, Mask, Option
from muster_plugins.topology.placer import kinds_of
from muster_plugins.topology.scopes import Scope


def sizes(cluster: Cluster, scope: Scope, option: Option, within: Mask) -> list[Scope]:
    """The scope with ever fewer members. The last has just those that must start."""
    if option.need >= len(scope.members):
        return [scope]
    most, tree = len(scope.members), scope.tree
    if anchor := scope.anchor():
        within = within & anchor[0]
    kinds = kinds_of(cluster, scope.members, within)
    if tree and len(kinds) == 1:
        most = min(most, int(tree.sums(kinds[0].room, scope.sizes)[scope.required].max(initial=0)))
    least = _first(scope, option, option.need, up=True)
    largest = _first(scope, option, most, up=False)
    return [largest, least] if len(largest.members) > len(least.members) else [least]


def _first(scope: Scope, option: Option, count: int, *, up: bool) -> Scope:
    """So many of the members, rounded up or down to whole slices."""
    if scope.sizes:
        uids = [seat.ranked.pod.uid for seat in scope.members[:count]]
    else:
        uids = [member.pod.uid for member in option.members[:count]]
    chosen = set(uids)
    for part in scope.walk():
        for each in part.slices() if part.sizes else ():
            own = {seat.ranked.pod.uid for seat in each.members}
            if up and not own.isdisjoint(chosen):
                chosen |= own
            elif not up and (not own <= chosen or len(own) + len(each.placed) < part.slice_size):
                chosen -= own
    return scope.only(chosen)
