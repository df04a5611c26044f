"""How long `muster jobs` takes beside a deep backlog, start-up included, with only the role `view`.

python -m benchmarks.listing [WAITING]
"""

import asyncio
import json
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import usage
from benchmarks.checkout import THIS
from benchmarks.race import Figures, each
from benchmarks.scenarios import Manifest
from benchmarks.stage import stage
from muster.sandbox.builders import GPU, manifest, namespace, node, pod
from muster.sandbox.bundled import bundled
from muster.sandbox.waiting import eventually

WAITING = 10_000
_RUNS = 5
_RBAC = "rbac.authorization.k8s.io"


async def run(waiting: int = WAITING) -> Figures:
    """Pods that wait in one namespace and one queue, the worst case. A row costs the same for any kind."""
    async with stage(THIS.crds(), _setting()) as api:
        await api.create(_pod("filler"))
        await each(map(_work, range(waiting)), api.create)
        muster = await THIS.run(api)
        viewer = api.plane.write_kubeconfig(token=api.plane.service_account_token("viewer", "team"))

        async def all_placed() -> bool:
            await usage.at_rest(muster.child, seconds=2)
            rows = json.loads((await _timed(viewer, "-ojson"))[1])["jobs"]
            return {row["position"] for row in rows if row["reason"] == "WaitingForQuota"} == {
                *range(1, waiting + 1)
            }

        await eventually(all_placed, "each job to have its reason and place", 600)
        figures = {"report_kib": len((await api.get("JobReport/team/muster"))["rows"]) / 1024}
        for form in ("table", "json"):
            seconds = [(await _timed(viewer, f"-o{form}"))[0] for _ in range(_RUNS)]
            figures |= {f"{form}_seconds": statistics.median(seconds), f"{form}_slowest": max(seconds)}
        muster.kill()
    return figures


async def _timed(kubeconfig: Path, *flags: str) -> tuple[float, bytes]:
    command = sys.executable, "-m", "muster", "jobs", "-nteam", f"--kubeconfig={kubeconfig}", *flags
    started = time.monotonic()
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    printed, _ = await process.communicate()
    assert process.returncode == 0
    return time.monotonic() - started, printed


def _setting() -> Iterator[Manifest]:
    api = THIS.api_version
    flavors = [{"name": "default", "resources": [{"name": GPU, "nominalQuota": 8}]}]
    spec = {"namespaceSelector": {}, "resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}]}
    yield from (namespace("team"), node("n1", gpu=8), manifest(api, "ResourceFlavor", "default"))
    yield manifest(api, "ClusterQueue", "team", spec=spec)
    yield manifest(api, "LocalQueue", "main", namespace="team", spec={"clusterQueue": "team"})
    yield from (each for each in bundled("rbac") if each["metadata"]["name"] == "muster-view")
    yield manifest("v1", "ServiceAccount", "viewer", namespace="team")
    yield manifest(
        f"{_RBAC}/v1",
        "RoleBinding",
        "viewer",
        namespace="team",
        roleRef={"apiGroup": _RBAC, "kind": "ClusterRole", "name": "view"},
        subjects=[{"kind": "ServiceAccount", "name": "viewer", "namespace": "team"}],
    )


def _pod(name: str) -> Manifest:
    return pod(name, None, gpu=8, namespace="team", labels={THIS.queue_label: "main"})


def _work(index: int) -> Manifest:
    return _pod(f"sweep-{index:05}-{index * 2654435761 % 2**32:08x}")


if __name__ == "__main__":
    print(json.dumps(asyncio.run(run(*map(int, sys.argv[1:])))))
