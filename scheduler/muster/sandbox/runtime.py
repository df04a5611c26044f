"""One simulated node's pods: what its kubelet would report for each, at a given time. No I/O."""

import math
from dataclasses import dataclass

from muster.sandbox import Manifest
from muster.sandbox.fit import is_finished, pod_requests, ports_clash, selects, shortages
from muster.sandbox.images import ImageStore, PullError, Registry
from muster.sandbox.status import Run, news, rejected, report

RUN_SECONDS = "sandbox.muster.dev/run-seconds"
EXIT_CODE = "sandbox.muster.dev/exit-code"
STOP_SECONDS = "sandbox.muster.dev/stop-seconds"
STOP_CODE = "sandbox.muster.dev/stop-exit-code"
# On a node: "refuse" or "hang".
FAULT = "sandbox.muster.dev/fault"

_RETRY_SECONDS = 0.5
_RESTART_SECONDS = 1.0
_ENDED_BY_SIGTERM, _ENDED_BY_SIGKILL = 143, 137
_PAST_DEADLINE = {
    "reason": "DeadlineExceeded",
    "message": "Pod was active on the node longer than the specified deadline",
}


@dataclass(frozen=True, slots=True)
class Step:
    """A status to write, or whether to delete the pod, and when to look again if nothing changes."""

    status: Manifest | None = None
    delete: bool = False
    again_at: float = math.inf


