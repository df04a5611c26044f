"""One simulated node's pods: what its kubelet would report for each, at a given time. No I/O."""

import math
from collections import Counter
from dataclasses import dataclass, field

from muster.model.objects import timestamp
from muster.sandbox import Manifest
from muster.sandbox.fit import is_finished, pod_requests, shortages
from muster.sandbox.images import ImageStore, PullError, Registry

RUN_SECONDS = "sandbox.muster.dev/run-seconds"
EXIT_CODE = "sandbox.muster.dev/exit-code"
STOP_SECONDS = "sandbox.muster.dev/stop-seconds"
# On a node: "refuse" or "hang".
FAULT = "sandbox.muster.dev/fault"

_PULL_RETRY_SECONDS = 0.5
_RESTART_SECONDS = 1.0
_ENDED_BY_SIGTERM = 143


@dataclass(frozen=True, slots=True)
class Step:
    """A status to write, or whether to delete the pod, and when to look again if nothing changes."""

    status: Manifest | None = None
    delete: bool = False
    again_at: float = math.inf


@dataclass(slots=True)
class _Run:
    admitted_at: float
    requests: Counter[str]
    image_ids: dict[str, str] = field(default_factory=dict)  # by container, or "volume/NAME"
    started_at: float | None = None
    stopping_since: float | None = None
    restarts: int = 0


