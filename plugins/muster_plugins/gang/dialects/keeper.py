"""Makes, updates and deletes the PodGroups that dialects call for, and writes foreign statuses."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec

from muster.framework import (
    MERGE_PATCH,
    Call,
    Cluster,
    Controller,
    Kind,
    Metadata,
    OwnerReference,
    Reply,
    Retry,
    labels,
)
from muster_plugins.gang.dialects.directory import Directory, source_kinds
from muster_plugins.gang.dialects.hierarchy import Place
from muster_plugins.gang.dialects.kinds import COMPOSITE, FOREIGN_GROUPS, NATIVE, POD_GROUP, Plain
from muster_plugins.gang.dialects.markers import DIALECT_LABEL, Dialect
from muster_plugins.gang.dialects.members import Members
from muster_plugins.gang.dialects.mirror import (
    ENDED,
    has_started,
    is_scheduled,
    relative_changes,
    status_changes,
    status_patch,
)
from muster_plugins.gang.dialects.translation import SPEC_FIELDS, DesiredGroup, Untranslatable, overruled

# A group outlives its last pod by this long, so that a rollback or a restart does not reset its backoff.
_LINGER_SECONDS = 60
# If another controller undoes a status, it is not written again sooner than this.
_REWRITE_SECONDS = 30
_LOOK_AGAIN_SECONDS = 5
_RECREATE_SECONDS = 1
_BATCH = 64


@dataclass(slots=True)
class _Memory:
    """Losing it costs a repeated event or write, no more."""

    refusal: str = ""
    shown: str = ""
    reported: str = ""
    unwanted_since: float | None = None
    created_for: list[OwnerReference] = field(default_factory=list)
    created_at: float = 0
    # By the UID of a foreign object: the last change to its status, and when that was written.
    written: dict[str, tuple[dict[str, Any], float]] = field(default_factory=dict)


class Keeper(Controller[str]):
    def __init__(self, cluster: Cluster, directory: Directory, regroup: Callable[[str], None]) -> None:
        super().__init__(cluster)
        self._directory = directory
        self.regroup = regroup
        self._groups = cluster.objects(POD_GROUP)
        self._memories: dict[str, _Memory] = {}

    def keys(self) -> Iterable[str]:
        return sorted({*self._directory.members, *self._directory.sources, *self._groups})

    def why_missing(self, key: str) -> str:
        name = key.partition("/")[2]
        try:
            desired = self._directory.desired(key)
        except Untranslatable as problem:
            return str(problem)
        if not self.cluster.serves(POD_GROUP):
            return f"gangs need the CRD {POD_GROUP}, which is not installed"
        if desired is None:
            return f"PodGroup {name!r} does not exist"
        if (memory := self._memories.get(key)) and memory.refusal:
            return f"PodGroup {name!r} could not be created: {memory.refusal}"
        return f"PodGroup {name!r} is being created"

    def why_stale(self, key: str) -> str | None:
        group = self._groups.get(key)
        if group is None or DIALECT_LABEL not in group.metadata.labels or not self._is_ours(group):
            return None
        try:
            desired = self._directory.desired(key)
        except Untranslatable as problem:
            return str(problem)
        if desired is None or not (_spec_patch(group, desired) or _is_superseded(group, desired)):
            return None
        stale = f"PodGroup {group.metadata.name!r} is not yet in step with its source"
        memory = self._memories.get(key)
        return f"{stale}: {memory.refusal}" if memory and memory.refusal else stale

    async def reconcile(self, key: str) -> None:
        memory = self._memories.setdefault(key, _Memory())
        members = self._directory.members_of(key)
        group = self._groups.get(key)
        try:
            if not self.cluster.serves(POD_GROUP):
                # No event tells of a CRD that has no objects yet.
                if members.ours:
                    self.mark(key, _LOOK_AGAIN_SECONDS)
            elif group is None:
                await self._create(key, members, memory)
            elif DIALECT_LABEL not in group.metadata.labels:
                self._report(memory, group.metadata, "; ".join(overruled(group, members)))
            elif not group.metadata.deleting and self._is_ours(group):
                await self._maintain(key, group, members, memory)
        finally:
            self._show_why(key, members, memory)
            if not any(
                key in known for known in (self._groups, self._directory.members, self._directory.sources)
            ):
                del self._memories[key]

    def _is_ours(self, group: Plain) -> bool:
        return group.metadata.annotations.get(labels.SCHEDULER) in (
            None,
            *self.cluster.config.scheduler_names,
        )

    async def _create(self, key: str, members: Members, memory: _Memory) -> None:
        try:
            desired = self._directory.desired(key)
        except Untranslatable:
            return
        if desired is None or (desired.subject and desired.subject[1].deleting):
            return
        # If the owners are gone and the watch has yet to say so, the garbage collector undoes each creation.
        pause = memory.created_at + _RECREATE_SECONDS - self.cluster.now()
        if pause > 0 and desired.owners and desired.owners == memory.created_for:
            self.mark(key, pause)
            return
        namespace, _, name = key.partition("/")
        metadata: dict[str, Any] = {
            "name": name,
            "labels": {DIALECT_LABEL: desired.dialect.value},
            **_metadata(desired),
        }
        metadata["annotations"][labels.SCHEDULER] = self.cluster.config.scheduler_names[0]
        body = {
            "apiVersion": POD_GROUP.api_version,
            "kind": "PodGroup",
            "metadata": metadata,
            "spec": desired.spec,
        }
        reply = await self.cluster.send(Call("POST", POD_GROUP, namespace, body=body))
        if reply.ok:
            memory.created_for, memory.created_at = desired.owners, self.cluster.now()
            self._announce(desired, reply.decode(Plain).metadata)
        elif reply.status != 409:
            if not reply.uncertain and memory.refusal != reply.message:
                memory.refusal = reply.message
                if desired.subject:
                    self.cluster.record(*desired.subject, "PodGroupRefused", reply.message, warning=True)
            raise Retry
        memory.refusal = ""
        if key not in self._groups:
            # Were it deleted while the watch is down, no event would ever come.
            self.mark(key, _LOOK_AGAIN_SECONDS)

    async def _maintain(self, key: str, group: Plain, members: Members, memory: _Memory) -> None:
        origin = self._directory.origin(key)
        source = self._directory.source(group.metadata.namespace, origin) if origin else None
        try:
            desired = self._directory.desired(key)
        except Untranslatable:
            if origin and origin.source and source is None:
                await self._delete_with_source(group, source_kinds(origin), origin.source)
            return
        if desired is None:
            await self._retire(key, group, members, memory)
            return
        memory.unwanted_since = None
        if _is_superseded(group, desired):
            await self._delete(group)
            return
        if members.live or group.status.get("phase") not in ENDED:
            await self._update(group, desired, memory)
        if source and source[1].metadata.controller and "minResources" in desired.spec and not members.ours:
            # No event tells that muster has taken up its job, which may make no pods before Inqueue.
            self.mark(key, _LOOK_AGAIN_SECONDS)
        if source:
            await self._mirror(key, *source, group, members, memory)

    async def _update(self, group: Plain, desired: DesiredGroup, memory: _Memory) -> None:
        old = group.metadata
        spec = _spec_patch(group, desired)
        wanted = _metadata(desired)
        metadata: dict[str, Any] = {}
        if old.annotations.get(labels.NOTES) != (notes := wanted["annotations"].get(labels.NOTES)):
            metadata["annotations"] = {labels.NOTES: notes}
        owners = {owner.uid for owner in old.owner_references}
        if any(owner.uid not in owners for owner in desired.owners) or (owners and not desired.owners):
            metadata["ownerReferences"] = wanted["ownerReferences"]
        if not spec and not metadata:
            return
        body = {"metadata": {**metadata, "resourceVersion": old.resource_version}, "spec": spec}
        reply = await self.cluster.send(
            Call("PATCH", POD_GROUP, old.namespace, old.name, "", body, MERGE_PATCH)
        )
        memory.refusal = "" if _is_passing(reply) else reply.message
        if reply.ok and "annotations" in metadata:
            self._announce(desired, old)
        self._check(reply, memory, old, "could not be kept in step with its source")

    async def _mirror(
        self, key: str, kind: Kind[Plain], source: Plain, group: Plain, members: Members, memory: _Memory
    ) -> None:
        due = [(kind, source, status_changes(kind, source, group, members))]
        if kind is COMPOSITE or kind in NATIVE:
            place = Place(source.metadata.namespace, source.metadata.name, kind is COMPOSITE)
            due += self._relatives(place, group)
        due = [each for each in due if each[2]]
        for start in range(0, len(due), _BATCH):
            batch = due[start : start + _BATCH]
            await self.cluster.gather(self._write_status(key, *each, group, memory) for each in batch)

    def _relatives(self, place: Place, group: Plain) -> Iterator[tuple[Kind[Plain], Plain, dict[str, Any]]]:
        hierarchy, scheduled = self._directory.hierarchy, dict[Place, bool]()
        if place.composite:
            self._directory.scheduled(place, scheduled)
            del scheduled[place]
        if has_started(group):
            # These ask for nothing, so one group that starts is enough for them.
            with suppress(Untranslatable):
                scheduled |= {above: True for above, it in hierarchy.ancestors(place) if not is_scheduled(it)}
        for each, done in scheduled.items():
            if found := hierarchy.find(each):
                yield *found, relative_changes(*found, group, scheduled=done and has_started(group))

    async def _write_status(
        self,
        key: str,
        kind: Kind[Plain],
        source: Plain,
        changes: dict[str, Any],
        group: Plain,
        memory: _Memory,
    ) -> None:
        now, uid = self.cluster.now(), source.metadata.uid
        last, written_at = memory.written.get(uid, (None, 0))
        if last == changes and now < written_at + _REWRITE_SECONDS:
            self.mark(key, written_at + _REWRITE_SECONDS - now)
            return
        reply = await self.cluster.send(status_patch(kind, source, changes, now))
        if reply.ok:
            memory.written[uid] = changes, now
        self._check(reply, memory, group.metadata, f"the status of {kind} could not be written")

    async def _retire(self, key: str, group: Plain, members: Members, memory: _Memory) -> None:
        """Nothing asks for this group now."""
        if members.ours:
            return
        foreign = group.metadata.labels[DIALECT_LABEL] in (*FOREIGN_GROUPS, Dialect.LEADER_WORKER_SET)
        owner = group.metadata.controller
        if not group.metadata.owner_references or members.theirs:
            await self._delete(group)
        elif foreign and owner:
            kinds = [kind for kinds in FOREIGN_GROUPS.values() for kind in kinds]
            kinds = [
                k for k in kinds if (k.group, k.name) == (owner.api_version.partition("/")[0], owner.kind)
            ]
            if kinds and key not in self._directory.sources and any(map(self.cluster.serves, kinds)):
                await self._delete_with_source(group, tuple(kinds), owner.name)
                return
            now = self.cluster.now()
            if memory.unwanted_since is None:
                memory.unwanted_since = now
            if now < memory.unwanted_since + _LINGER_SECONDS:
                self.mark(key, memory.unwanted_since + _LINGER_SECONDS - now)
            else:
                await self._delete(group)
                memory.unwanted_since = None

    async def _delete_with_source(self, group: Plain, kinds: tuple[Kind[Plain], ...], name: str) -> None:
        # The garbage collector would do it, but is slow to learn of new CRDs. A watch may lag, so ask.
        served = list(filter(self.cluster.serves, kinds))
        for kind in served:
            reply = await self.cluster.send(Call("GET", kind, group.metadata.namespace, name))
            if reply.status != 404:
                raise Retry
        if served:
            await self._delete(group)

    async def _delete(self, group: Plain) -> None:
        metadata = group.metadata
        body = {"preconditions": {"uid": metadata.uid, "resourceVersion": metadata.resource_version}}
        reply = await self.cluster.send(
            Call("DELETE", POD_GROUP, metadata.namespace, metadata.name, body=body)
        )
        if not reply.ok and reply.status != 404:
            raise Retry

    def _check(self, reply: Reply, memory: _Memory, group: Metadata, what: str) -> None:
        if reply.ok:
            return
        if not _is_passing(reply):
            self._report(memory, group, f"{what}: {reply.message}", "WriteRefused")
        raise Retry

    def _announce(self, desired: DesiredGroup, group: Metadata) -> None:
        kind, subject = desired.subject or (POD_GROUP, group)
        for note in desired.notes:
            self.cluster.record(kind, subject, "GangSettings", note, warning=True)

    def _report(self, memory: _Memory, group: Metadata, note: str, reason: str = "GangSettings") -> None:
        if note and note != memory.reported:
            memory.reported = note
            self.cluster.record(POD_GROUP, group, reason, note, warning=True)

    def _show_why(self, key: str, members: Members, memory: _Memory) -> None:
        if not members.waiting:
            return
        why = (self.why_stale(key) or "") if key in self._groups else self.why_missing(key)
        if why != memory.shown:
            memory.shown = why
            self.regroup(key)


def _is_passing(reply: Reply) -> bool:
    return reply.ok or reply.uncertain or reply.status in (404, 409, 429)


def _is_superseded(group: Plain, desired: DesiredGroup) -> bool:
    """Whether it was made for an earlier foreign object of the same name."""
    owner = group.metadata.controller
    return owner is not None and any(each.controller and each.uid != owner.uid for each in desired.owners)


def _spec_patch(group: Plain, desired: DesiredGroup) -> dict[str, Any]:
    return _difference({key: group.spec[key] for key in SPEC_FIELDS if key in group.spec}, desired.spec)


def _metadata(desired: DesiredGroup) -> dict[str, Any]:
    return {
        "annotations": {labels.NOTES: "; ".join(desired.notes)} if desired.notes else {},
        "ownerReferences": msgspec.to_builtins(desired.owners),
    }


def _difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """The merge patch that turns one into the other."""
    patch: dict[str, Any] = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        if value != old.get(key):
            both_nested = isinstance(value, dict) and isinstance(old.get(key), dict)
            patch[key] = _difference(old[key], value) if both_nested else value
    return patch
