"""What `muster simulate` does: load objects, run until nothing more happens, and report."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from muster.controllers.jobs import summary
from muster.controllers.jobs.adapter import kind_of
from muster.inputs import Document
from muster.model.config import Config
from muster.model.job import Job
from muster.model.operator_job import GenericJob
from muster.model.pod_admission import SYSTEM_PRIORITIES
from muster.offline import values
from muster.offline.manifests import SCHEMAS, checked, pod_specs, pods_wanted, refuse_misspelt_kind
from muster.offline.simulation import Simulation
from muster.offline.store import START, ApiError
from muster.offline.values import JOB, NODE, POD, Json, dig

MAX_PODS = 500_000
DEFAULT_POD_SLOTS = 110
_NEVER = 365 * 24 * 3600
_MAX_ROUNDS = 20


@dataclass(slots=True)
class Outcome:
    """Keys are `namespace/name`. Those of operators' jobs have the kind before that."""

    placed: dict[str, str] = field(default_factory=dict)
    pending: dict[str, str] = field(default_factory=dict)
    evicted: dict[str, str] = field(default_factory=dict)
    jobs: dict[str, str] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


class WhatIf:
    def __init__(self, config: Config, documents: Sequence[Document], *, any_scheduler: bool = False) -> None:
        names = list(config.scheduler_names)
        if any_scheduler:
            names += ["default-scheduler", *schedulers_named(documents)]
        # Periodic defragmentation answers no question here, and would never let the run end.
        defrag = replace(config.defrag, interval_seconds=_NEVER)
        config = replace(config, scheduler_names=tuple(dict.fromkeys(names)), defrag=defrag)
        self.simulation = Simulation(config, strict=False)
        self.simulation.kubelets.pods_finish = False
        self._store = self.simulation.server.store
        self._store.uid_series = 1  # the input may be a dump of another simulation
        self._outcome = Outcome()
        self._documents = self._read(documents)

    def _warn(self, text: str) -> None:
        if text not in self._outcome.warnings:
            self._outcome.warnings.append(text)

    def _read(self, documents: Sequence[Document]) -> list[Document]:
        watched = {values.id_of(kind): kind for kind in self.simulation.core.kinds}
        kept: dict[object, Document] = {}
        ignored: Counter[str] = Counter()
        repeated: list[str] = []
        for document in documents:
            kind = values.kind_of(document.value)
            if kind not in watched and kind not in SCHEMAS:
                refuse_misspelt_kind(document, [*watched, *SCHEMAS])
                ignored[f"{document.value['kind']} ({document.value['apiVersion']})"] += 1
                continue
            if kind.startswith("LeaderWorkerSet."):
                self._warn("a LeaderWorkerSet gets no pods here: only those in the input are placed")
            document = checked(document, watched.get(kind))
            obj = document.value
            if (
                kind in watched
                and not values.is_built_in(kind)
                and obj["apiVersion"] != watched[kind].api_version
            ):
                self._warn(f"{obj['kind']} of {obj['apiVersion']} is read as {watched[kind].api_version}")
            key = self.simulation.server.key_for(obj)
            identity = (kind, key) if obj["metadata"].get("name") else len(kept)
            if identity in kept:
                repeated.append(f"{obj['kind']} {key}")
            kept[identity] = document
        if ignored:
            self._warn("not read: " + ", ".join(f"{count} {name}" for name, count in ignored.items()))
        if repeated:
            self._warn(f"given more than once, and the last one counts: {_some(repeated)}")
        total = 0
        for document in kept.values():
            obj, operators = document.value, self.simulation.operators
            templates = operators.read(obj).templates if values.kind_of(obj) in operators.by_id else ()
            if (total := total + pods_wanted(obj) + sum(each.count for each in templates)) > MAX_PODS:
                raise document.error(f"with this, the input stands for more than {MAX_PODS:,} pods")
        return sorted(kept.values(), key=lambda document: values.creation_order(document.value))

    def _load(self, live: Sequence[Json]) -> None:
        simulation = self.simulation
        stamps = [
            dig(obj, "metadata", "creationTimestamp") for obj in (*live, *(d.value for d in self._documents))
        ]
        latest = max((values.seconds_of(stamp.upper()) + 1 for stamp in stamps if stamp), default=START)
        simulation.clock.now = min(max(START, latest), START + 1000 * _NEVER)
        for obj in sorted(live, key=values.creation_order):
            simulation.server.add(obj)
        without_slots = []
        for document in self._documents:
            obj = document.value
            try:
                if live and simulation.find(obj):
                    simulation.apply(obj)
                    continue
                if values.kind_of(obj) == NODE:
                    status = obj.setdefault("status", {})
                    room = status["allocatable"] = status.get("allocatable") or dict(
                        status.get("capacity", {})
                    )
                    if "pods" not in room:
                        room["pods"] = dig(status, "capacity", "pods") or DEFAULT_POD_SLOTS
                        without_slots.append(obj["metadata"].get("name", ""))
                for _, spec in pod_specs(obj):
                    self._supply_classes(spec)
                simulation.server.add(obj)
            except ApiError as error:
                if error.code not in (403, 422):
                    raise document.error(str(error)) from None
                self._outcome.pending[values.key_of(obj)] = f"it cannot be created: {error}"
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                raise document.error(f"this {obj['kind']} is malformed: {error}") from None
        if without_slots:
            self._warn(
                f"no allocatable pods, so the capacity or {DEFAULT_POD_SLOTS} is used: {_some(without_slots)}"
            )
        if not self._store.objects[NODE]:
            self._warn("the input has no nodes: add `kubectl get nodes -o json`, or use --live")

    def _supply_classes(self, spec: Json) -> None:
        name = spec.get("priorityClassName")
        known = name in SYSTEM_PRIORITIES or name in self._store.objects[values.PRIORITY_CLASS]
        if name and not known and "priority" not in spec:
            spec["priority"] = 0
            self._warn(f"PriorityClass {name} is not in the input, so its pods have priority 0")
        name = spec.get("runtimeClassName")
        if name and "overhead" not in spec and not self._store.find(values.RUNTIME_CLASS, name):
            self._warn(f"RuntimeClass {name} is not in the input, so its pods have no overhead")

    def run(self, live: Sequence[Json] = (), report: Callable[[str], None] = lambda text: None) -> Outcome:
        """`live` is a cluster's state. The documents are applied on top of it."""
        self._load(live)
        simulation = self.simulation
        pods, suspended = (
            dict(self._store.objects[POD]),
            {job.metadata.uid for job in self._jobs() if job.suspended},
        )

        def show_progress() -> None:
            if len(simulation.calls) >= 1000:
                simulation.calls.clear()
                report(f"Scheduling: {self._store.version:,} changes so far")

        simulation.settle(show_progress)
        for _ in range(_MAX_ROUNDS):
            before = simulation.placed()
            if not simulation.pending() and not any(job.suspended for job in self._jobs()):
                break
            simulation.advance(simulation.config.queue.max_backoff_seconds + 1, show_progress)
            if simulation.placed() == before:
                break
        self._report_pods(pods)
        self._report_owners(suspended)
        return self._outcome

    def _report_pods(self, before: dict[str, Json]) -> None:
        outcome, reasons = self._outcome, self.simulation.core.waiting()
        bound = {p["metadata"]["uid"] for p in before.values() if p["spec"].get("nodeName")}
        pinned = []
        for key, pod in self._store.objects[POD].items():
            node, scheduler = pod["spec"].get("nodeName"), pod["spec"]["schedulerName"]
            if not values.is_active(pod):
                continue
            if node and not self._store.find(NODE, node):
                pinned.append(key)
            elif node and pod["metadata"]["uid"] not in bound:
                outcome.placed[key] = node
            elif not node and scheduler not in self.simulation.config.scheduler_names:
                outcome.pending[key] = f"its schedulerName is {scheduler}, not muster's (see --any-scheduler)"
            elif not node:
                said = values.condition(pod, "PodScheduled").get("message")
                outcome.pending[key] = reasons.get(key) or said or "its bind has not finished"
        for key, pod in before.items():
            now = self._store.by_uid.get(pod["metadata"]["uid"])
            if values.is_active(pod) and not (now and values.is_active(now)):
                if node := pod["spec"].get("nodeName"):
                    outcome.evicted[key] = node
                elif key not in outcome.placed:
                    outcome.pending.setdefault(
                        key, "it was deleted during the run, by its owner or its group"
                    )
        if pinned:
            self._warn(f"bound to a node that is not in the input: {_some(pinned)}")

    def _jobs(self) -> Iterator[GenericJob]:
        """Without those that are part of a larger job."""
        operators = self.simulation.operators
        for kind in (JOB, *operators.by_id):
            for stored in self._store.objects[kind].values():
                job = msgspec.convert(stored, Job) if kind == JOB else operators.read(stored)
                if not operators.kinds.is_part(kind_of(job), job.metadata):
                    yield job

    def _report_owners(self, suspended: set[str]) -> None:
        for job in self._jobs():
            if job.suspended or job.metadata.uid in suspended:
                key = job.metadata.key if isinstance(job, Job) else f"{job.described.kind} {job.metadata.key}"
                line = summary(job, self.simulation.core.cluster)
                self._outcome.jobs[key] = line or "stays suspended: it does not name muster as its scheduler"
        for key, group in self._store.objects["PodGroup.muster.dev"].items():
            self._outcome.groups[key] = dig(group, "status", "phase") or "PendingGroup"
        for uid, cause in (self.simulation.owners.refused | self.simulation.operators.refused).items():
            owner = self._store.by_uid[uid]
            self._warn(f"{owner['kind']} {values.key_of(owner)} cannot create pods: {cause}")


def schedulers_named(documents: Sequence[Document]) -> list[str]:
    """By pods and by their owners' templates."""
    paths = (("spec", "schedulerName"), ("spec", "template", "spec", "schedulerName"))
    found = (dig(document.value, *path) for document in documents for path in paths)
    return [name for name in found if name and isinstance(name, str)]


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
