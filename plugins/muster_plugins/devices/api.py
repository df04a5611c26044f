"""The objects of `resource.k8s.io/v1`."""

from typing import Any

from muster.framework import Fields, Kind, NodeSelector, Object, Quantity

API_VERSION = "resource.k8s.io/v1"
# With it on a claim, the controller manager frees the devices when the last pod has gone.
FINALIZER = "resource.kubernetes.io/delete-protection"
MAX_DEVICES_PER_CLAIM = 32
MAX_PODS_PER_CLAIM = 256

Json = dict[str, Any]
# Driver, pool and name.
DeviceId = tuple[str, str, str]


class ClaimStatus(Fields, frozen=True):
    # These are written back, so they keep fields that are not known here.
    allocation: Json | None = None
    reserved_for: tuple[Json, ...] = ()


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


class Capacity(Fields, frozen=True):
    value: Quantity = 0


class DeviceTaint(Fields, frozen=True):
    effect: str = ""


class Reach(Fields, frozen=True):
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False


class DeviceSpec(Reach, frozen=True):
    name: str = ""
    # Each value is under its type: "int", "bool", "string" or "version".
    attributes: dict[str, Json] = {}
    capacity: dict[str, Capacity] = {}
    taints: tuple[DeviceTaint, ...] = ()
    consumes_counters: tuple[Any, ...] = ()
    binding_conditions: tuple[str, ...] = ()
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


class Slice(Object, frozen=True):
    spec: SliceSpec = SliceSpec()


CLAIM = Kind(API_VERSION, "ResourceClaim", "resourceclaims", Claim)
TEMPLATE = Kind(API_VERSION, "ResourceClaimTemplate", "resourceclaimtemplates", Template)
CLASS = Kind(API_VERSION, "DeviceClass", "deviceclasses", DeviceClass, namespaced=False)
SLICE = Kind(API_VERSION, "ResourceSlice", "resourceslices", Slice, namespaced=False)
