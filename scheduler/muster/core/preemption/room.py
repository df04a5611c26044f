"""The one search for victims: the set that makes room for a unit and loses least work.

Counting proposes a set: first by quota alone, then node by node. Branch and bound improves it, and a
what-if has the last word. Where something other than room or quota is in the way, victims are taken in
order until the unit fits.
"""

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from heapq import heappop, heappush
from itertools import islice
from typing import NamedTuple

import numpy as np

from muster.core.planning.verdicts import Verdicts
from muster.core.preemption.candidates import LEAVING, Candidates, Estimate, Level, copies
from muster.core.preemption.cover import Shortfall, Victim, Want, cheapest
from muster.core.preemption.evictions import Evictions, Obstacle
from muster.core.preemption.selection import Selection
from muster.core.preemption.victims import VictimSearch
from muster.core.queue.attempt import OpenAttempt, is_large
from muster.core.runtime.tasks import Tasks
from muster.core.state.placements import Placements
from muster.core.state.plugin_set import PluginSet
from muster.core.state.running import PODS, Array, Running
from muster.framework.attempt import Transaction
from muster.framework.disruption import PreemptionPlan, VictimPolicy
from muster.framework.nodes import Mask
from muster.framework.placement import Placement
from muster.framework.topology import AIM, Aim, Prices
from muster.framework.units import Member, Option
from muster.framework.views import Room
from muster.model.pod import Pod

_MAX_KINDS = 8
_PER_LEVEL, _PRICED_LEVELS = 1e9, 30
_STEPS_PER_TURN = 256
# How many nodes are looked at beyond those that are needed, before the best so far is taken.
_SPARE_NODES = 128
# Branch and bound may exchange the dearest few victims for the cheapest few other candidates.
_EXCHANGED, _ALTERNATIVES, _SCANNED = 16, 32, 2048
# Without counting to go by, a lone pod tries so many nodes, and compares so many that work.
_NODES_TRIED, _NODES_COMPARED = 256, 16

Outcome = PreemptionPlan | Obstacle | None
Steps = Callable[[Selection], Iterator[bool | None]]


class _Kind(NamedTuple):
    """Members of one size, and the nodes that could take one with the right pods gone."""

    needs: dict[str, float]
    pods: list[Pod]
    nodes: Mask

    @property
    def number(self) -> int:
        return len(self.pods)

    def split(self, nodes: Mapping[str, Mask]) -> Iterator["_Kind"]:
        """By the nodes that each is kept to."""
        alike: dict[int, list[Pod]] = {}
        for pod in self.pods:
            alike.setdefault(id(nodes.get(pod.uid)), []).append(pod)
        return (_Kind(self.needs, pods, self.nodes & nodes.get(pods[0].uid, True)) for pods in alike.values())


