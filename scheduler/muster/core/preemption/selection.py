"""Victims that are gone in a what-if, each allowed by the policy and by disruption budgets."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager

from muster.core.preemption.candidates import Candidates
from muster.core.preemption.cover import Victim, placements_of
from muster.core.preemption.evictions import Evictions
from muster.core.state.placements import Placements
from muster.framework.attempt import Transaction
from muster.framework.disruption import VictimPolicy
from muster.framework.placement import Placement
from muster.model.pod import Pod


class Selection:
    def __init__(
        self,
        cache: Placements,
        evictions: Evictions,
        candidates: Candidates,
        policy: VictimPolicy,
        subjects: set[Hashable],
    ) -> None:
        self._cache = cache
        self._evictions = evictions
        self._candidates = candidates
        self._policy = policy
        # What the obstacles that were met depend on.
        self._subjects = subjects
        self.victims: list[Victim] = []
        self._spent: Counter[str] = Counter()

    @property
    def placements(self) -> list[Placement]:
        return placements_of(self.victims)

    def enter(self, what_if: Transaction) -> None:
        """Go on in a new transaction."""
        self._what_if = what_if
        for placement in self.placements:
            what_if.remove(placement)

    @contextmanager
    def trial(self) -> Iterator[None]:
        """What is taken inside is put back."""
        outer, count, spent = self._what_if, len(self.victims), self._spent.copy()
        with self._cache.what_if() as self._what_if:
            yield
        del self.victims[count:]
        self._what_if, self._spent = outer, spent

    def gone(self, placement: Placement) -> bool:
        return not self._cache.has(placement)

    def rest_of(self, victim: Victim) -> Victim:
        """Without the members of its gang that have been taken already, whose room must not count twice."""
        if len(victim.placements) == 1:
            return victim
        return victim._replace(placements=tuple(each for each in victim.placements if not self.gone(each)))

    def may_take(self, victim: Victim, lacking: Collection[str] | None, *, spend: bool = False) -> bool:
        if self._evictions.leaving(victim.pod):
            return True
        pods = [placement.pod for placement in victim.placements if not self.gone(placement)]
        if not pods or not self._policy.allows(pods, lacking):
            return False
        obstacle = self._evictions.obstacle(pods, self._policy.force, self._spent if spend else +self._spent)
        if obstacle:
            self._subjects.update(obstacle.subjects)
        return obstacle is None

    def take(self, victim: Victim, lacking: Collection[str] | None) -> bool:
        first = victim.placements[0]
        if self.gone(first):
            return True
        if not self._evictions.leaving(first.pod):
            # Its gang may be able to spare it, or an earlier victim, but not both.
            whole = self._evictions.whole_placed([first.pod, *self._siblings(first.pod)])
            placements = tuple(placement for placement in whole if not self.gone(placement))
            if len(placements) != len(victim.placements):
                victim = self._candidates.grown(victim, placements)
        if not self.may_take(victim, lacking, spend=True):
            return False
        self.victims.append(victim)
        for placement in victim.placements:
            self._what_if.remove(placement)
        return True

    def _siblings(self, pod: Pod) -> Iterable[Pod]:
        work_of, leaving = self._evictions.work_of, self._evictions.leaving
        job = work_of(pod)
        pods = (victim.pod for victim in self.victims) if job else ()
        return (other for other in pods if work_of(other) == job and not leaving(other))
