"""Gangs keep to racks, one is moved whole to open a rack for another, and a bad node is left behind."""

from muster.sandbox import Manifest
from muster.sandbox.builders import job, manifest, node, pod
from muster.sandbox.racks import RACK, labels_of, topology
from muster.sandbox.runtime import FAULT
from muster.sandbox.stage import Scene, Stage
from muster.sandbox.waiting import eventually

_LABEL = "muster.dev/pod-group"
_START_SECONDS = 4


def _gang(name: str, size: int, annotations: dict[str, str] | None = None) -> list[Manifest]:
    spec = {"schedulingPolicy": {"gang": {"minCount": size}}, "topology": {"required": RACK}}
    group = manifest(
        "muster.dev/v1alpha1", "PodGroup", name, namespace="default", annotations=annotations, spec=spec
    )
    return [group, job(name, size, pod(name, gpu=8, labels={_LABEL: name}), completionMode="Indexed")]


async def play(stage: Stage) -> None:
    cluster = stage.cluster

    async def add_rack(rack: int, size: int) -> None:
        labels = labels_of(0, rack)
        await stage.kubelets.register(
            *(node(f"r{rack + 1}-{n}", 64, gpu=8, labels=labels) for n in range(size))
        )

    async def running(name: str, size: int) -> list[str]:
        async def nodes() -> list[str]:
            pods = await cluster.list("Pod", labels=f"{_LABEL}={name}", fields="status.phase=Running")
            found = sorted(
                each["spec"]["nodeName"] for each in pods if "deletionTimestamp" not in each["metadata"]
            )
            return found if len(found) == size else []

        return list(await eventually(nodes, f"{size} running pods of {name}"))

    await cluster.create(topology())
    await add_rack(0, 4)
    await stage.start_muster({"gangs": {"startTimeoutSeconds": _START_SECONDS}})
    await cluster.add(*_gang("tune", 2, {"muster.dev/movable": "true"}))
    await running("tune", 2)
    await add_rack(1, 2)
    stage.say("Rack 1 has four nodes, and rack 2 has two. Gang tune, marked movable, has two in rack 1.")
    await stage.show_nodes()

    stage.say("Gang train needs four nodes in one rack. Four are free, but only two in each.")
    await cluster.add(*_gang("train", 4))
    racks = [{name[:2] for name in await running(*gang)} for gang in (("train", 4), ("tune", 2))]
    stage.expect(
        racks == [{"r1"}, {"r2"}], "muster holds rack 2 for tune, restarts it there, and train has rack 1."
    )
    await stage.show_nodes()

    stage.say("Rack 3 comes, with three nodes. One of them, r3-0, is Ready but starts no pod.")
    await add_rack(2, 3)
    await cluster.patch("Node/r3-0", {"metadata": {"annotations": {FAULT: "hang"}}})
    await cluster.add(*_gang("test", 2))
    (event,) = await eventually(lambda: cluster.events("PodGroup/test", "StartTimeout"), "a start timeout")
    stage.say(f"Gang test is {event['message']}")
    stage.expect(await running("test", 2) == ["r3-1", "r3-2"], "Its next attempt avoids r3-0, and runs.")


SCENE = Scene(65, "Racks, a gang that moves, and a bad node", play)
