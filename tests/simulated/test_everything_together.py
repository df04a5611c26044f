"""Every feature at once, through faults and restarts. MUSTER_SEEDS=100:200 plays other seeds."""

import random
import re
from collections import Counter, defaultdict
from datetime import datetime
from math import inf

import pytest

from muster.core.preemption import disruption
from muster.core.queue import attempt
from muster.framework import HoldChanged, Plan, UnitTried
from muster.offline import values
from muster.testing import Harness
from tests.support import mixed_groups, scenarios
from tests.support.builders import GPU, STOP_CODE, deployment, pod
from tests.support.devices import assert_sound
from tests.support.faults import random_fates, seeds
from tests.support.groups import ROLE
from tests.support.leader_worker_sets import KEY, LWS, Controller, add_indexes
from tests.support.mixed_devices import Devices, without_plugins
from tests.support.mixed_load import (
    FOREIGN,
    OPERATED,
    QUEUE,
    TEAM,
    TENANTS,
    Judge,
    add_sidecar,
    app_of,
    machine,
    setting,
    work,
)
from tests.support.mixed_moves import GANGS, BadNodesAndMoves
from tests.support.mixed_racks import Racks
from tests.support.reserved_load import Reserved
from tests.support.rollouts import BROKEN, roll_deployment
from tests.support.scenarios import usage
from tests.support.usage import is_bookkeeping
from tests.support.users_load import Users

# These reach rare meetings: a borrowed hold's quota (1086, 1175), two elastic preemptors (892), a status
# write that lands late (718), work that passes a search for victims (7), a borrower that is due at the same
# moment as a guarantee (4069, 4218, 4232), two queues that evict each other over work that is spared (5480)
# or being bound (9317), an admitted pod under a preemptor's hold (20075), a lane's units in both the ActiveQ
# and the BackoffQ (20078), a gang that has lost a victim already (20084), a preemptor under StrictFIFO
# (20225), a spread constraint with a late pod (20352), a victim whose bind is under way (20906), a preemptor
# that borrows a reservation (21490), an admitted gang whose room is overbooked (100005), a Job's gang whose
# deleted member exits with 0 (40056), and a moved gang whose commit a new leader finishes (110027).
LOW_SEEDS = 0, 2, 3, 7, 31, 119, 524, 718, 892, 1086, 1175, 4069, 4218, 4232, 5480, 9317
# Lower seeds lack roles, LeaderWorkerSets, operators' jobs and rolling updates, which would change what they
# reach.
FIRST_WITH_EVERY_KIND = 10_000
# From here on, one seed in five has pods that trap SIGTERM and exit with 0.
FIRST_WITH_CLEAN_EXITS = 40_000
# Lower seeds lack levels and slices, bad nodes, moves of gangs, users, limits, Reservations and scavengers.
FIRST_WITH_RACKS_AND_TIME = 100_000
# Lower seeds have only whole devices, and a device plugin on every node.
FIRST_WITH_SHARED_DEVICES = 500_000
HIGH_SEEDS = 40_056, 100_003, 100_005, 110_027, mixed_groups.FIRST_SEED, FIRST_WITH_SHARED_DEVICES + 4
SEEDS = seeds((*LOW_SEEDS, 20075, 20078, 20084, 20225, 20352, 20906, 21490, 30073, *HIGH_SEEDS))
STEPS = 24


class Dead:
    """Stands where the core was, from a crash until the lease has passed to the next leader."""

    step = next_call = next_deadline = staticmethod(lambda: None)


def _unit_of(name):
    return re.match(r"[a-z]+\d*", name)[0]


def _time_of(event):
    return datetime.fromisoformat(event["eventTime"]).timestamp()


