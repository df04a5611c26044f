"""The queue, priority class and user that pods have from their owners, of whatever kind those are."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeVar

import msgspec

from muster.core.runtime.tasks import Tasks
from muster.core.runtime.timers import Clock
from muster.core.runtime.writes import insist
from muster.core.state.store import Store
from muster.framework.events import ObjectChanged
from muster.model import labels
from muster.model.calls import Call, Reply, segment
from muster.model.job import JOB
from muster.model.objects import AnyKind, Fields, Kind, Metadata, Object, OwnerReference, object_key
from muster.model.pod import Pod

T = TypeVar("T")

_MAX_DEPTH = 8
_MAX_REMEMBERED = 16384
_WATCH_LAG_SECONDS = 10
# An owner that is not watched is read again when it has a new pod after this long.
_FRESH_SECONDS = 60
# A pod waits this long for an owner that the server fails to give, and then goes on without.
_PATIENCE_SECONDS = 300


class Requested(NamedTuple):
    queue: str = ""
    priority_class: str = ""
    user: str = ""
    scavenger: bool = False

    @staticmethod
    def of(marks: Mapping[str, str], annotations: Mapping[str, str]) -> "Requested":
        return Requested(
            labels.queue_in(marks), marks.get(labels.PRIORITY_CLASS, ""), *_who(marks, annotations)
        )

    def otherwise(self, other: "Requested") -> "Requested":
        return Requested(
            self.queue or other.queue,
            self.priority_class or other.priority_class,
            self.user or other.user,
            self.scavenger or other.scavenger,
        )


class _Owner(NamedTuple):
    requested: Requested = Requested()
    controller: OwnerReference | None = None


class _Resource(Fields, frozen=True):
    name: str = ""
    kind: str = ""
    namespaced: bool = True


class _Resources(Fields, frozen=True):
    resources: tuple[_Resource, ...] = ()


_NOTHING = Requested()
_STORED = labels.QUEUE, labels.PRIORITY_CLASS, labels.USER


class Owners:
    def __init__(
        self,
        store: Store,
        tasks: Tasks,
        now: Clock,
        warn: Callable[[Pod, str], None],
        jobs: Iterable[AnyKind],
    ) -> None:
        self._jobs = {(kind.api_version, kind.name): kind for kind in (JOB, *jobs)}
        self._store = store
        self._tasks = tasks
        self._now = now
        self._warn = warn
        # By UID: owners that were read or could not be, and when.
        self._read: dict[str, tuple[_Owner, float]] = {}
        self._failing_since: dict[str, float] = {}
        self._kinds: dict[tuple[str, str], AnyKind] = {}
        # By the UID of a waiting pod. It outlasts the owner, and is stored on the pod with its condition.
        self._inherited: dict[str, Requested] = {}

    def requested(self, pod: Pod) -> tuple[str, str]:
        shape = pod.shape
        if not (shape.labels or shape.annotations or shape.owner or self._inherited):
            return "", ""
        return _own(pod).otherwise(self._from_owners(pod))[:2]

    def submitted(self, pod: Pod) -> tuple[str, bool]:
        """Its user, and whether it is a scavenger."""
        shape = pod.shape
        if pod.node and shape.annotations.get(labels.CHARGE):
            # The Binding that charged it also named its user.
            return shape.annotations.get(labels.USER, ""), False
        if not (shape.owner or pod.uid in self._inherited):
            return _who(shape.labels, shape.annotations) if shape.labels or shape.annotations else ("", False)
        return _own(pod).otherwise(self._from_owners(pod))[2:]

    def job_of(self, pod: Pod) -> OwnerReference | None:
        found = None
        for found in self._jobs_above(pod):  # noqa: B007
            pass
        return found

    def _jobs_above(self, pod: Pod) -> Iterator[OwnerReference]:
        """Spark's executors belong to their job through the driver's pod."""
        for reference in self._chain(pod):
            if (reference.api_version, reference.kind) in self._jobs:
                yield reference
            elif reference.kind != "Pod":
                return

    def remember(self, pod: Pod) -> None:
        if pod.shape.owner and any(inherited := self._from_owners(pod)):
            self._inherited[pod.uid] = inherited

    def forget(self, uid: str) -> None:
        self._inherited.pop(uid, None)

    def unstored(self, pod: Pod) -> dict[str, str]:
        """The annotations that would let a later leader know what the pod has inherited."""
        inherited = self._inherited.get(pod.uid, _NOTHING)
        marks = zip(_STORED, inherited[:3], _own(pod)[:3], strict=True)
        return {k: v for k, v, own in marks if v and not own and pod.shape.annotations.get(k) != v}

    def relabelled(self, event: ObjectChanged[Any]) -> str | None:
        """The namespace of an object whose pods may now inherit something else."""
        old, new = event.old, event.new
        if not (isinstance(old, Object) and isinstance(new, Object)):
            return None
        return new.metadata.namespace if _described(old.metadata) != _described(new.metadata) else None

    def unknown(self, pod: Pod) -> bool:
        """Whether the pod must wait for `look_up`. A job has a say in its pods even without quotas."""
        owner = pod.shape.owner
        if owner is None:
            return False
        if self._store.has("LocalQueue") and not all(_own(pod)[:3]):
            return any(self._due(reference, pod.namespace) for reference in self._chain(pod))
        return any(self._kind(each) and not self._find(pod, each) for each in self._jobs_above(pod))

    async def look_up(self, pod: Pod) -> bool:
        """False if the server is in trouble, so that it is worth another try."""
        for reference in self._chain(pod):
            if self._due(reference, pod.namespace):
                await self._tasks.in_turn(reference.uid, partial(self._read_if_due, pod, reference))
                if reference.uid in self._failing_since:
                    return False
        return True

    async def _read_if_due(self, pod: Pod, reference: OwnerReference) -> None:
        uid = reference.uid
        if not self._due(reference, pod.namespace):
            return
        owner = await self._get(pod, reference)
        if owner is not None:
            self._failing_since.pop(uid, None)
            self._read.pop(uid, None)
            self._read[uid] = owner, self._now()
        for remembered in (self._read, self._failing_since):
            if len(remembered) > _MAX_REMEMBERED:
                del remembered[next(iter(remembered))]

    def _from_owners(self, pod: Pod) -> Requested:
        found = _NOTHING
        for reference in self._chain(pod):
            if owner := self._find(pod, reference):
                found = found.otherwise(owner.requested)
        stored = pod.shape.annotations
        return found.otherwise(self._inherited.get(pod.uid) or Requested.of(stored, stored))

    def _chain(self, pod: Pod) -> Iterator[OwnerReference]:
        """Its controllers, nearest first, as far as they are known by the time that each is asked for."""
        reference = pod.shape.owner
        for _ in range(_MAX_DEPTH):
            if reference is None or reference.kind == "Node":
                return
            yield reference
            owner = self._find(pod, reference)
            reference = owner.controller if owner else None

    def _find(self, pod: Pod, reference: OwnerReference) -> _Owner | None:
        return self._watched(pod.namespace, reference) or self._read.get(reference.uid, (None,))[0]

    def _due(self, reference: OwnerReference, namespace: str) -> bool:
        read = self._read.get(reference.uid)
        return not (self._watched(namespace, reference) or (read and self._now() < read[1] + _FRESH_SECONDS))

    def _kind(self, reference: OwnerReference) -> AnyKind | None:
        """If its objects are watched."""
        kind = self._store.watched.get((reference.api_version, reference.kind))
        return None if kind and kind.optional and kind.resource in self._store.unserved else kind

    def _watched(self, namespace: str, reference: OwnerReference) -> _Owner | None:
        if pod := self._store.pods.get(reference.uid):
            return _Owner(_own(pod), pod.shape.owner)
        kind = self._kind(reference)
        found = self._store.objects[kind].get(object_key(namespace, reference.name)) if kind else None
        return _described(found.metadata) if found and found.metadata.uid == reference.uid else None

    async def _get(self, pod: Pod, reference: OwnerReference) -> _Owner | None:
        key = reference.api_version, reference.kind
        watched = self._kind(reference)
        kind = watched or self._kinds.get(key) or await self._discover(reference)
        name = pod.namespace, reference.name
        reply = kind if isinstance(kind, Reply) else await insist(self._tasks, Call("GET", kind, *name))
        metadata = _decoded(reply, Object).metadata
        if watched and (reply.transient or metadata.uid == reference.uid):
            # Plugins know it only from the watch.
            seen = partial(self._watched, pod.namespace, reference)
            if await self._tasks.until(seen, watched, object_key(*name), timeout=_WATCH_LAG_SECONDS):
                return seen()
        now = self._now()
        if reply.transient and now < self._failing_since.setdefault(reference.uid, now) + _PATIENCE_SECONDS:
            return None
        if not reply.ok and reply.status != 404:
            self._warn(
                pod,
                f"muster cannot read its owner {reference.kind} {reference.name}, "
                f"so a queue label there has no effect: {reply.message}",
            )
            return self._find(pod, reference) or _Owner()
        return _described(metadata) if metadata.uid == reference.uid else _Owner()

    async def _discover(self, reference: OwnerReference) -> AnyKind | Reply:
        version = "/".join(map(segment, reference.api_version.split("/", 1)))
        reply = await insist(self._tasks, Call("GET", Kind(version, "", "", Object, namespaced=False)))
        for each in _decoded(reply, _Resources).resources:
            if each.kind == reference.kind and "/" not in each.name:
                kind = Kind(version, each.kind, each.name, Object, namespaced=each.namespaced)
                self._kinds[reference.api_version, reference.kind] = kind
                return kind
        return Reply(404) if reply.ok else reply


def _who(marks: Mapping[str, str], annotations: Mapping[str, str]) -> tuple[str, bool]:
    return annotations.get(labels.USER, ""), marks.get(labels.SCAVENGER) == "true"


def _own(pod: Pod) -> Requested:
    return _named(pod.shape.labels, pod.shape.annotations)


def _named(marks: Mapping[str, str], annotations: Mapping[str, str]) -> Requested:
    own = Requested.of(marks, annotations)
    # Volcano fills in "default", so that says nothing of the author's wishes.
    volcano = annotations.get(labels.VOLCANO_QUEUE, "default")
    return own if own.queue or volcano == "default" else own._replace(queue=volcano)


def _described(metadata: Metadata) -> _Owner:
    return _Owner(_named(metadata.labels, metadata.annotations), metadata.controller)


def _decoded(reply: Reply, type: type[T]) -> T:
    try:
        return reply.decode(type) if reply.ok else type()
    except msgspec.DecodeError:
        return type()
