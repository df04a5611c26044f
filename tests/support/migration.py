"""Moves the namespace `default` of a real API server to muster, and back."""

import json

from tests.support import REPOSITORY, eventually
from tests.support.builders import job, pod
from tests.support.commands import spawn

MANAGED = {"muster.dev/managed": "true"}


def usual(name="p", *args, **options):
    return pod(name, *args, scheduler="default-scheduler", **options)


def start_default_scheduler(plane):
    flags = [f"--kubeconfig={plane.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
    return plane.supervisor.spawn("kube-scheduler", [plane.binary("kube-scheduler"), *flags])


async def manage(cluster):
    await cluster.kubectl("apply", "-k", REPOSITORY / "manifests/overlays/routing-v1beta1")
    await cluster.label("Namespace/default", MANAGED)

    async def routed():
        made = await cluster.create(job("probe", 1, usual()), dry_run=True)
        return (
            made["spec"]["template"]["spec"]["schedulerName"]
            == "muster"
            == await scheduler_of(cluster, usual())
        )

    await eventually(routed, "the policies to take effect")


async def scheduler_of(cluster, manifest):
    return (await cluster.create(manifest, dry_run=True))["spec"]["schedulerName"]


async def release(cluster, *arguments, code=0):
    flags = [f"--kubeconfig={cluster.plane.kubeconfig}", "-n", "default", "-o", "json", *arguments]
    exited, out, err = await spawn("release", *flags)
    assert exited == code, (out, err)
    return err if code else json.loads(out)["steps"]


def actions(steps, kind=""):
    return {step["object"]: step["action"] for step in steps if step["object"].startswith(kind)}
