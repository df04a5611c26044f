"""An operator's kind waits whole, and is preempted by suspension. A stand-in plays the MPI operator."""

import time

from muster.sandbox import Manifest
from muster.sandbox.builders import GPU, manifest, node, pod
from muster.sandbox.operators import Operators
from muster.sandbox.stage import Scene, Stage
from muster.sandbox.waiting import eventually

_API = "muster.dev/v1alpha1"


def _queue() -> list[Manifest]:
    quota = {"cpu": 64, GPU: 16}
    resources = [{"name": name, "nominalQuota": str(amount)} for name, amount in quota.items()]
    spec = {
        "namespaceSelector": {},
        "queueingStrategy": "StrictFIFO",
        "preemption": {"withinClusterQueue": "LowerPriority"},
        "resourceGroups": [
            {"coveredResources": [*quota], "flavors": [{"name": "any", "resources": resources}]}
        ],
    }
    return [
        manifest(_API, "ResourceFlavor", "any", spec={}),
        manifest(_API, "ClusterQueue", "research", spec=spec),
        manifest(_API, "LocalQueue", "research", namespace="default", spec={"clusterQueue": "research"}),
    ]


def _mpi_job(name: str, workers: int, priority: int) -> Manifest:
    def replicas(count: int, gpu: int) -> Manifest:
        spec = pod(name, 1, gpu=gpu, priority=priority)["spec"]
        return {"replicas": count, "template": {"metadata": {"labels": {"app": name}}, "spec": spec}}

    spec = {
        "runPolicy": {"suspend": True},
        "launcherCreationPolicy": "WaitForWorkersReady",
        "mpiReplicaSpecs": {"Launcher": replicas(1, 0), "Worker": replicas(workers, 4)},
    }
    made = manifest("kubeflow.org/v2beta1", "MPIJob", name, namespace="default", spec=spec)
    made["metadata"]["labels"] = {"muster.dev/queue": "research"}
    return made


async def play(stage: Stage) -> None:
    cluster = stage.cluster

    async def running(app: str, count: int) -> bool:
        async def all_run() -> bool:
            return len(await cluster.list("Pod", labels=f"app={app}", fields="status.phase=Running")) == count

        return bool(await eventually(all_run, f"{count} running pods of {app}"))

    async def told(name: str, reason: str) -> str:
        events = await eventually(lambda: cluster.events(f"MPIJob/{name}", reason), f"{name} to be {reason}")
        return str(events[0]["message"])

    await stage.kubelets.register(*(node(f"gpu-{n}", cpu=32, gpu=8) for n in (1, 2)))
    await cluster.add(*_queue())
    async with Operators(cluster, only=["MPIJob"]):
        await stage.start_muster()
        stage.say(
            "The queue has 16 GPUs. MPIJob sweep has 3 workers of 4 GPUs, and a launcher that comes late."
        )
        await cluster.create(_mpi_job("sweep", 3, 0))
        stage.expect(
            await running("sweep", 4), "It is resumed, and room is kept for the launcher until it comes."
        )

        # Kubernetes gives ages to the second.
        second = int(time.time())
        await eventually(lambda: int(time.time()) > second, "the next second")
        stage.say("MPIJob next has 2 workers. One of them would fit.")
        await cluster.create(_mpi_job("next", 2, 0))
        stage.say(f"It waits: {await told('next', 'Waiting')}")
        stage.expect(not await cluster.list("Pod", labels="app=next"), "It stays suspended, and has no pod.")

        stage.say("MPIJob urgent has a higher priority, and 4 workers.")
        await cluster.create(_mpi_job("urgent", 4, 100))
        stage.say(f"sweep is told: {await told('sweep', 'Preempted')}")
        stage.expect(await running("urgent", 5), "All of sweep's pods have gone, and urgent runs.")
        await stage.show_nodes()

        stage.say("urgent finishes.")
        for each in await cluster.list("Pod", labels="app=urgent"):
            await cluster.finish(each)
        again = await running("sweep", 4) and not await cluster.list("Pod", labels="app=next")
        stage.expect(again, "sweep has kept its place in line, and runs again ahead of next.")


SCENE = Scene(45, "An operator's job", play)
