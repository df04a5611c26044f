"""Composite groups, declared features and what autoscalers are shown, for the simulation of every feature."""

import random
from collections import Counter

from muster.offline import values
from tests.support import quotas
from tests.support.autoscalers import CONSUMES, REQUESTS, annotations, guarded, tolerated, toleration
from tests.support.builders import job, pod
from tests.support.dialects import REQUEST, child, composite
from tests.support.mixed_load import QUEUE, TEAM, app_of

FIRST_SEED = 160_000
_FEATURE = "UserNamespacesHostNetworkSupport"


def plugin_args(seed):
    return REQUESTS["plugins"]["args"] if seed >= FIRST_SEED and seed % 2 else {}


class GroupsAndAutoscalers:
    def __init__(self, sim, seed):
        self._sim, self._rng = sim, random.Random(f"groups {seed}")
        # By app: the size of each group of pods, and how many of them it needs.
        self._trees = {}
        sim.apply(quotas.flavor(tolerations=[toleration("pool")]))
        # The one node that is never replaced.
        sim.patch("Node/n0", {"status": {"declaredFeatures": [_FEATURE]}})

    def instead(self, name):
        rng = self._rng
        draw, queue = rng.random(), rng.choice(["a", "b", "c", None])
        named, labels = ({QUEUE: queue}, {"app": name, TEAM: queue}) if queue else ({}, {"app": name})
        options = {"labels": labels | named, "priority": rng.choice([0, 10, 100]), "restartPolicy": "Never"}
        if draw < 0.05:
            return [pod(name, hostNetwork=True, hostUsers=False, **options)]
        if draw > 0.25:
            return None
        mode = rng.choice([{}, {}, {"disruptionMode": {"all": {}}}])
        sizes, needed = {"a": 2, "b": 1, "c": rng.randint(1, 2)}, rng.randint(1, 3)
        self._trees[name] = sizes, needed
        made = [composite(name, needed, **mode), composite(f"{name}-inner", 1, name, **mode)]
        by_jobs = needed == 3 and rng.random() < 0.5
        for key, size in sizes.items():
            parent = f"{name}-inner" if key == "c" else name
            group, *pods = child(f"{name}-{key}", parent, size, spec=mode, **options)
            made += [group, *([job(f"{name}-{key}", size, pods[0], backoffLimit=1000)] if by_jobs else pods)]
        rng.shuffle(made)
        return made

    def check_at_rest(self):
        sim = self._sim
        pods = sim.list("Pod")
        for app, (sizes, needed) in self._trees.items():
            bound = [p for p in pods if app_of(p) == app and p["spec"].get("nodeName")]
            running = Counter(_group(p) for p in bound if values.is_active(p))
            # Pods that have succeeded count too, and may have gone with their nodes.
            if running and not any(g["status"].get("succeeded") for g in self._groups(app)):
                assert running.items() <= sizes.items(), f"a group of {app} runs in part: {running}"
                assert len(running) >= needed, f"{app} runs with too few groups: {running}"
        asked = {
            r["metadata"]["name"]: sum(s["count"] for s in r["spec"]["podSets"]) for r in sim.list(REQUEST)
        }
        consuming = Counter()
        for each in pods:
            spec = each["spec"]
            assert tolerated(spec).count("pool") <= 1
            assert spec.get("hostUsers", True) or spec.get("nodeName") in (None, "n0")
            if (
                values.is_active(each)
                and values.condition(each, "PodScheduled").get("reason") == "Unschedulable"
            ):
                consuming[annotations(each).get(CONSUMES)] += 1
        del consuming[None]
        assert consuming <= Counter(asked), "a pod consumes a request that does not cover it"

    def withdraw_remnants(self):
        """A tree of Jobs needs all three. Once one has been deleted, the others rightly wait for ever."""
        for app, (sizes, _) in self._trees.items():
            jobs = [self._sim.find(f"Job/{app}-{key}") for key in sizes]
            for each in filter(None, jobs) if None in jobs else ():
                self._sim.delete(each)

    def check_the_end(self):
        self._sim.advance(310)
        assert (self._sim.list(REQUEST), self._sim.list("PodTemplate"), guarded(self._sim)) == ([], [], set())

    def _groups(self, app):
        return [
            g for g in self._sim.list("PodGroup.muster.dev") if g["metadata"]["name"].startswith(f"{app}-")
        ]


def _group(stored):
    return stored["spec"]["schedulingGroup"]["podGroupName"].rpartition("-")[2]
