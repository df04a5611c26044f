"""Take candidates in order until the unit fits, then spare all that can stay."""

from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from enum import Enum, auto

from muster.core.preemption.evictions import Evictions, Obstacle
from muster.core.runtime.tasks import Tasks
from muster.core.state.placements import Placements
from muster.framework.attempt import Attempt, Transaction
from muster.framework.disruption import PreemptionPlan, VictimPolicy
from muster.framework.nodes import Mask
from muster.framework.placement import Placement
from muster.framework.units import Plan
from muster.model.pod import Pod

# Up to this many victims, the unit is tried after each. Beyond, whenever they have grown by half.
_TRY_EACH = 16
# One transaction cannot yield, so it may remove no more pods than this.
_MAX_REMOVED = 20_000
# Members placed and victims counted between two yields.
_WORK_PER_TURN = 20_000
_WORK_PER_TRY = 20
_RESTARTS = 4
# After this many failures to spare somebody, a victim for whom the plan leaves no room is taken to be needed.
_FRUITLESS_TRIES = 48


class _Rule(Enum):
    """How candidates are held to their budgets while it is not known which of them will be spared."""

    EACH = auto()
    SUM = auto()
    NONE = auto()


class VictimSearch:
    def __init__(
        self,
        attempt: Attempt,
        candidates: Callable[[], Iterable[Pod]],
        nodes: Mask | None,
        policy: VictimPolicy,
        cache: Placements,
        evictions: Evictions,
        tasks: Tasks,
    ) -> None:
        self._cache = cache
        self._tasks = tasks
        self._evictions = evictions
        self._attempt = attempt
        self._candidates = candidates
        self._nodes = nodes
        self._force, self._notes = policy.force, policy.notes
        self._banned: set[str] = set()
        # The placements that the open transaction has removed, by UID.
        self._out: dict[str, Placement] = {}
        # How many of the chosen pods, from the first, are known to be too few.
        self._too_few = 0
        # What the obstacles that were met depend on.
        self.subjects: set[Hashable] = set()

    async def run(self, explain: bool) -> PreemptionPlan | Obstacle | None:
        blocked = None
        for rule in (*[_Rule.EACH] * _RESTARTS, _Rule.SUM):
            if rule is _Rule.SUM:
                self._banned.clear()
            found = await self._find(rule)
            if found is None:
                break
            obstacle = self._evictions.obstacle(found.victims, self._force)
            if obstacle is None:
                return found
            blocked = blocked or obstacle
            self.subjects.update(obstacle.subjects)
            self._banned.add(obstacle.pod.uid)
        if blocked is None and explain and self.subjects and (found := await self._find(_Rule.NONE)):
            return self._evictions.obstacle(found.victims, self._force) or found
        return blocked

    async def _find(self, rule: _Rule) -> PreemptionPlan | None:
        with self._attempt.what_if() as what_if:
            self._out = {}
            chosen, plan = self._take(what_if, rule)
        if plan is None:
            return None
        # Blocks that may hold a pod which can stay. The one on top is tried first.
        blocks = _halves(chosen)
        kept = {pod.uid: pod for pod in chosen}
        too_few = {pod.uid for pod in chosen[: self._too_few]}
        yielded, fruitless = False, 0
        while True:
            with self._attempt.what_if() as what_if:
                self._out = {}
                if yielded and (plan := self._without(what_if, kept.values())) is None:
                    self._attempt.retry_at(self._evictions.now())
                    return None
                work = 0
                while blocks and work < _WORK_PER_TURN:
                    block = [pod for pod in blocks.pop() if pod.uid in kept]
                    if fruitless >= _FRUITLESS_TRIES:
                        block = self._with_room(block, plan, kept)
                    if not block:
                        continue
                    work += _WORK_PER_TRY + len(self._attempt.unit.pods) + len(kept)
                    rest = dict(kept)
                    for pod in block:
                        del rest[pod.uid]
                    if not rest.keys() <= too_few and (smaller := self._without(what_if, rest.values())):
                        kept, plan = rest, smaller
                    else:
                        blocks += _halves(block)
                        fruitless += 1
                        if fruitless == _FRUITLESS_TRIES:
                            # Most likely a pod on each node can stay, and one try shows it for all.
                            spare = self._with_room(list(kept.values()), plan, kept)
                            blocks.append(list({pod.node: pod for pod in spare}.values()))
            if not blocks:
                return self._plan_without(plan, kept.values())
            await self._tasks.sleep(0)
            yielded = True
            if not self._attempt.current:
                return None

    def _take(self, what_if: Transaction, rule: _Rule) -> tuple[list[Pod], Plan | None]:
        evictions, by_uid = self._evictions, self._cache.by_uid
        chosen, self._too_few = self._leaving(), 0
        self._remove(what_if, chosen)
        if chosen and (plan := self._attempt.place(self._nodes, self._notes)):
            return chosen, plan
        self._too_few = len(chosen)
        seen = {pod.uid for pod in chosen} | self._banned
        by_job: dict[object, list[Pod]] = {}
        spent: Counter[str] | None = Counter() if rule is _Rule.SUM else None
        taken = tried = 0
        for pod in self._candidates():
            if pod.uid in seen:
                continue
            seen.add(pod.uid)
            if pod.uid in self._out:
                # It goes with another, which may yet be spared.
                chosen.append(pod)
                continue
            if pod.uid not in by_uid or (pod.deleting and not evictions.leaving(pod)):
                continue
            job = evictions.work_of(pod)
            others = by_job.setdefault(job, []) if job else []
            going = [p for p in self._whole([*others, pod]) if p.uid not in self._out]
            obstacle = evictions.obstacle(going, self._force, spent)
            if obstacle and (rule is not _Rule.NONE or not obstacle.subjects):
                self.subjects.update(obstacle.subjects)
                continue
            others.append(pod)
            chosen.append(pod)
            self._remove(what_if, going)
            taken += 1
            if len(self._out) > _MAX_REMOVED:
                self._attempt.failure.out_of_budget = True
                break
            if taken <= _TRY_EACH or 2 * taken >= 3 * tried:
                tried = taken
                if plan := self._attempt.place(self._nodes, self._notes):
                    return chosen, plan
                self._too_few = len(chosen)
        return chosen, self._attempt.place(self._nodes, self._notes) if taken > tried else None

    def _with_room(self, pods: Sequence[Pod], plan: Plan, kept: Container[str]) -> list[Pod]:
        """Those that could each stay beside the plan's pods, as far as requests tell."""
        cache = self._cache
        planned: dict[str, list[Placement]] = {}
        for placement in plan.placements:
            planned.setdefault(placement.node, []).append(placement)
        fitting = []
        for pod in pods:
            node, members = cache.nodes.get(pod.node), planned.get(pod.node, ())
            others = [p for p in cache.placements(pod.node) if p.pod.uid not in kept]
            present = [pod, *(p.pod for p in (*members, *others))]
            asked = {
                name for member in members for name, amount in member.pod.shape.requests.items() if amount
            }
            if node is None or all(
                sum(p.shape.requests.get(name, 0) for p in present) <= node.allocatable.get(name, 0)
                for name in asked
            ):
                fitting.append(pod)
        return fitting

    def _leaving(self) -> list[Pod]:
        cache, nodes = self._cache, self._nodes
        placements: Iterable[Placement | None]
        if nodes is None or nodes.sum() > len(self._evictions.due):
            placements = map(cache.by_uid.get, self._evictions.due)
        else:
            names = (node.name for row in nodes.nonzero()[0].tolist() if (node := cache.nodes.at(row)))
            placements = (placement for name in names for placement in cache.placements(name))
        return [
            p.pod
            for p in placements
            if p and not p.held_for and (nodes is None or nodes[p.row]) and self._evictions.leaving(p.pod)
        ]

    def _whole(self, pods: Iterable[Pod]) -> list[Pod]:
        """A pod that is leaving takes nobody with it: what becomes of its group is not this plan's doing."""
        leaving: list[Pod] = []
        victims: list[Pod] = []
        for pod in pods:
            (leaving if self._evictions.leaving(pod) else victims).append(pod)
        return leaving + self._evictions.whole(victims)

    def _without(self, what_if: Transaction, pods: Iterable[Pod]) -> Plan | None:
        going = {pod.uid: pod for pod in self._whole(pods)}
        for uid in [uid for uid in self._out if uid not in going]:
            what_if.add(self._out.pop(uid))
        self._remove(what_if, going.values())
        return self._attempt.place(self._nodes, self._notes)

    def _remove(self, what_if: Transaction, pods: Iterable[Pod]) -> None:
        by_uid = self._cache.by_uid
        for pod in pods:
            placement = by_uid.get(pod.uid)
            if placement is not None and (not pod.deleting or self._evictions.leaving(pod)):
                self._out[pod.uid] = placement
                what_if.remove(placement)

    def _plan_without(self, plan: Plan, pods: Iterable[Pod]) -> PreemptionPlan:
        by_uid, leaving = self._cache.by_uid, self._evictions.leaving
        going = [by_uid[uid].pod for uid in dict.fromkeys(p.uid for p in self._whole(pods)) if uid in by_uid]
        victims = tuple(pod for pod in going if not pod.deleting and not leaving(pod))
        return PreemptionPlan(plan, victims, tuple(filter(leaving, going)))


def _halves(pods: Sequence[Pod]) -> list[Sequence[Pod]]:
    middle = len(pods) // 2
    return [pods[:middle], pods[middle:]] if middle else []
