"""What a Reservation's status says."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from muster.framework import AnyKind, Cluster, Pod, timestamp
from muster_plugins.advance_reservation.objects import Reservation, Window

_LISTED, _NAMED = 50, 3

Json = dict[str, Any]


class Intruder(NamedTuple):
    pod: Pod
    node: str
    # Its declared end.
    end: float | None
    scavenger: bool


class _Condition(NamedTuple):
    type: str
    status: bool
    reason: str
    message: str


class Statuses:
    def __init__(self, cluster: Cluster, windows: Mapping[str, Window], queues: AnyKind) -> None:
        self._cluster = cluster
        self._windows = windows
        self._queues = queues

    def invalid(self, stored: Reservation, problem: str) -> Json | None:
        valid = _Condition("Valid", False, "BadTimes", f"It reserves nothing: {problem}")
        return self._status(stored, "Invalid", 0, [], [valid])

    def of(
        self, stored: Reservation, window: Window, intruders: Sequence[Intruder], objection: str
    ) -> Json | None:
        """None if it is for another install to say."""
        table, now = self._cluster.nodes, self._cluster.now()
        nodes = window.nodes(table)
        if nodes.any() and not (nodes & table.usable).any():
            return None
        if now >= window.end:
            return self._status(stored, "Ended", stored.status.get("nodes", 0), [], [])
        phase = "Active" if now >= window.start else "Draining" if now >= window.notice else "Pending"
        intruders = sorted(intruders, key=lambda each: each.pod.key)
        conditions = [
            self._valid(window),
            self._overlapping(window),
            _drained(window, intruders, objection, now),
        ]
        return self._status(stored, phase, int(nodes.sum()), intruders, conditions)

    def _valid(self, window: Window) -> _Condition:
        if not window.nodes(self._cluster.nodes).any():
            return _Condition("Valid", False, "NoNodes", "No node matches its nodeSelector")
        known = self._cluster.objects(self._queues)
        if missing := [name for name in window.spec.cluster_queues if name not in known]:
            return _Condition(
                "Valid", False, "ClusterQueueNotFound", f"No such ClusterQueue: {_some(missing)}"
            )
        return _Condition("Valid", True, "Valid", "")

    def _overlapping(self, window: Window) -> _Condition:
        table = self._cluster.nodes
        others = sorted(
            other.name
            for other in self._windows.values()
            if other is not window
            and max(other.start, window.start) < min(other.end, window.end)
            and (other.nodes(table) & window.nodes(table)).any()
        )
        if not others:
            return _Condition("Overlapping", False, "NoOverlap", "")
        message = f"It overlaps {_some(others)}. There and then, only work that all of them allow starts"
        return _Condition("Overlapping", True, "Overlapping", message)

    def _status(
        self,
        stored: Reservation,
        phase: str,
        nodes: int,
        intruders: Sequence[Intruder],
        conditions: list[_Condition],
    ) -> Json | None:
        names = self._cluster.config.scheduler_names
        # Of several installs, the first to write goes on doing so.
        if stored.status.get("scheduler", names[0]) not in names and stored.status.get("nodes", 0) >= min(
            nodes, 1
        ):
            return None
        since = {
            (c.get("type"), c.get("status")): c.get("lastTransitionTime")
            for c in stored.status.get("conditions", ())
        }
        now, generation = timestamp(self._cluster.now()), stored.metadata.generation
        return {
            "observedGeneration": generation,
            "scheduler": names[0],
            "phase": phase,
            "nodes": nodes,
            "runningAtStartCount": len(intruders),
            "runningAtStart": [_entry(each) for each in intruders[:_LISTED]],
            "conditions": [
                {
                    **each._asdict(),
                    "status": str(each.status),
                    "observedGeneration": generation,
                    "lastTransitionTime": since.get((each.type, str(each.status))) or now,
                }
                for each in conditions
            ],
        }


def _drained(window: Window, intruders: Sequence[Intruder], objection: str, now: float) -> _Condition:
    if not intruders:
        return _Condition("Drained", True, "Drained", "No other work will run on its nodes in its time")
    verb = "still run" if now >= window.start else "would still run at the start"
    message = f"{len(intruders)} pod(s) {verb}: {_some([each.pod.key for each in intruders])}"
    if objection:
        return _Condition("Drained", False, "EvictionBlocked", f"{message}. Eviction waits, as {objection}")
    return _Condition("Drained", False, "PodsRunning", message)


def _entry(intruder: Intruder) -> Json:
    pod, node, end, _ = intruder
    return {
        "namespace": pod.namespace,
        "name": pod.name,
        "node": node,
        **({"endTime": timestamp(end)} if end else {}),
    }


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if len(names) > _NAMED else "")
