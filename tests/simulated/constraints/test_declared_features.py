"""No real server here has node declared features, so these objects follow the published types."""

import pytest

from tests.support.builders import container, node, pod

RESTART = {"restartPolicyRules": [{"action": "RestartAllContainers"}]}
MOUNT = {"volumeMounts": [{"name": "v", "mountPath": "/v", "bindMountOptions": ["noexec"]}]}


def declare(sim, *features):
    sim.patch("Node/n1", {"status": {"declaredFeatures": list(features)}})
    sim.advance(2)


@pytest.mark.parametrize(
    ("spec", "feature"),
    [
        ({"containers": [container(**RESTART)]}, "RestartAllContainersOnContainerExits"),
        ({"initContainers": [container("init", **RESTART)]}, "RestartAllContainersOnContainerExits"),
        ({"hostNetwork": True, "hostUsers": False}, "UserNamespacesHostNetworkSupport"),
        ({"containers": [container(**MOUNT)]}, "VolumeBindMountOptions"),
    ],
)
def test_a_pod_waits_until_a_node_declares_its_feature(sim, spec, feature):
    sim.apply(node("n1"), pod("low", node="n1"), pod("p", priority=10, **spec))
    sim.advance(2)
    assert f"1 node(s) didn't declare the feature {feature}" in sim.pending()["p"]
    attempts = sim.attempts
    declare(sim, "Another")
    assert sim.attempts == attempts
    declare(sim, "Another", feature)
    assert sim.placed() == {"low": "n1", "p": "n1"}


def test_near_misses_need_no_feature(sim):
    plain = container(restartPolicyRules=[{"action": "Restart"}], volumeMounts=[{"name": "v"}])
    sim.apply(node("n1"), pod("a", hostNetwork=True), pod("b", hostUsers=False), pod("c", containers=[plain]))
    sim.settle()
    assert len(sim.placed()) == 3
