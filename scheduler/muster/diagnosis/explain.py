"""`muster explain`: what the scheduler has recorded, and with enough rights what it would say now."""

import time
from collections import Counter

import msgspec

from muster.app import build_engine
from muster.controllers.jobs import summary
from muster.controllers.jobs.kinds import Kinds
from muster.controllers.jobs.routing import ROUTED
from muster.core.engine import Engine
from muster.diagnosis.analysis import analyse
from muster.diagnosis.installs import installed_config
from muster.diagnosis.lookup import Json, Lookup, try_list
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.reading import load_snapshot
from muster.model.config import Config
from muster.model.group import GROUP_LABEL, POD_GROUP
from muster.model.job_kind import CustomObject
from muster.model.objects import AnyKind
from muster.model.operator_job import OperatorJob
from muster.offline.values import condition, dig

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
    operated = await _operators_job(client, config, kind, target)
    suspended = (
        operated.suspended if operated else kind.plural == "jobs" and bool(dig(target, "spec", "suspend"))
    )

    report: Json = {
        "kind": kind.name,
        "namespace": namespace,
        "name": name,
        "pods": dict(Counter("Waiting" if _waits(pod) else _state(pod) for pod in pods)),
        "suspended": suspended,
        "groups": [_group(group) for group in groups],
        "events": await _events(client, namespace, {uid, *(group["metadata"]["uid"] for group in groups)}),
        "waiting": _recorded(waiting, all_pods or waiting),
        "notes": [],
    }
    if kind.plural == "pods":
        report["node"] = dig(target, "spec", "nodeName")
    templates = [dig(target, "spec", "template")] if suspended else waiting
    schedulers = {dig(each, "spec", "schedulerName") or "default-scheduler" for each in templates}
    if operated and suspended:
        # In a managed namespace its pods are routed, whichever scheduler its templates name.
        schedulers = {each.spec.get("schedulerName", "") for each in operated.templates} - {"", *ROUTED}
    if schedulers or suspended or any(group["phase"] == "WaitingCapacity" for group in report["groups"]):
        engine = await _snapshot(client, config, schedulers, report["notes"])
        if engine is not None:
            uids = {uid, *(pod["metadata"]["uid"] for pod in waiting)}
            report["waiting"] = _analysed(engine, uids, waiting) or report["waiting"]
            if operated and suspended and not report["waiting"]:
                report["notes"].append(
                    f"It {summary(operated, engine.cluster) or 'is not for muster to resume'}."
                )
    return report


async def _operators_job(
    client: Client, config: Config | None, kind: AnyKind, target: Json
) -> OperatorJob | None:
    if "." not in kind.group or kind.group == POD_GROUP.group:
        return None
    config = config or await installed_config(client, [], set()) or Config()
    kinds = Kinds(config.job_kinds, lambda *_: None)
    found = (each for each in kinds.described if (each.group, each.name) == (kind.group, kind.name))
    return next((kinds.read(each, msgspec.convert(target, CustomObject)) for each in found), None)


async def _snapshot(
    client: Client, config: Config | None, schedulers: set[str], notes: list[str]
) -> Engine | None:
    warnings: list[str] = []
    # With no install to be seen, whatever else these pods name may be a name that muster answers to.
    guess = Config(scheduler_names=("muster", *sorted(schedulers - {"muster", "default-scheduler"})))
    config = config or await installed_config(client, warnings, schedulers) or guess
    if others := schedulers - set(config.scheduler_names):
        notes.append(f"Pods with schedulerName {', '.join(sorted(others))} are not muster's to schedule.")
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


def _recorded(waiting: list[Json], namespace_pods: list[Json]) -> list[Json]:
    line = sorted(filter(_waits, namespace_pods), key=_rank)
    entries: dict[object, Json] = {}
    for pod in sorted(waiting, key=_rank):
        shown, scheduler = condition(pod, "PodScheduled"), dig(pod, "spec", "schedulerName")
        why = shown.get("message") or f"no scheduler has looked at it yet: is {scheduler} running?"
        if why not in entries:
            rivals = [
                each["metadata"]["uid"] for each in line if dig(each, "spec", "schedulerName") == scheduler
            ]
            place = rivals.index(pod["metadata"]["uid"]) + 1
            entries[why] = {
                "pods": [],
                "reason": shown.get("reason", ""),
                "why": why,
                "positionInNamespace": place,
            }
        entries[why]["pods"].append(pod["metadata"]["name"])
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
