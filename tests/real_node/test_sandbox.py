"""The sandbox's simulated kubelet against the real one: the same pods must end with the same status."""

import asyncio

import pytest

from muster.sandbox.cluster import Cluster
from muster.sandbox.kubelets import Kubelets
from tests.support import eventually
from tests.support.builders import EXIT_CODE, RUN_SECONDS, STOP_CODE, STOP_SECONDS, container, node, pod
from tests.support.real_node.images import HOST, SHELL
from tests.support.real_node.machine import NODE
from tests.support.real_node.work import IDLE, in_phase, resize, script, until

KEPT = {"metadata": {"finalizers": ["example.com/keep"]}}
DEAF = "sleep 9999 & wait"


def bound(text=IDLE, cpu="100m", **options):
    return script("p", text, cpu, node=NODE, **options)


def gist(status):
    def of_container(each):
        ((kind, detail),) = each["state"].items()
        # A pull that fails shows these two in turn.
        reason = detail.get("reason", "").replace("ImagePullBackOff", "ErrImagePull")
        sizes = each.get("allocatedResources"), each.get("resources")
        return (
            kind,
            reason,
            detail.get("exitCode"),
            each["ready"],
            each["started"],
            bool(each["imageID"]),
            *sizes,
        )

    return {
        **{key: status.get(key) for key in ("phase", "reason", "message")},
        "has started": "startTime" in status,
        **{each["type"]: (each["status"], each.get("reason")) for each in status.get("conditions", ())},
        **{
            each["name"]: of_container(each)
            for key in ("initContainerStatuses", "containerStatuses")
            for each in status.get(key, ())
        },
    }


def ends(phase, made):
    async def play(cluster):
        await cluster.add(made)
        await in_phase(cluster, "p", phase)

    return play


def deleted(phase, made):
    async def play(cluster):
        await ends("Running", made)(cluster)
        await cluster.patch("Pod/p", KEPT)
        await cluster.delete("Pod/p")
        await in_phase(cluster, "p", phase)

    return play


def resized(cpu):
    async def play(cluster):
        await ends("Running", bound())(cluster)
        before = gist((await cluster.get("Pod/p"))["status"])
        await resize(cluster, "p", cpu)

        async def answered():
            return gist((await cluster.get("Pod/p"))["status"]) != before

        await until(answered)

    return play


async def cannot_pull(cluster):
    await cluster.add(bound(image=f"{HOST}/missing:1"))


async def port_is_taken(cluster):
    first, second = bound(), bound()
    first["metadata"]["name"] = "first"
    for each, phase in ((first, "Running"), (second, "Failed")):
        each["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 8080}]
        await cluster.add(each)
        await in_phase(cluster, each, phase)


def beside(*inits):
    return bound(initContainers=[container(name, None, image=SHELL, **fields) for name, fields in inits])


CASES = {
    "runs": ends("Running", bound()),
    "runs with a sidecar": ends(
        "Running",
        beside(
            ("init", {"command": ["true"]}),
            ("side", {"command": ["sh", "-c", IDLE], "restartPolicy": "Always"}),
        ),
    ),
    "succeeds": ends("Succeeded", bound("true", annotations={RUN_SECONDS: "0"})),
    "fails": ends("Failed", bound("exit 3", annotations={RUN_SECONDS: "0", EXIT_CODE: "3"})),
    "passes its deadline": ends("Failed", bound("trap 'exit 143' TERM; " + DEAF, activeDeadlineSeconds=30)),
    "stops when asked": deleted("Failed", bound("trap 'exit 143' TERM; " + DEAF)),
    "stops cleanly": deleted("Succeeded", bound(annotations={STOP_CODE: "0"})),
    "is killed": deleted(
        "Failed", bound(DEAF, annotations={STOP_SECONDS: "99"}, terminationGracePeriodSeconds=3)
    ),
    "does not fit": ends("Failed", bound(cpu="1500m")),
    "selects another node": ends("Failed", bound(nodeSelector={"pool": "other"})),
    "wants a port that is taken": port_is_taken,
    "has no image": cannot_pull,
    "grows": resized("500m"),
    "must wait to grow": resized("1500m"),
    "can never grow": resized("5"),
}


@pytest.fixture
async def simulated(control_plane, baseline):
    async with Cluster(control_plane) as cluster:
        await baseline.restore(cluster)
        async with Kubelets(cluster) as kubelets:
            await kubelets.register(node(NODE, cpu=2))
            await cluster.add(pod("as-large-as-muster", 1, node=NODE))
            await in_phase(cluster, "as-large-as-muster")
            yield cluster, kubelets


@pytest.mark.parametrize("case", CASES)
async def test_a_simulated_kubelet_reports_what_the_real_one_does(cluster, simulated, case):
    sandbox, kubelets = simulated
    kubelets.registry.reachable = CASES[case] is not cannot_pull

    async def agree():
        real, imitated = [gist((await each.get("Pod/p"))["status"]) for each in (cluster, sandbox)]
        assert imitated == real
        return real["has started"]

    try:
        await asyncio.gather(CASES[case](cluster), CASES[case](sandbox))
        await eventually(agree, timeout=120)
    finally:
        await cluster.patch("Pod/p", {"metadata": {"finalizers": None}})
