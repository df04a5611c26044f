"""`muster explain`: what the scheduler has recorded, and with enough rights what it would say now."""

import time
from collections import Counter
from collections.abc import Iterator

import msgspec

from muster.app import build_engine
from muster.controllers.jobs.report import why_idle
from muster.controllers.jobs.routing import ROUTED
from muster.controllers.jobs.tracked import Tracked
from muster.core.engine import Engine
from muster.diagnosis.analysis import analyse
from muster.diagnosis.installs import config_for, readable_configs
from muster.diagnosis.job_kinds import reader_of
from muster.diagnosis.jobs import NoReports, read_jobs
from muster.diagnosis.lookup import Json, Lookup, try_list
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.reading import load_snapshot
from muster.model.config import Config
from muster.model.group import GROUP_LABEL, POD_GROUP
from muster.model.job import JOB, Job
from muster.model.job_kind import CustomObject, in_force
from muster.model.job_report import NOT_TRIED, JobRow
from muster.model.objects import AnyKind
from muster.model.operator_job import GenericJob
from muster.offline.values import condition, dig

# By kind and name.
Rows = dict[tuple[str, str], JobRow]

# Pods that wait for the same reason are told as one, and no more than this many reasons are.
_MAX_ENTRIES = 10
_MAX_EVENTS = 5
_FOREIGN_GROUP_KEYS = ("scheduling.x-k8s.io/pod-group", "scheduling.k8s.io/group-name")


async def explain(client: Client, word: str, namespace: str, name: str, config: Config | None) -> Json:
    lookup = Lookup(client)
    await lookup.discover()
    kind, target = await lookup.find(word, namespace, name)
    uid = target["metadata"]["uid"]
    all_pods = await try_list(client, "v1", "pods", namespace)
    if all_pods is None and kind.plural != "pods":
        raise KubeError(f"you may not list the pods of the namespace {namespace}")
    all_groups = await try_list(client, POD_GROUP.api_version, POD_GROUP.plural, namespace) or []
    groups = [group for group in all_groups if await lookup.belongs_to(group, uid)]
    names = {group["metadata"]["name"] for group in groups}
    pods = [
        pod
        for pod in all_pods or ([target] if kind.plural == "pods" else [])
        if (kind.name == "PodGroup" and _is_member(pod, target))
        or _markers(pod) & names
        or await lookup.belongs_to(pod, uid)
    ]
    groups += [
        group for group in all_groups if group not in groups and any(_is_member(pod, group) for pod in pods)
    ]
    waiting = [pod for pod in pods if _waits(pod)]
    warnings: list[str] = []
    configs = [config] if config else await readable_configs(client, warnings)
    job = await _as_job(client, configs, kind, target)
    suspended = job is not None and job.suspended and not job.ended
    rows = await _rows(client, namespace)
    row = await _row_of(lookup, rows, kind, target, groups, pods)

    notes: list[str] = []
    entries = _recorded(waiting)
    schedulers = {dig(each, "spec", "schedulerName") or ROUTED[0] for each in waiting}
    if job and suspended:
        named = {each.spec.get("schedulerName") or ROUTED[0] for each in job.templates}
        # In a managed namespace its pods are routed, whichever scheduler its templates name.
        schedulers = named if row is None or row.reason == NOT_TRIED else named - set(ROUTED)
    if schedulers or suspended or any(_group(group)["phase"] == "WaitingCapacity" for group in groups):
        config = config or config_for(configs, warnings, schedulers) or _guess(schedulers)
        if engine := await _snapshot(client, config, warnings, notes):
            uids = {uid, *(pod["metadata"]["uid"] for pod in waiting)}
            entries = _analysed(engine, uids, waiting) or entries
        if others := ", ".join(sorted(schedulers - set(config.scheduler_names))):
            if not (suspended and engine and entries):
                notes.insert(0, f"Pods with schedulerName {others} are not muster's to schedule.")
        elif job and suspended and (row is None or row.reason == NOT_TRIED):
            notes[:0] = _why_unlisted(job, tried=bool(entries))
    for entry in entries:
        _agree(entry, rows.get(("Pod", entry["pods"][0])) or (row if len(entries) == 1 else None), rows)
    return {
        "kind": kind.name,
        "namespace": namespace,
        "name": name,
        "pods": dict(Counter("Waiting" if _waits(pod) else _state(pod) for pod in pods)),
        "suspended": suspended,
        "job": row and row.as_json(),
        "groups": [_group(group) for group in groups],
        "events": await _events(client, namespace, {uid, *(group["metadata"]["uid"] for group in groups)}),
        "waiting": entries,
        "notes": ["It has ended.", *notes] if job and job.ended else notes,
        **({"node": dig(target, "spec", "nodeName")} if kind.plural == "pods" else {}),
    }


