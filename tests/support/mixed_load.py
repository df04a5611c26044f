"""A seeded cluster with every kind of work in it, and a judge who sees only what the API server stored."""

import json
from collections import Counter, defaultdict

from muster.framework import to_amounts
from muster.offline import values
from tests.support import devices as dra
from tests.support import dialects as shapes
from tests.support import operators, quotas, storage
from tests.support.builders import GPU, ZONE, deployment, job, node, pdb, pod, priority_class
from tests.support.constraints import apart, spread, term
from tests.support.groups import GROUP, ROLE, pod_group
from tests.support.leader_worker_sets import EXCLUSIVE, leader_worker_set

DEVICES = "gpu.deviceclass.resource.k8s.io/devices"
QUEUE = "muster.dev/queue"
# Nominal quota and borrowing limit, in CPUs. The first three share a cohort.
TENANTS = {"a": (6, 6), "b": (6, 12), "c": (6, 2), "solo": (6, None)}
OPERATED = "JobSet", "PyTorchJob", "MPIJob"
FOREIGN = "foreign"
# The queue that a pod must be charged to, wherever its queue label is.
TEAM = "team"
# For each pod that an app has run at once. A loop passes this, and a run of bad luck does not.
_MOST_STOPS = 10


def machine(index):
    name = f"n{index}"
    return [node(name, 6, gpu=2, zone=f"z{index % 2}"), dra.resource_slice(name, 2)]


def setting(rng, machine=machine):
    objects = [quotas.flavor(), dra.device_class(), dra.template("one"), storage.storage_class()]
    objects += [priority_class(f"priority-{value}", value) for value in (0, 10, 100)]
    objects += [quotas.cohort("top"), quotas.cohort("left", parent="top")]
    for (name, cpu), cohort in zip(TENANTS.items(), ("left", "left", "top", None), strict=True):
        policy = {
            "reclaimWithinCohort": rng.choice(["Any", "Any", "LowerPriority", "Never"])
            if cohort
            else "Never",
            "withinClusterQueue": rng.choice(["LowerPriority", "LowerPriority", "Never"]),
        }
        strategy = rng.choice(["BestEffortFIFO", "BestEffortFIFO", "StrictFIFO"])
        quota = {"cpu": cpu, GPU: 4, DEVICES: 4}
        objects += quotas.tenant(name, quota, cohort, preemption=policy, queueingStrategy=strategy)
    objects += [each for index in range(4) for each in machine(index)]
    objects.append(pod(FOREIGN, node="n0", scheduler="default-scheduler", priority=-5))
    return [*objects, pdb("guard", {"guarded": "yes"}, minAvailable=rng.choice([1, 3]))]


