"""Makes the dumps in stored/. Run it only with 33c8d3f installed: python -m tests.simulated.promises.scenes

Each scene drives a Harness to a moment, and all that its API server then has is written out, but for
events, the namespace and resource versions.
"""

import json
from pathlib import Path

import yaml

from muster.framework import timestamp
from muster.offline import Fate
from muster.testing import Harness
from tests.support.builders import ZONE, deployment, job, manifest, node, pod
from tests.support.quotas import API, RECLAIM, flavor, gang, group, queued, tenant

SCENES = []
FLAVORS = [group(spot={"cpu": 2}, steady={"cpu": 4})]
IGNORE = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}
LIMIT = {"kueue.x-k8s.io/max-exec-time-seconds": "600"}


def scene(**options):
    return lambda play: SCENES.append((play, options))


def play(sim, *manifests, seconds=10):
    sim.apply(*manifests)
    sim.advance(seconds)


def suspended(name, pods, cpu=1, of=None, labels=None, **spec):
    labels = {"muster.dev/queue": "q", **(labels or {})}
    spec = {"suspend": True, "podReplacementPolicy": "Failed", **spec}
    return job(name, pods, of or pod(name, cpu), labels=labels, **spec)


def pod_group(name, size, **spec):
    spec = {"schedulingPolicy": {"gang": {"minCount": size}}, "queueName": "q", **spec}
    return manifest(API, "PodGroup", name, namespace="default", spec=spec)


def member(of, name, cpu, **options):
    return pod(name, cpu, labels={"muster.dev/pod-group": of}, **options)


def members(of, size, cpu, **options):
    return [member(of, f"{of}-{index}", cpu, **options) for index in range(size)]


def one_queue(cpu=4, **spec):
    return node("n1", cpu), flavor(), *tenant("q", cpu, **spec)


def two_flavors():
    steady = {"nodeLabels": {"kind": "steady"}, "tolerations": [{"key": "steady", "operator": "Exists"}]}
    return (
        node("spot", 2, labels={"kind": "spot"}),
        node("steady", 4, labels={"kind": "steady"}, taints=["steady"]),
        flavor("spot", nodeLabels={"kind": "spot"}),
        flavor("steady", **steady),
        *tenant("q", FLAVORS),
    )


def two_zones():
    return (
        node("a1", 4, zone="a"),
        node("b1", 2, zone="b"),
        node("b2", 2, zone="b"),
        flavor(),
        *tenant("q", 8),
    )


def stall(sim, stalls):
    """These calls never arrive, as if the process had died while it sent them."""
    sim.fate = lambda call: Fate.drop(after=3600) if not call.dry_run and stalls(call) else None


def is_bind(call, name):
    return call.subresource == "binding" and call.name == name


@scene()
def job_running(sim):
    """An admitted Job with 2 of its 4 pods bound, 100 s into its 600. The pod `next` waits."""
    play(sim, *one_queue(), suspended("j", 2, 2, labels=LIMIT, completions=4), seconds=90)
    play(sim, queued("next", "q", 2))


@scene(controllers=False)
def job_without_pods(sim):
    """A Job that was admitted to the flavor `steady`, while `spot` was full. It has no pods yet."""
    play(sim, *two_flavors(), queued("filler", "q", 2))
    play(sim, suspended("j", 2, 2), seconds=2)
    sim.remove("filler")
    sim.advance(2)


@scene()
def job_shrunk(sim):
    """A Job of 4 pods with 2 CPUs each, which runs as 3 with 1."""
    least = {"muster.dev/min-resources": '{"main": {"cpu": "1"}}', "kueue.x-k8s.io/job-min-parallelism": "3"}
    play(sim, *one_queue(8, preemption=RECLAIM), queued("filler", "q", 5, priority=5))
    play(sim, suspended("j", 4, 2, annotations=least))


@scene()
def job_with_flavors(sim):
    """A Job that runs on the flavor `steady`, since `spot` was full. Now `spot` is free."""
    play(sim, *two_flavors(), queued("filler", "q", 2))
    play(sim, suspended("j", 2, 1, completions=4))
    sim.remove("filler")
    sim.advance(10)