async def _as_job(client: Client, configs: list[Config], kind: AnyKind, target: Json) -> GenericJob | None:
    if kind.resource == JOB.resource:
        return msgspec.convert(target, Job)
    for each in in_force([each for config in configs for each in config.job_kinds]):
        if each.identity == (kind.group, kind.name):
            reader = await reader_of(client, each, target["metadata"]["namespace"])
            return reader.read(each.watched, msgspec.convert(target, CustomObject))
    return None


async def _rows(client: Client, namespace: str) -> Rows:
    try:
        listing = await read_jobs(client, namespace)
    except NoReports:
        return {}
    return {(row.kind, row.name): row for row in listing.rows}


async def _row_of(
    lookup: Lookup, rows: Rows, kind: AnyKind, target: Json, groups: list[Json], pods: list[Json]
) -> JobRow | None:
    """That of the object, or of the one job or gang that it is part of or that its pods make up."""

    async def own(of_kind: str, manifest: Json) -> JobRow | None:
        found = rows.get((of_kind, manifest["metadata"]["name"]))
        async for owner in lookup.owners(manifest):
            # A pod that another pod controls has a row of its own.
            found = found or (rows.get((owner.kind, owner.name)) if owner.kind != "Pod" else None)
        return found

    if found := await own(kind.name, target):
        return found
    parts = {await own("Pod", pod) for pod in pods if kind.name == POD_GROUP.name} - {None}
    parts = parts or {await own(POD_GROUP.name, group) for group in groups}
    return parts.pop() if len(parts) == 1 else None


def _why_unlisted(job: GenericJob, *, tried: bool) -> Iterator[str]:
    tracked = Tracked(job)
    if tracked.idle:
        yield f"It stays suspended: {why_idle(tracked).message}."
    elif not tried:
        yield "It is for muster to resume, but muster has not listed it. Is muster running?"


def _guess(schedulers: set[str]) -> Config:
    """With no install to be seen, any name that is not a well-known scheduler's may be one of muster's."""
    return Config(scheduler_names=("muster", *sorted(schedulers - {"muster", *ROUTED})))


async def _snapshot(client: Client, config: Config, warnings: list[str], notes: list[str]) -> Engine | None:
    engine = build_engine(config, time.time)
    forbidden = await load_snapshot(client, engine)
    if any(kind.plural in ("pods", "nodes") for kind in forbidden):
        notes.append("You may not list all nodes and pods, so this is what muster last recorded.")
        return None
    notes += (f"{warning[0].upper()}{warning[1:]}." for warning in warnings)
    if forbidden:
        notes.append(f"You may not list {', '.join(map(str, forbidden))}, so the analysis assumes none.")
    engine.fill_queue()
    return engine


def _agree(entry: Json, row: JobRow | None, rows: Rows) -> None:
    """The leader has the last word, since only it knows what room is held."""
    if row is None or row.reason in ("", NOT_TRIED):
        return
    if "recorded" in entry and "why" in entry:
        entry["afresh"] = entry["why"]
    entry |= {"reason": row.reason, "why": row.message}
    entry.pop("position", None)
    if row.position:
        ahead = (each for each in rows.values() if each.cluster_queue == row.cluster_queue and each.position)
        entry |= {"position": row.position, "waiting": row.line_length}
        entry["positionInNamespace"] = sum((each.position or 0) <= row.position for each in ahead)
    if row.cluster_queue:
        entry["queue"] = row.cluster_queue