class RoomSearch:
    def __init__(
        self,
        attempt: OpenAttempt,
        option: Option,
        policy: VictimPolicy,
        *,
        cache: Placements,
        running: Running,
        evictions: Evictions,
        plugins: PluginSet,
        verdicts: Verdicts,
        tasks: Tasks,
    ) -> None:
        self._attempt = attempt
        self._option = option
        self._policy = policy
        self._cache = cache
        self._running = running
        self._evictions = evictions
        self._plugins = plugins
        self._verdicts = verdicts
        self._tasks = tasks
        # What the obstacles that were met depend on.
        self.subjects: set[Hashable] = set()
        # Whether the policy has refused a set that made room.
        self._refused = False
        self._estimates: dict[int, Estimate] = {}

    async def run(self) -> Outcome:
        if not self._survey():
            return None
        proposals: list[list[Victim]] = []
        for_quota: list[Victim] | None = []
        if self._quota:
            candidates = self._candidates
            for_quota = await self._select(partial(self._free_quota, key=candidates.ages))
            # A borrower loses most if its small pods go first, as the last may take it below its guarantee.
            for_quota = for_quota or await self._select(partial(self._free_quota, key=candidates.sizes))
        if for_quota is None and not self.subjects:
            return None
        targets = self._targets()
        # An elastic gang may start with other members than those that were counted.
        if not targets and len({id(pod.shape.spec) for pod in self._attempt.unit.pods}) == 1:
            return None
        preferred: list[list[Victim]] = []
        for kinds, is_preferred in targets if for_quota is not None else ():
            if (victims := await self._propose(kinds, for_quota or [])) is not None:
                (preferred if is_preferred else proposals).append(victims)
            if not self._attempt.current:
                return None
        if (
            not (proposals or self.subjects)
            and len(self._option.members) == len(self._attempt.unit.pods) == 1
        ):
            return None  # for a lone pod, counting has missed nothing
        proposals.sort(key=_loss)
        # It would start as soon as it fits anywhere, so any further victim would go in vain.
        proposals[:0] = sorted(
            (each for each in preferred if proposals and self._no_more(each, proposals[0])), key=_loss
        )
        for victims in proposals:
            if not await self._may_go_on(victims):
                return None
            if plan := self._confirm(victims):
                return plan
        if self._refused and not self.subjects:
            return None  # room was not what was wrong with the cheapest sets
        return await self._in_order(proposals[0] if proposals else [])

    def _survey(self) -> bool:
        """False if there is no candidate."""
        attempt, running = self._attempt, self._running
        with attempt.what_if():
            self._candidates = Candidates(running, self._evictions, self._policy, self._evictions.now())
            if not self._candidates:
                return False
            self._quota = self._policy.shortfall()
            alike: dict[Hashable, list[Member]] = {}
            for member in self._option.members:
                alike.setdefault((id(member.pod.shape.spec), id(member.nodes)), []).append(member)
            kinds = [self._kind(members) for members in islice(alike.values(), _MAX_KINDS)]
        self._names = list(dict.fromkeys(name for kind in kinds for name in kind.needs))
        self._free = running.free(self._names, attempt.usable_holds())
        self._candidates.keep(self._names)
        # The largest members have the fewest nodes to choose from.
        self._kinds = sorted(kinds, key=lambda kind: -running.share(kind.needs))
        return True

    def _kind(self, members: Sequence[Member]) -> _Kind:
        pod, nodes, _ = members[0]
        usable, profile = self._cache.nodes.usable, self._plugins.profile(pod.shape)
        within = usable if nodes is None else usable & nodes
        # Whatever refuses it now must be able to wake it, even if the search ends before it is tried.
        self._attempt.findings.blockers.update(self._verdicts.blame(profile, within))
        hopeful = (
            self._verdicts.feasible(profile.filters, within)
            | self._verdicts.diagnose(profile, within).helpable
        )
        return _Kind({**pod.shape.requests, PODS: 1}, [each.pod for each in members], hopeful & within)

    def _estimate(self, index: int) -> Estimate:
        if index not in self._estimates:
            (needs, pods, nodes), free = self._kinds[index], self._free
            number = len(pods)
            if number == 1:
                # A resource of which every node has enough bears on no estimate.
                needs = {name: n for name, n in needs.items() if (nodes & (free[name] < n)).any()} or needs
            self._estimates[index] = self._candidates.estimate(needs, free, alone=number == 1)
        return self._estimates[index]

    def _targets(self) -> list[tuple[list[_Kind], bool]]:
        """Where it could fit with all candidates gone, likeliest first, and if that is only preferred."""
        kinds = self._kinds
        if any(self._estimate(i).copies[-1].sum(where=k.nodes) < k.number for i, k in enumerate(kinds)):
            return []
        aim: Aim | None = self._option.notes.get(AIM)
        if aim is None:
            return [(kinds, False)]
        index_of = {pod.uid: index for index, kind in enumerate(kinds) for pod in kind.pods}

        def prices(pod: Pod) -> Prices:
            index = index_of.get(pod.uid, 0)
            estimate, nodes = self._estimate(index), kinds[index].nodes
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

    def _no_more(self, these: Sequence[Victim], those: Sequence[Victim]) -> bool:
        """Whether these are no more in size than those, and of no higher level."""

        def measure(victims: Sequence[Victim]) -> tuple[float, Level]:
            size = sum(self._running.share(each.pod.shape.requests) for each in _placements(victims))
            levels = (self._candidates.level_now(victim.lane, victim.priority) for victim in victims)
            return round(size, 9), max(levels, default=LEAVING)

        (size, level), (most, highest) = measure(these), measure(those)
        return size <= most and level <= highest

    async def _propose(self, kinds: Sequence[_Kind], for_quota: list[Victim]) -> list[Victim] | None:
        wants = [self._want(kind, kind.nodes, self._free) for kind in kinds]
        shortfall = Shortfall(
            self._names, partial(self._row, self._free), wants, self._quota, self._policy.frees
        )
        victims: list[Victim] | None = for_quota
        shortfall.change(_placements(for_quota), 1)
        if not shortfall.met or len(wants) > 1:
            victims = await self._select(partial(self._clear_nodes, kinds, self._by_loss))
            # The cheapest nodes may use up all that some borrower can lose, where others would not.
            for order in (self._by_size, self._by_row) if self._attempt.unit.need > 1 else ():
                if victims is None:
                    victims = await self._select(partial(self._clear_nodes, kinds, order))
        return victims and await self._improved(victims, shortfall.afresh())

    async def _may_go_on(self, victims: Sequence[Victim]) -> bool:
        """Each what-if of a large plan gets a turn of the loop to itself. False if the unit has changed."""
        if is_large(victims) or is_large(self._option.members):
            await self._tasks.sleep(0)
        return self._attempt.current

    def _selection(self) -> Selection:
        return Selection(self._cache, self._evictions, self._candidates, self._policy, self.subjects)

    async def _select(self, steps: Steps) -> list[Victim] | None:
        """`steps` yields None after each piece of work, and at last whether it has succeeded."""
        selection = self._selection()
        running = steps(selection)
        while self._attempt.current:
            with self._attempt.what_if() as what_if:
                selection.enter(what_if)
                for succeeded in islice(running, _STEPS_PER_TURN):
                    if succeeded is not None:
                        return selection.victims if succeeded else None
            await self._tasks.sleep(0)
        return None

    def _free_quota(self, selection: Selection, key: Array) -> Iterator[bool | None]:
        candidates, policy = self._candidates, self._policy
        short = policy.shortfall()
        # Victims of its own queue may lower the unit's share, so that others who were refused may go.
        for _ in range(2):
            before = len(selection.victims)
            for index in candidates.by_rank(key) if short else ():
                if any(map(policy.frees(candidates.placement(index).pod).get, short)):
                    if selection.take(candidates.victim(index), None) and not (short := policy.shortfall()):
                        break
                    yield None
            if self._attempt.unit.standing.lane not in {each.lane for each in selection.victims[before:]}:
                break
        yield not short

    def _clear_nodes(
        self, kinds: Sequence[_Kind], order: "_Order", selection: Selection
    ) -> Iterator[bool | None]:
        free = {name: room.copy() if len(kinds) > 1 else room for name, room in self._free.items()}
        touched = np.zeros(len(kinds[0].nodes), bool)
        for index, kind in enumerate(kinds):
            allowed, before = kind.nodes, len(selection.victims)
            if (touched & allowed).any():
                estimate = self._candidates.estimate(kind.needs, free, alone=False)
            else:
                estimate = self._estimate(
                    next(i for i, each in enumerate(self._kinds) if each.needs is kind.needs)
                )
            touched |= allowed
            want = self._want(kind, allowed, free)
            shortfall = Shortfall(self._names, partial(self._row, free), [want], {}, self._policy.frees)
            yield from self._open_nodes(selection, shortfall, want, estimate, allowed, order)
            if not shortfall.met:
                yield False
            if index + 1 < len(kinds):
                for row in {placement.row for placement in _placements(selection.victims[before:])}:
                    for name, amount in zip(self._names, shortfall.free(row), strict=True):
                        free[name][row] = amount
                counts = copies(free, kind.needs) * allowed
                counts = np.clip(kind.number - (counts.cumsum() - counts), 0, counts)
                free |= {name: free[name] - counts * amount for name, amount in kind.needs.items()}
        yield from self._free_quota(selection, self._candidates.ages)

    def _open_nodes(
        self,
        selection: Selection,
        shortfall: Shortfall,
        want: Want,
        estimate: Estimate,
        allowed: Mask,
        order: "_Order",
    ) -> Iterator[None]:
        """Take the best opening until enough are open. A node is worked out only when it may be the best."""
        levels = self._candidates.levels
        rows = np.flatnonzero(allowed & (estimate.level < len(levels)))
        by_loss = order == self._by_loss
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
                shortfall.change(_placements(victims), 1)
                key = order(victims, missing - max(shortfall.missing[0], 0))
                shortfall.change(_placements(victims), -1)
                if heap and heap[0][0] < key and (spare > 0 or fresh):
                    spare -= 1
                    heappush(heap, (key, False, row))
                else:
                    before = len(selection.victims)
                    self._take_all(selection, victims)
                    shortfall.change(taken := _placements(selection.victims[before:]), 1)
                    for opened in {placement.row for placement in taken if allowed[placement.row]}:
                        heappush(heap, ((LEAVING, 0), False, opened))
            yield None

    def _opening(
        self, selection: Selection, all_nodes: Shortfall, want: Want, row: int
    ) -> list[Victim] | None:
        """The cheapest victims that make room for one more member on this node."""
        candidates, here = self._candidates, want._replace(may_use=row.__eq__, missing=1)
        shortfall = Shortfall(self._names, all_nodes.free, [here], {}, self._policy.frees)
        lacking = self._lacking(row)
        victims = (
            candidates.victim(i) for i in candidates.on(row) if not selection.gone(candidates.placement(i))
        )

        def judge(chosen: list[Victim]) -> int | None:
            with selection.trial():
                before = len(selection.victims)
                return _loss(selection.victims[before:]) if self._take_all(selection, chosen) else None

        allowed = [selection.rest_of(victim) for victim in victims if selection.may_take(victim, lacking)]
        if len(allowed) != 1:
            return cheapest(allowed, shortfall, judge, math.inf)
        shortfall.change(allowed[0].placements, 1)
        return allowed if shortfall.met else None

    def _by_loss(self, victims: list[Victim], members: int) -> tuple[Level, float]:
        levels = [self._candidates.level_now(victim.lane, victim.priority) for victim in victims]
        top = max(levels)
        return top, sum(
            v.lost_work for v, level in zip(victims, levels, strict=True) if level == top
        ) / members

    def _by_size(self, victims: list[Victim], members: int) -> tuple[Level, float]:
        return LEAVING, sum(self._running.share(p.pod.shape.requests) for p in _placements(victims)) / members

    def _by_row(self, victims: list[Victim], members: int) -> tuple[Level, float]:
        return LEAVING, 0

    def _take_all(self, selection: Selection, victims: Sequence[Victim]) -> bool:
        """Small ones first, as a borrower may lose pods only while it borrows."""
        share = self._running.share
        left = sorted(victims, key=lambda v: (v.priority, len(v.placements) * share(v.pod.shape.requests)))
        while left:
            refused = [v for v in left if not selection.take(v, self._lacking(v.placements[0].row))]
            if len(refused) == len(left):
                return False
            left = refused
        return True

    async def _improved(self, victims: list[Victim], shortfall: Shortfall) -> list[Victim]:
        shortfall.change(_placements(victims), 1)
        needed = shortfall.needed(victims) if shortfall.met else victims
        if len(needed) < len(victims) and await self._may_go_on(victims) and self._confirm(needed):
            victims = needed
        if self._attempt.unit.need == 1 and not self._quota and len(victims) == len(needed):
            return victims  # the nodes were compared exactly
        if not await self._may_go_on(victims) or (not self._confirm(victims) and self._refused):
            return victims
        if not await self._may_go_on(victims):
            return victims
        fixed, dearest = victims[:-_EXCHANGED], victims[-_EXCHANGED:]
        stopped = [victim for victim in victims if victim.lost_work]
        balanced = self._policy.balances and len({victim.lane for victim in stopped}) > 1
        with self._attempt.what_if() as what_if:
            others = [] if balanced else self._alternatives(victims, what_if)

        def judge(chosen: list[Victim]) -> int | None:
            plan, selection = self._try(chosen)
            return _loss(selection.victims) if plan else None

        return cheapest([*dearest, *others], shortfall.afresh(), judge, _loss(victims), fixed) or victims

    def _alternatives(self, victims: list[Victim], what_if: Transaction) -> list[Victim]:
        candidates, selection, bound = self._candidates, self._selection(), _loss(victims)
        selection.enter(what_if)
        known = set(_placements(victims))
        found = []
        for index in candidates.in_order(np.arange(len(candidates)), candidates.sizes * candidates.ages)[
            :_SCANNED
        ]:
            if (placement := candidates.placement(index)) not in known and candidates.least_loss(
                index
            ) < bound:
                victim = candidates.victim(index)
                known.update(victim.placements)
                if victim.loss < bound and selection.may_take(victim, self._lacking(placement.row)):
                    found.append(victim)
                    if sum(len(each.placements) == 1 for each in found) == _ALTERNATIVES:
                        break
        return sorted(found, key=lambda victim: victim.loss)[:_ALTERNATIVES]

    def _try(self, victims: Sequence[Victim]) -> tuple[PreemptionPlan | None, Selection]:
        selection, leaving = self._selection(), self._evictions.leaving
        with self._attempt.what_if() as what_if:
            selection.enter(what_if)
            plan = self._take_all(selection, victims) and self._attempt.place(None, self._policy.notes)
        if not plan:
            return None, selection
        pods = [placement.pod for placement in selection.placements]
        return PreemptionPlan(
            plan, tuple(p for p in pods if not leaving(p)), tuple(filter(leaving, pods))
        ), selection

    def _confirm(self, victims: Sequence[Victim]) -> PreemptionPlan | None:
        plan, _ = self._try(victims)
        if plan and not self._accepted(plan):
            plan, self._refused = None, True
        return plan

    def _accepted(self, plan: PreemptionPlan) -> bool:
        with self._attempt.what_if():
            return self._policy.accepts(plan)

    async def _in_order(self, proposed: list[Victim]) -> Outcome:
        candidates, nodes = self._candidates, self._cache.nodes
        blocked: Obstacle | None = None
        found: list[tuple[list[float], int]] = []
        estimate = self._estimate(0)
        rows = np.flatnonzero(self._kinds[0].nodes & (estimate.copies[-1] > 0))
        rows = rows[
            np.lexsort((estimate.lost_work[rows], estimate.level[rows], estimate.copies[0][rows] == 0))
        ]

        async def search(indexes: Iterable[int], row: int | None = None) -> Outcome:
            node = None if row is None else nodes.at(row)
            pods = partial(self._allowed, [] if node else proposed, list(indexes))
            within = nodes.mask(node.name) if node else None
            search = VictimSearch(
                self._attempt, pods, within, self._policy, self._cache, self._evictions, self._tasks
            )
            outcome = await search.run(explain=blocked is None and not found)
            self.subjects |= search.subjects
            return None if isinstance(outcome, PreemptionPlan) and not self._accepted(outcome) else outcome

        for count, row in enumerate(
            rows[:_NODES_TRIED].tolist() if len(self._option.members) == 1 else (), 1
        ):
            outcome = await search(candidates.on(row), row)
            if isinstance(outcome, PreemptionPlan):
                found.append((self._cost(outcome), row))
            blocked = blocked or (outcome if isinstance(outcome, Obstacle) else None)
            if count % _NODES_COMPARED == 0:
                if found:
                    break
                await self._tasks.sleep(0)
            if not self._attempt.current:
                return None
        if found:
            return await search(candidates.on(row := min(found)[1]), row)
        place = np.full(len(estimate.level), len(rows))
        place[rows] = np.arange(len(rows))
        everyone = candidates.in_order(np.arange(len(candidates)), place[candidates.rows], candidates.ages)
        suspects = [index for index in everyone if self._policy.in_the_way(candidates.placement(index).pod)]
        return await search(dict.fromkeys([*suspects, *everyone])) or blocked

    def _allowed(self, proposed: Sequence[Victim], indexes: Sequence[int]) -> Iterator[Pod]:
        """For a `VictimSearch`, which removes each before it asks for the next."""
        candidates, policy = self._candidates, self._policy

        def allowed(victim: Victim, lacking: Collection[str] | None) -> bool:
            pods = [placement.pod for placement in victim.placements if self._cache.has(placement)]
            return self._cache.has(victim.placements[0]) and policy.allows(pods, lacking)

        for victim in proposed:
            if allowed(victim, self._lacking(victim.placements[0].row)):
                yield victim.pod
        for index in candidates.by_rank(candidates.ages) if policy.shortfall() else ():
            if not (short := policy.shortfall()):
                break
            victim = candidates.victim(index)
            if victim.lost_work and any(map(policy.frees(victim.pod).get, short)) and allowed(victim, None):
                yield victim.pod
        for victim in map(candidates.victim, indexes) if not policy.shortfall() else ():
            if victim.lost_work and allowed(victim, self._lacking(victim.placements[0].row)):
                yield victim.pod

    def _cost(self, plan: PreemptionPlan) -> list[float]:
        placements = [self._cache.by_uid[pod.uid] for pod in plan.victims]
        priorities = self._running.columns["priority"][self._running.slots_of(placements)]
        return [priorities.max(initial=-math.inf), self._candidates.lost_work(placements)]

    def _lacking(self, row: int) -> list[str]:
        """The resources of which the node has too little for one more member than it has room for."""
        lacking: dict[str, None] = {}
        for kind in self._kinds:
            free = {name: self._free[name][row] for name in kind.needs}
            wanted = 1 + max(min(free[name] // amount for name, amount in kind.needs.items()), 0)
            if wanted <= kind.number:
                lacking |= {name: None for name, amount in kind.needs.items() if free[name] < wanted * amount}
        return list(lacking)

    def _want(self, kind: _Kind, nodes: Mask, free: Room) -> Want:
        missing = kind.number - int(copies(free, kind.needs)[nodes].sum())
        return Want([kind.needs.get(name, 0) for name in self._names], nodes.__getitem__, missing)

    def _row(self, free: Mapping[str, Array], row: int) -> list[float]:
        return [float(free[name][row]) for name in self._names]


_Order = Callable[[list[Victim], int], tuple[Level, float]]


def _placements(victims: Iterable[Victim]) -> list[Placement]:
    return [placement for victim in victims for placement in victim.placements]


def _loss(victims: Iterable[Victim]) -> int:
    return sum(victim.loss for victim in victims)
