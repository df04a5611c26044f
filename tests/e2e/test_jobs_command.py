"""`muster jobs`, for someone who may only view one namespace."""

import asyncio
import json
import signal
import sys

from click.testing import CliRunner

from muster.cli import main
from tests.support import eventually
from tests.support.builders import job, node, pod
from tests.support.commands import as_tenant, run
from tests.support.groups import gang
from tests.support.quotas import flavor, local_queue, queued, tenant
from tests.support.scenarios import QUEUE

USER = "muster.dev/user"


async def listed(kubeconfig, *flags):
    result = await run(kubeconfig, "jobs", "-o", "json", *flags)
    assert result.exit_code == 0, result.output
    return {row["name"]: row for row in json.loads(result.stdout)["jobs"]}


async def becomes(kubeconfig, keys, **wanted):
    async def so():
        found = await listed(kubeconfig)
        assert {name: tuple(row[key] for key in keys.split()) for name, row in found.items()} == wanted
        return True

    await eventually(so)


async def completions(kubeconfig, line):
    words = f"muster {line}".replace("KUBECONFIG", f"--kubeconfig {kubeconfig}")
    shell = {"_MUSTER_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    result = await asyncio.to_thread(CliRunner().invoke, main, env=shell, prog_name="muster")
    return [each.removeprefix("plain,") for each in result.stdout.split()]


async def test_a_viewer_sees_each_job_with_its_reason_and_its_place_behind_other_namespaces(
    cluster, start_muster
):
    await cluster.namespace("other")
    quota = {"cpu": 9, "nvidia.com/gpu": 8}
    await cluster.add(
        node("n1", 9, gpu=8), flavor(), *tenant("a", quota), local_queue("theirs", "a", "other")
    )
    await start_muster()
    await cluster.add(queued("first", "a", gpu=8, annotations={USER: "ada"}))
    await cluster.wait_bound("first")
    await cluster.add(
        queued("ahead", "theirs", gpu=1, namespace="other", priority=3),
        job(
            "train",
            2,
            pod("x", gpu=4, priority=2),
            labels={QUEUE: "a"},
            annotations={USER: "\x1b[2J"},
            suspend=True,
        ),
        *gang("mpi", 2, gpu=1, priority=1, spec={"queueName": "a"}),
    )
    admin, viewer = cluster.plane.kubeconfig, await as_tenant(cluster)
    await becomes(
        viewer,
        "kind state reason position gpus queue",
        first=("Pod", "Running", "", None, 8, "a"),
        train=("Job", "Waiting", "WaitingForQuota", 2, 8, "a"),
        mpi=("PodGroup", "Waiting", "WaitingForQuota", 3, 2, "a"),
    )
    table = await run(viewer, "jobs")
    assert table.stderr == ""
    assert table.stdout.splitlines()[2].split()[:8] == [
        "train",
        "Job",
        r"\x1b[2J",
        "a",
        "Waiting",
        "2/3",
        "-",
        "8",
    ]
    assert list(await listed(viewer, "--user", "ada")) == ["first"]
    assert list(await listed(admin, "-A", "--queue", "theirs")) == ["ahead"]
    assert list(await listed(admin, "-A", "--queue", "a")) == ["first", "ahead", "train", "mpi"]
    for flags in (["-A"], ["-n", "other"]):
        refused = await run(viewer, "jobs", *flags)
        assert (refused.exit_code, "you may not list jobreports" in refused.stderr) == (1, True)
    assert (await run(admin, "jobs", "-A", "-n", "other")).exit_code == 2

    assert await completions(viewer, "explain KUBECONFIG pod") == ["pod/first", "podgroup/mpi"]
    assert await completions(viewer, "jobs KUBECONFIG --user ") == ["ada", "default"]
    assert await completions("/no/such/file", "jobs KUBECONFIG --queue ") == []
    assert "_MUSTER_COMPLETE=bash_complete" in CliRunner().invoke(main, ["completion", "bash"]).stdout


async def test_what_has_changed_since_muster_stopped_is_still_shown_and_watched(cluster, start_muster):
    await cluster.add(node("n1", 1), pod("done", priority=1), pod("bound", 2), pod("waits", 2))
    muster, viewer = await start_muster(), await as_tenant(cluster)
    stuck = ("Waiting", "Unschedulable")
    await becomes(viewer, "state reason", done=("Running", ""), bound=stuck, waits=stuck)
    await eventually(lambda: cluster.find("JobReport/muster"))
    muster.kill()
    await cluster.finish("done")
    await cluster.request(
        "POST",
        await cluster.path("Pod/bound", "binding"),
        {"metadata": {"name": "bound"}, "target": {"name": "n1"}},
    )
    await cluster.add(job("new", suspend=True), pod("theirs", scheduler="default-scheduler"))
    await becomes(viewer, "state reason", bound=("Running", ""), waits=stuck, new=("Waiting", "NotTriedYet"))

    command = sys.executable, "-m", "muster", "jobs", "--watch", "-ojson", f"--kubeconfig={viewer}"
    watching = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    try:
        assert len(json.loads(await watching.stdout.readline())["jobs"]) == 3
        await cluster.remove("Pod/waits")
        assert len(json.loads(await watching.stdout.readline())["jobs"]) == 2
    finally:
        watching.send_signal(signal.SIGINT)
    assert await watching.wait() == 0
