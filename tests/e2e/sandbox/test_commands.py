"""`muster sandbox` and `muster demo`, as processes."""

import io
import json
import re
import shutil
import signal
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

import aiohttp
import psutil
import pytest
from rich.console import Console

from muster.sandbox import SandboxError, shows
from muster.sandbox.binaries import binary
from muster.sandbox.racks import RACK
from muster.sandbox.scenes import discover
from muster.sandbox.stage import Scene
from tests.support import eventually
from tests.support.commands import run

MUSTER = [sys.executable, "-m", "muster"]


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kubectl(kubeconfig, *arguments):
    command = [
        binary("kubectl"),
        f"--kubeconfig={kubeconfig}",
        f"--cache-dir={kubeconfig.parent / 'kubectl'}",
    ]
    return subprocess.run([*command, *arguments], capture_output=True, text=True, check=True).stdout


@pytest.fixture
def sandbox(request):
    with subprocess.Popen([*MUSTER, "sandbox", *request.param], stdout=subprocess.PIPE, text=True) as process:
        try:
            said = "".join(takewhile(lambda line: "Ctrl-C" not in line, process.stdout))
            kubeconfig = Path(re.search(r"KUBECONFIG=(\S+)", said)[1])
            yield process, kubeconfig, psutil.Process(process.pid).children(recursive=True), said
        finally:
            process.kill()


@pytest.mark.parametrize("sandbox", [["--nodes=1", "--gpu-nodes=1"]], indirect=True)
async def test_the_sandbox_runs_pods_and_stops_cleanly(sandbox):
    process, kubeconfig, children, said = sandbox
    assert kubectl(kubeconfig, "get", "nodes", "-o", "name").split() == ["node/cpu-1", "node/gpu-1"]
    kubectl(kubeconfig, "run", "p", "--image=app:1", '--overrides={"spec": {"schedulerName": "muster"}}')
    kubectl(kubeconfig, "wait", "pod/p", "--for=condition=Ready", "--timeout=60s")
    async with aiohttp.request("GET", re.search(r"Live page: (\S+)", said)[1] + "state.json") as reply:
        assert "gpu-1" in await reply.text()
    path = re.search(r'PATH=(.*):"\$PATH"', said)[1].strip("'")
    assert [name for name in ("kubectl", "muster") if not shutil.which(name, path=path)] == []
    checked = await run(kubeconfig, "doctor")
    assert (checked.exit_code, "there is no ServiceAccount" in checked.output) == (0, True), checked.output
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 0
    assert not any(map(alive, children))
    assert not kubeconfig.parent.exists()


@pytest.mark.parametrize(
    "sandbox", [["--no-scheduler", "--racks=3", "--blocks=2", "--gpu-nodes=5"]], indirect=True
)
async def test_it_makes_racks_and_nothing_outlives_it_when_killed(sandbox):
    process, kubeconfig, children, _ = sandbox
    (topology,) = json.loads(kubectl(kubeconfig, "get", "topologies.muster.dev", "-o", "json"))["items"]
    nodes = json.loads(kubectl(kubeconfig, "get", "nodes", "-l", RACK, "-o", "json"))["items"]
    levels = [each["nodeLabel"] for each in topology["spec"]["levels"]]
    paths = ["".join(each["metadata"]["labels"][level][-1] for level in levels) for each in nodes]
    assert paths == ["111", "112", "123", "124", "235"]
    assert {"etcd", "kube-apiserver"} < {child.name() for child in children}
    process.kill()
    await eventually(lambda: not any(map(alive, children)), "its processes to end")
    await eventually(lambda: not kubeconfig.parent.exists(), "its directory to go")


def test_the_demo_plays_every_scene():
    done = subprocess.run([*MUSTER, "demo"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert [scene.title for scene in discover().values() if scene.title not in done.stdout] == []


async def test_a_scene_whose_outcome_does_not_occur_fails_the_demo(cluster):
    async def play(stage):
        stage.expect(False, "Pigs fly.")

    with pytest.raises(SandboxError, match=r"scene pigs failed: .*Pigs fly"):
        await shows.demo(cluster, Console(file=io.StringIO()), {"pigs": Scene(1, "Pigs", play)})
