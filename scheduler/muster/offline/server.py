"""An API server in memory, for objects of any kind."""

from collections.abc import Callable
from typing import Any

import msgspec

from muster.model.calls import Call, Reply
from muster.model.objects import AnyKind, object_key, plural_of, timestamp
from muster.offline import values
from muster.offline.admission import Admission
from muster.offline.defaults import admit_claim, set_defaults
from muster.offline.listing import selected
from muster.offline.patches import patched
from muster.offline.store import ApiError, Store
from muster.offline.validation import check_object, check_update, invalid
from muster.offline.values import NAMESPACE, POD, Json, clone, dig, with_condition, with_fields

ORPHAN = "orphan"  # the finalizer that asks the garbage collector to let the dependents go
_SET_BY_SERVER = (
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
)
_WITHOUT_STATUS_SUBRESOURCE = frozenset({"PodGroup.scheduling.volcano.sh"})
_CREATED = {"apiVersion": "v1", "kind": "Status", "status": "Success", "code": 201}
_GATED = {
    "type": "PodScheduled",
    "status": "False",
    "reason": "SchedulingGated",
    "message": "Scheduling is blocked due to non-empty scheduling gates",
}
_NOT_SERVED = "the server could not find the requested resource"
_MODIFIED = "the object has been modified; please apply your changes to the latest version and try again"


