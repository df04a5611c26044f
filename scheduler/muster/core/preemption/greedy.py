"""Proposes victims by counting: first by quota alone, then node by node."""

import math
from collections.abc import Callable, Iterator, Sequence
from heapq import heappop, heappush

import numpy as np

from muster.core.preemption.candidates import LEAVING, Estimate, Level, copies
from muster.core.preemption.cover import Shortfall, Victim, Want, cheapest, loss_of, placements_of
from muster.core.preemption.selection import Selection
from muster.core.preemption.survey import Kind, Survey
from muster.core.state.running import Array, Running
from muster.framework.disruption import VictimPolicy
from muster.framework.nodes import Mask

# How many nodes are looked at beyond those that are needed, before the best so far is taken.
_SPARE_NODES = 128

# From the victims on a node, and how many members they make room for.
Order = Callable[[list[Victim], int], tuple[Level, float]]


class Greedy:
    """Its generators yield None after each piece of work, and at last whether they have succeeded."""

    def __init__(self, survey: Survey, policy: VictimPolicy, running: Running, lane: str) -> None:
        self._survey = survey
        self._policy = policy
        self._running = running
        self._lane = lane
        self._priority_first = True

    def free_quota(self, selection: Selection, key: Array) -> Iterator[bool | None]:
        candidates, policy = self._survey.candidates, self._policy
        short = policy.shortfall()
        # Victims of its own queue may lower the unit's share, so that others who were refused may go.
        for _ in range(2):
            before = len(selection.victims)
            for index in candidates.by_rank(key) if short else ():
                if any(map(policy.frees(candidates.placement(index).pod).get, short)):
                    if selection.take(candidates.victim(index), None) and not (short := policy.shortfall()):
                        break
                    yield None
            if self._lane not in {each.lane for each in selection.victims[before:]}:
                break
        yield not short

    def clear_nodes(self, kinds: Sequence[Kind], order: Order, selection: Selection) -> Iterator[bool | None]:
        free = {name: room.copy() if len(kinds) > 1 else room for name, room in self._survey.free.items()}
        touched = np.zeros(len(kinds[0].nodes), bool)
        for index, kind in enumerate(kinds):
            allowed, before = kind.nodes, len(selection.victims)
            if (touched & allowed).any():
                estimate = self._survey.candidates.estimate(kind.needs, free, alone=False)
            else:
                estimate = self._survey.estimate(
                    next(i for i, each in enumerate(self._survey.kinds) if each.needs is kind.needs)
                )
            touched |= allowed
            want = self._survey.want(kind, allowed, free)
            shortfall = self._survey.shortfall([want], free, {}, self._policy)
            yield from self._open_nodes(selection, shortfall, want, estimate, allowed, order)
            if not shortfall.met:
                yield False
            if index + 1 < len(kinds):
                for row in {placement.row for placement in placements_of(selection.victims[before:])}:
                    for name, amount in zip(self._survey.names, shortfall.free(row), strict=True):
                        free[name][row] = amount
                counts = copies(free, kind.needs) * allowed
                counts = np.clip(kind.number - (counts.cumsum() - counts), 0, counts)
                free |= {name: free[name] - counts * amount for name, amount in kind.needs.items()}
        yield from self.free_quota(selection, self._survey.candidates.ages)

    def prolong_loans(self, kinds: Sequence[Kind], selection: Selection) -> Iterator[bool | None]:
        """Like `clear_nodes`, but a victim after which its queue would borrow no more is taken last."""

        def order(victims: list[Victim], members: int) -> tuple[Level, float]:
            with selection.trial():
                self.take_all(selection, victims)
                lacking = self._survey.lacking
                lasts = all(self._policy.allows([v.pod], lacking(v.placements[0].row)) for v in victims)
            return LEAVING, 0 if lasts else 1 / members

        # The victims must be confirmed in an order that allows them too.
        self._priority_first = False
        return self.clear_nodes(kinds, order, selection)

    def _open_nodes(
        self,
        selection: Selection,
        shortfall: Shortfall,
        want: Want,
        estimate: Estimate,
        allowed: Mask,
        order: Order,
    ) -> Iterator[None]:
        """Take the best opening until enough are open. A node is worked out only when it may be the best."""
        levels = self._survey.candidates.levels
        rows = np.flatnonzero(allowed & (estimate.level < len(levels)))
        by_loss = order == self.by_loss
        if by_loss:
            rows = rows[np.lexsort((estimate.lost_work[rows], estimate.level[rows]))]
        unseen = map(int, rows)
        heap: list[tuple[tuple[Level, float], bool, int]] = []

        def push_unseen() -> None:
            if (row := next(unseen, None)) is not None:
                # Rounding must not make an exact estimate look better than the real thing.
                bound = levels[estimate.level[row]], estimate.lost_work[row] * (1 + 1e-9) + 1e-15
                heappush(heap, (bound if by_loss else (LEAVING, 0), True, row))

        push_unseen()
        spare = _SPARE_NODES + 4 * want.missing
        while heap and not shortfall.met:
            _, fresh, row = heappop(heap)
            if (fresh and (spare > 0 or not heap)) or not heap:
                push_unseen()
            victims = self._opening(selection, shortfall, want, row)
            if victims is not None:
                missing = shortfall.missing[0]
                shortfall.change(placements_of(victims), 1)
                key = order(victims, missing - max(shortfall.missing[0], 0))
                shortfall.change(placements_of(victims), -1)
                if heap and heap[0][0] < key and (spare > 0 or fresh):
                    spare -= 1
                    heappush(heap, (key, False, row))
                else:
                    before = len(selection.victims)
                    self.take_all(selection, victims)
                    shortfall.change(taken := placements_of(selection.victims[before:]), 1)
                    for opened in {placement.row for placement in taken if allowed[placement.row]}:
                        heappush(heap, ((LEAVING, 0), False, opened))
            yield None

    def _opening(
        self, selection: Selection, all_nodes: Shortfall, want: Want, row: int
    ) -> list[Victim] | None:
        """The cheapest victims that make room for one more member on this node."""
        candidates, here = self._survey.candidates, want._replace(may_use=row.__eq__, missing=1)
        shortfall = Shortfall(self._survey.names, all_nodes.free, [here], {}, self._policy.frees)
        lacking = self._survey.lacking(row)
        victims = (
            candidates.victim(i) for i in candidates.on(row) if not selection.gone(candidates.placement(i))
        )

        def judge(chosen: list[Victim]) -> int | None:
            with selection.trial():
                before = len(selection.victims)
                return loss_of(selection.victims[before:]) if self.take_all(selection, chosen) else None

        allowed = [selection.rest_of(victim) for victim in victims if selection.may_take(victim, lacking)]
        if len(allowed) != 1:
            return cheapest(allowed, shortfall, judge, math.inf)
        shortfall.change(allowed[0].placements, 1)
        return allowed if shortfall.met else None

    def by_loss(self, victims: list[Victim], members: int) -> tuple[Level, float]:
        levels = [self._survey.candidates.level_now(victim.lane, victim.priority) for victim in victims]
        top = max(levels)
        return top, sum(
            v.lost_work for v, level in zip(victims, levels, strict=True) if level == top
        ) / members

    def by_size(self, victims: list[Victim], members: int) -> tuple[Level, float]:
        return LEAVING, sum(
            self._running.share(p.pod.shape.requests) for p in placements_of(victims)
        ) / members

    def by_row(self, victims: list[Victim], members: int) -> tuple[Level, float]:
        return LEAVING, 0

    def take_all(self, selection: Selection, victims: Sequence[Victim]) -> bool:
        """Small ones first, as a borrower may lose pods only while it borrows."""
        share = self._running.share
        left = sorted(victims, key=lambda v: len(v.placements) * share(v.pod.shape.requests))
        if self._priority_first:
            left.sort(key=lambda v: v.priority)
        while left:
            refused = [v for v in left if not selection.take(v, self._survey.lacking(v.placements[0].row))]
            if len(refused) == len(left):
                return False
            left = refused
        return True
