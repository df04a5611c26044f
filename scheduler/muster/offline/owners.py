"""Stand-ins for the controllers that keep pods, and for the garbage collector."""

import math
from collections import defaultdict

import msgspec

from muster.offline import values
from muster.offline.jobs import (
    TRACKING,
    Tally,
    by_worth,
    is_managed,
    is_tracked,
    reconcile_job,
    report_ready,
    untrack,
)
from muster.offline.server import ORPHAN, MemoryServer
from muster.offline.store import ApiError, Change, letters
from muster.offline.values import DEPLOYMENT, JOB, POD, REPLICA_SET, Json, clone, dig, with_fields

_HASH = "pod-template-hash"
_REVISION = "deployment.kubernetes.io/revision"


class GarbageCollector:
    """An owner that was never here, as in a partial dump, has not been deleted."""

    def __init__(self, server: MemoryServer) -> None:
        self._server, self._store = server, server.store
        self._gone: set[str] = set()

    def observe(self, change: Change) -> None:
        if change.new is None:
            uid = change.last["metadata"]["uid"]
            self._gone.add(uid)
            for dependent in self._store.dependents(uid):
                self._collect(dependent)
        elif ORPHAN in change.new["metadata"].get("finalizers", ()):
            self._orphan(change.new["metadata"]["uid"])
        elif change.old is None and (current := self._store.by_uid.get(change.new["metadata"]["uid"])):
            self._collect(current)

    def _orphan(self, uid: str) -> None:
        if (owner := self._store.by_uid.get(uid)) and values.is_deleting(owner):
            for dependent in self._store.dependents(uid):
                others = [each for each in dependent["metadata"]["ownerReferences"] if each.get("uid") != uid]
                self._server.write(with_fields(dependent, "metadata", ownerReferences=others or None))
            self._server.write(values.without_finalizer(owner, ORPHAN))

    def _collect(self, obj: Json) -> None:
        owners = obj["metadata"].get("ownerReferences")
        if owners and all(owner.get("uid") in self._gone for owner in owners):
            self._server.delete(obj)


