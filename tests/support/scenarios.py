"""Work in its several forms, and what became of it. All is read from stored objects and calls."""

from collections import Counter

import pytest

from muster.framework import to_amount
from tests.support import condition
from tests.support.builders import HOSTNAME, job, pod
from tests.support.quotas import RECLAIM, flavor, tenant

QUEUE = "muster.dev/queue"
MIN_COUNT = "muster.dev/min-count"
# For Jobs that must stay suspended for longer than it takes to show them to an autoscaler.
NO_REVEAL = {"plugins": {"args": {"jobs": {"revealAfterSeconds": None}}}}

BOTH_MODES = pytest.mark.parametrize(
    "config", [{}, {"quotas": {"fairSharing": False}}], ids=["fair", "classic"]
)
# For `run`: after how many writes the leader dies.
CRASHES = pytest.mark.parametrize("crash", [None, 1, 2, 3, 5], ids=lambda n: f"crash {n}" if n else "steady")


def work(form, name, count=1, cpu=1, queue=None, *, spec=None, labels=None, annotations=None, **options):
    """Pods named `NAME-...`. `spec` is for the Job, and the other options are for the pods.

    The form is "pods" or "gang" for bare pods. "job" and "gang job" are created suspended, and "plain job"
    and "plain gang job" are not.
    """
    queued = {QUEUE: queue} if queue else {}
    annotations = {**(annotations or {}), **({MIN_COUNT: str(count)} if "gang" in form else {})}
    if "job" in form:
        of = pod(name, cpu, labels=labels, annotations=annotations, **options)
        spec = {"suspend": "plain" not in form, **(spec or {})}
        return [job(name, count, of, namespace=of["metadata"]["namespace"], labels=queued, **spec)]
    labels = {**queued, **({"muster.dev/pod-group": name} if form == "gang" else {}), **(labels or {})}
    return [pod(f"{name}-{n}", cpu, labels=labels, annotations=annotations, **options) for n in range(count)]


def on(node):
    return {"nodeSelector": {HOSTNAME: node}}


def tenants(**quotas):
    """Queues of one cohort that reclaim from any borrower."""
    made = (tenant(name, quota, "all", preemption=RECLAIM) for name, quota in quotas.items())
    return [flavor(), *(each for pair in made for each in pair)]


def run(sim, *manifests, seconds=2, crash=None):
    """With `crash`, a new leader takes over after that many writes."""
    sim.apply(*manifests)
    first, end = len(sim.calls), sim.now + seconds
    if crash and sim.advance(seconds, until=lambda: sum(map(_is_write, sim.calls[first:])) >= crash):
        sim.restart()
    sim.advance(end - sim.now)


def _is_write(sent):
    call = sent.call
    reports = call.kind.name in ("Event", "ClusterQueue", "LocalQueue", "Cohort")
    return call.method != "GET" and not call.dry_run and not reports


def _count(names):
    return dict(Counter(name.rpartition("/")[2].partition("-")[0] for name in names))


def _stays(found):
    return found and "deletionTimestamp" not in found["metadata"] and found["status"]["phase"] != "Failed"


def running(sim):
    """How many pods have a node and are not being stopped, by the first word of their names."""
    return _count(name for name in sim.placed() if _stays(sim.get(name)))


def nodes_of(sim, name):
    return sorted(node for key, node in sim.placed().items() if key.startswith(f"{name}-"))


def ever_bound(sim):
    """The pods that muster has bound so far, named as in `sim.placed`."""
    binds = (sent.call for sent in sim.calls if sent.call.subresource == "binding" and sent.status == 201)
    return [f"{call.namespace}/{call.name}".removeprefix("default/") for call in binds if not call.dry_run]


def victims(sim):
    """The pods that muster bound and that were then stopped, by any means."""
    return [name for name in ever_bound(sim) if not _stays(sim.find(name))]


def stopped(sim):
    return _count(victims(sim))


def finish_all(sim, name):
    for key in sim.placed():
        if key.startswith(f"{name}-"):
            sim.finish(key)
    sim.advance(15)


def suspended(sim, name="j"):
    return sim.get(f"Job/{name}")["spec"]["suspend"]


def unharmed(sim, name="j"):
    """Whether none of the Job's retries has been spent."""
    stored = sim.get(f"Job/{name}")
    return not (stored["status"].get("failed") or condition(stored, "Failed"))


def usage(sim, queue, resource="cpu"):
    """From the ClusterQueue's status, which lags by a few seconds. CPU is in cores."""
    flavors = sim.get(f"ClusterQueue/{queue}")["status"].get("flavorsUsage", ())
    totals = (each["total"] for found in flavors for each in found["resources"] if each["name"] == resource)
    return sum(to_amount(resource, total) for total in totals) / (1000 if resource == "cpu" else 1)
