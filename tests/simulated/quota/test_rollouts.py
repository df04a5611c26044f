"""Rolling updates in a queue that is exactly full, and in which older work waits."""

from collections import Counter

import pytest

from muster.offline import Fate, values
from tests.support.builders import deployment, node, pdb, pod
from tests.support.leader_worker_sets import KEY, Controller, add_indexes, leader_worker_set
from tests.support.quotas import charge, evictions, flavor, tenant
from tests.support.rollouts import BROKEN, edit, image_of, is_available, roll_deployment, roll_stateful_set
from tests.support.scenarios import QUEUE, on, run, running, tenants, work

OLD, NEW, NEWER = (f"example.com/app:{n}" for n in (1, 2, 3))
STRICT = {"queueingStrategy": "StrictFIFO"}
QUEUES = pytest.mark.parametrize("rules", [{}, STRICT], ids=["best effort", "strict"])


class Lab:
    """It fails if the queue is ever over its quota, and remembers the fewest pods that were ever ready."""

    def __init__(self, sim, quota, **rules):
        self.sim, self.quota, self.fewest = sim, quota, quota
        run(sim, node("n1", 50), flavor(), *tenant("q", quota, **rules))

    def fill(self, *manifests, backlog="pods", **options):
        run(self.sim, *manifests, seconds=5)
        run(
            self.sim,
            *work(backlog, "backlog", 1, 1, "q", **options),
            *work("pods", "other", 4, 1, "q"),
            seconds=90,
        )
        assert running(self.sim) == {"web": self.quota}
        self.sim._observers.append(self._observe)

    def _observe(self, change):
        if change.kind == "Pod":
            pods = self.sim.list("Pod")
            assert sum(bool(charge(each)) and not values.is_finished(each) for each in pods) <= self.quota
            self.fewest = min(self.fewest, sum(self.ready().values()))

    def ready(self):
        pods = (each for each in self.sim.list("Pod") if each["metadata"]["name"].startswith("web"))
        return Counter(image_of(each) for each in pods if is_available(each) and image_of(each) != BROKEN)

    def ends_with(self, image):
        self.sim.advance(600)
        assert (self.ready(), running(self.sim)) == ({image: self.quota}, {"web": self.quota})
        assert not [name for name in self.sim.pending() if name.startswith("web")]
        assert not [hold for hold in self.sim.cluster.holds.values() if hold.purpose == "rollout"]


@pytest.fixture
def sim(make_sim):
    return make_sim(check_when_settled=True, termination="grace")


def web(replicas=3, of=None, **limits):
    return deployment("web", replicas, of, labels={QUEUE: "q"}, strategy={"rollingUpdate": limits})


def stateful(replicas=3):
    made = deployment(
        "web", replicas, pod("web", labels={"controller-revision-hash": "1"}), labels={QUEUE: "q"}
    )
    return made | {"kind": "StatefulSet", "status": {"currentRevision": "1", "updateRevision": "1"}}


def evicted(sim):
    return [reason for _, reason in evictions(sim)]


@QUEUES
@pytest.mark.parametrize("backlog", ["pods", "job"])
@pytest.mark.parametrize(("replicas", "surge"), [(1, 1), (3, 1), (6, 2)])
def test_surge_pods_take_the_places_of_older_ones(sim, rules, backlog, replicas, surge):
    lab = Lab(sim, replicas, **rules)
    lab.fill(web(replicas, maxSurge=surge, maxUnavailable=0), backlog=backlog)
    roll_deployment(sim, "web", NEW)
    sim.advance(4)
    assert evicted(sim) == []
    lab.ends_with(NEW)
    assert (evicted(sim), lab.fewest) == (["RollingUpdate"] * replicas, replicas - surge)
    assert len(sim.events(reason="Replacing")) == replicas
    assert "no quota for the surge of Deployment web" in sim.events(reason="Preempted")[0]["note"]


@QUEUES
@pytest.mark.parametrize("surge", [0, 1])
def test_an_update_that_frees_room_itself_needs_no_eviction(sim, rules, surge):
    lab = Lab(sim, 4, **rules)
    lab.fill(web(4, maxSurge=surge, maxUnavailable=1))
    roll_deployment(sim, "web", NEW)
    lab.ends_with(NEW)
    assert (evicted(sim), lab.fewest) == ([], 3)


