"""Suspended Jobs in queues, under the real Job controller: one contender, on a control plane of its own."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from benchmarks import usage
from benchmarks.checkout import Checkout
from benchmarks.kueue import Kueue
from benchmarks.race import Figures, each
from benchmarks.scenarios import Manifest, nodes
from benchmarks.stage import stage
from benchmarks.watching import watching
from muster.sandbox.builders import job, manifest, namespace, pod
from muster.sandbox.cluster import condition
from muster.sandbox.fit import is_finished
from muster.sandbox.runtime import RUN_SECONDS
from muster.sandbox.waiting import eventually

Contender = Checkout | Kueue

JOBS, QUEUES, COHORTS = 1600, 30, 5
_JOBS_PER_NODE = 3.2
_CANARY = "canary"
_PATIENCE_SECONDS = 900
# Longer than the second for which Kueue and the Job controller batch their updates.
_REST_SECONDS = 2


@dataclass(frozen=True)
class Case:
    title: str
    # The share of the Jobs that the quota admits at once.
    share: float
    pods_end: bool

    def slots(self, jobs: int) -> int:
        """The Jobs that one cohort may run at once."""
        return math.ceil(jobs * self.share / COHORTS)


CASES = {
    "all": Case("Quota for all", 1, pods_end=False),
    "tenth": Case("Quota for a tenth; pods end at once", 0.1, pods_end=True),
}


class History:
    """What the watches show of each Job. One etcd numbers all changes, so versions give their order."""

    def __init__(self) -> None:
        self.resumed: dict[str, int] = {}
        self.ended: dict[str, int] = {}
        self.bound_at: dict[str, float] = {}
        self.ran: set[str] = set()
        self.complete: set[str] = set()
        self._pods: set[str] = set()

    def see_job(self, job: Manifest, gone: bool) -> None:
        name = job["metadata"]["name"]
        if not job["spec"]["suspend"]:
            self.resumed.setdefault(name, int(job["metadata"]["resourceVersion"]))
        if condition(job, "Complete"):
            self.complete.add(name)

    def see_pod(self, pod: Manifest, gone: bool) -> None:
        name = pod["metadata"]["labels"]["batch.kubernetes.io/job-name"]
        self._pods.add(pod["metadata"]["name"])
        if pod["spec"].get("nodeName"):
            self.bound_at.setdefault(name, time.monotonic())
        if pod["status"]["phase"] in ("Running", "Succeeded"):
            self.ran.add(name)
        if is_finished(pod):
            self.ended.setdefault(name, int(pod["metadata"]["resourceVersion"]))

    def check(self, cohorts: dict[str, int], slots: int) -> int:
        """A Job uses quota from its resuming to its pod's end. Gives the most that a cohort ran at once."""
        assert self.ran >= cohorts.keys(), f"{len(cohorts.keys() - self.ran)} Jobs did not run"
        assert len(self._pods) == len(self.ran), "a Job had more than one pod"
        changes = [(self.resumed[name], cohort, 1) for name, cohort in cohorts.items()]
        changes += [(self.ended[name], cohort, -1) for name, cohort in cohorts.items() if name in self.ended]
        used: Counter[int] = Counter()
        most = 0
        for _, cohort, change in sorted(changes):
            used[cohort] += change
            most = max(most, used[cohort])
        assert most <= slots, f"a cohort ran {most} Jobs at once, on quota for {slots}"
        return most


async def run(contender: Contender, case: Case, jobs: int = JOBS) -> Figures:
    """The contender is up, and has run one Job, before the clock starts."""
    slots, history = case.slots(jobs), History()
    queue_of = {f"job-{index:05}": index % QUEUES for index in range(jobs)}
    work = [_job(contender, name, queue, case.pods_end) for name, queue in queue_of.items()]
    setting = [*nodes(math.ceil(jobs / _JOBS_PER_NODE)), *queues(contender.api_version, slots)]
    async with (
        stage(contender.crds(), setting) as api,
        watching(api, "Job", history.see_job),
        watching(api, "Pod", history.see_pod),
    ):
        children = await contender.start(api)

        async def until(what: str, done: Callable[[], bool]) -> None:
            def alive_and_done() -> bool:
                for child in children:
                    child.check_running()
                return done()

            await eventually(alive_and_done, what, _PATIENCE_SECONDS)
            await usage.at_rest(*children, seconds=_REST_SECONDS)

        await api.create(_job(contender, _CANARY, 0, ends=True))
        await until("the first Job", lambda: _CANARY in history.complete)

        started, before = time.monotonic(), [usage.cpu_seconds(child) for child in children]
        await each(work, api.create)
        created = time.monotonic()
        done = history.complete if case.pods_end else history.ran
        await until("every Job to run", lambda: len(done) > jobs)
        cost = usage.cost(*children)
        binder_seconds = usage.cpu_seconds(children[-1]) - before[-1]
    most = history.check({name: queue % COHORTS for name, queue in queue_of.items()}, slots)
    seconds = max(history.bound_at.values()) - started
    return {
        "jobs_per_second": jobs / seconds,
        "cpu_seconds": cost["cpu_seconds"] - sum(before),
        **({"kube_scheduler_cpu_seconds": binder_seconds} if isinstance(contender, Kueue) else {}),
        "peak_mib": cost["peak_mib"],
        "seconds_to_last_bind": seconds,
        "seconds_to_create": created - started,
        "peak_share_of_quota": most / slots,
    }


def queues(api_version: str, slots: int) -> Iterator[Manifest]:
    """Queues borrow within their cohort, and none preempts. A Job asks for one CPU."""
    quota = [{"name": "cpu", "nominalQuota": f"{math.ceil(slots * 1000 * COHORTS / QUEUES)}m"}]
    groups = [{"coveredResources": ["cpu"], "flavors": [{"name": "any", "resources": quota}]}]
    yield manifest(api_version, "ResourceFlavor", "any", spec={})
    for index in range(QUEUES):
        name = f"tenant-{index}"
        spec = {"cohortName": f"cohort-{index % COHORTS}", "namespaceSelector": {}, "resourceGroups": groups}
        yield namespace(name)
        yield manifest(api_version, "ClusterQueue", name, spec=spec)
        yield manifest(api_version, "LocalQueue", "main", namespace=name, spec={"clusterQueue": name})


def _job(contender: Contender, name: str, queue: int, ends: bool) -> Manifest:
    of = pod(name, 1, annotations={RUN_SECONDS: "0"} if ends else None)
    return job(name, 1, of, namespace=f"tenant-{queue}", labels={contender.queue_label: "main"}, suspend=True)