class MemoryServer:
    """`perform` answers a client as the real server would. `add`, `write` and `delete` are for the rest
    of the cluster, and only admit new pods: they can set a status, or a field that is immutable.

    It knows no schemas, roles or admission policies. Every namespace exists, and a foreground deletion
    is a background one.
    """

    def __init__(self, clock: Callable[[], float], *, resizable_jobs: bool = True) -> None:
        self.clock = clock
        self.store = Store()
        self.admission = Admission(self.store)
        self.resizable_jobs = resizable_jobs
        self.may_create_pods = True  # False: clients lack that right, for dry runs too
        self.unserved: set[str] = set()  # kinds, or whole API groups
        self.cluster_scoped = set(values.CLUSTER_SCOPED)

    def serves(self, kind: str) -> bool:
        return kind not in self.unserved and kind.partition(".")[2] not in self.unserved

    def key_for(self, manifest: Json) -> str:
        metadata = manifest.get("metadata", {})
        namespaced = values.kind_of(manifest) not in self.cluster_scoped
        namespace = (metadata.get("namespace") or "default") if namespaced else ""
        return object_key(namespace, metadata.get("name", ""))

    def add(self, obj: Json) -> Json:
        """Store a new object with its status, UID and times, if it has them. The server keeps `obj`."""
        self._prepare(obj, trusted=True)
        return self._insert(obj)

    def write(self, new: Json) -> Json:
        """Store the next version of an object."""
        metadata = new["metadata"]
        old = self.store.by_uid[metadata["uid"]]
        if new.get("spec") != old.get("spec"):
            new = with_fields(new, "metadata", generation=old["metadata"].get("generation", 0) + 1)
        expired = values.is_deleting(new) and not metadata.get("deletionGracePeriodSeconds")
        if not expired or metadata.get("finalizers"):
            return self._save(old, new)
        if new["kind"] == POD:
            self.admission.pod_changed(old, None)
        return self.store.erase(new)

    def _save(self, old: Json | None, new: Json) -> Json:
        if new["kind"] == POD:
            self.admission.pod_changed(old, new)
        elif values.kind_of(new) == values.RESOURCE_QUOTA:
            new = self.admission.with_usage(new)
        return self.store.save(new)

    def delete(self, obj: Json, grace: int | None = None, *, orphan: bool = False) -> Json:
        """Start to delete a stored object. Only a pod that runs on a node has a grace period."""
        if orphan:
            obj = with_fields(obj, "metadata", finalizers=[*obj["metadata"].get("finalizers", ()), ORPHAN])
        metadata = obj["metadata"]
        if values.kind_of(obj) != POD or not obj["spec"].get("nodeName") or values.is_finished(obj):
            grace = 0
        elif grace is None:
            grace = obj["spec"]["terminationGracePeriodSeconds"]
        if values.is_deleting(obj) and 0 < metadata.get("deletionGracePeriodSeconds", 0) <= grace:
            return obj
        if values.is_deleting(obj) and not metadata.get("deletionGracePeriodSeconds"):
            return self.write(obj)
        deadline = timestamp(self.clock() + grace)
        return self.write(
            with_fields(obj, "metadata", deletionTimestamp=deadline, deletionGracePeriodSeconds=grace)
        )

    def perform(self, call: Call) -> Reply:
        try:
            code, result = self._route(call, _body(call))
        except ApiError as error:
            code, result = error.code, error.status
        return Reply(code, msgspec.json.encode(result))

    def _route(self, call: Call, body: Any) -> tuple[int, Json]:
        kind = values.id_of(call.kind)
        pod_action = kind == POD and call.subresource in ("binding", "eviction")
        if not call.kind.plural:
            return 200, self._discover(call.kind)
        if not self.serves(kind) or not (pod_action or call.subresource in ("", "status")):
            raise ApiError(404, _NOT_SERVED)
        if not call.kind.namespaced:
            self.cluster_scoped.add(kind)
        if not call.name and call.method == "GET":
            return 200, self._list(kind, call)
        if not call.name and call.method == "POST":
            return 201, self._create(call, body)
        if not call.name or pod_action != (call.method == "POST"):
            raise ApiError(405, "the server does not allow this method on the requested resource")
        old = self.store.find(kind, object_key(call.namespace if call.kind.namespaced else "", call.name))
        if old is None:
            raise ApiError(404, f'{call.kind} "{call.name}" not found', details={"name": call.name})
        if pod_action:
            (self._bind if call.subresource == "binding" else self._evict)(call, old, body)
            return 201, _CREATED
        if call.method == "GET":
            return 200, old
        if call.method == "DELETE":
            return 200, self._delete(call, old, {**(call.query or {}), **body})
        if call.method == "PATCH":
            return 200, self._update(call, kind, old, clone(patched(old, body, call.content_type)))
        _check_preconditions(call, old, {"uid": dig(body, "metadata", "uid")})
        if not values.is_built_in(kind) and not dig(body, "metadata", "resourceVersion"):
            raise invalid(
                old, "metadata.resourceVersion", "Invalid value: 0: must be specified for an update"
            )
        return 200, self._update(call, kind, old, body)

    def _discover(self, of: AnyKind) -> Json:
        """Only the kinds that there are objects of. As on the real server, subresources are listed too."""
        resources = []
        for kind, objects in self.store.objects.items():
            name, _, group = kind.partition(".")
            if objects and group == of.group and self.serves(kind):
                found = {"kind": name, "namespaced": kind not in self.cluster_scoped}
                resources += [{"name": plural_of(name) + part, **found} for part in ("", "/status")]
        if not resources:
            raise ApiError(404, _NOT_SERVED)
        return {"kind": "APIResourceList", "groupVersion": of.api_version, "resources": resources}

    def _list(self, kind: str, call: Call) -> Json:
        prefix = f"{call.namespace}/" if call.namespace and call.kind.namespaced else ""
        objects = self.store.objects[kind]
        return {
            "apiVersion": call.kind.api_version,
            "kind": f"{call.kind.name}List",
            "metadata": {"resourceVersion": str(self.store.version)},
            "items": selected(
                [objects[k] for k in sorted(objects) if k.startswith(prefix)], call.query or {}
            ),
        }

    def _create(self, call: Call, body: Json) -> Json:
        if call.kind.name == POD and not self.may_create_pods:
            raise ApiError(
                403,
                'pods is forbidden: User "system:serviceaccount:muster-system:muster" cannot create '
                f'resource "pods" in API group "" in the namespace "{call.namespace}"',
            )
        obj = {"apiVersion": call.kind.api_version, "kind": call.kind.name, **body}
        metadata = obj["metadata"] = {
            key: value for key, value in obj.get("metadata", {}).items() if key not in _SET_BY_SERVER
        }
        if call.kind.namespaced and metadata.setdefault("namespace", call.namespace) != call.namespace:
            raise ApiError(400, "the namespace of the provided object does not match that of the request")
        if obj["kind"] != values.NODE:
            obj.pop("status", None)
        self._prepare(obj, trusted=False, plural=str(call.kind), dry_run=call.dry_run)
        check_object(obj)
        return obj if call.dry_run else self._insert(obj)

    def _prepare(self, obj: Json, *, trusted: bool, plural: str = "", dry_run: bool = False) -> None:
        kind = values.kind_of(obj)
        metadata = obj.setdefault("metadata", {})
        dumped = values.is_dumped(obj)
        if kind in self.cluster_scoped:
            metadata.pop("namespace", None)
        elif not metadata.get("namespace"):
            metadata["namespace"] = "default"
        if not metadata.get("name"):
            if not metadata.get("generateName"):
                raise invalid(obj, "metadata.name", "Required value: name or generateName is required")
            while not metadata.get("name") or self.store.find(kind, values.key_of(obj)):
                metadata["name"] = metadata["generateName"][:58] + self.store.new_suffix()
        if self.store.find(kind, values.key_of(obj)):
            raise ApiError(409, f'{plural or kind} "{metadata["name"]}" already exists', "AlreadyExists")
        if not metadata.get("uid") or metadata["uid"] in self.store.by_uid:
            metadata["uid"] = self.store.new_uid()
        metadata.setdefault("creationTimestamp", timestamp(self.clock()))
        if "spec" in obj:
            metadata.setdefault("generation", 1)
        set_defaults(kind, obj)
        if kind == POD and not (dumped and "priority" in obj["spec"]):
            self.admission.admit(obj, trusted=trusted, dumped=dumped, dry_run=dry_run)
            if obj["spec"].get("schedulingGates") and not values.condition(obj, "PodScheduled"):
                obj["status"].setdefault("conditions", []).append(dict(_GATED))
        elif kind == values.CLAIM and not dumped:
            admit_claim(obj, self.store)

    def _insert(self, obj: Json) -> Json:
        namespace = obj["metadata"].get("namespace")
        if namespace and not self.store.find(NAMESPACE, namespace):
            self.add({"apiVersion": "v1", "kind": NAMESPACE, "metadata": {"name": namespace}})
        return self._save(None, obj)

    def _update(self, call: Call, kind: str, old: Json, new: Json) -> Json:
        given, stored = new.get("metadata", {}), old["metadata"]
        if given.get("name") != call.name:
            raise ApiError(400, "the name of the object does not match the name on the URL")
        if (given.get("resourceVersion") or stored["resourceVersion"]) != stored["resourceVersion"]:
            raise _conflict(call, _MODIFIED)
        ignores_metadata = call.subresource == "status" and not values.is_built_in(kind)
        if (given.get("uid") or stored["uid"]) != stored["uid"] and not ignores_metadata:
            raise invalid(old, "metadata.uid", f'Invalid value: "{given["uid"]}": field is immutable')
        metadata = {k: v for k, v in given.items() if k not in _SET_BY_SERVER and v not in ([], {})}
        metadata |= {key: stored[key] for key in (*_SET_BY_SERVER, "namespace") if key in stored}
        rest, status = (
            (clone(old), new.get("status")) if call.subresource else (new, clone(old.get("status")))
        )
        if kind in _WITHOUT_STATUS_SUBRESOURCE:
            status = new.get("status")
        new = {**rest, "apiVersion": old["apiVersion"], "kind": old["kind"], "status": status}
        new["metadata"] = clone(stored) if ignores_metadata else metadata
        if status is None:
            del new["status"]
        set_defaults(kind, new)
        check_object(new)
        check_update(kind, old, new, resizable_jobs=self.resizable_jobs)
        return new if call.dry_run else self.write(new)

    def _delete(self, call: Call, obj: Json, options: Json) -> Json:
        _check_preconditions(call, obj, options.get("preconditions") or {})
        if call.dry_run or options.get("dryRun"):
            return obj
        default_policy = "Orphan" if values.kind_of(obj) == values.JOB else "Background"
        orphan = options.get("propagationPolicy", default_policy) == "Orphan"
        grace = options.get("gracePeriodSeconds")
        return self.delete(obj, None if grace is None else int(grace), orphan=orphan)

    def _bind(self, call: Call, pod: Json, binding: Json) -> None:
        given, node = binding.get("metadata", {}), dig(binding, "target", "name")
        if given.get("name") != call.name:
            raise ApiError(400, "name in URL does not match name in Binding object")
        if not node:
            raise ApiError(500, "target.name: Required value")
        _check_preconditions(call, pod, given)
        if values.is_deleting(pod):
            raise _conflict(call, f"pod {call.name} is being deleted, cannot be assigned to a host")
        if assigned := pod["spec"].get("nodeName"):
            raise _conflict(call, f'pod {call.name} is already assigned to node "{assigned}"')
        if pod["spec"].get("schedulingGates"):
            raise _conflict(call, f"pod {call.name} has non-empty .spec.schedulingGates")
        if call.dry_run:
            return
        if annotations := given.get("annotations"):
            pod = with_fields(
                pod, "metadata", annotations=pod["metadata"].get("annotations", {}) | annotations
            )
        pod = with_condition(with_fields(pod, "spec", nodeName=node), "PodScheduled", True, self.clock())
        self.store.save(pod)

    def _evict(self, call: Call, pod: Json, eviction: Json) -> None:
        if dig(eviction, "metadata", "name") != call.name:
            raise ApiError(400, "name in URL does not match name in Eviction object")
        options = eviction.get("deleteOptions") or {}
        dry_run = call.dry_run or options.get("dryRun")
        # As on the real server, the budget is spent before the preconditions are looked at.
        if (budget := self._budget_to_spend(pod)) and not dry_run:
            status = budget["status"]
            disrupted = {**status.get("disruptedPods", {}), call.name: timestamp(self.clock())}
            allowed = status["disruptionsAllowed"] - 1
            self.write(with_fields(budget, "status", disruptionsAllowed=allowed, disruptedPods=disrupted))
        _check_preconditions(call, pod, options.get("preconditions") or {})
        if not dry_run:
            why = {"reason": "EvictionByEvictionAPI", "message": "Eviction API: evicting"}
            pod = self.write(with_condition(pod, "DisruptionTarget", True, self.clock(), **why))
            self.delete(pod, options.get("gracePeriodSeconds"))

    def _budget_to_spend(self, pod: Json) -> Json | None:
        if not values.is_active(pod) or pod["status"]["phase"] == "Pending":
            return None
        budgets = [
            budget
            for budget in self.store.in_namespace(values.BUDGET, pod["metadata"]["namespace"]).values()
            if values.selects(dig(budget, "spec", "selector"), pod)
        ]
        if len(budgets) > 1:
            cause = "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support."  # noqa: E501
            raise ApiError(500, cause)
        if not budgets:
            return None
        budget, status = budgets[0], budgets[0].get("status", {})
        healthy, desired = status.get("currentHealthy", 0), status.get("desiredHealthy", 0)
        always = dig(budget, "spec", "unhealthyPodEvictionPolicy") == "AlwaysAllow"
        if not values.is_true(pod, "Ready") and (always or healthy >= desired > 0):
            return None
        if status.get("disruptionsAllowed", 0) > 0:
            return budget
        name = budget["metadata"]["name"]
        cause = f"The disruption budget {name} needs {desired} healthy pods and has {healthy} currently"
        raise ApiError(
            429,
            "Cannot evict pod as it would violate the pod's disruption budget.",
            details={"causes": [{"reason": "DisruptionBudget", "message": cause}]},
        )


def _body(call: Call) -> Any:
    """The body as it would arrive: the caller may have given structs or bytes, and keeps its own."""
    if call.body is None:
        return {}
    body = msgspec.json.decode(call.body) if isinstance(call.body, bytes) else clone(call.body)
    return body if call.method == "PATCH" else values.without_nulls(body)


def _conflict(call: Call, cause: str) -> ApiError:
    resource = "pods/binding" if call.subresource == "binding" else call.kind
    return ApiError(409, f'Operation cannot be fulfilled on {resource} "{call.name}": {cause}')


def _check_preconditions(call: Call, obj: Json, wanted: Json) -> None:
    for field, word in (("uid", "UID"), ("resourceVersion", "ResourceVersion")):
        if wanted.get(field) and wanted[field] != (found := obj["metadata"][field]):
            cause = f"{word} in precondition: {wanted[field]}, {word} in object meta: {found}"
            raise _conflict(call, f"Precondition failed: {cause}")
