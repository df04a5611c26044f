"""What a unit lacks, node by node, and what the candidates could give it. All by counting."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import islice
from operator import and_
from typing import NamedTuple

import numpy as np

from muster.core.preemption.candidates import Candidates, Estimate, copies
from muster.core.preemption.cover import Shortfall, Want
from muster.core.state.running import PODS, Running
from muster.framework.disruption import VictimPolicy
from muster.framework.nodes import Mask
from muster.framework.placement import Placement
from muster.framework.topology import Aim, Prices
from muster.framework.units import Member, Option, Usage
from muster.framework.views import Room
from muster.model.pod import Pod

_MAX_KINDS = 8
_PER_LEVEL, _PRICED_LEVELS = 1e9, 30


class Kind(NamedTuple):
    """Members of one size, and the nodes that could take one with the right pods gone."""

    needs: dict[str, float]
    pods: list[Pod]
    nodes: Mask

    @property
    def number(self) -> int:
        return len(self.pods)

    def split(self, nodes: Mapping[str, Mask]) -> Iterator["Kind"]:
        """By the nodes that each is kept to."""
        alike: dict[int, list[Pod]] = {}
        for pod in self.pods:
            alike.setdefault(id(nodes.get(pod.uid)), []).append(pod)
        return (Kind(self.needs, pods, self.nodes & nodes.get(pods[0].uid, True)) for pods in alike.values())


def kinds_of(option: Option, hopeful: Callable[[Member], Mask]) -> list[Kind]:
    alike: dict[Hashable, list[Member]] = {}
    for member in option.members:
        alike.setdefault((id(member.pod.shape.spec), id(member.nodes)), []).append(member)
    return [
        Kind({**first.pod.shape.requests, PODS: 1}, [each.pod for each in (first, *rest)], hopeful(first))
        for first, *rest in islice(alike.values(), _MAX_KINDS)
    ]


class Survey:
    def __init__(
        self, kinds: list[Kind], candidates: Candidates, running: Running, held: Iterable[Placement]
    ) -> None:
        """`held` is the held room that the unit may use."""
        self.candidates = candidates
        self.names = list(dict.fromkeys(name for kind in kinds for name in kind.needs))
        self.free = running.free(self.names, held)
        candidates.keep(self.names)
        # The largest members have the fewest nodes to choose from.
        self.kinds = sorted(kinds, key=lambda kind: -running.share(kind.needs))
        self._estimates: dict[int, Estimate] = {}

    def estimate(self, index: int) -> Estimate:
        if index not in self._estimates:
            (needs, pods, nodes), free = self.kinds[index], self.free
            number = len(pods)
            if number == 1:
                # A resource of which every node has enough bears on no estimate.
                needs = {name: n for name, n in needs.items() if (nodes & (free[name] < n)).any()} or needs
            self._estimates[index] = self.candidates.estimate(needs, free, alone=number == 1)
        return self._estimates[index]

    def targets(self, aim: Aim | None) -> list[tuple[list[Kind], bool]]:
        """Where it could fit with all candidates gone, likeliest first, and if that is only preferred."""
        kinds = self.kinds
        if any(self.estimate(i).copies[-1].sum(where=k.nodes) < k.number for i, k in enumerate(kinds)):
            return []
        if aim is None:
            return [(kinds, False)]
        index_of = {pod.uid: index for index, kind in enumerate(kinds) for pod in kind.pods}

        def prices(pod: Pod) -> Prices:
            index = index_of.get(pod.uid, 0)
            estimate, nodes = self.estimate(index), kinds[index].nodes
            opens = estimate.copies[-1] > estimate.copies[0]
            work = np.where(opens, estimate.lost_work, 0)
            # Any loss at one level outweighs those at lower ones.
            each = (work / (work.max() or 1) + 1e-9) * _PER_LEVEL ** np.minimum(
                estimate.level, _PRICED_LEVELS
            )
            return Prices(estimate.copies[0] * nodes, estimate.copies[-1] * nodes, each)

        return [
            ([part for kind in kinds for part in kind.split(each.nodes)], each.preferred)
            for each in aim(prices)
        ]

    def lacking(self, row: int) -> list[str]:
        """The resources of which the node has too little for one more member than it has room for."""
        lacking: dict[str, None] = {}
        for kind in self.kinds:
            free = {name: self.free[name][row] for name in kind.needs}
            wanted = 1 + max(min(free[name] // amount for name, amount in kind.needs.items()), 0)
            if wanted <= kind.number:
                lacking |= {name: None for name, amount in kind.needs.items() if free[name] < wanted * amount}
        return list(lacking)

    def want(self, kind: Kind, nodes: Mask, free: Room) -> Want:
        # On a full cluster, mostly no node has room, which comparing tells sooner than dividing.
        roomy = reduce(and_, (free[name] >= amount for name, amount in kind.needs.items()), nodes)
        missing = kind.number - (int(copies(free, kind.needs)[roomy].sum()) if roomy.any() else 0)
        return Want([kind.needs.get(name, 0) for name in self.names], nodes.__getitem__, missing)

    def shortfall(self, wants: Sequence[Want], free: Room, quota: Usage, policy: VictimPolicy) -> Shortfall:
        names = self.names
        return Shortfall(names, lambda row: [float(free[n][row]) for n in names], wants, quota, policy.frees)
