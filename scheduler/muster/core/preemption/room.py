"""The one search for victims: the set that makes room for a unit and loses least work.

Counting proposes a set: first by quota alone, then node by node. Branch and bound improves it, and a
what-if has the last word. Where something other than room or quota is in the way, victims are taken in
order until the unit fits.
"""

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from muster.core.planning.verdicts import Verdicts
from muster.core.preemption.candidates import LEAVING, Candidates, Level
from muster.core.preemption.cover import Shortfall, Victim, cheapest, loss_of, placements_of
from muster.core.preemption.evictions import Evictions, Obstacle
from muster.core.preemption.greedy import Greedy
from muster.core.preemption.selection import Selection
from muster.core.preemption.survey import Kind, Survey, kinds_of
from muster.core.preemption.victims import VictimSearch
from muster.core.queue.attempt import OpenAttempt, is_large
from muster.core.runtime.tasks import Tasks
from muster.core.state.placements import Placements
from muster.core.state.plugin_set import PluginSet
from muster.core.state.running import Running
from muster.framework.attempt import Transaction
from muster.framework.disruption import PreemptionPlan, VictimPolicy
from muster.framework.nodes import Mask
from muster.framework.topology import AIM
from muster.framework.units import Member, Option
from muster.model.pod import Pod

_STEPS_PER_TURN = 256
# Branch and bound may exchange the dearest few victims for the cheapest few other candidates.
_EXCHANGED, _ALTERNATIVES, _SCANNED = 16, 32, 2048
# Without counting to go by, a lone pod tries so many nodes, and compares so many that work.
_NODES_TRIED, _NODES_COMPARED = 256, 16