class Owners:
    """Deployments, ReplicaSets, StatefulSets and Jobs. A rollout replaces all pods at once."""

    def __init__(self, server: MemoryServer) -> None:
        self.refused: dict[str, str] = {}  # by the owner's UID: why its pods cannot be created
        self._server, self._store = server, server.store
        self._stale: dict[str, None] = {}
        self._readied: dict[str, None] = {}  # Jobs in which only the number of ready pods has changed
        self._tallies: dict[str, Tally] = {}
        self._loose: dict[str, None] = {}  # pods that may have a finalizer that no Job will remove
        self._batch: float = 0  # how many more pods the owner at hand may make in this round
        # Objects whose controller is not here under that UID, by its namespace, kind and name.
        self._strays: defaultdict[tuple[str, str, str], list[str]] = defaultdict(list)
        # The names of such ReplicaSets, by namespace and the Deployment that they are named after.
        self._stray_sets: defaultdict[tuple[str, str], dict[str, None]] = defaultdict(dict)

    def observe(self, change: Change) -> None:
        kind, old, new = change
        if kind in values.POD_OWNERS:
            uid = change.last["metadata"]["uid"]
            if new is None:
                self._tallies.pop(uid, None)
                self.refused.pop(uid, None)
            elif old is None or old["spec"] != new["spec"]:
                self._stale[uid] = None
        elif kind in values.ADMISSION_KINDS:
            self.retry()
        elif new and is_tracked(new) and not (values.is_active(new) and values.controller_of(new)):
            self._loose[new["metadata"]["uid"]] = None
        if kind in (POD, REPLICA_SET) and (reference := values.controller_of(change.last)):
            self._observe_dependent(change, reference)

    def retry(self) -> None:
        self._stale.update(dict.fromkeys(self.refused))

    def _observe_dependent(self, change: Change, reference: Json) -> None:
        kind, old, new = change
        metadata, uid = change.last["metadata"], reference.get("uid", "")
        if (owner := self._store.by_uid.get(uid)) is None:
            if old is None:
                place = metadata["namespace"], reference.get("kind", ""), reference.get("name", "")
                self._strays[place].append(metadata["uid"])
                if place[1] == "ReplicaSet":
                    self._stray_sets[place[0], place[2].rpartition("-")[0]][place[2]] = None
        elif kind == POD:
            tally = self._tallies.get(uid)
            if not (new and values.is_active(new)):
                if tally:
                    tally.notice(owner, change.last, gone=new is None)
                self._stale[uid] = None
            elif tally and old and values.is_active(old) and values.controller_of(old) == reference:
                (tally.ready.add if values.is_true(new, "Ready") else tally.ready.discard)(metadata["uid"])
                self._readied[uid] = None
            elif tally and old:
                self._stale[uid] = None
        elif new is None:
            self._stale[uid] = None

    def reconcile(self) -> None:
        stale, self._stale = self._stale, {}
        readied, self._readied = self._readied, {}
        for uid in readied:
            if uid not in stale and (job := self._store.by_uid.get(uid)):
                report_ready(self._server, job, self._tallies[uid])
        for uid in stale:
            owner = self._store.by_uid.get(uid)
            if owner is None or values.is_deleting(owner):
                continue
            kind = values.kind_of(owner)
            if kind not in values.POD_OWNERS:
                continue
            self.refused.pop(uid, None)
            self._adopt(owner)
            child = REPLICA_SET if kind == DEPLOYMENT else POD
            owned = [obj for obj in self._store.dependents(uid) if values.kind_of(obj) == child]
            # Real owners work side by side in doubling batches, which shows only if they share a quota.
            limited = self._store.in_namespace(values.RESOURCE_QUOTA, owner["metadata"]["namespace"])
            self._batch = max(1, len(owned)) if limited else math.inf
            if kind == DEPLOYMENT:
                self._deployment(owner, owned)
            elif kind == REPLICA_SET:
                self._replica_set(owner, owned)
            elif kind != JOB:
                self._stateful_set(owner, owned)
            elif is_managed(owner):
                if uid not in self._tallies:
                    self._tallies[uid] = Tally.resume(owner, owned)
                reconcile_job(self._server, owner, owned, self._tallies[uid], self._make_pod)
        loose, self._loose = self._loose, {}
        for pod in filter(None, map(self._store.by_uid.get, loose)):
            uid = values.controller_of(pod).get("uid", "")
            if uid not in self._tallies or not is_managed(self._store.by_uid.get(uid)):
                untrack(self._server, pod)

    def _adopt(self, owner: Json) -> None:
        """Pods in a dump count for an owner of the same name, so that they are not made a second time."""
        namespace, name = owner["metadata"]["namespace"], owner["metadata"]["name"]
        uids = self._strays.pop((namespace, owner["kind"], name), [])
        if owner["kind"] == "ReplicaSet" and (deployment := values.controller_of(owner).get("name")):
            for absent in self._stray_sets.pop((namespace, deployment), ()):
                uids += self._strays.pop((namespace, "ReplicaSet", absent), [])
        for uid in uids:
            if (stray := self._store.by_uid.get(uid)) and not values.is_deleting(stray):
                self._store.save(with_fields(stray, "metadata", ownerReferences=[values.reference_to(owner)]))

    def _make_pod(self, owner: Json, name: str, labels: dict[str, str], spec: Json | None = None) -> bool:
        if self._batch < 1:
            self._stale[owner["metadata"]["uid"]] = None
            return False
        self._batch -= 1
        template = owner["spec"]["template"]
        given = template.get("metadata", {})
        metadata = {
            "generateName" if name.endswith("-") else "name": name,
            "namespace": owner["metadata"]["namespace"],
            "labels": given.get("labels", {}) | labels,
            "annotations": given.get("annotations", {}) | (labels if owner["kind"] == "Job" else {}),
            "ownerReferences": [values.reference_to(owner)],
        }
        if owner["kind"] == "Job":
            metadata["finalizers"] = [TRACKING]
        pod = {"apiVersion": "v1", "kind": POD, "metadata": metadata, "spec": spec or template["spec"]}
        try:
            self._server.add(clone(pod))
        except ApiError as error:
            self.refused[owner["metadata"]["uid"]] = str(error)
            return False
        return True

    def _deployment(self, deployment: Json, sets: list[Json]) -> None:
        spec, metadata = deployment["spec"], deployment["metadata"]
        wanted = _without_hash(spec["template"])
        current = next((found for found in sets if _without_hash(found["spec"]["template"]) == wanted), None)
        mid_rollout = dig(deployment, "status", "observedGeneration") == metadata.get("generation")
        if sets and (spec.get("paused") or (current and mid_rollout)):
            return
        for other in sets:
            replicas = spec["replicas"] if other is current else 0
            self._server.write(with_fields(other, "spec", replicas=replicas))
        if current is None:
            suffix = letters(msgspec.json.encode([wanted, len(sets)], order="sorted"), 10)
            labels = wanted["metadata"]["labels"] | {_HASH: suffix}
            replica_set = {
                "apiVersion": "apps/v1",
                "kind": "ReplicaSet",
                "metadata": {
                    "name": f"{metadata['name']}-{suffix}",
                    "namespace": metadata["namespace"],
                    "labels": labels,
                    "annotations": metadata.get("annotations", {}) | {_REVISION: str(len(sets) + 1)},
                    "ownerReferences": [values.reference_to(deployment)],
                },
                "spec": {
                    "replicas": spec["replicas"],
                    "selector": {**spec.get("selector", {}), "matchLabels": labels},
                    "template": with_fields(wanted, "metadata", labels=labels),
                },
            }
            if not self._store.find(REPLICA_SET, values.key_of(replica_set)):
                self._server.add(clone(replica_set))

    def _replica_set(self, owner: Json, pods: list[Json]) -> None:
        active, wanted = [pod for pod in pods if values.is_active(pod)], owner["spec"]["replicas"]
        for pod in by_worth(active)[wanted:]:
            self._server.delete(pod)
        for _ in range(wanted - len(active)):
            if not self._make_pod(owner, f"{owner['metadata']['name']}-", {}):
                return

    def _stateful_set(self, owner: Json, pods: list[Json]) -> None:
        """All pods are made at once, as under the Parallel policy."""
        spec, metadata = owner["spec"], owner["metadata"]
        first = dig(spec, "ordinals", "start") or 0
        names = {f"{metadata['name']}-{n}": n for n in range(first, first + spec["replicas"])}
        for pod in pods:
            if pod["metadata"]["name"] not in names or values.is_finished(pod):
                self._server.delete(pod)
        for name, ordinal in names.items():
            if self._store.find(POD, f"{metadata['namespace']}/{name}"):
                continue
            volumes = {volume.get("name"): volume for volume in spec["template"]["spec"].get("volumes", ())}
            for template in spec.get("volumeClaimTemplates", ()):
                volume = dig(template, "metadata", "name")
                named = {"name": f"{volume}-{name}", "namespace": metadata["namespace"]}
                claim = {"apiVersion": "v1", "kind": values.CLAIM, "metadata": named}
                if not self._store.find(values.CLAIM, values.key_of(claim)):
                    self._server.add(claim | {"spec": clone(template.get("spec", {}))})
                volumes[volume] = {"name": volume, "persistentVolumeClaim": {"claimName": named["name"]}}
            labels = {
                "statefulset.kubernetes.io/pod-name": name,
                "apps.kubernetes.io/pod-index": str(ordinal),
            }
            if not self._make_pod(
                owner, name, labels, {**spec["template"]["spec"], "volumes": [*volumes.values()]}
            ):
                return


def _without_hash(template: Json) -> Json:
    labels = dig(template, "metadata", "labels") or {}
    return with_fields(template, "metadata", labels={k: v for k, v in labels.items() if k != _HASH})
