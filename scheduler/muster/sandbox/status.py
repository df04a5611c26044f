"""A pod's status, in the form and with the words of a real kubelet. No I/O."""

from collections import Counter
from dataclasses import dataclass, field

from muster.model.objects import timestamp
from muster.sandbox import Manifest
from muster.sandbox.images import PullError

_RESIZE_PENDING = "PodResizePending"


@dataclass(slots=True)
class Run:
    """What a kubelet knows of a pod that it has admitted."""

    admitted_at: float
    # The pod as it was admitted, or last resized.
    allocated: Manifest
    requests: Counter[str]
    # The reason and message, while a new size cannot be given.
    resize_pending: tuple[str, str] | None = None
    image_ids: dict[str, str] = field(default_factory=dict)  # by container, or "volume/NAME"
    started_at: float | None = None
    stopping_since: float | None = None
    restarts: int = 0
    finished: bool = False


def rejected(pod: Manifest, reason: str, why: str, now: float) -> Manifest:
    """The kubelet drops the conditions that it owns, and the scheduler's is one of them."""
    return {
        "phase": "Failed",
        "reason": reason,
        "message": f"Pod was rejected: {why}",
        "startTime": timestamp(now),
        "conditions": _without(pod, "PodScheduled"),
    }


def report(
    pod: Manifest, run: Run, now: float, *, exit_code: int | None = None, waiting: PullError | None = None
) -> Manifest:
    """As a strategic merge patch."""
    running = exit_code is None and waiting is None
    started = timestamp(run.started_at or run.admitted_at)

    def exited(code: int, at: str) -> Manifest:
        reason = "Error" if code else "Completed"
        return {"terminated": {"exitCode": code, "reason": reason, "startedAt": started, "finishedAt": at}}

    def of_container(container: Manifest, *, passing: bool) -> Manifest:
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
        resources = container.get("resources", {})
        sizes = {"resources": resources, "allocatedResources": resources.get("requests")}
        return {
            "name": container["name"],
            "image": container["image"],
            "imageID": image_id,
            "state": state,
            "ready": running or bool(passing and image_id),
            "started": "running" in state,
            "restartCount": 0 if passing else run.restarts,
            **({} if "waiting" in state else sizes),
        }

    spec = run.allocated["spec"]
    inits = [
        of_container(each, passing=each.get("restartPolicy") != "Always")
        for each in spec.get("initContainers", ())
    ]
    phase = "Running" if running else "Pending" if waiting else "Failed" if exit_code else "Succeeded"
    initialized = run.started_at is not None or all("terminated" in each["state"] for each in inits)
    unready = {"Pending": "ContainersNotReady", "Failed": "PodFailed", "Succeeded": "PodCompleted"}.get(phase)
    completed = "PodCompleted" if phase == "Succeeded" else None
    since = started if exit_code is None else timestamp(now)
    facts = {
        "PodReadyToStartContainers": (exit_code is None, None),
        "Initialized": (initialized, completed if initialized else "ContainersNotInitialized"),
        "ContainersReady": (running, unready),
        "Ready": (running, unready),
    }
    conditions: list[Manifest] = [
        {"type": type, "status": str(holds), "reason": reason, "lastTransitionTime": since}
        for type, (holds, reason) in facts.items()
    ]
    conditions.append({"type": "PodScheduled", "status": "True"})
    if run.resize_pending:
        reason, message = run.resize_pending
        conditions.append({"type": _RESIZE_PENDING, "status": "True", "reason": reason, "message": message})
    else:
        conditions += _without(pod, _RESIZE_PENDING)
    return {
        "phase": phase,
        "startTime": timestamp(run.admitted_at),
        "conditions": conditions,
        "initContainerStatuses": inits,
        "containerStatuses": [of_container(each, passing=False) for each in spec["containers"]],
    }


def news(pod: Manifest, status: Manifest) -> Manifest | None:
    """The status, if it has changed. Otherwise what others wrote, such as `Ready=False`, is left alone."""

    def gist(of: Manifest) -> object:
        containers = (*of.get("initContainerStatuses", ()), *of.get("containerStatuses", ()))
        return (
            of.get("phase"),
            [each.get("reason") for each in of.get("conditions", ()) if each["type"] == _RESIZE_PENDING],
            [
                (c["imageID"], c["restartCount"], c["state"].get("waiting"), c.get("resources"))
                for c in containers
            ],
        )

    return status if gist(status) != gist(pod.get("status", {})) else None


def _without(pod: Manifest, type: str) -> list[Manifest]:
    conditions = pod.get("status", {}).get("conditions", ())
    return [{"type": type, "$patch": "delete"} for each in conditions if each["type"] == type]