class Turns:
    """Hears of every attempt, to tell whether a waiter was passed over by work that it then evicted."""

    def __init__(self, sim):
        self._sim, self._failed, self._started = sim, defaultdict(list), defaultdict(list)
        # Preemptors that lost their room: to a guarantee, or behind a higher priority under StrictFIFO.
        self.overtaken, self._preempting = set(), {}
        self._nodes = {each.pod.name: each.node for each in sim.cluster.placements()}
        # When quota was being committed for minResources, which is lent only once it is held.
        self._committed = []
        # By waiter, when a hold ended that kept its own queue's quota from it.
        self._let_in = defaultdict(list)
        sim.core.plugins.observers[UnitTried][self._observe] = "test"
        sim.core.plugins.observers[HoldChanged][self._hold_changed] = "test"

    def _hold_changed(self, event):
        old, cluster = event.old, self._sim.cluster
        if event.new is None and old.quota and old.standing:
            for unit in cluster.waiting(old.standing.lane):
                if not old.lends(unit):
                    self._let_in[_unit_of(unit.pods[0].name)].append(self._sim.now)

    def _observe(self, event):
        cluster, name = self._sim.cluster, event.unit.pods[0].name
        if event.unit.standing.lane:
            lost = (cluster.timeline.yielding.get(key) for key in self._sim.core.queue.overdrawn)
            self.overtaken.update(_unit_of(hold.placements[0].pod.name) for hold in lost if hold)
        was_preempting, own = self._preempting.get(event.unit.key), cluster.holds.get(event.unit.key)
        self._preempting[event.unit.key] = own and own.nominate
        if was_preempting and "StrictFIFO" in getattr(event.outcome, "message", ""):
            rivals = cluster.waiting(event.unit.standing.lane)
            if any(each.standing.priority > event.unit.standing.priority for each in rivals):
                self.overtaken.add(_unit_of(name))
        if isinstance(event.outcome, Plan):
            # Room that it backfills was not to be had by a waiter that it is held against.
            nodes = {each.node for each in event.outcome.placements}
            self._nodes |= {each.pod.name: each.node for each in event.outcome.placements}
            if any("min-resources" in each.pod.name for each in event.outcome.placements):
                self._committed.append(self._sim.now)
            held = {
                hold for hold in cluster.holds.values() if nodes & {each.node for each in hold.placements}
            }
            rivals = (unit for unit in cluster.waiting() if held <= set(cluster.timeline.usable(unit)))
            failures = {
                unit.pods[0].name: cluster.failure(unit.key)
                for unit in rivals
                if not self._behind_a_preemptor(unit) and not self._behind_its_user(unit)
            }
            # Under StrictFIFO it cannot be tried until the head of its queue has gone.
            reasons = {
                each: failure.reason
                for name, failure in failures.items()
                if failure and "StrictFIFO" not in failure.message
                # A victim is told the name of a lone pod, or else of the job or group.
                for each in (name, _unit_of(name))
            }
            self._started[_unit_of(name)].append((self._sim.now, reasons))
        elif not re.search("being (bound|stopped)", event.outcome.message):
            for each in {name, _unit_of(name)}:
                self._failed[each].append(self._sim.now)

    def _behind_a_preemptor(self, unit):
        """Under StrictFIFO only the head is woken, so the others' last failure may be out of date."""
        cluster, lane = self._sim.cluster, unit.standing.lane
        queue = lane and self._sim.find(f"ClusterQueue/{lane}")
        if not queue or queue["spec"].get("queueingStrategy") != "StrictFIFO":
            return False
        preemptors = {each.key for each in cluster.waiting(lane)} & {
            key for key, hold in cluster.holds.items() if hold.nominate
        }
        return bool(preemptors) and unit.key not in preemptors

    def _behind_its_user(self, unit):
        """A user's pods count towards the limit until they have gone."""
        cluster, failure = self._sim.cluster, self._sim.cluster.failure(unit.key)
        if not failure or failure.reason != "UserLimitReached":
            return False
        leaving = (cluster.standing(each.pod) for each in cluster.placements() if each.pod.deleting)
        return (unit.standing.lane, unit.standing.user) in {(each.lane, each.user) for each in leaving}

    def passed_over(self, waiter, victim):
        """Not if it was tried then and found no way: another bind, or the end of a hold, may open one."""
        # Nor if it lacked quota, which work that was stopped for another reason gave back just then.
        stops = (e for reason in ("Requeued", "Preempted") for e in self._sim.events(reason=reason))
        others = [e for e in stops if not re.search(rf"default/{_unit_of(waiter)}\b", e["note"])]
        freed = [*map(_time_of, others), *self._committed]
        # Nor if it took room on a node that such work left only after the victim was bound.
        taken = {node for name, node in self._nodes.items() if _unit_of(name) == _unit_of(waiter)}
        opened = [_time_of(each) for each in others if self._nodes.get(each["regarding"]["name"]) in taken]

        def had_no_way(start, reason):
            lacked_quota = reason in ("WaitingForQuota", "HeldForOthers")
            times = self._failed[waiter] + (freed if lacked_quota else [])
            let_in = self._let_in[_unit_of(waiter)] if lacked_quota else []
            later = any(start + 0.01 < time < start + 5 for time in opened + let_in)
            return later or any(start - 1 < time < start + 5 for time in times)

        starts = self._started[_unit_of(victim)]
        return all(waiter in reasons and not had_no_way(start, reasons[waiter]) for start, reasons in starts)