def work(rng, name, every_kind=True):
    """The manifests of one unit that an empty cluster has room and quota for."""
    queue, size = rng.choice([*TENANTS, "a", "b", None, None]), rng.randint(2, 3)
    named = {QUEUE: queue} if queue else {}
    labels = {
        "app": name,
        **({TEAM: queue} if queue else {}),
        **({"guarded": "yes"} if rng.random() < 0.2 else {}),
    }
    options = {"cpu": rng.choice([1, 2]), "priority": rng.choice([0, 0, 10, 100]), "restartPolicy": "Never"}
    options["terminationGracePeriodSeconds"] = rng.choice([0, 3, 10])
    options |= rng.choice(
        [
            *[{}] * 5,
            {"gpu": 1},
            {"affinity": apart(term(name))},
            {"topologySpreadConstraints": [spread(name, ZONE)]},
            {"volumes": storage.ephemeral()},
            {"resourceClaims": [{"name": "e", "resourceClaimTemplateName": "one"}]},
            {"activeDeadlineSeconds": rng.choice([20, 100])},
        ]
    )
    counted = {shapes.MIN_COUNT: str(size)}

    def one(suffix="", more=None, **changes):
        return pod(name + suffix, labels=labels | named | (more or {}), **options | changes)

    def members(more, **changes):
        return [one(f"-{index}", more, **changes) for index in range(size)]

    def batch(of, annotations=None, **spec):
        spec |= {"backoffLimit": 1000, "podReplacementPolicy": rng.choice(["Failed", "TerminatingOrFailed"])}
        of["spec"].pop("activeDeadlineSeconds", None)
        return job(name, size, of, labels=named, annotations=annotations, **spec)

    def service():
        of = one(annotations={"muster.dev/movable": "true"}, restartPolicy="Always")
        of["spec"].pop("activeDeadlineSeconds", None)
        if rng.random() < 0.5:
            return [deployment(name, size, of)]
        of["metadata"]["labels"].pop(QUEUE, None)
        return [deployment(name, size, of, labels=named)]

    def with_sidecar():
        return [batch(one(more={"sidecar": rng.choice(["shown", "hidden"])}, cpu=1), suspend=bool(queue))]

    policy = {"memberFailurePolicy": rng.choice(["RestartMember", "RestartGroup"])}
    policy |= rng.choice([{}, {}, {"maxRunSeconds": 150}])
    zoned = {} if "affinity" in options or "topologySpreadConstraints" in options else {"required": ZONE}
    shrinks = {
        "muster.dev/min-resources": json.dumps({"main": {"cpu": "500m"}}),
        "kueue.x-k8s.io/job-min-parallelism": "1",
    }
    kinds = [
        lambda: [one()],
        lambda: [one(cpu=rng.choice([4, 6]))],
        lambda: [pod_group(name, size - rng.randint(0, 1), **policy), *members({GROUP: name})],
        lambda: [pod_group(name, size, topology=zoned or {"preferred": ZONE}), *members({GROUP: name})],
        lambda: [pod_group(name, 1, minResources={"cpu": "4"}), one("-0", {GROUP: name})],
        lambda: [pod_group(name), *members({GROUP: name})],
        lambda: members({GROUP: name}, annotations=counted),
        lambda: [
            shapes.coscheduling(name, minMember=size),
            *members({"scheduling.x-k8s.io/pod-group": name}),
        ],
        lambda: [shapes.workload(name, shapes.pod_set("w", size, one()), group=policy, maxRetries=2)],
        lambda: [batch(one(), suspend=bool(queue))],
        lambda: [batch(one(), shrinks, suspend=bool(queue))],
        lambda: [batch(one(annotations=counted), suspend=bool(queue))],
        lambda: [pod_group(name, size), batch(one(more={GROUP: name}), suspend=bool(queue))],
        service,
        with_sidecar,
    ]

    def led(suffixes, **role):
        """A leader, and more workers than the group needs."""
        roles = [{"name": "leader", "minCount": 1}, {"name": "worker", **role}]
        workers = [one(f"-{each}", {GROUP: name, ROLE: "worker", "pair": each[0]}) for each in suffixes]
        leader = one("-leader", {GROUP: name, ROLE: "leader"})
        return [pod_group(name, 2, roles=roles, **policy), *workers, leader]

    def launched():
        sets = shapes.pod_set("w", size - 1, one()), shapes.pod_set("launcher", 1, one())
        group = {
            "schedulingPolicy": {"gang": {"minCount": 2}},
            "roles": [{"name": "launcher", "minCount": 1}],
        }
        return [shapes.workload(name, *sets, group=group | policy, maxRetries=2, successPodSet="launcher")]

    def serving():
        of = one(restartPolicy="Always")
        of["spec"].pop("activeDeadlineSeconds", None)
        of["metadata"]["labels"].pop(QUEUE, None)
        exclusive = {EXCLUSIVE: ZONE} if zoned and rng.random() < 0.3 else {}
        start = rng.choice(["LeaderCreated", "LeaderReady"])
        return [leader_worker_set(name, size, of, labels=named, annotations=exclusive, startupPolicy=start)]

    def operated(make):
        of = one(more={"sidecar": "shown"} if rng.random() < 0.2 else {}, cpu=1)
        of["spec"].pop("activeDeadlineSeconds", None)
        of["metadata"]["labels"].pop(QUEUE, None)
        made = make({"metadata": {"labels": of["metadata"]["labels"]}, "spec": of["spec"]})
        made["metadata"]["labels"] = named
        made["spec"].get("runPolicy", made["spec"])["suspend"] = bool(queue)
        return [made]

    def job_set(of):
        return operators.job_set(
            name, operators.replicated("a", 1, of), operators.replicated("b", size - 1, of)
        )

    def elastic(of):
        return operators.pytorch_job(name, size, of, master=None, elasticPolicy={"minReplicas": size - 1})

    if every_kind:
        kinds += [
            lambda: led("abc", minCount=1),
            lambda: led(["a0", "b0", "a1", "b1"], minCount=2, matchLabelKeys=["pair"], subGroupSize=2),
            launched,
            serving,
            serving,
            lambda: operated(job_set),
            lambda: operated(elastic),
            lambda: operated(lambda of: operators.mpi_job(name, size - 1, of)),
        ]
    return rng.choice(kinds)()


