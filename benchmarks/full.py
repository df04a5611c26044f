"""A full GPU cluster with a deep backlog, where work ends a piece at a time.

`python -m benchmarks.full TENANTS [DEPARTURES [USERS]]` prints what a departure costs the core, on a
cluster in memory. With users, the queues go by past usage and have every limit.
"""

import gc
import json
import random
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import count, cycle
from typing import Any

from benchmarks.scenarios import Manifest
from benchmarks.timed import timed_simulation
from muster.cli.run import tune_garbage_collector
from muster.offline import Simulation
from muster.sandbox.builders import GPU, job, manifest, namespace, node, pod, priority_class

_API = "muster.dev/v1alpha1"
NODES, GPUS, WAITING = 10, 8, 50
PRIORITIES = (0, 10, 100)
# All pods of one unit have its name under this label.
UNIT = "unit"
# Past `gangs.reserveAfterSeconds`, so that reservations are in force.
AGE_SECONDS = 90
# How many units end together, drawn anew each time.
AT_ONCE = (1, 1, 1, 3)
_BY_USAGE = {"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}}
# The largest gang fits under the user's limit, and the budget lasts.
_LIMITS = {
    "perUser": {GPU: 48},
    "defaultRunSeconds": 4 * 3600,
    "maxRunSeconds": 24 * 3600,
    "minRunSeconds": 30,
    "priorityClasses": [f"priority-{value}" for value in PRIORITIES],
    "budget": {"resourceHours": {GPU: 50_000}, "periodDays": 30},
}


class Load:
    """One cohort. Each tenant has a guarantee of ten nodes, fills it, and has fifty units waiting."""

    def __init__(self, tenants: int, seed: int = 1, *, users: int = 0) -> None:
        """The users are dealt out to the tenants, and submit by turns."""
        if 0 < users < 3 * tenants:
            raise ValueError("it takes three users to fill a tenant's guarantee")
        self.rng = random.Random(seed)
        self.tenants = [f"tenant-{index}" for index in range(tenants)]
        self._users = {
            tenant: cycle([f"user-{number}" for number in range(index, users, tenants)])
            for index, tenant in enumerate(self.tenants if users else ())
        }
        self._serials = count()
        self._forms: dict[str, tuple[str, int, int]] = {}

    def setting(self) -> Iterator[Manifest]:
        yield manifest(_API, "ResourceFlavor", "any", spec={})
        yield from (priority_class(f"priority-{value}", value) for value in PRIORITIES)
        quota = [{"name": GPU, "nominalQuota": NODES * GPUS}]
        spec = {
            "cohortName": "all",
            "namespaceSelector": {},
            "preemption": {"reclaimWithinCohort": "Any"},
            "resourceGroups": [{"coveredResources": [GPU], "flavors": [{"name": "any", "resources": quota}]}],
        }
        if self._users:
            spec |= {**_BY_USAGE, "limits": _LIMITS}
            yield manifest(_API, "Cohort", "all", spec=_BY_USAGE)
        for name in self.tenants:
            yield namespace(name)
            yield manifest(_API, "ClusterQueue", name, spec=spec)
            yield manifest(_API, "LocalQueue", "default", namespace=name, spec={"clusterQueue": name})
        for index in range(NODES * len(self.tenants)):
            yield node(f"node-{index:05}", 64, gpu=GPUS)

    def running(self) -> Iterator[Manifest]:
        """Half of each guarantee is in pods of a whole node, and half in pods of one GPU."""
        for gpus in (GPUS, 1):
            for tenant in self.tenants:
                for _ in range(NODES * GPUS // 2 // gpus):
                    yield from self._unit(tenant, "pod", 1, gpus)

    def backlog(self) -> Iterator[Manifest]:
        for _ in range(WAITING):
            for tenant in self.tenants:
                yield from self.arrival(tenant)

    def arrival(self, tenant: str) -> list[Manifest]:
        rng = self.rng
        form = rng.choice(["pod", "pod", "pod", "gang", "job"])
        if form == "pod":
            return self._unit(tenant, form, 1, rng.choice([1, 1, GPUS]))
        return self._unit(tenant, form, rng.choice([4, 8, 16, 32] if form == "gang" else [1, 2, 4, 8]), 1)

    def replacement(self, tenant: str, unit: str) -> list[Manifest]:
        """For a unit that has started. Small ones start most, so a random one would make the backlog grow."""
        form = self._forms.pop(unit, None)
        return self._unit(tenant, *form) if form else []

    def _unit(self, tenant: str, form: str, pods: int, gpus: int) -> list[Manifest]:
        name, seconds = f"u{next(self._serials)}", self.rng.randint(3600, 24 * 3600)
        self._forms[name] = form, pods, gpus
        fields: dict[str, Any] = {"namespace": tenant, "gpu": gpus, "restartPolicy": "Never"}
        fields |= {"priority": self.rng.choice(PRIORITIES), "labels": {UNIT: name}}
        user = {"muster.dev/user": next(self._users[tenant])} if self._users else None
        if form == "job":
            queued, of = {"muster.dev/queue": "default"}, pod(name, None, **fields)
            spec = {"suspend": True, "activeDeadlineSeconds": seconds}
            return [job(name, pods, of, namespace=tenant, labels=queued, annotations=user, **spec)]
        group, fields["annotations"] = [], user
        if form == "gang":
            fields["labels"]["muster.dev/pod-group"] = name
            policy = {"schedulingPolicy": {"gang": {"minCount": pods}}}
            group = [manifest(_API, "PodGroup", name, namespace=tenant, spec=policy)]
        return [
            *group,
            *(pod(f"{name}-{n}", None, activeDeadlineSeconds=seconds, **fields) for n in range(pods)),
        ]


def filled(load: Load) -> Simulation:
    sim = timed_simulation()
    for part in (load.setting(), load.running(), load.backlog()):
        sim.apply(*part)
        sim.advance(2)
    sim.advance(AGE_SECONDS + 60)
    return sim


def depart(sim: Simulation, load: Load, departures: int) -> dict[str, float]:
    """Units end, up to three at once, and each tenant's backlog is topped up as its work starts."""
    core, rng, first = sim.core, load.rng, len(sim.calls)
    core.seconds = core.longest_turn = 0
    attempts, seen, ended = _attempts(core.engine), first, 0
    units: dict[tuple[str, str], list[str]] = {}
    for key in sim.placed():
        units.setdefault(unit_of(sim.get(key)), []).append(key)
    while ended < departures:
        for unit in rng.sample(list(units), rng.choice(AT_ONCE)):
            ended += 1
            for key in units.pop(unit):
                if sim.find(key):
                    sim.finish(key)
        sim.advance(1)
        binds, seen = [sent.call for sent in sim.calls[seen:] if _is_bind(sent.call)], len(sim.calls)
        for key in (f"{call.namespace}/{call.name}" for call in binds):
            if (found := sim.find(key)) and (unit := unit_of(found)) not in units:
                sim.apply(*load.replacement(*unit))
            units.setdefault(unit, []).append(key)
    calls = [sent.call for sent in sim.calls[first:]]
    started = sum(map(_is_bind, calls))
    writes = Counter(call.kind.name for call in calls if call.method != "GET" and not call.dry_run)
    return {
        "ms_per_departure": core.seconds / ended * 1000,
        "longest_turn_seconds": core.longest_turn,
        "pods_started_per_departure": started / ended,
        "attempts_per_pod_started": (_attempts(core.engine) - attempts) / started,
        "writes_per_pod_started": writes.total() / started,
        "evictions_per_departure": sum(c.subresource == "eviction" and not c.dry_run for c in calls) / ended,
    }


def measure(tenants: int, departures: int = 200, users: int = 0) -> dict[str, float]:
    tune_garbage_collector()
    load = Load(tenants, users=users)
    sim = filled(load)
    gc.collect()
    gc.freeze()
    return depart(sim, load, departures)


def unit_of(stored: Any) -> tuple[str, str]:
    return stored["metadata"]["namespace"], stored["metadata"]["labels"][UNIT]


def _is_bind(call: Any) -> bool:
    return call.subresource == "binding" and not call.dry_run


def _attempts(engine: Any) -> float:
    families = engine.registry.restricted_registry(["scheduler_schedule_attempts_total"]).collect()
    return sum(sample.value for family in families for sample in family.samples)


if __name__ == "__main__":
    print(json.dumps(measure(*map(int, sys.argv[1:]))))