def _analysed(engine: Engine, uids: set[str], waiting: list[Json]) -> list[Json]:
    said = {pod["metadata"]["uid"]: condition(pod, "PodScheduled").get("message") for pod in waiting}
    entries: dict[object, Json] = {}
    for entry in sorted(engine.queue.entries.values(), key=lambda entry: entry.rank):
        unit, first = entry.unit, entry.unit.pods[0]
        if not any(pod.uid in uids or (pod.shape.owner and pod.shape.owner.uid in uids) for pod in unit.pods):
            continue
        alike = (
            engine.plugins.profile(first.shape).local,
            unit.waits,
            unit.need,
            said.get(first.uid),
            unit.group,
        )
        if alike not in entries and len(entries) < _MAX_ENTRIES:
            entries[alike] = {"pods": [], "recorded": said.get(first.uid), **analyse(engine, unit)}
        if alike in entries:
            entries[alike]["pods"] += [pod.name for pod in unit.pods]
    return list(entries.values())


def _recorded(waiting: list[Json]) -> list[Json]:
    entries: dict[object, Json] = {}
    for pod in sorted(waiting, key=_rank):
        shown, scheduler = condition(pod, "PodScheduled"), dig(pod, "spec", "schedulerName")
        why = shown.get("message") or f"no scheduler has looked at it yet: is {scheduler} running?"
        entry = entries.setdefault(why, {"pods": [], "reason": shown.get("reason", ""), "why": why})
        entry["pods"].append(pod["metadata"]["name"])
    return list(entries.values())[:_MAX_ENTRIES]


def _group(group: Json) -> Json:
    status = group.get("status", {})
    keys = (
        "reason",
        "message",
        "attempt",
        "minCount",
        "members",
        "feasible",
        "bound",
        "position",
        "projectedStart",
    )
    return {
        "name": group["metadata"]["name"],
        "phase": status.get("phase", "PendingGroup"),
        **{key: status[key] for key in keys if key in status},
    }


async def _events(client: Client, namespace: str, uids: set[str]) -> list[Json]:
    events: list[Json] = []
    for uid in sorted(uids)[:_MAX_ENTRIES]:
        events += (
            await try_list(client, "v1", "events", namespace, fieldSelector=f"involvedObject.uid={uid}") or ()
        )
    told = [
        {
            "time": each.get("lastTimestamp") or each.get("eventTime") or "",
            "reason": each.get("reason", ""),
            "message": each.get("message", ""),
        }
        for each in events
        if each.get("reason") not in ("SuccessfulCreate", "SuccessfulDelete")
    ]
    return sorted(told, key=lambda event: event["time"])[-_MAX_EVENTS:]


def _markers(pod: Json) -> set[str]:
    marks = {**pod["metadata"].get("annotations", {}), **pod["metadata"].get("labels", {})}
    names = [marks.get(key) for key in (GROUP_LABEL, *_FOREIGN_GROUP_KEYS, "kueue.x-k8s.io/pod-group-name")]
    return set(filter(None, [*names, dig(pod, "spec", "schedulingGroup", "podGroupName")]))


def _is_member(pod: Json, group: Json) -> bool:
    """A group that muster made is owned by its source: a foreign group, the pods' controller, or the pods."""
    own, theirs = pod["metadata"], group["metadata"].get("ownerReferences", ())
    sources = {own["uid"], *(owner["uid"] for owner in own.get("ownerReferences", ()))}
    names = {group["metadata"]["name"], *(owner["name"] for owner in theirs if owner["kind"] == "PodGroup")}
    return bool(_markers(pod) & names) or any(owner["uid"] in sources for owner in theirs)


def _waits(pod: Json) -> bool:
    return not dig(pod, "spec", "nodeName") and _state(pod) == "Bound"


def _state(pod: Json) -> str:
    phase: str = dig(pod, "status", "phase") or "Pending"
    return (
        "Terminating" if "deletionTimestamp" in pod["metadata"] else "Bound" if phase == "Pending" else phase
    )


def _rank(pod: Json) -> tuple[int, str, str]:
    return -pod["spec"].get("priority", 0), pod["metadata"]["creationTimestamp"], pod["metadata"]["name"]
