"""For `muster doctor`: objects that are valid, but are unlikely to do what was meant."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec

from muster.controllers.jobs.routing import ROUTED, ROUTED_TO
from muster.controllers.workloads.objects import ENDED, WORKLOAD
from muster.diagnosis import quota_slips
from muster.diagnosis.job_kinds import reader_of
from muster.diagnosis.lookup import Json
from muster.kube.client import Client
from muster.kube.discovery import Discovery
from muster.kube.listing import ReadFailed
from muster.kube.reading import list_objects
from muster.model import keys, labels
from muster.model.config import Config
from muster.model.group import POD_GROUP
from muster.model.job import JOB
from muster.model.job_kind import CustomObject, JobKind, in_force
from muster.model.kinds import NAMESPACE, NODE, POD
from muster.model.node import decode_node
from muster.model.objects import AnyKind, Fields, Kind, Metadata, Object
from muster.offline.values import dig
from muster_plugins.quota.objects import kinds_of

T = TypeVar("T")

# Kubernetes' other owners of pods, with the path to each one's template.
_OWNERS = {
    Kind("apps/v1", "Deployment", "deployments", CustomObject): ("template",),
    Kind("apps/v1", "StatefulSet", "statefulsets", CustomObject): ("template",),
    Kind("batch/v1", "CronJob", "cronjobs", CustomObject): ("jobTemplate", "spec", "template"),
}
_UNFINISHED = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}


class Check(NamedTuple):
    name: str
    slips: list[str]
    # What is true if there are none.
    sound: str
    # The kinds that it needs and that the caller may not list.
    unread: Sequence[str] = ()


class _Work(NamedTuple):
    kind: str
    metadata: Metadata
    templates: Sequence[Any]
    waits: bool

    @property
    def title(self) -> str:
        return f"{self.kind} {self.metadata.key}"


class Slips:
    def __init__(
        self, client: Client, discovery: Discovery, configs: Sequence[Config], namespace: str
    ) -> None:
        """Work is looked for in all namespaces, or in this one if the caller may see no more."""
        self._client = client
        self._discovery = discovery
        self._configs = configs
        self._namespace = namespace

    async def checks(self) -> list[Check]:
        return [*await self._of_quotas(), *await self._of_work()]

    async def _list(
        self, kind: Kind[T], unread: list[str], query: dict[str, str] | None = None, *, own: bool = False
    ) -> list[T]:
        if self._discovery.serves(kind) is False:
            return []
        for namespace in ("", self._namespace) if own else ("",):
            try:
                return await list_objects(self._client, kind, namespace, query)
            except ReadFailed as failure:
                if failure.status not in (403, 404):
                    raise
                if failure.status == 403 and not namespace:
                    unread.append(str(kind))
        return []

    async def _of_quotas(self) -> list[Check]:
        kinds = kinds_of(self._configs[0].quotas.api_group)
        unread: list[str] = []
        wanted: tuple[AnyKind, ...] = kinds.flavor, kinds.cluster_queue, kinds.cohort, kinds.local_queue
        found = [{each.metadata.key: each for each in await self._list(kind, unread)} for kind in wanted]
        raw = await self._list(Kind(NODE.api_version, NODE.name, NODE.plural, msgspec.Raw), unread)
        if unread:
            return [Check("queues", [], "", unread)]
        pools = [config.node_selector.items() for config in self._configs]
        nodes = [node for node in map(decode_node, raw) if any(pool <= node.labels.items() for pool in pools)]
        quotas = quota_slips.Quotas(*found)
        return [
            Check("cohorts", [*quota_slips.lone_cohorts(quotas)], "no cohort's name looks misspelt"),
            Check("flavors", [*quota_slips.idle_flavors(quotas, nodes)], "each flavor has nodes"),
            Check("LocalQueues", [*quota_slips.stray_local_queues(quotas)], "each leads to a ClusterQueue"),
            Check("quota", [*quota_slips.excess_quota(quotas, nodes)], "the nodes cover all nominal quota"),
        ]

    async def _of_work(self) -> list[Check]:
        unread: list[str] = []
        described = in_force([each for config in self._configs for each in config.job_kinds])
        parts = await asyncio.gather(
            self._built_in(unread), *(self._jobs(each, unread) for each in described)
        )
        work = [each for part in parts for each in part]
        managed = {each.metadata.name for each in await self._list(NAMESPACE, []) if labels.is_managed(each)}
        names = {name for config in self._configs for name in config.scheduler_names}
        return [
            Check(
                "keys",
                [*_unknown_keys(work)],
                "muster knows each of its keys on waiting work",
                sorted(unread),
            ),
            Check(
                "queue labels",
                [*_queued_elsewhere(work, names, managed if ROUTED_TO in names else set())],
                "all work that has one names muster",
                sorted(unread),
            ),
        ]

    async def _built_in(self, unread: list[str]) -> list[_Work]:
        pods = Kind(POD.api_version, POD.name, POD.plural, _Pod)
        work = [
            _Work(
                POD.name,
                pod.metadata,
                [{"spec": {"schedulerName": pod.spec.scheduler_name}}],
                not pod.spec.node_name,
            )
            for pod in await self._list(pods, unread, _UNFINISHED, own=True)
        ]
        for job in await self._list(JOB, unread, own=True):
            if not job.ended:
                waits = job.suspended or not job.status.succeeded
                work.append(_Work(JOB.name, job.metadata, [job.spec.template], waits))
        for group in await self._list(POD_GROUP, unread, own=True):
            work.append(_Work(POD_GROUP.name, group.metadata, [], group.status.start_time is None))
        for each in await self._list(WORKLOAD, unread, own=True):
            work.append(_Work(WORKLOAD.name, each.metadata, [], each.status.phase not in (*ENDED, "Running")))
        for kind, path in _OWNERS.items():
            for owner in await self._list(kind, unread, own=True):
                waits = owner.status.get("readyReplicas", 0) < owner.spec.get("replicas", 1)
                work.append(_Work(kind.name, owner.metadata, [dig(owner.spec, *path) or {}], waits))
        return work

    async def _jobs(self, described: JobKind, unread: list[str]) -> list[_Work]:
        stored = await self._list(described.watched, unread, own=True)
        try:
            reader = await reader_of(self._client, described) if stored else None
        except ValueError:  # The check of its kind tells why.
            return []
        jobs = [reader.read(described.watched, each) for each in stored if reader]
        return [
            _Work(described.kind, job.metadata, [each.manifest for each in job.templates], job.suspended)
            for job in jobs
            if not job.ended
        ]


class _PodSpec(Fields, frozen=True):
    scheduler_name: str = ""
    node_name: str = ""


class _Pod(Object, frozen=True):
    spec: _PodSpec = _PodSpec()


def _marks(work: _Work) -> Iterator[tuple[Json, Json]]:
    """The labels and annotations of the object and of each template."""
    yield work.metadata.labels, work.metadata.annotations
    for each in work.templates:
        yield dig(each, "metadata", "labels") or {}, dig(each, "metadata", "annotations") or {}


def _told_once(found: Iterable[tuple[_Work, str]]) -> Iterator[str]:
    """The pods of one owner are told as one, and not at all if the same is said of the owner."""
    slips = list(found)
    said = {(work.metadata.uid, text) for work, text in slips}
    for work, text in slips:
        owner = work.metadata.controller
        if owner is None or (owner.uid, text) not in said:
            yield f"{work.title}: {text}"
        if owner:
            said.add((owner.uid, text))


def _unknown_keys(work: Sequence[_Work]) -> Iterator[str]:
    return _told_once(
        (each, text)
        for each in work
        if each.waits
        for text in dict.fromkeys(text for marks in _marks(each) for text in keys.slips(*marks))
    )


def _queued_elsewhere(work: Sequence[_Work], names: set[str], managed: set[str]) -> Iterator[str]:
    def others(each: _Work) -> set[str]:
        named = {dig(one, "spec", "schedulerName") or ROUTED[0] for one in each.templates}
        return set() if named & names else named - set(ROUTED if each.metadata.namespace in managed else ())

    fix = f"Set schedulerName to {min(names)}, or remove the label"
    return _told_once(
        (each, f"it has the label {labels.QUEUE}, but its pods go to the scheduler {min(named)}. {fix}")
        for each in work
        if any(labels.QUEUE in marks for marks, _ in _marks(each)) and (named := others(each))
    )