@pytest.mark.parametrize("unavailable", [0, 1])
def test_a_backlog_of_higher_priority_does_not_drain_it(sim, unavailable):
    lab = Lab(sim, 3)
    lab.fill(web(maxUnavailable=unavailable), priority=100)
    roll_deployment(sim, "web", NEW)
    lab.ends_with(NEW)


@pytest.mark.parametrize("within", ["LowerPriority", "LowerOrNewerEqualPriority"])
def test_a_recreated_pod_of_higher_priority_does_not_evict_in_turn(sim, within):
    lab = Lab(sim, 3, preemption={"withinClusterQueue": within})
    lab.fill(web(of=pod("web", priority=10)), preemptionPolicy="Never")
    roll_deployment(sim, "web", BROKEN, priority=5, priorityClassName="priority-5")
    sim.advance(600)
    assert (evicted(sim), lab.ready()) == (["RollingUpdate"], {OLD: 2})


@QUEUES
@pytest.mark.parametrize("then", [OLD, NEWER], ids=["rollback", "fix"])
@pytest.mark.parametrize(("replicas", "surge", "unavailable"), [(3, 1, 0), (6, 2, 0), (4, 1, 1)])
def test_a_revision_that_never_gets_ready_costs_its_surge(sim, rules, then, replicas, surge, unavailable):
    lab = Lab(sim, replicas, **rules)
    lab.fill(web(replicas, maxSurge=surge, maxUnavailable=unavailable))
    roll_deployment(sim, "web", BROKEN)
    sim.advance(900)
    assert lab.ready() == {OLD: replicas - surge}
    roll_deployment(sim, "web", then)
    lab.ends_with(then)
    assert lab.fewest == replicas - surge


def test_a_disruption_budget_is_obeyed(sim):
    lab = Lab(sim, 3)
    lab.fill(web(), pdb("web", {"app": "web"}, minAvailable=3))
    roll_deployment(sim, "web", NEW)
    sim.advance(900)
    assert lab.ready() == {OLD: 3}
    assert any("PodDisruptionBudget default/web allows no more" in why for why in sim.pending().values())
    sim.apply(pdb("web", {"app": "web"}, minAvailable=2))
    lab.ends_with(NEW)


def test_a_refused_eviction_is_tried_again(sim):
    lab = Lab(sim, 3)
    lab.fill(web())
    until = sim.now + 60
    sim.fate = lambda call: Fate.refuse(403) if call.subresource == "eviction" and sim.now < until else None
    roll_deployment(sim, "web", NEW)
    sim.advance(59)
    assert (lab.ready(), sim.events(reason="Replacing")) == ({OLD: 3}, [])
    lab.ends_with(NEW)


@pytest.mark.parametrize(
    "change",
    [on("absent"), {"overhead": {"cpu": "1"}}, {"preemptionPolicy": "Never"}],
    ids=["no node", "needs two places", "never preempts"],
)
def test_nobody_goes_for_a_pod_that_cannot_or_may_not_take_one_place(sim, change):
    lab = Lab(sim, 3)
    lab.fill(web())
    roll_deployment(sim, "web", NEW, **change)
    sim.advance(300)
    assert (evicted(sim), lab.ready()) == ([], {OLD: 3})


def test_a_paused_deployment_evicts_nothing(sim):
    lab = Lab(sim, 3)
    lab.fill(web())
    roll_deployment(sim, "web", NEW)
    sim.advance(2)
    edit(sim, "Deployment/web", {"paused": True})
    sim.advance(300)
    assert evicted(sim) == []
    edit(sim, "Deployment/web", {"paused": False})
    lab.ends_with(NEW)


@pytest.mark.parametrize("queue", ["q", None])
def test_a_shortage_of_nodes_evicts_nothing(sim, queue):
    run(
        sim,
        node("n1", 3),
        flavor(),
        *tenant("q", 9),
        deployment("web", 3, labels={QUEUE: queue} if queue else {}),
    )
    roll_deployment(sim, "web", NEW)
    sim.advance(300)
    assert (evicted(sim), len(sim.pending())) == ([], 1)


def test_work_under_no_queue_has_no_room_kept(sim):
    run(sim, node("n1", 3), deployment("web", 3, strategy={"rollingUpdate": {"maxUnavailable": 1}}))
    run(sim, pod("backlog"))
    roll_deployment(sim, "web", NEW)
    sim.advance(40)
    assert running(sim) == {"web": 2, "backlog": 1}


