"""A lab's GPU cluster in the afternoon, with some of everything that the live page shows."""

import random

from tests.support.builders import GPU, job, namespace, node, pod, priority_class
from tests.support.quotas import RECLAIM, cluster_queue, cohort, flavor, local_queue
from tests.support.racks import BLOCK, RACK, topology
from tests.support.reservations import reservation

HOUR = 3600
# Each has a namespace, and a ClusterQueue with so many GPUs.
TEAMS = {"language": 224, "vision": 144, "speech": 80, "robotics": 64}
NOT_READY = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}

_COHORTS = {"language": "research", "vision": "research", "speech": "research", "robotics": "lab"}
_TASKS = ("finetune", "eval", "sweep", "distill", "ablation", "embed")


def setting():
    for number in range(64):
        marks = {BLOCK: "hall-a" if number < 32 else "hall-b", RACK: f"rack-{number // 8 + 1}"}
        yield node(f"gpu-{number + 1:02}", 96, "768Gi", 8, labels=marks)
    yield from (node(f"cpu-{number + 1}", 64, "256Gi") for number in range(8))
    yield from (topology(), flavor("h100"), cohort("lab"), cohort("research", parent="lab"))
    yield from (priority_class(f"priority-{value}", value) for value in (0, 100))
    for team, gpus in TEAMS.items():
        quota = {"cpu": 16 * gpus, "memory": f"{128 * gpus}Gi", GPU: gpus}
        resources = [{"name": name, "nominalQuota": str(amount)} for name, amount in quota.items()]
        groups = [{"coveredResources": list(quota), "flavors": [{"name": "h100", "resources": resources}]}]
        yield namespace(team)
        yield cluster_queue(team, groups, _COHORTS[team], preemption=RECLAIM)
        yield local_queue("default", team, team)


def training(team, name, pods, gpus, hours, *, user=None, priority=0):
    """A suspended Job whose pods start together."""
    together = {"muster.dev/min-count": str(pods)} if pods > 1 else None
    of = pod(name, 8 * gpus or 24, f"{64 * gpus or 64}Gi", gpus, annotations=together, priority=priority)
    return job(
        name,
        pods,
        of,
        namespace=team,
        labels={"muster.dev/queue": "default"},
        annotations={"muster.dev/user": user or f"{team}-ci"},
        suspend=True,
        activeDeadlineSeconds=int(hours * HOUR),
    )


def small_work(rng, serial):
    team = rng.choice(list(TEAMS))
    pods, gpus = rng.choice([(1, 1), (1, 1), (1, 2), (1, 4), (1, 8), (2, 8)])
    name = f"{rng.choice(_TASKS)}-{serial}"
    return training(team, name, pods, gpus, rng.uniform(1, 9), user=f"{team}-{rng.randint(1, 3)}")


def afternoon(sim, step=lambda seconds: None):
    """`step` is called after each spell of time."""
    rng = random.Random(3)

    def spell(seconds, *manifests):
        sim.apply(*manifests)
        sim.advance(seconds)
        step(seconds)

    spell(5, *setting(), *(pod(f"ingest-{n}", 40, node=f"cpu-{n}", namespace="speech") for n in (1, 2, 3)))
    spell(300, training("language", "pretrain-7b", 16, 8, 9), training("vision", "segmenter", 12, 8, 5))
    spell(300, training("vision", "detector", 12, 8, 12), *(small_work(rng, n) for n in range(26)))
    sim.patch("Node/gpu-64", NOT_READY)
    sim.patch("Node/gpu-63", {"spec": {"unschedulable": True}})
    spell(
        300,
        training("speech", "transcriber", 7, 8, 6),
        reservation(
            "firmware", sim.now + 14 * HOUR, sim.now + 17 * HOUR, {RACK: "rack-3"}, noticeSeconds=6 * HOUR
        ),
        reservation(
            "paper-deadline",
            sim.now + 18 * HOUR,
            sim.now + 42 * HOUR,
            {RACK: "rack-8"},
            clusterQueues=["robotics"],
            noticeSeconds=4 * HOUR,
        ),
    )
    spell(300, training("language", "pretrain-13b", 20, 8, 8), *(small_work(rng, n) for n in range(26, 40)))
