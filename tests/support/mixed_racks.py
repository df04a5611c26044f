"""Levels, slices and ranks for the simulation of every feature. Its zones stand for racks."""

import random
from collections import defaultdict

from muster.offline import values
from tests.support import operators
from tests.support.builders import HOSTNAME, ZONE, job, pod
from tests.support.groups import GROUP, pod_group
from tests.support.mixed_load import QUEUE, TEAM, app_of
from tests.support.racks import RANK, kueue, slices, topology

_INDEXES = RANK, "batch.kubernetes.io/job-completion-index", "training.kubeflow.org/replica-index"


class Racks:
    def __init__(self, sim, seed):
        self._sim, self._rng = sim, random.Random(f"racks {seed}")
        # By app: whether all of it must be in one zone, and the level of its slices of two.
        self._asked = {}
        sim.apply(topology(levels=[ZONE, HOSTNAME]))

    def instead(self, name):
        """Now and then, a gang of four in slices of two."""
        rng = self._rng
        if rng.random() > 0.2:
            return None
        required, level = self._asked[name] = rng.choice([(True, HOSTNAME), (False, HOSTNAME), (False, ZONE)])
        queue = rng.choice(["a", "b", "c", None])
        named, labels = ({QUEUE: queue}, {"app": name, TEAM: queue}) if queue else ({}, {"app": name})
        options = {"priority": rng.choice([0, 10, 100]), "restartPolicy": "Never"}
        options["terminationGracePeriodSeconds"] = rng.choice([0, 3])
        marks = kueue(slice_required_topology=level, slice_size=2)
        marks |= kueue(required_topology=ZONE) if required else {}
        form = rng.choice(["pods", "job", "job", "operator"] if queue else ["pods", "job"])
        if form == "pods":
            asked = slices(2, level) | ({"required": ZONE} if required else {})
            own = ({GROUP: name, RANK: str(rank), **labels, **named} for rank in range(4))
            pods = (pod(f"{name}-{each[RANK]}", labels=each, **options) for each in own)
            return [pod_group(name, 4, topology=asked), *pods]
        if form == "job":
            of = pod(name, labels=labels, annotations=marks, **options)
            spec = {"completionMode": "Indexed", "backoffLimit": 1000, "suspend": bool(queue)}
            return [job(name, 4, of, labels=named, **spec)]
        of = operators.template(labels=labels, annotations=marks, **options)
        return [operators.pytorch_job(name, 4, of, master=None, labels=named)]

    def check(self):
        zones = {n["metadata"]["name"]: n["metadata"]["labels"][ZONE] for n in self._sim.list("Node")}
        domains = defaultdict(set)
        for each in self._sim.list("Pod"):
            app, where = app_of(each), each["spec"].get("nodeName")
            if app in self._asked and where in zones and values.is_active(each):
                required, level = self._asked[app]
                rank = next(filter(None, map(each["metadata"]["labels"].get, _INDEXES)))
                domains[app, int(rank) // 2].add(where if level == HOSTNAME else zones[where])
                if required:
                    domains[app, ZONE].add(zones[where])
        assert {key: found for key, found in domains.items() if len(found) > 1} == {}