@QUEUES
@pytest.mark.parametrize("kind", ["surge", "unavailable", "stateful"])
@pytest.mark.parametrize("down", [(3, 0), (15, 0), (15, 40), (50, 3)], ids=str)
def test_a_new_leader_goes_on_with_it(sim, rules, kind, down):
    lab = Lab(sim, 3, **rules)
    lab.fill(stateful() if kind == "stateful" else web(maxUnavailable=int(kind == "unavailable")))
    (roll_stateful_set if kind == "stateful" else roll_deployment)(sim, "web", NEW)
    sim.advance(down[0])
    sim.check_when_settled = False
    sim.restart(leading=False)
    sim.advance(down[1])
    sim.core.lead()
    lab.ends_with(NEW)
    assert lab.fewest == 2


@QUEUES
def test_a_stateful_sets_pod_gets_its_room_back(sim, rules):
    lab = Lab(sim, 3, **rules)
    lab.fill(stateful())
    roll_stateful_set(sim, "web", NEW)
    lab.ends_with(NEW)
    assert (evicted(sim), lab.fewest) == ([], 2)


def test_room_is_kept_for_a_minute_at_most(sim):
    lab = Lab(sim, 3)
    lab.fill(stateful())
    edit(sim, "StatefulSet/web", {"template": {"spec": on("absent")}})
    roll_stateful_set(sim, "web", NEW)
    sim.advance(1 + 30 + 55)
    assert running(sim) == {"web": 2}
    sim.advance(10)
    assert running(sim) == {"web": 2, "backlog": 1}


@pytest.mark.parametrize("rolls", [False, True], ids=["at rest", "rolling"])
@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_scale_down_keeps_nothing(sim, kind, rolls):
    lab = Lab(sim, 3)
    lab.fill(web() if kind == "Deployment" else stateful())
    if rolls:
        (roll_deployment if kind == "Deployment" else roll_stateful_set)(sim, "web", NEW)
        sim.advance(10)
        edit(sim, f"{kind}/web", {"replicas": 0})
    else:
        sim.patch(f"{kind}/web", {"spec": {"replicas": 0}})
    sim.advance(33)
    assert running(sim) == {"backlog": 1, "other": 2}


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_preempted_pods_room_goes_to_the_preemptor(sim, kind):
    run(sim, node("n1", 9), *tenants(q=1, lender=2), web() if kind == "Deployment" else stateful())
    if kind == "Deployment":
        roll_deployment(sim, "web", NEW, **on("absent"))
    else:
        sim.patch("StatefulSet/web", {"status": {"updateRevision": "2"}})
    run(sim, *work("pods", "owner", 2, 1, "lender"), seconds=32)
    assert (running(sim), evicted(sim)) == ({"web": 1, "owner": 2}, ["InCohortReclamation"] * 2)


@QUEUES
@pytest.mark.parametrize("start", ["LeaderCreated", "LeaderReady"])
@pytest.mark.parametrize("gangs", [True, False], ids=["gangs", "lone pods"])
@pytest.mark.parametrize("grace", [0, 20, 45], ids="leader stops in {} s".format)
def test_each_group_of_a_leader_worker_set_gets_its_room_back(make_sim, rules, start, gangs, grace):
    """Its workers' StatefulSet belongs to the leader, so it comes back under another UID."""

    def revision(image):
        marks = {"image": image, "labels": {f"{KEY}template-revision-hash": image[-1]}}
        of = pod("web", **marks), pod("web", terminationGracePeriodSeconds=grace, **marks)
        return leader_worker_set("web", 3, *of, labels={QUEUE: "q"}, replicas=2, startupPolicy=start)

    config = {"plugins": {"args": {"gang": {"dialects": {"leaderWorkerSet": gangs}}}}}
    sim = make_sim(config, check_when_settled=True, termination="grace")
    lab = Lab(sim, 6, **rules)
    sim.set_webhook(add_indexes)
    Controller(sim, ready_after=2)
    lab.fill(revision(OLD))
    run(sim, revision(NEW))
    for updated, leader in ((3, "web-1"), (6, "web-0")):
        sim.delete(leader)
        assert sim.advance(300, until=lambda: lab.ready()[NEW] == updated)  # noqa: B023
    lab.ends_with(NEW)
    assert (evicted(sim), lab.fewest) == ([], 3)