class Runtime:
    def __init__(self, node: Manifest, registry: Registry, store: ImageStore) -> None:
        self.node = node
        self.store = store
        self._registry = registry
        self._runs: dict[str, Run] = {}

    @property
    def images_in_use(self) -> set[str]:
        """An exited container keeps its image for as long as its pod exists."""
        return {image_id for run in self._runs.values() for image_id in run.image_ids.values()}

    def remove_exited_containers(self) -> None:
        for run in self._runs.values():
            if run.finished:
                run.image_ids.clear()

    def observe(self, pod: Manifest, *, gone: bool) -> None:
        """Frees room at once, so that a pod bound just afterwards is not rejected."""
        uid = pod["metadata"]["uid"]
        if gone:
            self._runs.pop(uid, None)
        elif run := self._runs.get(uid):
            run.finished = is_finished(pod)

    def step(self, pod: Manifest, now: float) -> Step:
        metadata = pod["metadata"]
        deleting = "deletionTimestamp" in metadata
        if is_finished(pod):
            return Step(delete=deleting and metadata.get("deletionGracePeriodSeconds") != 0)
        try:
            run_seconds = _number(pod, RUN_SECONDS, math.inf)
            exit_code = int(_number(pod, EXIT_CODE, 0, most=255))
            stop_code = int(_number(pod, STOP_CODE, _ENDED_BY_SIGTERM, most=255))
            stop_seconds = _number(pod, STOP_SECONDS, 0)
        except ValueError as error:
            return Step({"phase": "Failed", "reason": "InvalidAnnotation", "message": str(error)})
        if metadata["uid"] not in self._runs:
            if not deleting and (refusal := self._refusal(pod)):
                return Step(rejected(pod, *refusal, now))
            self._runs[metadata["uid"]] = Run(now, pod, pod_requests(pod))
        run = self._runs[metadata["uid"]]
        if deleting:
            run.stopping_since = now if run.stopping_since is None else run.stopping_since
            grace = metadata.get("deletionGracePeriodSeconds", 0)
            stops_at = run.stopping_since + min(stop_seconds, grace)
            if now < stops_at:
                return Step(again_at=stops_at)
            return Step(
                report(pod, run, now, exit_code=_ENDED_BY_SIGKILL if stop_seconds > grace else stop_code)
            )
        deadline = run.admitted_at + pod["spec"].get("activeDeadlineSeconds", math.inf)
        if now >= deadline:
            return Step(report(pod, run, now, exit_code=_ENDED_BY_SIGTERM) | _PAST_DEADLINE)
        self._resize(pod, run)
        if run.started_at is None:
            try:
                if self._fault == "hang":
                    raise PullError("ContainerCreating", f"the node has the annotation {FAULT}")
                self._pull(pod, run, now)
            except PullError as error:
                return Step(news(pod, report(pod, run, now, waiting=error)), again_at=now + _RETRY_SECONDS)
            run.started_at = now
        policy = pod["spec"].get("restartPolicy", "Always")
        restarts = policy == "Always" or (policy == "OnFailure" and exit_code != 0)
        if restarts:
            run_seconds = max(run_seconds, _RESTART_SECONDS)
        if now >= run.started_at + run_seconds:
            if not restarts:
                return Step(report(pod, run, now, exit_code=exit_code))
            run.restarts += 1
            run.started_at = now
        retry = now + _RETRY_SECONDS if run.resize_pending else math.inf
        again_at = min(deadline, run.started_at + run_seconds, retry)
        return Step(news(pod, report(pod, run, now)), again_at=again_at)

    @property
    def _fault(self) -> object:
        return self.node["metadata"].get("annotations", {}).get(FAULT)

    def _refusal(self, pod: Manifest) -> tuple[str, str] | None:
        """The reason and the message."""
        if pod.get("status", {}).get("phase") == "Running":
            return None
        if self._fault == "refuse":
            return "UnexpectedAdmissionError", f"the node has the annotation {FAULT}"
        others = self._others(pod)
        if lack := self._lack(pod, others):
            return f"OutOf{lack[0]}", lack[1]
        if not selects(pod, self.node):
            why = "node(s) didn't match Pod's node affinity/selector"
            return "NodeAffinity", f"Predicate NodeAffinity failed: {why}"
        if ports_clash(pod, (run.allocated for run in others)):
            why = "node(s) didn't have free ports for the requested pod ports"
            return "NodePorts", f"Predicate NodePorts failed: {why}"
        return None

    def _others(self, pod: Manifest) -> list[Run]:
        return [run for uid, run in self._runs.items() if uid != pod["metadata"]["uid"] and not run.finished]

    def _lack(self, pod: Manifest, others: list[Run]) -> tuple[str, str] | None:
        """A resource of which too little is left beside these, and the message."""
        requests = pod_requests(pod)
        short = shortages(self.node, [requests, *(run.requests for run in others)])
        for name, (asked, capacity) in short.items():
            if requests[name]:
                return name, (
                    f"Node didn't have enough resource: {name}, "
                    f"requested: {requests[name]}, used: {asked - requests[name]}, capacity: {capacity}"
                )
        return None

    def _resize(self, pod: Manifest, run: Run) -> None:
        run.resize_pending = None
        requests = pod_requests(pod)
        if requests != run.requests:
            for name, (asked, capacity) in shortages(self.node, [requests]).items():
                message = (
                    f"Node didn't have enough capacity: {name}, requested: {asked}, capacity: {capacity}"
                )
                run.resize_pending = "Infeasible", message
                return
            if lack := self._lack(pod, self._others(pod)):
                run.resize_pending = "Deferred", lack[1]
                return
        run.allocated, run.requests = pod, requests

    def _pull(self, pod: Manifest, run: Run, now: float) -> None:
        spec = pod["spec"]
        wanted = {
            f"volume/{volume['name']}": (volume["image"]["reference"], volume["image"].get("pullPolicy", ""))
            for volume in spec.get("volumes", ())
            if "image" in volume
        } | {
            container["name"]: (container["image"], container.get("imagePullPolicy", ""))
            for container in (*spec.get("initContainers", ()), *spec["containers"])
        }
        for name, (reference, policy) in wanted.items():
            if name not in run.image_ids:
                run.image_ids[name] = self.store.pull(reference, policy, self._registry, now).id


def _number(pod: Manifest, key: str, default: float, most: float = math.inf) -> float:
    text = pod["metadata"].get("annotations", {}).get(key)
    try:
        number = default if text is None else float(text)
    except ValueError:
        number = math.nan
    if not 0 <= number <= most:
        limit = "0 or more" if most == math.inf else f"from 0 to {most}"
        raise ValueError(f"{key} is {text[:100]!r}, but must be a number, {limit}")
    return number
