"""The objects that the watches have delivered, decoded and keyed by name and UID."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from muster.core.runtime.faults import log
from muster.core.runtime.metrics import Metrics
from muster.core.runtime.port import RawObject
from muster.core.state.placements import Placements
from muster.framework.events import ObjectChanged
from muster.model.job import Job
from muster.model.kinds import NAMESPACE, NODE, POD
from muster.model.labels import ADMISSION, only_read
from muster.model.node import decode_node
from muster.model.objects import AnyKind, Fields, Metadata, Object, drop_unread, object_key
from muster.model.pod import Pod
from muster.model.pod_decoding import PodDecoder

Resource = tuple[str, str]


class _Identity(Fields, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""


class _Identified(Fields, frozen=True):
    metadata: _Identity


_identify = msgspec.json.Decoder(_Identified).decode


class Store:
    def __init__(
        self,
        cache: Placements,
        metrics: Metrics,
        object_changed: Callable[[ObjectChanged[Any]], None],
        pod_changed: Callable[[Pod | None, Pod | None], None],
        names: tuple[str, ...],
        *,
        all_annotations: bool,
    ) -> None:
        self._names = names
        self._all_annotations = all_annotations
        self._cache = cache
        self._metrics = metrics
        self._object_changed = object_changed
        self._pod_changed = pod_changed
        self.decoder = PodDecoder()
        self._node_fields: tuple[str, ...] = ()
        self.pods: dict[str, Pod] = {}
        self.pod_uids: dict[tuple[str, str], str] = {}
        self.owned: dict[str, dict[str, Pod]] = {}
        self.objects: dict[AnyKind, dict[str, Any]] = {NAMESPACE: {}}
        # The kinds to decode each resource into. Plugins may read different fields of one.
        self.kinds: dict[Resource, list[AnyKind]] = {kind.resource: [] for kind in (POD, NODE, NAMESPACE)}
        self.kinds[NAMESPACE.resource].append(NAMESPACE)
        # By API version and name, a kind whose objects have all of their metadata.
        self.watched: dict[tuple[str, str], AnyKind] = {}
        self.behind: set[Resource] = set(self.kinds)
        self.unserved: set[Resource] = set()
        self._listing: dict[Resource, set[str]] = {}

    def watch(
        self, kinds: Iterable[AnyKind], pod_fields: tuple[str, ...], node_fields: tuple[str, ...]
    ) -> None:
        self.decoder = PodDecoder(pod_fields, self.pods, all_annotations=self._all_annotations)
        self._node_fields = node_fields
        for kind in kinds:
            if kind not in (POD, NODE) and kind not in self.kinds.setdefault(kind.resource, []):
                self.kinds[kind.resource].append(kind)
                self.objects.setdefault(kind, {})
                self.behind.add(kind.resource)
                if issubclass(kind.type, Object):
                    self.watched[kind.api_version, kind.name] = kind

    def has(self, name: str) -> bool:
        """Whether there is any object of a watched kind of this name."""
        return any(self.objects[kind] for kind in self.watched.values() if kind.name == name)

    def begin_list(self, resource: Resource) -> None:
        self.behind.add(resource)
        self.unserved.discard(resource)
        self._listing[resource] = set()

    def end_list(self, resource: Resource) -> None:
        listed = self._listing.pop(resource)
        if resource == POD.resource:
            for pod in [pod for uid, pod in self.pods.items() if uid not in listed]:
                self._set_pod(pod, None)
        elif resource == NODE.resource:
            for node in [node for node in self._cache.nodes if node.uid not in listed]:
                self._cache.node_seen(node.name, None)
        for kind in self.kinds[resource]:
            for key in [key for key, value in self.objects[kind].items() if value.metadata.uid not in listed]:
                self._set_object(kind, key, None)
        self.behind.discard(resource)

    def set_current(self, resource: Resource, current: bool) -> None:
        if current and resource not in self._listing:
            self.behind.discard(resource)
        else:
            self.behind.add(resource)

    def set_unserved(self, resource: Resource) -> None:
        self.begin_list(resource)
        self.unserved.add(resource)
        self.end_list(resource)

    def put(self, kind: AnyKind, raw: RawObject) -> None:
        resource = kind.resource
        uid = ""
        try:
            if kind is POD:
                uid = self._put_pod(raw)
            elif kind is NODE:
                uid = self._put_node(raw)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            uid = self._unreadable(kind, raw, str(error))
        # What one plugin cannot read, another may.
        for variant in self.kinds[resource]:
            try:
                value = msgspec.json.decode(raw, type=variant.type)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                uid = self._unreadable(kind, raw, str(error))
            else:
                uid = value.metadata.uid
                if not self._all_annotations:
                    self._drop_unread(value)
                self._set_object(variant, value.metadata.key, value)
        if self._listing and resource in self._listing:
            self._listing[resource].add(uid)

    def drop(self, kind: AnyKind, raw: RawObject) -> None:
        try:
            gone = _identify(raw).metadata
        except (ValueError, RecursionError) as error:
            self._unreadable(kind, raw, str(error))
            return
        if kind is POD and gone.uid in self.pods:
            # The last state comes only here when a pod ends and is deleted in one write.
            self.put(kind, raw)
            self._set_pod(self.pods[gone.uid], None)
        elif kind is NODE and (node := self._cache.nodes.get(gone.name)) and node.uid == gone.uid:
            self._cache.node_seen(gone.name, None)
        key = object_key(gone.namespace, gone.name)
        for variant in self.kinds[kind.resource]:
            value = self.objects[variant].get(key)
            if value is not None and value.metadata.uid == gone.uid:
                self._set_object(variant, key, None)

    def _drop_unread(self, value: Any) -> None:
        if type(value.metadata) is Metadata:
            drop_unread(value.metadata)
        # Those of our own Jobs' templates go into dry runs, where a webhook may read any of them.
        if type(value) is not Job or ADMISSION in value.metadata.annotations:
            return
        if value.pod_annotations and not value.names(self._names):
            value.spec.template["metadata"]["annotations"] = only_read(value.pod_annotations)

    def _put_pod(self, raw: RawObject) -> str:
        pod = self.decoder.decode(raw)
        if pod.shape.error:
            self._unreadable(POD, raw, pod.shape.error)
        old = self.pods.get(pod.uid)
        if old is None:
            namesake = self.pod_uids.get((pod.namespace, pod.name))
            if namesake is not None:
                self._set_pod(self.pods[namesake], None)
        elif old == pod:
            return pod.uid
        elif pod.shape.error and pod.node and not old.shape.error:
            # It still takes the room that it took when it could last be read.
            pod = msgspec.structs.replace(pod, shape=old.shape)
        self._set_pod(old, pod)
        return pod.uid

    def _set_pod(self, old: Pod | None, new: Pod | None) -> None:
        new_owner = new.shape.owner if new else None
        if old and (old_owner := old.shape.owner) and old_owner != new_owner:
            siblings = self.owned[old_owner.uid]
            del siblings[old.uid]
            if not siblings:
                del self.owned[old_owner.uid]
        if new:
            self.pods[new.uid] = new
            if old is None:
                self.pod_uids[new.namespace, new.name] = new.uid
            if new_owner:
                self.owned.setdefault(new_owner.uid, {})[new.uid] = new
        elif old:
            del self.pods[old.uid], self.pod_uids[old.namespace, old.name]
        self._pod_changed(old, new)

    def _put_node(self, raw: RawObject) -> str:
        try:
            node = decode_node(raw, self._node_fields, all_annotations=self._all_annotations)
        except ValueError as error:
            # Nothing may be placed by a stale picture of it.
            self._cache.node_seen(_identify(raw).metadata.name, None)
            return self._unreadable(NODE, raw, str(error))
        self._cache.node_seen(node.name, node)
        return node.uid

    def _set_object(self, kind: AnyKind, key: str, new: Any) -> None:
        objects = self.objects[kind]
        old = objects.get(key)
        if old == new:
            return
        if old is not None and new is not None and old.metadata.uid != new.metadata.uid:
            self._set_object(kind, key, None)
            old = None
        if new is None:
            del objects[key]
        else:
            objects[key] = new
        self._object_changed(ObjectChanged(kind, old, new))

    def _unreadable(self, kind: AnyKind, raw: RawObject, cause: str) -> str:
        """Report it and return its UID, so that a relist does not take the last good version for deleted."""
        try:
            identity = _identify(raw).metadata
        except (ValueError, RecursionError):
            identity = _Identity()
        self._metrics.unreadable.labels(kind.name).inc()
        name = object_key(identity.namespace, identity.name)
        log.warning("cannot read object", extra={"kind": kind.name, "object": name, "cause": cause})
        return identity.uid
