"""Bad nodes and movable gangs, for the run of every feature at once."""

import random

from muster.offline import values
from tests.support.bad_nodes import stored_suspects, with_fault
from tests.support.builders import ZONE, job, pod
from tests.support.gang_moves import marked
from tests.support.groups import GROUP, pod_group
from tests.support.mixed_load import QUEUE, TEAM, app_of

GANGS = {"startTimeoutSeconds": 15, "suspectNodeSeconds": 300}


class BadNodesAndMoves:
    def __init__(self, run, seed):
        self._run, self._sim, self._rng = run, run.sim, random.Random(f"bad nodes {seed}")
        # The nodes that have at some time been faulty, not ready or deleted.
        self._bad = set()
        self._sim._observers.append(self._observe)

    def _observe(self, change):
        if change.kind == "Node" and change.old:
            down = change.new is None or values.condition(change.new, "Ready")["status"] != "True"
            if down or change.new["metadata"].get("annotations"):
                self._bad.add(change.old["metadata"]["name"])

    def step(self):
        sim, rng = self._sim, self._rng
        if (draw := rng.random()) < 0.15:
            self._submit(rng.choice([1, 2]), rng.choice([None, "a", "b"]), movable=True)
        elif draw < 0.25:
            name = f"Node/n{rng.choice(self._run.machines)}"
            sim.patch(name, with_fault(rng.choice(["hang", "hang", "refuse"])))
            sim.clock.after(rng.choice([5, 40]), lambda: sim.find(name) and sim.patch(name, with_fault(None)))

    def _submit(self, cpu, queue, *, movable, size=2, **options):
        self._run.units += 1
        name = f"u{self._run.units}"
        labels = {"app": name, GROUP: name, **({TEAM: queue} if queue else {})}
        of = pod(name, cpu, labels=labels, terminationGracePeriodSeconds=3, **options)
        made = job(
            name, size, of, labels={QUEUE: queue} if queue else {}, suspend=bool(queue), backoffLimit=1000
        )
        self._sim.apply(pod_group(name, size, topology={"required": ZONE}), marked(made) if movable else made)
        return name

    def check(self):
        """At rest."""
        sim = self._sim
        suspects = stored_suspects(sim)
        assert set(suspects) <= self._bad, "a sound node is suspect"
        assert sim.metric("muster_suspect_nodes") == sum(bool(sim.find(f"Node/{name}")) for name in suspects)
        bound = (each for each in sim.list("Pod") if each["spec"].get("nodeName") and values.is_active(each))
        assert all(each["status"]["phase"] == "Running" for each in bound if self._reachable(each))

    def _reachable(self, stored):
        return self._sim.find(f"Node/{stored['spec']['nodeName']}") is not None

    def open_a_zone(self):
        """Once drained: a gang moves for one that needs its whole zone, and the leader changes."""
        run, sim, rng = self._run, self._sim, self._rng
        sim.advance(GANGS["suspectNodeSeconds"])
        mover = self._submit(rng.choice([1, 2]), rng.choice([None, "a"]), movable=True)
        sim.advance(20)
        (zone,) = self._zones(mover)
        # The foreign pod takes a CPU of one node.
        waiter = self._submit(5, None, movable=False, nodeSelector={ZONE: zone})
        stop_at = len(sim.calls) + rng.randint(1, 40)
        sim.advance(5, until=lambda: len(sim.calls) >= stop_at)
        run.crash()
        sim.advance(90)
        assert (self._zones(waiter), self._zones(mover)) == ({zone}, {"z0", "z1"} - {zone})
        run.drain()

    def _zones(self, app):
        nodes = [each["spec"]["nodeName"] for each in self._run.running() if app_of(each) == app]
        assert len(nodes) == 2, f"{app} does not run"
        return {self._sim.get(f"Node/{name}")["metadata"]["labels"][ZONE] for name in nodes}
