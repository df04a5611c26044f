"""What muster promises to jobs, with real containers. muster's own pods take one of the node's two CPUs."""

import json
import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support import condition
from tests.support.builders import job
from tests.support.groups import GROUP, pod_group
from tests.support.quotas import flavor, tenant
from tests.support.real_node import install
from tests.support.real_node.machine import NODE, PATIENCE
from tests.support.real_node.work import IDLE, MESSAGE, in_phase, resize, script, seconds, state, until

QUEUE = {"muster.dev/queue": "team"}
# Each member leaves its address in a shared folder, and asks all three for their rank.
MEET = f"""
nc -ll -p 7000 -e echo $JOB_COMPLETION_INDEX &
hostname -i > /meet/.$HOSTNAME
mv /meet/.$HOSTNAME /meet/$JOB_COMPLETION_INDEX
for rank in 0 1 2; do
  until [ -e /meet/$rank ] && nc $(cat /meet/$rank) 7000 < /dev/null | grep . >> {MESSAGE}; do sleep 1; done
done
touch /meet/done-$JOB_COMPLETION_INDEX
until [ $(ls /meet | grep -c done) = 3 ]; do sleep 1; done
"""


async def pods_of(cluster, name):
    return await cluster.list("Pod", labels=f"job-name={name}")


async def test_a_gang_starts_together_and_its_members_talk(cluster):
    await cluster.add(script("in-the-way", cpu="300m"))
    await in_phase(cluster, "in-the-way")
    shared = {"name": "meet", "hostPath": {"path": "/run/meet", "type": "DirectoryOrCreate"}}
    member = script("ring", MEET, "300m", annotations={"muster.dev/min-count": "3"}, volumes=[shared])
    member["spec"]["containers"][0]["volumeMounts"] = [{"name": "meet", "mountPath": "/meet"}]
    await cluster.add(job("ring", 3, member, completionMode="Indexed", backoffLimit=0))

    async def all_refused():
        pods = await pods_of(cluster, "ring")
        return [condition(each, "PodScheduled").get("reason") for each in pods] == ["Unschedulable"] * 3

    await until(all_refused, "all three to wait, though two would fit")
    await cluster.delete("Pod/in-the-way")
    pods = [await in_phase(cluster, each, "Succeeded") for each in await pods_of(cluster, "ring")]
    assert len({each["status"]["podIP"] for each in pods}) == 3
    ends = [state(each)["terminated"] for each in pods]
    assert [each["message"].split() for each in ends] == [["0", "1", "2"]] * 3
    assert max(each["startedAt"] for each in ends) <= min(each["finishedAt"] for each in ends)


@pytest.mark.parametrize(("then", "exit_code", "takes"), [("sleep 5; exit 0", 0, 5), ("sleep 9999", 137, 20)])
async def test_a_preempted_pod_gets_its_signal_and_its_grace_period(cluster, then, exit_code, takes):
    text = f"trap 'echo saved > {MESSAGE}; {then}' TERM; touch /ready; sleep 9999 & wait"
    victim = script("victim", text, "800m", priority=1, terminationGracePeriodSeconds=20)
    victim["spec"]["containers"][0]["readinessProbe"] = {
        "exec": {"command": ["ls", "/ready"]},
        "timeoutSeconds": 30,
    }
    victim["metadata"]["finalizers"] = ["example.com/keep"]
    await cluster.add(victim)
    try:

        async def ready():
            return condition(await cluster.get(victim), "Ready").get("status") == "True"

        await until(ready)
        await cluster.add(script("urgent", cpu="800m", priority=2))
        urgent = await in_phase(cluster, "urgent")
        victim = await cluster.get(victim)
    finally:
        await cluster.patch(victim, {"metadata": {"finalizers": None}})
    end = state(victim)["terminated"]
    assert (end["message"], end["exitCode"]) == ("saved\n", exit_code)
    target = condition(victim, "DisruptionTarget")
    assert target["status"] == "True"
    # The machine's clock is set to the second.
    assert seconds(end["finishedAt"]) - seconds(target["lastTransitionTime"]) >= takes - 2
    assert end["finishedAt"] <= state(urgent)["running"]["startedAt"]
    assert await cluster.events("victim", "Preempted")


