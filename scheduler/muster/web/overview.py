"""/state.json: one summary of the scheduler, for programs. The page asks /api/ for what it shows."""

import heapq
from collections import Counter

from muster.controllers.jobs.adapter import KEY_PREFIX
from muster.core.engine import Engine
from muster.core.queue.entry import Entry, State
from muster.diagnosis.quota_tree import quota_tree
from muster.model.group import POD_GROUP, PodGroup
from muster.model.objects import epoch
from muster.web.query import Json

ROWS = 100
_ENDED = ("Succeeded", "Failed", "Cancelled")


def status(engine: Engine) -> Json:
    return {
        "now": engine.timers.now(),
        "schedulers": engine.config.scheduler_names,
        "leading": engine.leading,
        "current": engine.ready,
    }


def overview(engine: Engine) -> Json:
    """All but the nodes. Every list is bounded."""
    groups = engine.cluster.objects(POD_GROUP).values()
    return status(engine) | {
        "queues": _queues(engine),
        "phases": Counter(group.status.phase or "PendingGroup" for group in groups),
        "groups": [_group(group) for group in heapq.nsmallest(ROWS, groups, key=_interest)],
        "quotas": quota_tree(engine),
        "disruptions": [
            {"time": each.time, "pod": each.pod, "node": each.node, **each.cause._asdict()}
            for each in list(engine.disruption.recent)[: -ROWS - 1 : -1]
        ],
    }


def _queues(engine: Engine) -> Json:
    entries: dict[State, list[Entry]] = {state: [] for state in State}
    for entry in engine.queue.entries.values():
        entries[entry.state].append(entry)
    entries[State.ACTIVE] += entries[State.IN_FLIGHT]
    return {
        state.value: {
            "pods": sum(len(entry.unit.pods) for entry in entries[state]),
            "units": len(entries[state]),
            "first": [_unit(entry) for entry in heapq.nsmallest(ROWS, entries[state], key=lambda e: e.rank)],
        }
        for state in (State.ACTIVE, State.BACKOFF, State.UNSCHEDULABLE, State.GATED)
    }


def _unit(entry: Entry) -> Json:
    unit, why = entry.unit, entry.unit.waits or entry.failure
    first, owner = unit.pods[0], unit.pods[0].shape.owner
    suspended = owner is not None and first.uid.startswith(KEY_PREFIX)
    return {
        "name": f"{owner.kind} {first.namespace}/{owner.name}" if owner and suspended else first.key,
        "pods": len(unit.pods),
        "tenant": unit.standing.lane,
        "priority": unit.standing.priority,
        "since": unit.standing.since,
        "why": why.message if why else "",
    }


def _interest(group: PodGroup) -> tuple[int, float]:
    """Waiting groups first, then running ones, then those that have ended; the latest change first."""
    status = group.status
    stage = 2 if status.phase in _ENDED else 1 if status.phase in ("Bound", "Running") else 0
    return stage, -(epoch(status.last_transition_time) or group.metadata.created)


def _group(group: PodGroup) -> Json:
    status = group.status
    return {
        "name": group.metadata.key,
        "phase": status.phase or "PendingGroup",
        "bound": status.bound or 0,
        "minCount": group.spec.min_count,
        "attempt": status.attempt,
        "why": status.message or status.reason,
        "history": [[epoch(step.time), step.phase, step.reason] for step in status.history],
    }
