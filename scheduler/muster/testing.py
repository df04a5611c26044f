"""A test harness for plugin authors: the real core and built-in plugins, on a cluster in memory.

Public: `Harness` with the methods that docs/plugins.md lists, `MissedWakeUp`, `node` and `pod`.
"""

from typing import Any

from muster.core.engine import Engine
from muster.core.planning.findings import Findings
from muster.core.queue.entry import State
from muster.framework import Cluster, Plan, Unit
from muster.offline import Simulation
from muster.offline.simulation import Until
from muster.sandbox.builders import node, pod

__all__ = ["Harness", "MissedWakeUp", "node", "pod"]


class MissedWakeUp(AssertionError):
    """A waiting pod would fit, and no hint said so."""


class Harness(Simulation):
    """Whenever the scheduler comes to rest, it recounts every ledger and looks for missed wake-ups."""

    core: Engine
    check_when_settled = True

    @property
    def cluster(self) -> Cluster:
        return self.core.cluster

    def plugin(self, name: str) -> Any:
        return self.core.plugins.by_name[name].plugin

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have these labels."""
        samples = (sample for family in self.core.registry.collect() for sample in family.samples)
        return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())

    @property
    def attempts(self) -> int:
        """How many times units have been tried. An irrelevant change should leave it as it is."""
        return int(self.metric("scheduler_schedule_attempts_total"))

    def settle(self, until: Until = None) -> bool:
        stopped_early = super().settle(until)
        if self.check_when_settled and not stopped_early:
            self.check()
        return stopped_early

    def check(self) -> None:
        engine = self.core
        engine.validate()
        if engine.registry.get_sample_value("muster_flush_rescued_pods_total"):
            raise MissedWakeUp("the periodic flush placed a pod that no hint had woken")
        if not engine.ready or engine.intake.behind or engine.cycle.remedying:
            return
        asleep = [
            entry
            for entry in engine.queue.entries.values()
            if entry.state is State.UNSCHEDULABLE
            and entry.equivalence
            and entry.equivalence.representative is None
            and (entry.equivalence.cause.hinted or entry.retry_at is None)
        ]
        # Kept answers would hide a plugin that reads more than its `reads` admits.
        for slot in engine.plugins.slots if asleep else ():
            slot.epoch += 1
        for entry in asleep:
            plan = engine.cluster.place(entry.unit)
            if isinstance(plan, Plan) and entry.equivalence and not self._waits_for_own_room(entry.unit):
                first = plan.placements[0]
                plugins = ", ".join(sorted({ask.slot.name for ask in entry.equivalence.cause.blockers}))
                raise MissedWakeUp(
                    f"{first.pod.key} waits, though it now fits on {first.node}. Check `hint`, `wakes_on` "
                    f"and `reads` of: {plugins}. It was told: {entry.failure and entry.failure.message}"
                )

    def _waits_for_own_room(self, unit: Unit) -> bool:
        """A preemptor may borrow held room that it could not before, and need not be woken for that."""
        own = self.cluster.holds.get(unit.key)
        found = own and own.nominate and self.core.planner.find(unit, None, Findings(explain=False))
        return bool(found and found.borrowed)
