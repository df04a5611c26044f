"""The admin client, and the reset between tests."""

import pytest

from muster.sandbox import SandboxError
from muster.sandbox.reset import Baseline
from tests.support import ApiError, eventually
from tests.support.builders import container, deployment, job, manifest, node, pdb, pod

WIDGETS = manifest(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "widgets.example.com",
    spec={
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [
            {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
        ],
    },
)


async def test_nodes_and_pods_are_stored_as_given(cluster):
    made, bound = await cluster.add(node("n1", gpu=8), pod("p", gpu=1, node="n1", priority=100))
    assert "taints" not in made["spec"]
    assert made["status"]["allocatable"]["nvidia.com/gpu"] == "8"
    assert bound["spec"]["priority"] == 100
    assert await cluster.wait_bound("p") == "n1"
    assert (await cluster.kubectl("get", "pods", "-o", "name")).stdout == "pod/p\n"


async def test_a_misspelt_field_is_refused(cluster):
    with pytest.raises(ApiError, match="nodeSelektor"):
        await cluster.create(pod("p", nodeSelektor={"a": "b"}))


async def test_waits_fail_when_the_opposite_happens(cluster):
    await cluster.add(pod("bound", node="n1"), pod("pending"))
    with pytest.raises(SandboxError, match="is bound to n1"):
        await cluster.wait_unschedulable("bound")
    with pytest.raises(AssertionError, match="pending to be bound"):
        await cluster.wait_bound("pending", timeout=0.1)


async def test_an_overfilled_node_is_noticed_until_a_pod_finishes(cluster):
    sidecar = container("side", cpu=2, restartPolicy="Always")
    await cluster.add(
        node("n1", 4), pod("a", 1, node="n1", initContainers=[sidecar]), pod("b", 1.5, node="n1")
    )
    with pytest.raises(AssertionError, match=r"4500, 4000"):
        await cluster.assert_no_node_overfilled()
    await cluster.finish("b")
    await cluster.assert_no_node_overfilled()


async def test_reset_removes_whatever_a_test_made(cluster, baseline):
    await cluster.install_crds(WIDGETS)
    await cluster.namespace("team")
    await cluster.label("Namespace/default", {"team": "a"})
    volume = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}}
    await cluster.add(
        node("n1"),
        pod("p", node="n1", namespace="team", priority=5),
        deployment("web", 2),
        job("train", 2),
        pdb("web", {"app": "web"}, minAvailable=1),
        manifest("example.com/v1", "Widget", "w"),
        manifest("v1", "PersistentVolume", "disk", spec=volume),
    )

    async def controllers_made_pods():
        return len(await cluster.list("Pod", "default")) == 4

    await eventually(controllers_made_pods)
    await baseline.restore(cluster)
    for kind in ("Node", "Pod", "ReplicaSet", "Job", "PodDisruptionBudget", "PersistentVolume"):
        assert await cluster.list(kind) == []
    assert await cluster.find(WIDGETS) is None
    assert "team" not in (await cluster.get("Namespace/default"))["metadata"]["labels"]
    await cluster.namespace("team")
    await cluster.create(pod("p", namespace="team"))


async def test_reset_lifts_admission_policies_and_puts_back_what_was_installed(cluster):
    role = manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "installed", rules=[])
    baseline = Baseline([role])
    await baseline.restore(cluster)
    await cluster.create(pod("stuck"))
    await cluster.remove(role)
    admission = "admissionregistration.k8s.io/v1"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["pods"]}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]}
    binding = {"policyName": "no-pods", "validationActions": ["Deny"]}
    await cluster.add(
        manifest(admission, "ValidatingAdmissionPolicy", "no-pods", spec=policy),
        manifest(admission, "ValidatingAdmissionPolicyBinding", "no-pods", spec=binding),
    )

    async def denied():
        tried = await cluster.kubectl("run", "p", "--image=app", "--dry-run=server", check=False)
        return "no-pods" in tried.stderr

    await eventually(denied)
    await baseline.restore(cluster)
    await cluster.create(pod("stuck"))
    assert await cluster.find(role)