@scene()
def job_gang_in_a_zone(sim):
    """A Job whose gang needs one zone, and runs in `b` since `a` was full. Now `a` is free."""
    play(sim, *two_zones(), pod("filler", 4, node="a1"), pod_group("j", 2, topology={"required": ZONE}))
    play(sim, suspended("j", 2, of=member("j", "j", 2), podFailurePolicy=IGNORE))
    sim.remove("filler")
    sim.advance(10)


@scene()
def job_revealed(sim):
    """A Job with quota, and a node for only one of its 2 pods."""
    play(sim, node("n1"), flavor(), *tenant("q", 8), suspended("j", 2, 3), seconds=130)


@scene()
def job_suspended(sim):
    """A Job that ran 100 s of its 600, and was preempted by `urgent`. The pod `next` is younger."""
    play(sim, *one_queue(preemption=RECLAIM), suspended("j", 2, 2, labels=LIMIT), seconds=90)
    play(sim, queued("next", "q", 4))
    play(sim, queued("urgent", "q", 4, priority=10))


@scene()
def job_manual(sim):
    """A Job that a person suspended after it had started."""
    play(sim, *one_queue(), suspended("j", 2, 2))
    sim.patch("Job/j", {"spec": {"suspend": True}})
    sim.advance(10)


@scene()
def line(sim):
    """Work of each kind waits behind `first`: e by its priority class, then d, c, b and a by age."""
    high = manifest(API, "WorkloadPriorityClass", "high", value=10)
    play(sim, *one_queue(), high, queued("first", "q", 4))
    play(sim, pod_group("d", 2), *members("d", 2, 2))
    play(sim, suspended("c", 2, 2))
    play(sim, queued("b", "q", 4))
    play(sim, *gang("a", "q", 2, 2))
    play(sim, queued("e", "q", 4, labels={"kueue.x-k8s.io/priority-class": "high"}))


def lender_and_borrower():
    tenants = (*tenant("q", 2, "lab", preemption=RECLAIM), *tenant("lender", 4, "lab", preemption=RECLAIM))
    return node("n1", 6), flavor(), manifest(API, "Cohort", "lab", spec={}), *tenants


@scene()
def borrowers(sim):
    """Three pods of a queue that has quota for one. They started in the order b, c, a."""
    play(sim, *lender_and_borrower())
    for name in "bca":
        play(sim, queued(name, "q", 2))


@scene(termination="manual")
def reclaim(sim):
    """`owner` is nominated, to take back its guarantee. Of its two victims, one still terminates."""
    play(sim, *lender_and_borrower())
    for name in "abc":
        play(sim, queued(name, "q", 2))
    play(sim, queued("owner", "lender", 4), seconds=2)
    sim.remove("c")
    sim.advance(2)


@scene(termination="manual")
def preemption(sim):
    """`urgent` is nominated, with no queue. Of its two victims, one still terminates."""
    play(sim, node("n1"), node("n2"), pod("a", 2, node="n1"), pod("b", 2, node="n1"))
    play(sim, pod("spared", 4, node="n2", priority=5))
    play(sim, pod("urgent", 4, priority=10), seconds=2)
    sim.remove("a")
    sim.advance(2)


@scene()
def gang_running(sim):
    """The gang g runs in zone `b`, 100 s into its 600. muster made the PodGroup of the gang m."""
    play(sim, *two_zones(), pod("filler", 4, node="a1"))
    spec = {"topology": {"required": ZONE}, "maxRunSeconds": 600}
    play(sim, pod_group("g", 2, **spec), *members("g", 2, 2), seconds=90)
    sim.remove("filler")
    play(sim, *gang("m", "q", 2, 1))


@scene()
def gang_open_commit(sim):
    """A commit of three members, with one bind still to come. The pod `older` waits for the same room."""
    play(sim, *one_queue(6), pod("older", 2, schedulingGates=[{"name": "example.com/later"}]))
    stall(sim, lambda call: is_bind(call, "g-2"))
    play(sim, pod_group("g", 3), *members("g", 3, 2), seconds=2)
    sim.patch("older", {"spec": {"schedulingGates": None}}, strategic=False)
    sim.advance(2)


