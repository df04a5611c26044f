import pytest

from muster.offline import Simulation
from tests.support.builders import deployment, job, manifest, node, pod
from tests.support.simulating import outcome, run


@pytest.fixture(autouse=True)
def _in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_placed_and_pending():
    bare_node = manifest("v1", "Node", "n1", status={"capacity": {"cpu": 4}})
    limited = pod("p", containers=[{"name": "c", "resources": {"limits": {"cpu": 2.5}}}])
    done = pod("done", 4, node="n1") | {"status": {"phase": "Succeeded"}}
    found = outcome(
        [limited, pod("q", 4), pod("old", node="n1"), done, bare_node, manifest("v1", "Secret", "s")]
    )
    assert found["placed"] == {"default/p": "n1"}
    assert list(found["pending"]) == ["default/q"]
    assert "Insufficient cpu" in found["pending"]["default/q"]
    assert "not read: 1 Secret (v1)" in found["warnings"]


def test_another_schedulers_pod_is_listed_or_taken_over():
    objects = [node("n1"), pod("p", scheduler="")]
    assert "default-scheduler" in outcome(objects)["pending"]["default/p"]
    assert outcome(objects, "--any-scheduler", "-n", "x")["placed"] == {"default/p": "n1"}


@pytest.mark.parametrize("kinds", [("Deployment", "ReplicaSet"), ("Deployment",), ("ReplicaSet",), ()])
def test_pods_in_a_dump_are_not_made_again(kinds):
    sim = Simulation()
    sim.apply(node("n1", 16), deployment("web", 3), job("j", 2))
    sim.settle()
    dump = [obj for kind in ("Node", "Pod", "Job", *kinds) for obj in sim.list(kind)]
    found = outcome([{"apiVersion": "v1", "kind": "List", "items": dump}, job("new", 1)])
    assert [key[:12] for key in found["placed"]] == ["default/new-"]
    assert found["pending"] == found["evicted"] == {}


def test_names_cannot_drive_the_terminal():
    assert r"default/[red]\x1b[2J   n1" in run([node("n1"), pod("[red]\x1b[2J")]).stdout


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (pod("p", "two"), "f.yaml:13: spec.containers[0].resources.requests.cpu: 'two' is not a quantity"),
        (node("n", -1), "status.capacity.cpu: '-1' is negative"),
        (pod("p") | {"kind": "pod"}, "kind: unknown kind; did you mean 'Pod'?"),
        (deployment("d") | {"apiVersion": "v1"}, "apiVersion: a Deployment is in the API group apps"),
        (pod(""), "metadata.name: this Pod has no name"),
        (pod("p", containers="x"), "spec.containers: expected a list, found the text 'x'"),
        (pod("p", containers=[]), "a pod needs at least one container"),
        (deployment("d", "3"), "spec.replicas: expected a whole number"),
        (deployment("d", 10**9), "more than 500,000 pods"),
    ],
)
def test_bad_input_exits_with_one_line(bad, message):
    result = run([bad])
    assert result.exit_code == 2
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