class Runtime:
    def __init__(self, node: Manifest, registry: Registry, store: ImageStore) -> None:
        self.node = node
        self.store = store
        self._registry = registry
        self._runs: dict[str, _Run] = {}

    @property
    def images_in_use(self) -> set[str]:
        """An exited container keeps its image for as long as its pod exists."""
        return {image_id for run in self._runs.values() for image_id in run.image_ids.values()}

    def observe(self, pod: Manifest, *, gone: bool) -> None:
        """Frees room at once, so that a pod bound just afterwards is not rejected."""
        uid = pod["metadata"]["uid"]
        if gone:
            self._runs.pop(uid, None)
        elif run := self._runs.get(uid):
            run.requests = Counter() if is_finished(pod) else pod_requests(pod)

    def step(self, pod: Manifest, now: float) -> Step:
        metadata = pod["metadata"]
        deleting = "deletionTimestamp" in metadata
        if is_finished(pod):
            return Step(delete=deleting and metadata.get("deletionGracePeriodSeconds") != 0)
        try:
            run_seconds = _number(pod, RUN_SECONDS, math.inf)
            exit_code = int(_number(pod, EXIT_CODE, 0, most=255))
            stop_seconds = _number(pod, STOP_SECONDS, 0)
        except ValueError as error:
            return Step({"phase": "Failed", "reason": "InvalidAnnotation", "message": str(error)})
        if metadata["uid"] not in self._runs:
            if not deleting and (rejection := self._rejection(pod)):
                return Step(rejection)
            self._runs[metadata["uid"]] = _Run(now, pod_requests(pod))
        run = self._runs[metadata["uid"]]
        if deleting:
            run.stopping_since = now if run.stopping_since is None else run.stopping_since
            stops_at = run.stopping_since + min(stop_seconds, metadata.get("deletionGracePeriodSeconds", 0))
            if now < stops_at:
                return Step(again_at=stops_at)
            return Step(_status(pod, run, now, exit_code=_ENDED_BY_SIGTERM))
        deadline = run.admitted_at + pod["spec"].get("activeDeadlineSeconds", math.inf)
        if now >= deadline:
            return Step(_status(pod, run, now, exit_code=_ENDED_BY_SIGTERM) | {"reason": "DeadlineExceeded"})
        if run.started_at is None:
            try:
                if self._fault == "hang":
                    raise PullError("ContainerCreating", f"the node has the annotation {FAULT}")
                self._pull(pod, run, now)
            except PullError as error:
                return Step(
                    _changed(pod, _status(pod, run, now, waiting=error)), again_at=now + _PULL_RETRY_SECONDS
                )
            run.started_at = now
        policy = pod["spec"].get("restartPolicy", "Always")
        restarts = policy == "Always" or (policy == "OnFailure" and exit_code != 0)
        if restarts:
            run_seconds = max(run_seconds, _RESTART_SECONDS)
        if now >= run.started_at + run_seconds:
            if not restarts:
                return Step(_status(pod, run, now, exit_code=exit_code))
            run.restarts += 1
            run.started_at = now
        return Step(
            _changed(pod, _status(pod, run, now)), again_at=min(deadline, run.started_at + run_seconds)
        )

    @property
    def _fault(self) -> object:
        return self.node["metadata"].get("annotations", {}).get(FAULT)

    def _rejection(self, pod: Manifest) -> Manifest | None:
        if pod.get("status", {}).get("phase") == "Running":
            return None
        if self._fault == "refuse":
            message = f"Pod was rejected: the node has the annotation {FAULT}"
            return {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": message}
        requests = pod_requests(pod)
        short = shortages(self.node, [requests, *(run.requests for run in self._runs.values())])
        for name, (asked, capacity) in short.items():
            if requests[name]:
                message = (
                    f"Pod was rejected: Node didn't have enough resource: {name}, "
                    f"requested: {requests[name]}, used: {asked - requests[name]}, capacity: {capacity}"
                )
                return {"phase": "Failed", "reason": f"OutOf{name}", "message": message}
        return None

    def _pull(self, pod: Manifest, run: _Run, now: float) -> None:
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


def _status(
    pod: Manifest, run: _Run, now: float, *, exit_code: int | None = None, waiting: PullError | None = None
) -> Manifest:
    running = exit_code is None and waiting is None
    started = timestamp(run.started_at or run.admitted_at)

    def exited(code: int, at: str) -> Manifest:
        reason = "Error" if code else "Completed"
        return {"terminated": {"exitCode": code, "reason": reason, "startedAt": started, "finishedAt": at}}

    def report(container: Manifest, *, passing: bool) -> Manifest:
        image_id = run.image_ids.get(container["name"], "")
        if passing and image_id:
            state = exited(0, started)
        elif exit_code is not None:
            state = exited(exit_code, timestamp(now))
        elif waiting and image_id:
            state = {"waiting": {"reason": "PodInitializing"}}
        elif waiting:
            state = {"waiting": {"reason": waiting.reason, "message": str(waiting)}}
        else:
            state = {"running": {"startedAt": started}}
        return {
            "name": container["name"],
            "image": container["image"],
            "imageID": image_id,
            "state": state,
            "ready": running,
            "started": "running" in state,
            "restartCount": 0 if passing else run.restarts,
        }

    inits = [
        report(each, passing=each.get("restartPolicy") != "Always")
        for each in pod["spec"].get("initContainers", ())
    ]
    initialized = run.started_at is not None or all("terminated" in each["state"] for each in inits)
    since = started if exit_code is None else timestamp(now)
    return {
        "phase": "Running" if running else "Pending" if waiting else "Failed" if exit_code else "Succeeded",
        "startTime": timestamp(run.admitted_at),
        "conditions": [
            {"type": type, "status": str(holds), "lastTransitionTime": since}
            for type, holds in {
                "Initialized": initialized,
                "ContainersReady": running,
                "Ready": running,
            }.items()
        ],
        "initContainerStatuses": inits,
        "containerStatuses": [report(each, passing=False) for each in pod["spec"]["containers"]],
    }


def _changed(pod: Manifest, status: Manifest) -> Manifest | None:
    """The status, if it is news. Otherwise what others wrote, such as `Ready=False`, is left alone."""

    def gist(of: Manifest) -> object:
        containers = (*of.get("initContainerStatuses", ()), *of.get("containerStatuses", ()))
        return of.get("phase"), [
            (c["imageID"], c["restartCount"], c["state"].get("waiting")) for c in containers
        ]

    return status if gist(status) != gist(pod.get("status", {})) else None
