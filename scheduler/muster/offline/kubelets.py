"""A stand-in for every node's kubelet: bound pods run, end and go."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Literal

from muster.model.objects import timestamp
from muster.offline import values
from muster.offline.server import MemoryServer
from muster.offline.store import Change, Clock
from muster.offline.values import NODE, POD, Json, dig, with_condition, with_fields

Termination = Literal["instant", "grace", "manual"]

# The sandbox's node simulator reads the same annotations.
RUN_SECONDS = "sandbox.muster.dev/run-seconds"
EXIT_CODE = "sandbox.muster.dev/exit-code"
STOP_SECONDS = "sandbox.muster.dev/stop-seconds"
STOP_CODE = "sandbox.muster.dev/stop-exit-code"
# On a node: "refuse" or "hang".
FAULT = "sandbox.muster.dev/fault"
_ORPHANED_POD_SECONDS = 60


class Kubelets:
    """A node whose Ready condition is there and not true does nothing."""

    def __init__(self, server: MemoryServer, clock: Clock, termination: Termination) -> None:
        self.termination = termination
        self.pods_finish = True
        self._server, self._store, self._clock = server, server.store, clock
        # By node, the ends that came while it was down. It reports them when it is back.
        self._unreported: dict[str, list[Callable[[], None]]] = {}

    def observe(self, change: Change) -> None:
        kind, old, new = change
        if kind == POD and new and new["spec"].get("nodeName"):
            self._tend(new["metadata"]["uid"])
            # A pod that is already terminating in a dump keeps its room: it may be stuck.
            if old and values.is_deleting(new) and _grace(new) != _grace(old):
                self._stop(new)
            if new["status"]["phase"] == "Running" and self.pods_finish:
                self._plan_end(new, old if old and old["status"]["phase"] == "Running" else None)
        elif kind == NODE and old and not new:
            self._clock.after(_ORPHANED_POD_SECONDS, lambda: self._sweep(old["metadata"]["name"]))
        elif kind == NODE and old and _is_up(new) and (not _is_up(old) or _fault(old) != _fault(new)):
            for pod in self._pods_on(old["metadata"]["name"]):
                self._tend(pod["metadata"]["uid"])
                if values.is_deleting(pod):
                    self._stop(pod)
            for end in self._unreported.pop(old["metadata"]["name"], ()):
                end()

    def _pods_on(self, node: str) -> list[Json]:
        return [pod for pod in self._store.objects[POD].values() if pod["spec"].get("nodeName") == node]

    def _sweep(self, node: str) -> None:
        if not self._store.find(NODE, node):
            for pod in self._pods_on(node):
                self._server.delete(pod, 0)

    def _reachable(self, uid: str) -> Json | None:
        pod = self._store.by_uid.get(uid)
        return pod if pod and _is_up(self._store.find(NODE, pod["spec"]["nodeName"])) else None

    def _later(self, seconds: float, pod: Json, action: Callable[[Json], object]) -> None:
        uid = pod["metadata"]["uid"]
        self._clock.after(seconds, lambda: (current := self._reachable(uid)) and action(current))

    def _tend(self, uid: str) -> None:
        pod = self._reachable(uid)
        if pod and pod["status"]["phase"] == "Pending" and not values.is_deleting(pod):
            now, fault = self._clock.now, _fault(self._store.find(NODE, pod["spec"]["nodeName"]))
            if fault == "refuse":
                # Not at once, or a controller could replace its pod for ever with no time passing.
                self._later(1, pod, lambda p: finish(self._server, p, True, "UnexpectedAdmissionError"))
            if fault in ("refuse", "hang"):
                return
            running = with_fields(pod, "status", phase="Running", startTime=timestamp(now))
            self._store.save(with_condition(running, "Ready", True, now))

    def _plan_end(self, pod: Json, running: Json | None) -> None:
        """`running` is its last version, if that ran too. A deadline may be added or lowered at any time."""
        notes, limit = pod["metadata"].get("annotations", {}), pod["spec"].get("activeDeadlineSeconds")
        uid = pod["metadata"]["uid"]
        if RUN_SECONDS in notes and not running:
            failed = notes.get(EXIT_CODE, "0") != "0"
            self._clock.after(float(notes[RUN_SECONDS]), partial(self._end, uid, failed))
        if limit and not (running and running["spec"].get("activeDeadlineSeconds") == limit):
            start = pod["status"].get("startTime") if running else None
            ran = self._clock.now - datetime.fromisoformat(start).timestamp() if start else 0
            self._clock.after(max(limit - ran, 0), partial(self._end, uid, True, "DeadlineExceeded"))

    def _end(self, uid: str, failed: bool, reason: str | None = None) -> None:
        if pod := self._reachable(uid):
            finish(self._server, pod, failed, reason)
        elif pod := self._store.by_uid.get(uid):
            again = partial(self._end, uid, failed, reason)
            self._unreported.setdefault(pod["spec"]["nodeName"], []).append(again)

    def _stop(self, pod: Json) -> None:
        if self.termination != "manual":
            grace = pod["metadata"].get("deletionGracePeriodSeconds", 0)
            declared = dig(pod, "metadata", "annotations", STOP_SECONDS) if self.pods_finish else None
            seconds = float(declared or (grace if self.termination == "grace" else 0))
            self._later(min(seconds, grace), pod, lambda p: self._stopped(p, seconds <= grace))

    def _stopped(self, pod: Json, in_time: bool) -> None:
        if in_time and dig(pod, "metadata", "annotations", STOP_CODE) == "0":
            finish(self._server, pod, failed=False)
        if stored := self._store.by_uid.get(pod["metadata"]["uid"]):
            self._server.delete(stored, 0)


def _is_up(node: Json | None) -> bool:
    return node is not None and values.condition(node, "Ready").get("status", "True") == "True"


def _grace(pod: Json) -> object:
    return pod["metadata"].get("deletionGracePeriodSeconds", 0) if values.is_deleting(pod) else None


def _fault(node: Json | None) -> object:
    return dig(node or {}, "metadata", "annotations", FAULT)


def finish(server: MemoryServer, pod: Json, failed: bool, reason: str | None = None) -> None:
    if not values.is_finished(pod):
        pod = with_fields(pod, "status", phase="Failed" if failed else "Succeeded", reason=reason)
        server.write(with_condition(pod, "Ready", False, server.clock()))
