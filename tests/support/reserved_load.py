"""Reservations and scavengers in the simulation of every feature."""

import random
from datetime import datetime

from muster.framework import Plan
from muster.offline import values
from tests.support.builders import ZONE, job, pod
from tests.support.mixed_load import FOREIGN, team_of
from tests.support.preemption import gang
from tests.support.reservations import SCAVENGER, reservation

# A bind that was planned before a Reservation began, or was seen, may land after that.
_ADRIFT_SECONDS = 20


class Reserved:
    """It judges binds as the API server stores them."""

    def __init__(self, sim, seed):
        self._sim, self._rng = sim, random.Random(f"reserved {seed}")
        self._made = 0
        sim._observers.append(self._observe)

    def step(self):
        draw = self._rng.random()
        self._made += 1
        if draw < 0.3:
            self._sim.apply(*self._scavengers(f"s{self._made}"))
        elif draw < 0.4:
            self._sim.apply(self._reservation(f"r{self._made}"))

    def _scavengers(self, name):
        rng = self._rng
        marks = {"app": name, "guarded": "yes"}
        fields = {"restartPolicy": "Never", "terminationGracePeriodSeconds": rng.choice([0, 3, 600])}
        form = rng.choice(["pod", "pod", "gang", "job"])
        if form == "job":
            return [job(name, 2, pod(name, labels=marks, **fields), labels=SCAVENGER, backoffLimit=1000)]
        if form == "gang":
            return gang(f"{name}x", 2, labels=marks | SCAVENGER, **fields)
        return [pod(name, rng.choice([1, 2]), labels=marks | SCAVENGER, **fields)]

    def _reservation(self, name):
        rng = self._rng
        start = self._sim.now + rng.choice([0, 10, 40])
        spec = {"noticeSeconds": rng.choice([0, 20]), "evict": rng.random() < 0.5}
        spec["clusterQueues"] = rng.choice([[], ["a"], ["b", "solo"]])
        return reservation(name, start, start + rng.choice([15, 60]), {ZONE: f"z{rng.randrange(2)}"}, **spec)

    def check_at_rest(self):
        """Nothing waits for room that only scavengers have."""
        cluster = self._sim.cluster
        with cluster.what_if() as what_if:
            for placement in cluster.placements():
                if placement.pod.name[0] == "s" and not placement.held_for:
                    what_if.remove(placement)
            for unit in cluster.waiting():
                fits = not unit.standing.scavenger and isinstance(cluster.place(unit), Plan)
                assert not fits, f"{unit.pods[0].name} waits for scavengers"
        assert {each["status"]["phase"] for each in self._sim.list("Reservation")} <= {"Ended"}

    def _observe(self, change):
        old, new = change.old, change.new
        if change.kind != values.POD or not (old and new) or new["metadata"]["name"] == FOREIGN:
            return
        name, where = new["metadata"]["name"], new["spec"].get("nodeName")
        if where and not old["spec"].get("nodeName"):
            stamp = new["metadata"].get("annotations", {}).get("muster.dev/scavenger")
            assert (stamp == "true") == (name[0] == "s"), f"{name} is stamped {stamp}"
            if node := self._sim.find(f"Node/{where}"):
                self._check_bind(new, node["metadata"]["labels"][ZONE])

    def _check_bind(self, bound, zone):
        for each in self._sim.list("Reservation"):
            spec = each["spec"]
            start, end = (datetime.fromisoformat(spec[key]).timestamp() for key in ("start", "end"))
            if spec["nodeSelector"][ZONE] == zone and start + _ADRIFT_SECONDS < self._sim.now < end:
                name = bound["metadata"]["name"]
                assert team_of(bound) in spec["clusterQueues"], (
                    f"{name} was bound in {each['metadata']['name']}"
                )
