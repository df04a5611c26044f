"""What a simulated kubelet reports as time passes."""

import pytest

from muster.sandbox.fit import amounts, pod_requests
from muster.sandbox.images import ImageStore, Registry
from muster.sandbox.runtime import Runtime
from tests.support.builders import (
    EXIT_CODE,
    HOSTNAME,
    RUN_SECONDS,
    STOP_CODE,
    STOP_SECONDS,
    container,
    node,
    pod,
)


def started(**fields):
    runtime, made = Runtime(node("n1"), Registry(), ImageStore()), pod("p", **fields)
    made["metadata"]["uid"] = "u1"
    made["status"] = runtime.step(made, now=100).status
    return runtime, made


def test_quantities():
    given = {"cpu": "1.5", "a": "1Ki", "b": "2G", "c": "1e3", "d": "100m", "e": "1E"}
    assert amounts(given) == {"cpu": 1500, "a": 1024, "b": 2 * 10**9, "c": 1000, "d": 1, "e": 10**18}


def test_requests_count_sidecars_the_init_peak_and_overhead():
    inits = [container("side", 1, restartPolicy="Always"), container("setup", 4)]
    assert pod_requests(pod("p", 1, initContainers=inits, overhead={"cpu": "100m"}))["cpu"] == 5100


@pytest.mark.parametrize(
    ("policy", "code", "phase", "restarts"),
    [
        ("Never", "0", "Succeeded", 0),
        ("Never", "3", "Failed", 0),
        ("OnFailure", "0", "Succeeded", 0),
        ("OnFailure", "3", "Running", 1),
        ("Always", "0", "Running", 1),
    ],
)
def test_an_exit_follows_the_restart_policy(policy, code, phase, restarts):
    runtime, made = started(restartPolicy=policy, annotations={RUN_SECONDS: "10", EXIT_CODE: code})
    early = runtime.step(made, now=109)
    assert (early.status, early.again_at) == (None, 110)
    status = runtime.step(made, now=110).status
    assert (status["phase"], status["containerStatuses"][0]["restartCount"]) == (phase, restarts)


def test_the_active_deadline_is_enforced():
    runtime, made = started(activeDeadlineSeconds=5)
    assert runtime.step(made, now=104).again_at == 105
    assert runtime.step(made, now=105).status["reason"] == "DeadlineExceeded"


def test_a_slow_stop_is_cut_short_by_the_grace_period():
    runtime, made = started(annotations={STOP_SECONDS: "60"})
    made["metadata"] |= {"deletionTimestamp": "2030-01-01T00:00:00Z", "deletionGracePeriodSeconds": 30}
    assert runtime.step(made, now=200).again_at == 230
    made["status"] = runtime.step(made, now=230).status
    assert made["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 137
    assert runtime.step(made, now=230).delete


@pytest.mark.parametrize(("annotations", "phase"), [({}, "Failed"), ({STOP_CODE: "0"}, "Succeeded")])
def test_a_pod_that_stops_cleanly_has_succeeded(annotations, phase):
    runtime, made = started(annotations=annotations)
    made["metadata"] |= {"deletionTimestamp": "2030-01-01T00:00:00Z", "deletionGracePeriodSeconds": 30}
    assert runtime.step(made, now=200).status["phase"] == phase


def with_port(**port):
    return {"containers": [container(ports=[{"containerPort": 80, "hostPort": 80, **port}])]}


def needing(name):
    terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return {"affinity": {"nodeAffinity": required}}


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"nodeSelector": {HOSTNAME: "n1"}}, None),
        ({"nodeSelector": {HOSTNAME: "n2"}}, "NodeAffinity"),
        (needing("n1"), None),
        (needing("n2"), "NodeAffinity"),
        (with_port(), "NodePorts"),
        (with_port(hostIP="192.0.2.1"), "NodePorts"),
        (with_port(hostIP="192.0.2.2"), None),
        (with_port(protocol="UDP"), None),
    ],
)
def test_a_pod_is_refused_for_its_affinity_or_its_ports(spec, reason):
    runtime, _ = started(**with_port(hostIP="192.0.2.1"))
    second = pod("second", **spec)
    second["metadata"]["uid"] = "u2"
    assert runtime.step(second, now=100).status.get("reason") == reason


@pytest.mark.parametrize(("key", "text"), [(RUN_SECONDS, "soon"), (RUN_SECONDS, "nan"), (EXIT_CODE, "inf")])
def test_a_bad_annotation_fails_the_pod_and_is_named(key, text):
    _, made = started(annotations={key: text})
    assert made["status"]["phase"] == "Failed"
    assert f"{key} is {text!r}" in made["status"]["message"]
