"""The objects of `resource.k8s.io/v1`."""

from typing import Any

import msgspec

from muster.framework import Condition, Fields, Kind, NodeSelector, Object, Quantity, Taint

API_VERSION = "resource.k8s.io/v1"
# With it on a claim, the controller manager frees the devices when the last pod has gone.
FINALIZER = "resource.kubernetes.io/delete-protection"
# The annotation on a claim that a scheduler made for a pod's extended resources.
EXTENDED = "resource.kubernetes.io/extended-resource-claim"
MAX_DEVICES_PER_CLAIM = 32
MAX_PODS_PER_CLAIM = 256

Json = dict[str, Any]
# Driver, pool and name.
DeviceId = tuple[str, str, str]


class DeviceStatus(Fields, frozen=True):
    driver: str = ""
    pool: str = ""
    device: str = ""
    share_id: str | None = msgspec.field(default=None, name="shareID")
    conditions: tuple[Condition, ...] | None = None


class ClaimStatus(Fields, frozen=True):
    # These are written back, so they keep fields that are not known here.
    allocation: Json | None = None
    reserved_for: tuple[Json, ...] = ()
    # What drivers report of the allocated devices.
    devices: tuple[DeviceStatus, ...] = ()


class Claim(Object, frozen=True):
    spec: Json = {}
    status: ClaimStatus = ClaimStatus()

    @property
    def version(self) -> int:
        return int(self.metadata.resource_version)

    @property
    def protected(self) -> bool:
        return FINALIZER in self.metadata.finalizers

    @property
    def extended(self) -> bool:
        return self.metadata.annotations.get(EXTENDED) == "true"

    @property
    def consumers(self) -> list[str]:
        return [str(consumer.get("uid", "")) for consumer in self.status.reserved_for]


class TemplateSpec(Fields, frozen=True):
    spec: Json = {}


class Template(Object, frozen=True):
    spec: TemplateSpec = TemplateSpec()


class Cel(Fields, frozen=True):
    expression: str = ""


class DeviceSelector(Fields, frozen=True):
    cel: Cel | None = None


class ClassSpec(Fields, frozen=True):
    selectors: tuple[DeviceSelector, ...] = ()
    config: tuple[Json, ...] = ()
    extended_resource_name: str = ""


class DeviceClass(Object, frozen=True):
    spec: ClassSpec = ClassSpec()


class Range(Fields, frozen=True):
    min: Quantity = 0
    max: Quantity | None = None
    step: Quantity = 0


class RequestPolicy(Fields, frozen=True):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: Range = Range()


class Capacity(Fields, frozen=True):
    value: Quantity = 0
    request_policy: RequestPolicy = RequestPolicy()


class Counter(Fields, frozen=True):
    value: Quantity = 0


class SharedCounters(Fields, frozen=True):
    name: str = ""
    counters: dict[str, Counter] = {}


class Consumption(Fields, frozen=True):
    counter_set: str = ""
    counters: dict[str, Counter] = {}


class Reach(Fields, frozen=True):
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False


class DeviceSpec(Reach, frozen=True):
    name: str = ""
    # Each value is under its type: "int", "bool", "string" or "version".
    attributes: dict[str, Json] = {}
    capacity: dict[str, Capacity] = {}
    taints: tuple[Taint, ...] = ()
    consumes_counters: tuple[Consumption, ...] = ()
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    binds_to_node: bool = False
    allow_multiple_allocations: bool = False


class Pool(Fields, frozen=True):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 1


class SliceSpec(Reach, frozen=True):
    driver: str = ""
    pool: Pool = Pool()
    per_device_node_selection: bool = False
    devices: tuple[DeviceSpec, ...] = ()
    shared_counters: tuple[SharedCounters, ...] = ()


class Slice(Object, frozen=True):
    spec: SliceSpec = SliceSpec()


class RuleSelector(Fields, frozen=True):
    driver: str | None = None
    pool: str | None = None
    device: str | None = None
    # Only Kubernetes 1.34 has these.
    device_class_name: str | None = None
    selectors: tuple[DeviceSelector, ...] = ()


class RuleSpec(Fields, frozen=True):
    device_selector: RuleSelector | None = None
    taint: Taint = Taint()


class TaintRule(Object, frozen=True):
    spec: RuleSpec = RuleSpec()


CLAIM = Kind(API_VERSION, "ResourceClaim", "resourceclaims", Claim)
TEMPLATE = Kind(API_VERSION, "ResourceClaimTemplate", "resourceclaimtemplates", Template)
CLASS = Kind(API_VERSION, "DeviceClass", "deviceclasses", DeviceClass, namespaced=False)
SLICE = Kind(API_VERSION, "ResourceSlice", "resourceslices", Slice, namespaced=False)
RULES = tuple(
    Kind(
        f"resource.k8s.io/{v}",
        "DeviceTaintRule",
        "devicetaintrules",
        TaintRule,
        namespaced=False,
        optional=True,
    )
    for v in ("v1", "v1beta2", "v1alpha3")
)