def add_sidecar(new, dry_run):
    """A webhook. A hidden sidecar is one that a dry run does not show."""
    kind = new["metadata"].get("labels", {}).get("sidecar")
    if kind == "shown" or (kind and not dry_run):
        added = {"name": "sidecar", "image": "sidecar", "resources": {"requests": {"cpu": "500m"}}}
        new["spec"]["containers"].append(added)


def team_of(stored):
    return stored["metadata"].get("labels", {}).get(TEAM)


def app_of(stored):
    return stored["metadata"].get("labels", {}).get("app")


def requests(stored):
    each = (to_amounts(one["resources"].get("requests", {})) for one in stored["spec"]["containers"])
    return sum(map(Counter, each), Counter())


class Judge:
    """Hears of every write, in the order in which the server stored them."""

    def __init__(self, sim):
        self.sim = sim
        self.live = {}
        self.started = set()
        self.stopped = []
        # Those of them that went within seconds of their bind.
        self.short_lived = set()
        # By app, its queue and priority.
        self._ranks = {}
        self._bound_at = {}
        # By app, when each pod that had succeeded was deleted.
        self.succeeded_and_gone = defaultdict(list)
        self._succeeded = set()
        self.stops, self._sizes = Counter(), defaultdict(lambda: 2)
        sim._observers.append(self._observe)

    def _observe(self, change):
        if change.kind == "Job.batch" and change.old is None:
            self._note_rank(change.new["spec"]["template"])
        elif change.last["kind"] in OPERATED and change.old is None:
            self._note_rank(self.sim.operators.read(change.new).templates[0].manifest)
        if change.kind != "Pod":
            return
        old, new, uid = change.old, change.new, change.last["metadata"]["uid"]
        if old is None:
            self._note_rank(new)
        was_running = uid in self.live and not values.is_deleting(old)
        if was_running and (new is None or values.is_deleting(new)):
            self.stopped.append(old["metadata"]["name"])
            if self._bound_at[uid] > self.sim.now - 5:
                self.short_lived.add(old["metadata"]["name"])
            self._count_stop(old)
        if was_running and new is not None and new["status"]["phase"] == "Succeeded":
            self._succeeded.add(uid)
        if uid in self._succeeded and (new is None or values.is_deleting(new)):
            self._succeeded.remove(uid)
            self.succeeded_and_gone[app_of(old)].append(self.sim.now)
        if new is None or not new["spec"].get("nodeName") or values.is_finished(new):
            self.live.pop(uid, None)
            return
        arrived = uid not in self.live
        self.live[uid] = new
        self._bound_at.setdefault(uid, self.sim.now)
        if arrived and new["metadata"]["name"] != FOREIGN:
            self.started.add(app_of(new))
            self._check_node(new)
            self._check_quota(new)
            dra.assert_none_twice(self.sim.list("ResourceClaim"))

    def _count_stop(self, stored):
        app = app_of(stored)
        self._sizes[app] = max(self._sizes[app], [*map(app_of, self.live.values())].count(app))
        # Any other work may stop a scavenger. A loop of that shows as writes that go on.
        self.stops[app] += stored["metadata"].get("annotations", {}).get("muster.dev/scavenger") != "true"
        assert self.stops[app] <= _MOST_STOPS * self._sizes[app], f"{app} is stopped again and again"

    def _note_rank(self, stored):
        priority = stored["spec"].get("priorityClassName", "0").removeprefix("priority-")
        self._ranks[app_of(stored)] = team_of(stored), int(priority)

    def room_was_used(self, app):
        """Whether it has started, or a higher priority that may take the room which was cleared for it."""
        team, priority = self._ranks[app]
        others = (self._ranks[each] for each in self.started)
        return app in self.started or any(team in (None, its) and higher > priority for its, higher in others)

    def used(self, resource="cpu"):
        used = Counter()
        for each in self.live.values():
            used[team_of(each)] += requests(each)[resource]
        return used

    def could_reclaim(self, queue, count, cpu):
        """Whether such pods are within the queue's guarantee, and a greedy choice of nodes makes room."""
        used, nominal = self.used(), 6000
        if used[queue] + count * cpu > nominal:
            return False
        pods = sorted(self.live.values(), key=lambda each: requests(each)["cpu"])
        nodes = {each["metadata"]["name"] for each in self.sim.list("Node")}

        def borrows(team):
            # Between `left` and `c`, the cohort must be the borrower, and must not become one.
            left = used["a"] + used["b"]
            if team == "c":
                return queue != "c" and used["c"] > nominal and left + count * cpu <= 2 * nominal
            return team in ("a", "b") and used[team] > nominal and (queue != "c" or left > 2 * nominal)

        def take(victim):
            for each in [p for p in pods if p is victim or app_of(p) == app_of(victim) in self.indivisible]:
                pods.remove(each)
                used[team_of(each)] -= requests(each)["cpu"]

        def free(where):
            return nominal - sum(requests(p)["cpu"] for p in pods if p["spec"]["nodeName"] == where)

        def copies():
            return sum(free(where) // cpu for where in nodes)

        for where in sorted(nodes):
            for each in [p for p in pods if p["spec"]["nodeName"] == where]:
                if copies() < count and each in pods and borrows(team_of(each)):
                    take(each)
        for each in list(pods):
            if (
                used["a"] + used["b"] + used["c"] + count * cpu > 18000
                and each in pods
                and borrows(team_of(each))
            ):
                take(each)
        return copies() >= count and used["a"] + used["b"] + used["c"] + count * cpu <= 18000

    @property
    def indivisible(self):
        """The apps that may lose all their pods with one."""
        kinds = "PodGroup.muster.dev", *OPERATED
        groups = (each["metadata"]["name"] for kind in kinds for each in self.sim.list(kind))
        return {part for name in groups for part in name.split("-")}

    def _check_node(self, new):
        where = new["spec"]["nodeName"]
        there = [each for each in self.live.values() if each["spec"]["nodeName"] == where]
        room = to_amounts(machine(0)[0]["status"]["allocatable"])
        for name, amount in sum(map(requests, there), Counter()).items():
            assert amount <= room[name], f"{new['metadata']['name']} overfills {where} with {name}"
        if "affinity" in new["spec"]:
            assert [app_of(each) for each in there].count(app_of(new)) == 1, f"anti-affinity fails on {where}"

    def _check_quota(self, new):
        name, queue = new["metadata"]["name"], team_of(new)
        assert (quotas.charge(new) or {}).get("clusterQueue") == queue, f"{name} is charged wrongly"
        used = self.used()
        cpu = to_amounts({"cpu": "1"})["cpu"]
        for tenant, (nominal, borrowed) in TENANTS.items():
            assert used[tenant] <= (nominal + (borrowed or 0)) * cpu, f"{name} takes {tenant} over its limit"
        assert used["a"] + used["b"] + used["c"] <= 18 * cpu, f"{name} takes the cohort over its quota"