class Run:
    def __init__(self, seed):
        rng = self.rng = random.Random(seed)
        config = {
            "gangs": {
                "commitTimeoutSeconds": 5,
                "reserveAfterSeconds": 10,
                "nodeLostSeconds": 20,
                "recoveryTimeoutSeconds": 40,
            },
            "quotas": {"fairSharing": rng.random() < 0.6, "reclaimTimeoutSeconds": 30},
            "queue": {"flushSeconds": 900},
            "defrag": {"intervalSeconds": 30},
        }
        newest = seed >= FIRST_WITH_RACKS_AND_TIME
        if newest:
            config["gangs"] |= GANGS
        config["plugins"] = {"args": mixed_groups.plugin_args(seed)}
        sim = self.sim = Harness(config, termination=rng.choice(["grace", "grace", "instant"]))
        sim.check_when_settled = False
        self.moves = BadNodesAndMoves(self, seed) if newest else None
        self.judge = Judge(sim)
        self.machines, self.made, self.units = [1, 2, 3], 4, 0
        self.every_kind = seed >= FIRST_WITH_EVERY_KIND
        self.rolls = self.every_kind and seed % 8 == 1
        self.clean_exits = seed >= FIRST_WITH_CLEAN_EXITS and seed % 5 == 1
        sim.set_webhook(self.mutate)
        Controller(sim, ready_after=3)
        self.machine = without_plugins if seed >= FIRST_WITH_SHARED_DEVICES else machine
        sim.apply(*setting(rng, self.machine))
        self.devices = Devices(sim, seed) if seed >= FIRST_WITH_SHARED_DEVICES else None
        self.users = Users(sim, seed) if newest else None
        self.reserved = Reserved(sim, seed) if newest else None
        self.racks = Racks(sim, seed) if newest else None
        self.groups = (
            mixed_groups.GroupsAndAutoscalers(sim, seed) if seed >= mixed_groups.FIRST_SEED else None
        )
        if self.users:
            self.users.set_up()
        sim.settle()

    def mutate(self, new, dry_run):
        add_sidecar(new, dry_run)
        add_indexes(new)
        if self.clean_exits:
            new["metadata"].setdefault("annotations", {})[STOP_CODE] = "0"

    def submit(self):
        self.units += 1
        manifests = work(self.rng, name := f"u{self.units}", self.every_kind)
        if self.racks:
            manifests = (self.groups and self.groups.instead(name)) or self.racks.instead(name) or manifests
        if self.devices:
            manifests = self.devices.dressed(manifests)
        self.sim.apply(*(self.users.signed(manifests) if self.users else manifests))
        return name

    def running(self):
        pods = self.sim.list("Pod")
        return [p for p in pods if app_of(p) and p["status"]["phase"] == "Running" and values.is_active(p)]

    def finish(self, app):
        if service := self.sim.find(f"Deployment/{app}") or self.sim.find(f"{LWS}/{app}"):
            # These stops are not muster's doing.
            self.judge.stops.pop(app, None)
            self.sim.delete(service)
            return
        for each in self.running():
            if app_of(each) == app:
                self.sim.finish(each)

    def delete(self, member):
        # A Job counts the clean exit of a pod that someone else deleted, and does not run it again.
        if self.clean_exits and self.sim.find(f"Job/{app_of(member)}"):
            self.judge.succeeded_and_gone[app_of(member)].append(self.sim.now)
        self.sim.delete(member)

    def replace_a_node(self):
        gone = self.machines.pop(self.rng.randrange(3))
        for each in machine(gone):
            self.sim.remove(each)
        self.sim.advance(self.rng.choice([0, 5]))
        # In the same zone, so that everything can still fit.
        self.machines.append(self.made + gone % 2)
        self.made += 2
        self.sim.apply(*self.machine(self.machines[-1]))

    def for_a_while(self, target, patch, undo):
        sim = self.sim
        sim.patch(target, patch)
        sim.clock.after(self.rng.choice([2, 30]), lambda: sim.find(target) and sim.patch(target, undo))

    def silence_a_node(self):
        down, up = ({"status": {"conditions": [{"type": "Ready", "status": s}]}} for s in ("Unknown", "True"))
        down["spec"] = {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]}
        self.for_a_while(f"Node/n{self.rng.choice(self.machines)}", down, up | {"spec": {"taints": None}})

    def stop_a_queue(self):
        stop, go = ({"spec": {"stopPolicy": p}} for p in (self.rng.choice(["Hold", "HoldAndDrain"]), "None"))
        self.for_a_while(f"ClusterQueue/{self.rng.choice('abc')}", stop, go)

    def lose_a_watch(self):
        kind = self.rng.choice(["Pod", "Job.batch", "PodGroup.muster.dev", "Node"])
        self.sim.watches.cut(kind)
        self.submit()
        self.sim.advance(3)
        self.sim.watches.relist(kind)

    def operated(self):
        return [each for kind in OPERATED for each in self.sim.list(kind)]

    def withdraw(self):
        if owners := self.sim.list("Job") + self.sim.list("Workload.muster.dev") + self.operated():
            self.sim.delete(self.rng.choice(owners))

    def submit_a_service(self):
        """It takes all that its queue has, so a surge finds no quota."""
        self.units += 1
        name, grace = f"u{self.units}", self.rng.choice([0, 3])
        of = pod(name, 2, labels={"app": name, TEAM: "solo"}, terminationGracePeriodSeconds=grace)
        limits = {"maxUnavailable": self.rng.choice([0, 0, 1])}
        self.sim.apply(deployment(name, 3, of, labels={QUEUE: "solo"}, strategy={"rollingUpdate": limits}))
        self.sim.advance(1)

    def update_a_service(self):
        if services := [
            each
            for each in self.sim.list("Deployment")
            if self.sim.server.store.dependents(each["metadata"]["uid"])
        ]:
            image = self.rng.choice([BROKEN, *(f"example.com/app:{n}" for n in (1, 2, 3))])
            roll_deployment(self.sim, self.rng.choice(services)["metadata"]["name"], image)

    def crash(self):
        sim = self.sim
        if self.users:
            self.users.crashed()
        sim.watches.close()
        sim.core = Dead()
        sim.advance(4)
        sim.restart()

    def storm(self):
        sim, rng = self.sim, self.rng
        rate, lag = rng.choice([0, 0, 0.05, 0.25]), rng.choice([0, 0, 0.05, 1])
        sim.fate, sim.lag = random_fates(rng, rate) if rate else None, lambda _: rng.random() * lag
        if self.rolls:
            self.submit_a_service()
        for _ in range(5):
            self.submit()
        for _ in range(STEPS):
            if self.moves:
                self.moves.step()
            if self.devices:
                self.devices.step()
            if self.rolls and rng.random() < 0.2:
                self.update_a_service()
            if self.reserved:
                self.reserved.step()
            draw, running = rng.random(), self.running()
            if draw < 0.6 or not running:
                for _ in range(rng.choice([1, 1, 2])):
                    self.submit()
            elif draw < 0.72:
                self.finish(app_of(rng.choice(running)))
            elif draw < 0.8:
                rng.choice([self.lose_a_watch, self.silence_a_node, self.stop_a_queue, self.withdraw])()
            elif draw < 0.85:
                sim.finish(rng.choice(running), failed=True)
            elif draw < 0.9:
                self.delete(rng.choice(running))
            elif draw < 0.93:
                self.replace_a_node()
            else:
                self.submit()
                stop_at = len(sim.calls) + rng.randint(1, 12)
                sim.advance(3, until=lambda stop_at=stop_at: len(sim.calls) >= stop_at)
                self.crash()
            sim.advance(rng.choice([0, 0, 0.3, 2, 8]))
            if not rate and not lag:
                sim.check()
        sim.fate = sim.lag = None

    def come_to_rest(self):
        """With no work arriving or ending, writes stop, though waiters first take turns at a reservation."""
        sim = self.sim
        for _ in range(200):
            before = len(sim.calls)
            sim.advance(200)
            sim.check()
            calls = [sent.call for sent in sim.calls[before:] if not is_bookkeeping(sent)]
            # A waiting job's dry run grows old and is repeated, and stores nothing.
            quiet = all("dryRun" in call.path for call in calls) and len(calls) <= len(sim.cluster.waiting())
            if quiet and not sim.cluster.holds:
                return
        pytest.fail(f"writes go on: {Counter(f'{s.call.method} {s.call.path}' for s in sim.calls[before:])}")

    def check_gangs(self):
        self.check_operated()
        if self.racks:
            self.racks.check()
        if self.groups:
            self.groups.check_at_rest()
        for group in self.sim.list("PodGroup.muster.dev"):
            name, status = group["metadata"]["name"], group.get("status", {})
            assert not {"commit", "eviction"} & status.keys(), f"{name} is left open"
            need = group["spec"]["schedulingPolicy"].get("gang", {}).get("minCount", 0)
            apps = [part for part in name.split("-") if part[1:].isdigit() and part[0] == "u"]
            pods = [p for p in self.sim.list("Pod") if app_of(p) in apps and p["spec"].get("nodeName")]
            phases = Counter(p["status"]["phase"] for p in pods if not values.is_deleting(p))
            # A succeeded member still counts if its pod went, with its node, after this attempt began.
            commits = [each["time"] for each in status.get("history", ()) if each["phase"] == "Feasible"]
            start = "startTime" in status and (commits or [status["startTime"]])[-1]
            began = datetime.fromisoformat(start).timestamp() if start else inf
            # A Job runs no pod again that succeeded, in whichever attempt.
            gone = sum(
                when >= began or self.sim.find(f"Job/{app}") is not None
                for app in apps
                for when in self.judge.succeeded_and_gone[app]
            )
            whole = phases["Running"] + phases["Succeeded"] + gone >= need
            assert whole or not phases["Running"], f"{name} runs in part: {phases}, {status}"
            if phases["Running"] and not gone:
                self.check_roles(group, [p for p in pods if p["status"]["phase"] in ("Running", "Succeeded")])

    def check_operated(self):
        for job in map(self.sim.operators.read, self.operated()):
            pods = [each for each in self.sim.list("Pod") if app_of(each) == job.metadata.name]
            bound = [p for p in pods if p["spec"].get("nodeName") and not values.is_deleting(p)]
            if job.queue and any(map(values.is_active, bound)):
                roles = Counter(job.role_of(each["metadata"]["labels"]) for each in bound)
                whole = all(roles[each.name] >= each.min_count for each in job.templates)
                assert whole, f"{job.metadata.name} runs in part: {roles}"

    def check_roles(self, group, pods):
        name, marks = group["metadata"]["name"], [p["metadata"]["labels"] for p in pods]
        if size := pods[0]["metadata"].get("annotations", {}).get(f"{KEY}size"):
            assert len(pods) == int(size), f"{name} runs without some of its workers"
            return
        for role in group["spec"].get("roles", ()):
            members = [each for each in marks if each[ROLE] == role["name"]]
            assert len(members) >= role["minCount"], f"{name} runs without its {role['name']}"
            if "subGroupSize" in role:
                # A pair of which one has succeeded and one has failed does not run.
                running = {m.get("pair") for m, p in zip(marks, pods, strict=True) if values.is_active(p)}
                pairs = Counter(each["pair"] for each in members if each["pair"] in running)
                assert set(pairs.values()) <= {role["subGroupSize"]}, f"{name} runs half a pair: {pairs}"

    def check_usage(self):
        if self.devices:
            self.devices.check()
        for resource in ("cpu", GPU):
            used, unit = self.judge.used(resource), 1000 if resource == "cpu" else 1
            shown = {queue: usage(self.sim, queue, resource) * unit for queue in TENANTS}
            assert shown == {queue: used[queue] for queue in TENANTS}, (shown, used)

    def check_run_times(self):
        """Backfill and projected starts rely on these ends."""
        cluster = self.sim.cluster
        ends = {each.pod.name: cluster.running.end(each)[1] for each in cluster.placements()}
        assert [name for name, end in ends.items() if end and end < self.sim.now - 15] == []

    def after_one_change(self, change):
        """In a cluster at rest, all that follows is muster's doing."""
        sim, judge = self.sim, self.judge
        judge.stopped.clear()
        judge.short_lived.clear()
        judge.started.clear()
        seen = len(sim.events(reason="Preempted"))
        turns = Turns(sim)
        change()
        sim.advance(19)
        self.come_to_rest()
        for event in sim.events(reason="Preempted")[seen:]:
            victim, note = event["regarding"]["name"], event["note"]
            [(waiter, app)] = re.findall(r"default/((u\d+)[-\w]*)", note)
            # Nothing tells beforehand of a hidden sidecar, or that no pod will come for minResources.
            requeued = sim.find(f"Job/{app}") and sim.events(f"Job/{app}", reason="Requeued")
            group = sim.find(f"PodGroup/{app}")
            in_vain = app not in turns.overtaken and not (
                judge.room_was_used(app) or requeued or (group and "minResources" in group["spec"])
            )
            waiter = waiter if f"Pod default/{waiter}".lower() in note.lower() else app
            assert not in_vain, f"{victim} went in vain: {note}"
            if victim in judge.short_lived:
                assert not turns.passed_over(waiter, victim), f"{victim} was only just bound: {note}"
        self.check_gangs()
        self.check_usage()
        self.check_run_times()
        if self.reserved:
            self.reserved.check_at_rest()

    def finish_one(self):
        if running := self.running():
            self.finish(app_of(self.rng.choice(running)))

    def claim_a_guarantee(self):
        sim, rng = self.sim, self.rng
        count, cpu, form = rng.randint(1, 3), rng.randint(1, 4), rng.choice(["gang", "job"])
        for queue in rng.sample("abc", 3):
            reclaims = sim.get(f"ClusterQueue/{queue}")["spec"]["preemption"]["reclaimWithinCohort"] == "Any"
            # Earlier work of its own queue has first call on the guarantee.
            if (
                reclaims
                and not sim.cluster.waiting(queue)
                and self.judge.could_reclaim(queue, count, cpu * 1000)
            ):
                self.units += 1
                name = f"u{self.units}"
                marks = {"labels": {"app": name, TEAM: queue}, "restartPolicy": "Never"}
                sim.apply(*scenarios.work(form, name, count, cpu, queue, spec={"backoffLimit": 9}, **marks))
                assert sim.advance(90, until=lambda: name in self.judge.started), f"{name} waits for {queue}"  # noqa: B023
                return

    def drain(self):
        sim, idle = self.sim, 0
        for _ in range(200):
            apps = sorted({app_of(each) for each in self.running()})
            idle = 0 if apps else idle + 1
            if idle > 3:
                break
            for app in apps:
                self.finish(app)
            sim.advance(15 if apps else 120)
        assert self.running() == []

    def check_the_end(self):
        sim = self.sim
        for each in sim.list("Pod"):
            if values.is_active(each) and not each["spec"].get("nodeName"):
                # Nobody replaces the lost member of a gang of bare pods.
                said = values.condition(each, "PodScheduled")
                assert not values.controller_of(each), (app_of(each), said)
                assert said["reason"] in ("WaitingForMembers", "GroupFailed"), (app_of(each), said)
                assert not each["status"].get("nominatedNodeName")
        for each in sim.list("Job"):
            name = each["metadata"]["name"]
            assert values.is_true(each, "Complete"), (name, [e["note"] for e in sim.events(each)][-3:])
        for each in self.operated():
            assert sim.operators.read(each).ended, [e["note"] for e in sim.events(each)][-3:]
        for each in sim.list("Workload.muster.dev"):
            assert each["status"]["phase"] in ("Succeeded", "Failed"), each["status"]
        assert (sim.cluster.holds, sim.core.cache.assumed) == ({}, {})
        assert [placement.pod.name for placement in sim.cluster.placements()] == [FOREIGN]
        assert [sent.call.path for sent in sim.calls if sent.call.name == FOREIGN] == []
        about = [event["regarding"] for event in sim.events(reason="Preempted")]
        lost = {
            sent.call.name for sent in sim.calls if sent.call.subresource == "eviction" and sent.status != 201
        }
        preempted = Counter(
            each["uid"] for each in about if each["kind"] == "Pod" and each["name"] not in lost
        )
        assert max(preempted.values(), default=1) == 1, "a pod was preempted twice"


@pytest.mark.parametrize("seed", SEEDS)
def test_everything_together(seed, monkeypatch):
    if seed % 4 == 3:
        # On so few nodes, this is the only way to reach what is done for large units.
        monkeypatch.setattr(attempt, "LARGE", 1)
        # They look for other room no more often than really large ones do.
        monkeypatch.setattr(disruption, "_SECONDS_PER_MEMBER", 0.2)
    run = Run(seed)
    run.storm()
    run.come_to_rest()
    run.check_gangs()
    assert_sound(run.sim.list("ResourceClaim"), [p for p in run.sim.list("Pod") if values.is_active(p)])
    run.check_usage()
    if run.moves:
        run.moves.check()
    for change in (run.submit, run.claim_a_guarantee, run.finish_one) * 2:
        run.after_one_change(change)
    if run.groups:
        run.groups.withdraw_remnants()
    run.drain()
    if run.moves:
        run.moves.open_a_zone()
    run.come_to_rest()
    run.check_the_end()
    if run.groups:
        run.groups.check_the_end()
    if run.users:
        run.users.check_the_end()
