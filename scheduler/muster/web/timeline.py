"""What is to come, and the preemptions and moves that have been."""

from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

from muster.core.engine import Engine
from muster.diagnosis.job_rows import Listed
from muster.framework import Cause
from muster.web.details import declared_end
from muster.web.jobs import Jobs, described, mentions, reference
from muster.web.query import Json, Query
from muster.web.reservations import reservations
from muster.web.turns import Steps, collect

_ROWS, _ENDS = 50, 10
# Pods of one job that are stopped for one cause within so many seconds make one row.
_TOGETHER_SECONDS = 30


class Stopped(NamedTuple):
    time: float
    # A key of `Jobs.by_key`.
    work: str
    cause: Cause
    pods: list[str]
    nodes: list[str]


Ends = list[tuple[float, Listed]]


def declared_ends(engine: Engine, jobs: Jobs) -> Steps[Ends]:
    """Soonest first."""

    def ending(each: Listed) -> tuple[float, Listed] | None:
        end = declared_end(engine, each.pods) if each.row.state == "Running" else None
        return None if end is None else (end, each)

    return sorted((yield from collect(jobs.listed, ending)), key=itemgetter(0))


def search_timeline(engine: Engine, jobs: Jobs, all_ends: Ends, query: Query) -> Steps[Json]:
    every = yield from reservations(engine)
    reserved = [each for each in every if query.matches(each.window.name, *each.window.spec.cluster_queues)]
    starts = yield from collect(jobs.with_start, lambda each: each if mentions(each, query) else None)
    ends = yield from collect(all_ends, lambda timed: timed if mentions(timed[1], query) else None)
    starting = [
        {"job": described(each.row), "runSeconds": run_seconds(engine, each)} for each in starts[:_ROWS]
    ]
    return {
        "reservations": _some([each.described(engine) for each in reserved[:_ROWS]], reserved),
        "starts": _some(starting, starts),
        "ends": _some([{"job": described(each.row), "ends": end} for end, each in ends[:_ENDS]], ends),
    }


def run_seconds(engine: Engine, each: Listed) -> float | None:
    if each.units:
        return each.units[0].standing.run_seconds
    return engine.cluster.standing(each.pods[0]).run_seconds if each.pods else None


def preemptions(engine: Engine) -> list[Stopped]:
    """Newest first."""
    rows, latest = [], dict[tuple[str, Cause], Stopped]()
    for each in engine.disruption.recent:
        row = latest.get((each.work, each.cause))
        if row is None or each.time > row.time + _TOGETHER_SECONDS:
            row = latest[each.work, each.cause] = Stopped(each.time, each.work, each.cause, [], [])
            rows.append(row)
        row.pods.append(each.pod)
        row.nodes.append(each.node)
    return rows[::-1]


def search_preemptions(engine: Engine, jobs: Jobs, query: Query) -> Json:
    rows = [
        {
            "time": each.time,
            "job": reference(jobs.by_key.get(each.work)),
            "namespace": each.pods[0].partition("/")[0],
            "pods": [pod.partition("/")[2] for pod in each.pods],
            "reason": each.cause.reason,
            "message": each.cause.message,
        }
        for each in preemptions(engine)
        if query.matches(each.cause.reason, each.cause.message, *each.pods, *each.nodes)
    ]
    shown, page = query.page(rows)
    return {"rows": shown, **page}


def _some(rows: list[Json], of: Sequence[object]) -> Json:
    return {"rows": rows, "total": len(of)}
