"""Checks the objects in users' files, so that a mistake is reported with its place."""

import unicodedata
from typing import Annotated, Any

import msgspec

from muster.inputs import Document
from muster.model.node import Image, Taint
from muster.model.objects import AnyKind, Condition, Fields, Metadata, Object
from muster.model.pod_spec import PodSpec, Resources
from muster.model.quantity import Quantity, QuantityError, thousandths
from muster.model.resource_quota import ResourceQuota
from muster.model.selectors import LabelSelector
from muster.offline import values
from muster.offline.quantities import quantities
from muster.offline.values import Json, dig

MAX_OBJECT_BYTES = 3 << 20
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]
_Share = _Count | Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,3}%$")]
_Indexes = Annotated[str, msgspec.Meta(pattern=r"^([0-9]{1,6}(-[0-9]{1,6})?(,|$))*$")]


class _Metadata(Metadata, frozen=True):
    generate_name: str = ""
    deletion_grace_period_seconds: int = 0


class _Spec(PodSpec, frozen=True):
    node_name: str = ""
    runtime_class_name: str = ""


class _Status(Fields, frozen=True):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()
    capacity: dict[str, Quantity] = {}
    allocatable: dict[str, Quantity] = {}
    images: tuple[Image, ...] = ()
    resource_claim_statuses: tuple[dict[str, str], ...] = ()
    succeeded: _Count = 0
    failed: _Count = 0
    expected_pods: _Count = 0
    completed_indexes: _Indexes = ""
    failed_indexes: _Indexes = ""


class _Any(Fields, frozen=True):
    metadata: _Metadata = _Metadata()
    spec: Json = {}
    status: Json = {}


class _Pod(Fields, frozen=True):
    spec: _Spec
    metadata: Metadata = Metadata()
    status: _Status = _Status()


class _StorageSpec(Fields, frozen=True):
    storage_class_name: str = ""
    volume_name: str = ""
    access_modes: tuple[str, ...] = ()
    selector: LabelSelector | None = None
    resources: Resources = Resources()
    claim_ref: dict[str, str] = {}


class _Storage(Object, frozen=True):
    spec: _StorageSpec = _StorageSpec()


class _ExitCodes(Fields, frozen=True):
    values: tuple[int, ...] = ()


class _FailureRule(Fields, frozen=True):
    on_exit_codes: _ExitCodes | None = None
    on_pod_conditions: tuple[Condition, ...] = ()


class _OwnerSpec(Fields, frozen=True):
    template: _Pod
    replicas: _Count = 1
    parallelism: _Count = 1
    completions: _Count = 1
    backoff_limit: _Count = 6
    backoff_limit_per_index: _Count = 0
    max_failed_indexes: _Count = 0
    suspend: bool = False
    selector: LabelSelector | None = None
    ordinals: dict[str, _Count] = {}
    volume_claim_templates: tuple[_Storage, ...] = ()
    pod_failure_policy: dict[str, tuple[_FailureRule, ...]] = {}


class _Owner(Fields, frozen=True):
    spec: _OwnerSpec
    status: _Status = _Status()


class _Limit(Fields, frozen=True):
    min: dict[str, Quantity] = {}
    max: dict[str, Quantity] = {}
    default: dict[str, Quantity] = {}
    default_request: dict[str, Quantity] = {}
    max_limit_request_ratio: dict[str, Quantity] = {}


class _OtherSpec(Fields, frozen=True):
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    selector: LabelSelector | None = None
    min_available: _Share = 0
    max_unavailable: _Share = 0
    limits: tuple[_Limit, ...] = ()


class _Other(Fields, frozen=True):
    spec: _OtherSpec = _OtherSpec()
    status: _Status = _Status()
    value: int = 0
    global_default: bool = False
    provisioner: str = ""
    scheduling: PodSpec | None = None


# What the stand-ins read. Plugins' kinds are checked against the plugins' own types too.
SCHEMAS: dict[str, Any] = {
    values.POD: _Pod,
    values.CLAIM: _Storage,
    values.VOLUME: _Storage,
    **dict.fromkeys(values.POD_OWNERS, _Owner),
    **dict.fromkeys((values.NODE, values.BUDGET, *values.ADMISSION_KINDS), _Other),
    values.RESOURCE_QUOTA: ResourceQuota,
    **dict.fromkeys((values.DEVICE_CLAIM, values.DEVICE_CLAIM_TEMPLATE), _Any),
}


def checked(document: Document, watched: AnyKind | None) -> Document:
    """A copy that may be changed, with no nulls and no managed fields. Raises InputError."""
    obj = document.value
    if isinstance(obj.get("metadata"), dict):
        obj = values.with_fields(obj, "metadata", managedFields=None)
    try:
        if len(msgspec.json.encode(obj)) > MAX_OBJECT_BYTES:
            raise document.error(f"this object is larger than the API server's {MAX_OBJECT_BYTES >> 20} MiB")
    except UnicodeEncodeError:
        raise document.error("this object has text that is not valid Unicode") from None
    document = document.part(values.without_nulls(obj))
    kind = values.kind_of(obj)
    for holder, path in quantities(kind, document.value):
        value = holder[path[-1]]
        try:
            thousandths(value if type(value) in (str, int, float) else str(value))
        except QuantityError as error:
            raise document.error(str(error), *path) from None
    metadata = document.convert(_Any).metadata
    if not (metadata.name or metadata.generate_name):
        raise document.error(f"this {obj['kind']} has no name", "metadata", "name")
    for field in ("name", "namespace"):
        if "/" in getattr(metadata, field):
            raise document.error("must not contain a slash", "metadata", field)
    if kind in SCHEMAS:
        document.convert(SCHEMAS[kind])
    if watched and kind not in (values.POD, values.NODE):
        document.convert(watched.type)
    for path, spec in pod_specs(document.value):
        if not spec.get("containers"):
            raise document.error("a pod needs at least one container", *path, "containers")
    return document


def refuse_misspelt_kind(document: Document, known: list[str]) -> None:
    """Skipping `kind: pod` as a kind that muster does not read would lose the pod."""
    group = values.kind_of({**document.value, "kind": ""}).removeprefix(".")
    written = "".join(filter(str.isalnum, unicodedata.normalize("NFKC", document.value["kind"]))).lower()
    for name, _, its_group in (kind.partition(".") for kind in known):
        if written not in (name.lower(), f"{name.lower()}s"):
            continue
        if its_group == group:
            raise document.error(f"unknown kind; did you mean {name!r}?", "kind")
        if values.is_built_in(f"{name}.{group}") and f"{name}.{its_group}" in SCHEMAS:
            raise document.error(f"a {name} is in the API group {its_group or 'core (v1)'}", "apiVersion")


def pod_specs(obj: Json) -> list[tuple[tuple[str, ...], Json]]:
    kind = values.kind_of(obj)
    if kind in values.POD_OWNERS:
        return [(("spec", "template", "spec"), obj["spec"]["template"]["spec"])]
    return [(("spec",), obj["spec"])] if kind == values.POD else []


def pods_wanted(obj: Json) -> int:
    """How many pods this object stands for."""
    kind, spec = values.kind_of(obj), obj.get("spec", {})
    if kind == values.JOB:
        return int(min(spec.get("parallelism", 1), spec.get("completions", 2**31)))
    if kind in values.POD_OWNERS:
        return int(spec.get("replicas", 1))
    if kind == "Workload.muster.dev":
        counts = [dig(pod_set, "count") for pod_set in spec.get("podSets", ())]
        return sum(count for count in counts if isinstance(count, int))
    return int(kind == values.POD)