@scene(termination="manual")
def gang_open_eviction(sim):
    """The gang's eviction for `urgent` is journalled. g-0 terminates, and g-1 has not been told."""
    play(sim, *one_queue(preemption=RECLAIM), pod_group("g", 2), *members("g", 2, 2))
    stall(sim, lambda call: call.name == "g-1")
    play(sim, queued("urgent", "q", 4, priority=10), seconds=2)


@scene()
def gang_backoff(sim):
    """A gang that was rolled back because g-1 could not be bound, and backs off until 00:00:32."""
    sim.fate = lambda call: Fate.refuse(403) if is_bind(call, "g-1") and not call.dry_run else None
    play(sim, *one_queue(), pod_group("g", 2), *members("g", 2, 2), seconds=30.5)
    play(sim, member("g", "g-2", 2), seconds=1.1)


@scene()
def gang_min_resources(sim):
    """A group that was admitted for 4 CPUs 100 s ago, of which its driver uses 1."""
    play(sim, *one_queue(), pod_group("g", 1, minResources={"cpu": "4"}), seconds=5)
    play(sim, member("g", "driver", 1), seconds=95)


@scene()
def moved(sim):
    """The pod of `web` was moved to n2 at 00:01:00. It is alone there now, so another move would pay."""
    web = deployment("web", 1, pod("web", annotations={"muster.dev/movable": "true"}))
    play(sim, node("n1"), web)
    play(sim, node("n2"), pod("fixed", node="n2"), seconds=60)
    sim.remove("fixed")
    play(sim, pod("other", node="n1"))


def workload(name):
    template = {"spec": pod(name)["spec"]}
    spec = {"maxRetries": 1, "podSets": [{"name": "workers", "count": 2, "template": template}]}
    return manifest(API, "Workload", name, namespace="default", labels={"muster.dev/queue": "q"}, spec=spec)


@scene()
def workloads(sim):
    """Two Workloads that have spent their one retry: `running` runs again, and `resting` backs off."""
    play(sim, *one_queue(), workload("running"), workload("resting"))
    for name, seconds in (("running", 10), ("resting", 1.1)):
        sim.finish(next(key for key in sim.placed() if key.startswith(name)), failed=True)
        sim.advance(seconds)


@scene()
def image_retention(sim):
    """Two releases are held. The ReplicaSet of the older is pruned, so only the status knows of it."""
    spec = {"selector": {"matchLabels": {"app": "shop"}}, "copies": 1, "previousReleases": 1}
    play(sim, node("n1"), manifest(API, "ImageRetention", "shop", namespace="default", spec=spec))
    for version in (1, 2):
        play(sim, deployment("shop", 1, pod("shop", image=f"example.com/shop:{version}")))
    sim.remove(next(each for each in sim.list("ReplicaSet") if not each["spec"]["replicas"]))
    sim.advance(10)


def dump(sim, about):
    """Each of an object's top-level fields is in flow style, which takes a fifth of the lines."""
    lines = [f"# {about}", f"time: {sim.now}  # {timestamp(sim.now)}", "objects:"]
    for found in sim.server.store.by_uid.values():
        found = json.loads(json.dumps(found))
        del found["metadata"]["resourceVersion"]
        if found["kind"] not in ("Event", "Namespace"):
            for index, key in enumerate(sorted(found, key=lambda key: (key != "kind", key))):
                text = yaml.safe_dump(found[key], default_flow_style=True, sort_keys=False, width=110)
                text = text.removesuffix("...\n").strip().replace("\n", "\n  ")
                lines.append(f"{' ' if index else '-'} {key}: {text}")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    for each, options in SCENES:
        harness = Harness(**options)
        # Objects that tests add later must not get the UID of one that a journal still names.
        harness.server.store.uid_series = 1
        each(harness)
        path = Path(__file__).with_name("stored") / f"{each.__name__.replace('_', '-')}.yaml"
        path.write_text(dump(harness, each.__doc__))
