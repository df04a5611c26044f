"""Stand-ins for what makes and binds volumes, and makes and releases device claims."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from fractions import Fraction

from muster.model.quantity import parse_quantity
from muster.offline import values
from muster.offline.server import MemoryServer
from muster.offline.store import Change
from muster.offline.values import CLAIM, DEVICE_CLAIM, NODE, POD, VOLUME, Json, clone, dig, with_fields

_BOUND = "pv.kubernetes.io/bind-completed"
_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_PROTECTION = "resource.kubernetes.io/delete-protection"
_EXTENDED = "resource.kubernetes.io/extended-resource-claim"
_POD_GROUP = "PodGroup.scheduling.k8s.io"
_ZONE = "topology.kubernetes.io/zone"


class Claims:
    def __init__(self, server: MemoryServer) -> None:
        self.provisions = True  # False: no provisioner answers
        self._server, self._store = server, server.store
        self._stale_volumes: dict[str, None] = {}
        self._stale_claims: dict[str, None] = {}
        self._all_claims_stale = False
        # The volumes that name each claim, and those that name none.
        self._promised: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._free: dict[str, None] = {}
        self._lacking_source: dict[str, None] = {}  # pods that wait for a template or their group
        # By pod UID, the claim that stands for its extended resources.
        self._extended: dict[str, str] = {}

    def observe(self, change: Change) -> None:
        kind, old, new = change
        if kind == POD:
            spec = change.last["spec"]
            if old is None and ("volumes" in spec or "resourceClaims" in spec):
                self._make_claims(change.last["metadata"]["uid"])
            if "resourceClaims" in spec and (new is None or values.is_finished(new)):
                self._release_devices(change.last)
            if self._extended and (new is None or values.is_finished(new)):
                uid = change.last["metadata"]["uid"]
                self._release_claim(self._extended.pop(uid, ""), uid)
        elif kind == CLAIM:
            key = values.key_of(change.last)
            self._stale_claims[key] = None
            self._stale_volumes.update(self._promised.get(key, {}))
        elif kind == VOLUME:
            self._observe_volume(change)
        elif kind == values.STORAGE_CLASS:
            self._all_claims_stale = True
        elif kind == DEVICE_CLAIM and new and not old:
            if dig(new, "metadata", "annotations", _EXTENDED):
                owners = new["metadata"].get("ownerReferences", ())
                self._extended.update((owner.get("uid"), values.key_of(new)) for owner in owners)
        elif kind == DEVICE_CLAIM and old and new:
            before = dig(old, "status", "reservedFor") or ()
            for user in dig(new, "status", "reservedFor") or ():
                if user not in before and user.get("uid") not in self._store.by_uid:
                    self._release_claim(values.key_of(new), user.get("uid"))
        elif kind == _POD_GROUP and new is None:
            uid = change.last["metadata"]["uid"]
            for claim in list(
                self._store.in_namespace(DEVICE_CLAIM, change.last["metadata"]["namespace"]).values()
            ):
                self._release_claim(values.key_of(claim), uid)
        elif kind in (values.DEVICE_CLAIM_TEMPLATE, _POD_GROUP):
            waiting, self._lacking_source = self._lacking_source, {}
            for uid in waiting:
                self._make_claims(uid)

    def _make_claims(self, uid: str) -> None:
        pod = self._store.by_uid.get(uid)
        if pod is None or not values.is_active(pod):
            return
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        owned = {"namespace": namespace, "ownerReferences": [values.reference_to(pod)]}
        for volume in pod["spec"].get("volumes", ()):
            if spec := dig(volume, "ephemeral", "volumeClaimTemplate", "spec"):
                metadata = {**owned, "name": f"{name}-{volume.get('name')}"}
                claim = {"apiVersion": "v1", "kind": CLAIM, "metadata": metadata, "spec": spec}
                if not self._store.find(CLAIM, values.key_of(claim)):
                    self._server.add(clone(claim))
        group_name = dig(pod, "spec", "schedulingGroup", "podGroupName")
        group_key = f"{namespace}/{group_name}"
        if group_name and "resourceClaims" in pod["spec"] and not self._store.find(_POD_GROUP, group_key):
            self._lacking_source[uid] = None
            return
        statuses = list(pod["status"].get("resourceClaimStatuses", ()))
        for entry in pod["spec"].get("resourceClaims", ()):
            wanted, entry_name = entry.get("resourceClaimTemplateName"), entry.get("name")
            if not wanted or any(status.get("name") == entry_name for status in statuses):
                continue
            template = self._store.find(values.DEVICE_CLAIM_TEMPLATE, f"{namespace}/{wanted}")
            if template is None:
                self._lacking_source[uid] = None
                continue
            group = self._store.find(_POD_GROUP, group_key)
            if group and entry in (dig(group, "spec", "resourceClaims") or ()):
                statuses.append(self._claim_of_group(group, entry_name, template))
            else:
                statuses.append(self._claim_from(template, pod, entry_name))
        self._store.save(with_fields(pod, "status", resourceClaimStatuses=statuses or None))

    def _claim_of_group(self, group: Json, entry: str, template: Json) -> Json:
        statuses: list[Json] = dig(group, "status", "resourceClaimStatuses") or []
        status = next((each for each in statuses if each.get("name") == entry), None)
        if status is None:
            status = self._claim_from(template, group, entry)
            self._store.save(with_fields(group, "status", resourceClaimStatuses=[*statuses, status]))
        return dict(status)

    def _claim_from(self, template: Json, owner: Json, entry: str) -> Json:
        """Makes it, and gives the entry for the owner's `resourceClaimStatuses`."""
        metadata = {
            "namespace": owner["metadata"]["namespace"],
            "ownerReferences": [values.reference_to(owner)],
            "generateName": f"{owner['metadata']['name']}-{entry}-",
            "annotations": {"resource.kubernetes.io/pod-claim-name": entry},
        }
        claim = {"apiVersion": template["apiVersion"], "kind": "ResourceClaim", "metadata": metadata}
        made = self._server.add(clone({**claim, "spec": dig(template, "spec", "spec") or {}}))
        return {"name": entry, "resourceClaimName": made["metadata"]["name"]}

    def _release_devices(self, pod: Json) -> None:
        for entry in (*pod["spec"]["resourceClaims"], *pod["status"].get("resourceClaimStatuses", ())):
            key = f"{pod['metadata']['namespace']}/{entry.get('resourceClaimName')}"
            self._release_claim(key, pod["metadata"]["uid"])

    def _release_claim(self, key: str, uid: str) -> None:
        claim = self._store.find(DEVICE_CLAIM, key)
        users = dig(claim, "status", "reservedFor") or []
        others = [user for user in users if user.get("uid") != uid]
        if claim is None or others == users:
            return
        claim = with_fields(claim, "status", reservedFor=others or None)
        if not others and _PROTECTION in claim["metadata"].get("finalizers", ()):
            claim = values.without_finalizer(
                with_fields(claim, "status", allocation=None, devices=None), _PROTECTION
            )
        self._server.write(claim)

    def _observe_volume(self, change: Change) -> None:
        name = change.last["metadata"]["name"]
        self._free.pop(name, None)
        if change.old and (key := _claim_key(change.old)):
            self._promised[key].pop(name, None)
        if change.new:
            self._stale_volumes[name] = None
            if key := _claim_key(change.new):
                self._promised[key][name] = self._stale_claims[key] = None
            else:
                self._free[name] = None
                # One that was provisioned has been bound since, and is no news to the other claims.
                self._all_claims_stale |= not dig(self._store.find(VOLUME, name), "spec", "claimRef")

    def reconcile(self) -> None:
        volumes, self._stale_volumes = self._stale_volumes, {}
        claims, self._stale_claims = self._stale_claims, {}
        if self._all_claims_stale:
            claims, self._all_claims_stale = dict.fromkeys(self._store.objects[CLAIM]), False
        for volume in self._volumes(volumes):
            self._tend(volume)
        for key in claims:
            claim = self._store.find(CLAIM, key)
            name = dig(claim, "spec", "volumeName")
            if claim and not (name and dig(claim, "metadata", "annotations", _BOUND)):
                promised = (
                    each for each in self._volumes(self._promised.get(key, ())) if _is_for(each, claim)
                )
                self._serve(claim, name or dig(next(promised, None), "metadata", "name"))

    def _volumes(self, names: Iterable[str]) -> Iterator[Json]:
        return (volume for name in names if (volume := self._store.find(VOLUME, name)))

    def _tend(self, volume: Json) -> None:
        name, reference = volume["metadata"]["name"], volume["spec"].get("claimRef", {})
        claim = self._store.find(CLAIM, _claim_key(volume))
        if claim and _is_for(volume, claim):
            by_controller = dig(volume, "metadata", "annotations", _BY_CONTROLLER)
            if by_controller and claim["spec"].get("volumeName", name) != name:  # it got another
                self._store.save(with_fields(volume, "spec", claimRef=None))
        elif "uid" in reference or volume["status"]["phase"] == "Pending":
            phase = "Released" if "uid" in reference else "Available"
            self._store.save(with_fields(volume, "status", phase=phase))

    def _serve(self, claim: Json, name: str | None) -> None:
        if name:
            volume = self._store.find(VOLUME, name)
            if volume and dig(volume, "spec", "claimRef", "name") in (None, claim["metadata"]["name"]):
                self._bind(claim, volume)
            return
        storage_class = self._store.find(values.STORAGE_CLASS, claim["spec"].get("storageClassName", ""))
        node = self._store.find(NODE, dig(claim, "metadata", "annotations", _SELECTED_NODE) or "")
        if dig(storage_class, "volumeBindingMode") != "WaitForFirstConsumer":
            if suitable := [found for found in self._volumes(self._free) if _suits(found, claim)]:
                self._bind(claim, min(suitable, key=lambda found: _size(found, "capacity")))
                return
        elif node is None:
            return
        if (
            self.provisions
            and storage_class
            and not storage_class.get("provisioner", "").endswith("/no-provisioner")
        ):
            self._bind(claim, self._provision(claim, storage_class, node))

    def _provision(self, claim: Json, storage_class: Json, node: Json | None) -> Json:
        name, driver = f"pvc-{claim['metadata']['uid']}", storage_class.get("provisioner", "")
        spec = {
            key: claim["spec"][key]
            for key in ("accessModes", "storageClassName", "volumeMode")
            if key in claim["spec"]
        }
        spec["capacity"] = dig(claim, "spec", "resources", "requests") or {}
        spec["csi"] = {"driver": driver, "volumeHandle": name}
        if node:
            drivers = (
                dig(self._store.find(values.CSI_NODE, node["metadata"]["name"]), "spec", "drivers") or ()
            )
            keys = next((d.get("topologyKeys") for d in drivers if d.get("name") == driver), None) or [_ZONE]
            labels = node["metadata"].get("labels", {})
            if terms := [{"key": k, "operator": "In", "values": [labels[k]]} for k in keys if k in labels]:
                spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": terms}]}}
        volume = {"apiVersion": "v1", "kind": VOLUME, "metadata": {"name": name}, "spec": spec}
        return self._store.find(VOLUME, name) or self._server.add(clone(volume))

    def _bind(self, claim: Json, volume: Json) -> None:
        metadata = claim["metadata"]
        reference = {"kind": CLAIM, **{key: metadata[key] for key in ("namespace", "name", "uid")}}
        self._server.write(
            with_fields(with_fields(volume, "spec", claimRef=reference), "status", phase="Bound")
        )
        claim = with_fields(claim, "metadata", annotations={**metadata.get("annotations", {}), _BOUND: "yes"})
        claim = with_fields(claim, "spec", volumeName=volume["metadata"]["name"])
        self._server.write(
            with_fields(claim, "status", phase="Bound", capacity=volume["spec"].get("capacity"))
        )


def _claim_key(volume: Json) -> str:
    """Empty if it names no claim."""
    reference = volume["spec"].get("claimRef")
    return f"{reference.get('namespace')}/{reference.get('name')}" if reference else ""


def _is_for(volume: Json, claim: Json) -> bool:
    uid = dig(volume, "spec", "claimRef", "uid")
    return _claim_key(volume) == values.key_of(claim) and uid in (None, claim["metadata"]["uid"])


def _size(obj: Json, *path: str) -> Fraction:
    return parse_quantity(dig(obj, "spec", *path, "storage") or 0)


def _suits(volume: Json, claim: Json) -> bool:
    offered, wanted = volume["spec"], claim["spec"]
    return (
        "claimRef" not in offered
        and all(offered.get(key, "") == wanted.get(key, "") for key in ("storageClassName", "volumeMode"))
        and set(wanted.get("accessModes", ())) <= set(offered.get("accessModes", ()))
        and values.selects(wanted.get("selector", {}), volume)
        and _size(volume, "capacity") >= _size(claim, "resources", "requests")
    )
