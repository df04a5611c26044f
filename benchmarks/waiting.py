"""What a backlog costs while it only waits: the same work as Jobs, and as JobSets."""

from benchmarks import usage
from benchmarks.checkout import THIS
from benchmarks.jobs import QUEUES, queues
from benchmarks.race import Figures, each
from benchmarks.scenarios import Manifest, nodes
from benchmarks.stage import stage
from muster.model.job_kind import built_in
from muster.sandbox.builders import job, manifest, pod
from muster.sandbox.operators import open_crd
from muster.sandbox.waiting import eventually

KINDS = ("Job", "JobSet")
JOBS = 2000
_PODS = 4
_JOB_SET = next(kind.watched for kind in built_in() if kind.kind == "JobSet")


async def run(kind: str, jobs: int = JOBS) -> Figures:
    """Running pods have used up all quota. CPU counts from the first creation until each is told why."""
    fillers = [
        pod(f"filler-{index}", _PODS, namespace=f"tenant-{index}", labels={THIS.queue_label: "main"})
        for index in range(QUEUES)
    ]
    setting = [*nodes(100), *queues(THIS.api_version, 6 * _PODS)]
    async with stage([*THIS.crds(), open_crd(_JOB_SET)], setting) as api:
        (muster,) = await THIS.start(api)
        await each(fillers, api.create)
        await usage.at_rest(muster, seconds=2)
        before = usage.cost(muster)

        async def submit(made: Manifest) -> None:
            if kind == "JobSet":
                made = _child(await api.create(_job_set(made)), made)
            await api.create(made)

        async def all_told() -> bool:
            return len(await api.list("Event", fields="reason=Waiting")) >= jobs

        await each([_job(index) for index in range(jobs)], submit)
        await usage.at_rest(muster, seconds=2)
        await eventually(all_told, "a verdict on each", 300)
        after, pods = usage.cost(muster), len(await api.list("Pod")) - len(fillers)
    added = {key: after[key] - before[key] for key in after}
    return {**after, "cpu_seconds": added["cpu_seconds"], "added_mib": added["peak_mib"], "pods": pods}


def _job(index: int) -> Manifest:
    name, labels = f"job-{index:05}", {THIS.queue_label: "main"}
    return job(name, _PODS, pod(name, 1), namespace=f"tenant-{index % QUEUES}", labels=labels, suspend=True)


def _job_set(like: Manifest) -> Manifest:
    spec = {"suspend": True, "replicatedJobs": [{"name": "workers", "template": {"spec": like["spec"]}}]}
    return manifest(_JOB_SET.api_version, _JOB_SET.name, "", spec=spec) | {"metadata": like["metadata"]}


def _child(job_set: Manifest, like: Manifest) -> Manifest:
    """The suspended Job that JobSet's controller makes at once, which muster watches too."""
    owner = {"apiVersion": _JOB_SET.api_version, "kind": _JOB_SET.name, "controller": True}
    owner |= {key: job_set["metadata"][key] for key in ("name", "uid")}
    return like | {"metadata": {**like["metadata"], "labels": {}, "ownerReferences": [owner]}}