async def test_each_way_to_declare_a_run_time_stops_the_container(cluster, machine):
    label = {"kueue.x-k8s.io/max-exec-time-seconds": "60"}
    text = f"{IDLE} # timed"
    await cluster.add(
        script("deadline", text, activeDeadlineSeconds=60),
        script("labelled", text, labels=label),
        pod_group("group", 1, maxRunSeconds=60),
        script("member", text, labels={GROUP: "group"}),
        flavor(),
        *tenant("team", 1),
        job("queued", 1, script("queued", text), labels=QUEUE | label, suspend=True),
    )

    async def running(count):
        return len((await machine.run("pgrep -f '^sh .* # timed' || true")).split()) == count

    await until(lambda: running(4), "four containers")
    await until(lambda: running(0), "all to be stopped")
    assert (await in_phase(cluster, "deadline", "Failed"))["status"]["reason"] == "DeadlineExceeded"
    assert (await in_phase(cluster, "PodGroup/group", "Failed"))["status"]["reason"] == "DeadlineExceeded"
    await until(lambda: cluster.events("labelled", "MaximumExecutionTimeExceeded"))
    await until(lambda: cluster.events("Job/queued", "OutOfTime"))
    assert (await cluster.get("Job/queued"))["spec"]["suspend"]


async def test_a_resize_in_place_counts_on_the_node_and_in_the_queue(cluster, machine):
    async def charged(cpu):
        address = (await install.leader(cluster))["status"]["podIP"]
        text = await machine.run(f"busybox wget -qO- http://{address}:10261/metrics")
        (usage,) = (
            each for each in text_string_to_metric_families(text) if each.name == "muster_queue_usage"
        )
        assert [each.value for each in usage.samples] == [cpu]
        return True

    async def enacted(cpu):
        (container,) = (await cluster.get("Pod/grows"))["status"]["containerStatuses"]
        return (container["resources"]["requests"]["cpu"], container["restartCount"]) == (cpu, 0)

    async def pending(reason):
        return condition(await cluster.get("Pod/grows"), "PodResizePending").get("reason") == reason

    await cluster.add(flavor(), *tenant("team", 10), script("grows", cpu="200m", labels=QUEUE))
    await in_phase(cluster, "grows")
    await resize(cluster, "grows", "800m")
    await until(lambda: enacted("800m"))
    await until(lambda: charged(0.8))
    await cluster.add(script("next", cpu="500m"))
    await cluster.wait_unschedulable("next", "Insufficient cpu", timeout=PATIENCE)

    await resize(cluster, "grows", "300m")
    await in_phase(cluster, "next")
    await until(lambda: charged(0.3))

    # The kubelet will grant this size when it can, so it counts already.
    await resize(cluster, "grows", "900m")
    await until(lambda: pending("Deferred"))
    await until(lambda: charged(0.9))
    await cluster.add(script("last", cpu="100m"))
    await cluster.wait_unschedulable("last", "Insufficient cpu", timeout=PATIENCE)

    await resize(cluster, "grows", "5")
    await until(lambda: pending("Infeasible"))
    await in_phase(cluster, "last")
    await until(lambda: charged(0.3))


async def test_a_refused_member_makes_the_node_suspect_and_its_replacement_waits(cluster, machine):
    # The API server never hears of a static pod whose namespace is missing, so muster counts too much room.
    unseen = script("unseen", f"{IDLE} # unseen", "400m", namespace="missing")
    await machine.write("/etc/kubernetes/manifests/unseen.json", json.dumps(unseen))

    async def unseen_runs():
        return await machine.run("pgrep -f '^sh .* # unseen' || true")

    async def outcomes():
        pods = await pods_of(cluster, "pair")
        return sorted(each["status"].get("reason", each["status"]["phase"]) for each in pods)

    try:
        await until(unseen_runs)
        await cluster.add(
            job("pair", 2, script("pair", cpu="400m", annotations={"muster.dev/min-count": "2"}))
        )
        (event, *_) = await until(lambda: cluster.events(f"Node/{NODE}", "SuspectNode"))
        refused = await cluster.get("Pod/" + re.search(r"refused pod (\S+)\.", event["message"])[1])
        assert refused["status"]["reason"] == "OutOfcpu"

        async def given_up():
            assert await outcomes() == ["OutOfcpu", "OutOfcpu", "Pending", "Running"]
            (waiter,) = await cluster.list("Pod", labels="job-name=pair", fields="status.phase=Pending")
            return condition(waiter, "PodScheduled").get("status") == "False"

        await until(given_up, "the second replacement to wait")
    finally:
        await machine.run("rm /etc/kubernetes/manifests/unseen.json")

    async def freed():
        return not await unseen_runs()

    await until(freed)
    await cluster.kubectl("cordon", NODE)
    await cluster.kubectl("uncordon", NODE)

    async def whole():
        return await outcomes() == ["OutOfcpu", "OutOfcpu", "Running", "Running"]

    await until(whole)
