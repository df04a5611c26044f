"""One job: its row, pods, held room and history."""

from muster.core.engine import Engine
from muster.diagnosis.job_rows import Listed
from muster.model.group import POD_GROUP, PodGroup
from muster.model.objects import epoch
from muster.web.details import declared_end, hold_row, pod_row
from muster.web.jobs import GANG, Jobs, described
from muster.web.query import Json, NotFound, Query, natural
from muster.web.timeline import preemptions, run_seconds
from muster.web.turns import Steps, collect


def job_detail(engine: Engine, jobs: Jobs, query: Query) -> Steps[Json]:
    each = _find(engine, jobs, query["namespace"], query["kind"], query["name"])
    pods = yield from collect(each.pods, lambda pod: pod if query.matches(pod.name, pod.node) else None)
    shown, page = query.page(sorted(pods, key=lambda pod: natural(pod.name)))
    holds = [*engine.holds.by_owner.values(), *engine.holds.quota_holds.values()]
    started = min((pod.started for pod in each.pods if pod.started and not pod.deleting), default=None)
    group = each.group or _idle_group(engine, each)
    return {
        "job": described(each.row),
        "started": started,
        "ends": declared_end(engine, each.pods),
        "runSeconds": run_seconds(engine, each),
        "gang": group
        and {
            "minCount": group.spec.min_count,
            "attempt": group.status.attempt or 1,
            "domain": group.status.domain,
        },
        "holds": [hold_row(hold, hold.placements) for hold in holds if jobs.holder(hold) is each],
        "history": _history(engine, jobs, each, group, started),
        "pods": {"rows": list(map(pod_row, shown)), **page},
    }


def _find(engine: Engine, jobs: Jobs, namespace: str, kind: str, name: str) -> Listed:
    if found := jobs.by_name.get((namespace, kind, name)):
        return found
    group = engine.cluster.objects(POD_GROUP).get(f"{namespace}/{name}") if kind == POD_GROUP.name else None
    if group and group.status.phase in ("Succeeded", "Failed", "Cancelled"):
        raise NotFound(f"It has ended as {group.status.phase}: {group.status.message or group.status.reason}")
    raise NotFound("It neither waits nor runs. It may have ended or been deleted, or be another scheduler's.")


def _idle_group(engine: Engine, each: Listed) -> PodGroup | None:
    """That of a job which is suspended, and has no pods to lead to it."""
    keys = (pod_set.group.removeprefix(GANG) for unit in each.units for pod_set in unit.pod_sets)
    return next(filter(None, map(engine.cluster.objects(POD_GROUP).get, keys)), None)


def _history(
    engine: Engine, jobs: Jobs, each: Listed, group: PodGroup | None, started: float | None
) -> list[Json]:
    """Newest first. Only a gang has a stored history."""
    steps: list[Json] = [{"time": each.row.created, "what": "Submitted", "detail": f"by {each.row.user}"}]
    for step in group.status.history if group else ():
        detail = [step.reason] * (step.reason != step.phase) + [f"attempt {step.attempt}"] * (
            step.attempt > 1
        )
        steps.append({"time": epoch(step.time), "what": step.phase, "detail": ", ".join(detail)})
    if started and not (group and group.status.history):
        steps.append({"time": started, "what": "Running", "detail": "its first pod started"})
    for stop in preemptions(engine):
        if jobs.by_key.get(stop.work) is each:
            what = "Moved" if stop.cause.reason == "Move" else "Preempted"
            steps.append({"time": stop.time, "what": what, "detail": stop.cause.message, "stopped": True})
    # Stored times are in whole seconds.
    return sorted(steps, key=lambda step: int(step["time"]))[::-1]