Outcome = PreemptionPlan | Obstacle | None
Steps = Callable[[Selection], Iterator[bool | None]]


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

    async def run(self) -> Outcome:
        if not self._begin():
            return None
        proposals: list[list[Victim]] = []
        for_quota: list[Victim] | None = []
        if self._quota:
            candidates, free_quota = self._candidates, self._greedy.free_quota
            for_quota = await self._select(partial(free_quota, key=candidates.ages))
            # A borrower loses most if its small pods go first, as the last may take it below its guarantee.
            for_quota = for_quota or await self._select(partial(free_quota, key=candidates.sizes))
        if for_quota is None and not self.subjects:
            return None
        targets = self._survey.targets(self._option.notes.get(AIM))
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
        proposals.sort(key=loss_of)
        # It would start as soon as it fits anywhere, so any further victim would go in vain.
        proposals[:0] = sorted(
            (each for each in preferred if proposals and self._no_more(each, proposals[0])), key=loss_of
        )
        for victims in proposals:
            if not await self._may_go_on(victims):
                return None
            if plan := self._confirm(victims):
                return plan
        if self._refused and not self.subjects:
            return None  # room was not what was wrong with the cheapest sets
        return await self._in_order(proposals[0] if proposals else [])

    def _begin(self) -> bool:
        """False if there is no candidate."""
        attempt, running = self._attempt, self._running
        with attempt.what_if():
            self._candidates = Candidates(running, self._evictions, self._policy, self._evictions.now())
            if not self._candidates:
                return False
            self._quota = self._policy.shortfall()
            kinds = kinds_of(self._option, self._hopeful)
        self._survey = Survey(kinds, self._candidates, running, attempt.usable_holds())
        self._greedy = Greedy(self._survey, self._policy, running, attempt.unit.standing.lane)
        return True

    def _hopeful(self, member: Member) -> Mask:
        """The nodes that could take it with the right pods gone."""
        usable, profile = self._cache.nodes.usable, self._plugins.profile(member.pod.shape)
        within = usable if member.nodes is None else usable & member.nodes
        # Whatever refuses it now must be able to wake it, even if the search ends before it is tried.
        self._attempt.findings.blockers.update(self._verdicts.blame(profile, within))
        feasible = self._verdicts.feasible(profile.filters, within)
        return (feasible | self._verdicts.diagnose(profile, within).helpable) & within

    def _no_more(self, these: Sequence[Victim], those: Sequence[Victim]) -> bool:
        """Whether these are no more in size than those, and of no higher level."""

        def measure(victims: Sequence[Victim]) -> tuple[float, Level]:
            size = sum(self._running.share(each.pod.shape.requests) for each in placements_of(victims))
            levels = (self._candidates.level_now(victim.lane, victim.priority) for victim in victims)
            return round(size, 9), max(levels, default=LEAVING)

        (size, level), (most, highest) = measure(these), measure(those)
        return size <= most and level <= highest

    async def _propose(self, kinds: Sequence[Kind], for_quota: list[Victim]) -> list[Victim] | None:
        survey, greedy = self._survey, self._greedy
        wants = [survey.want(kind, kind.nodes, survey.free) for kind in kinds]
        shortfall = survey.shortfall(wants, survey.free, self._quota, self._policy)
        victims: list[Victim] | None = for_quota
        shortfall.change(placements_of(for_quota), 1)
        if not shortfall.met or len(wants) > 1:
            victims = await self._select(partial(greedy.clear_nodes, kinds, greedy.by_loss))
            # The cheapest nodes may use up all that some borrower can lose, where others would not.
            for order in (greedy.by_size, greedy.by_row) if self._attempt.unit.need > 1 else ():
                if victims is None:
                    victims = await self._select(partial(greedy.clear_nodes, kinds, order))
            if victims is None and self._attempt.unit.need > 1 and self._attempt.unit.standing.lane:
                victims = await self._select(partial(greedy.prolong_loans, kinds))
        return victims and await self._improved(victims, shortfall.afresh())

    async def _may_go_on(self, victims: Sequence[Victim]) -> bool:
        """Each what-if of a large plan gets a turn of the loop to itself. False if the unit has changed."""
        if is_large(victims) or is_large(self._option.members):
            await self._tasks.sleep(0)
        return self._attempt.current

    def _selection(self) -> Selection:
        return Selection(self._cache, self._evictions, self._candidates, self._policy, self.subjects)

    async def _select(self, steps: Steps) -> list[Victim] | None:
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

    async def _improved(self, victims: list[Victim], shortfall: Shortfall) -> list[Victim]:
        shortfall.change(placements_of(victims), 1)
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
            return loss_of(selection.victims) if plan else None

        return cheapest([*dearest, *others], shortfall.afresh(), judge, loss_of(victims), fixed) or victims

    def _alternatives(self, victims: list[Victim], what_if: Transaction) -> list[Victim]:
        candidates, selection, bound = self._candidates, self._selection(), loss_of(victims)
        selection.enter(what_if)
        known = set(placements_of(victims))
        found = []
        for index in candidates.in_order(np.arange(len(candidates)), candidates.sizes * candidates.ages)[
            :_SCANNED
        ]:
            if (placement := candidates.placement(index)) not in known and candidates.least_loss(
                index
            ) < bound:
                victim = candidates.victim(index)
                known.update(victim.placements)
                if victim.loss < bound and selection.may_take(victim, self._survey.lacking(placement.row)):
                    found.append(victim)
                    if sum(len(each.placements) == 1 for each in found) == _ALTERNATIVES:
                        break
        return sorted(found, key=lambda victim: victim.loss)[:_ALTERNATIVES]

    def _try(self, victims: Sequence[Victim]) -> tuple[PreemptionPlan | None, Selection]:
        selection, leaving = self._selection(), self._evictions.leaving
        with self._attempt.what_if() as what_if:
            selection.enter(what_if)
            plan = self._greedy.take_all(selection, victims) and self._attempt.place(None, self._policy.notes)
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
        estimate = self._survey.estimate(0)
        rows = np.flatnonzero(self._survey.kinds[0].nodes & (estimate.copies[-1] > 0))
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
            if allowed(victim, self._survey.lacking(victim.placements[0].row)):
                yield victim.pod
        for index in candidates.by_rank(candidates.ages) if policy.shortfall() else ():
            if not (short := policy.shortfall()):
                break
            victim = candidates.victim(index)
            if victim.lost_work and any(map(policy.frees(victim.pod).get, short)) and allowed(victim, None):
                yield victim.pod
        for victim in map(candidates.victim, indexes) if not policy.shortfall() else ():
            if victim.lost_work and allowed(victim, self._survey.lacking(victim.placements[0].row)):
                yield victim.pod

    def _cost(self, plan: PreemptionPlan) -> list[float]:
        placements = [self._cache.by_uid[pod.uid] for pod in plan.victims]
        priorities = self._running.columns["priority"][self._running.slots_of(placements)]
        return [priorities.max(initial=-math.inf), self._candidates.lost_work(placements)]
