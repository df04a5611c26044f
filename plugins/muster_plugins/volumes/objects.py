"""The storage API, reduced to what placement reads."""

from typing import Any

from muster.framework import (
    Fields,
    Kind,
    LabelSelector,
    NodeSelector,
    Object,
    Quantity,
    Requirement,
    Selector,
    to_amount,
)

SELECTED_NODE = "volume.kubernetes.io/selected-node"
_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_OLD_CLASS = "volume.beta.kubernetes.io/storage-class"
_DEFAULT_CLASS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)

# A driver, and its own name for a volume.
Handle = tuple[str, str]
# Selectors of which one must match a node's labels. None means any node.
Reach = tuple[Selector, ...] | None

# Old volume types that a CSI driver now serves: the field, the driver, and where the volume's name is.
IN_TREE = (
    ("aws_elastic_block_store", "ebs.csi.aws.com", "volumeID"),
    ("gce_persistent_disk", "pd.csi.storage.gke.io", "pdName"),
    ("azure_disk", "disk.csi.azure.com", "diskURI"),
)
_IN_TREE_PROVISIONERS = {
    "kubernetes.io/aws-ebs": "ebs.csi.aws.com",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
}


def in_tree_handle(source: object) -> Handle | None:
    for field, driver, key in IN_TREE:
        if disk := getattr(source, field):
            return driver, str(disk.get(key))
    return None


class _Phase(Fields, frozen=True):
    phase: str = ""


class _Requests(Fields, frozen=True):
    requests: dict[str, Quantity] = {}


class _ClaimSpec(Fields, frozen=True):
    access_modes: frozenset[str] = frozenset()
    resources: _Requests = _Requests()
    selector: LabelSelector | None = None
    # None only until admission has given it the default class.
    storage_class_name: str | None = None
    volume_attributes_class_name: str = ""
    volume_mode: str = "Filesystem"
    volume_name: str = ""


class Claim(Object, frozen=True):
    spec: _ClaimSpec = _ClaimSpec()
    status: _Phase = _Phase()

    @property
    def bound(self) -> bool:
        return bool(self.spec.volume_name) and _BIND_COMPLETED in self.metadata.annotations

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(_OLD_CLASS, self.spec.storage_class_name or "")

    @property
    def size(self) -> int:
        return to_amount("storage", self.spec.resources.requests.get("storage", 0))

    @property
    def selected_node(self) -> str | None:
        return self.metadata.annotations.get(SELECTED_NODE)

    @property
    def spans_nodes(self) -> bool:
        return not self.spec.access_modes.isdisjoint(("ReadWriteMany", "ReadOnlyMany"))


class _ClaimRef(Fields, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class _Csi(Fields, frozen=True):
    driver: str = ""
    volume_handle: str = ""


class _Affinity(Fields, frozen=True):
    required: NodeSelector | None = None


class _VolumeSpec(Fields, frozen=True):
    access_modes: frozenset[str] = frozenset()
    capacity: dict[str, Quantity] = {}
    claim_ref: _ClaimRef | None = None
    node_affinity: _Affinity = _Affinity()
    storage_class_name: str = ""
    volume_attributes_class_name: str = ""
    volume_mode: str = "Filesystem"
    csi: _Csi | None = None
    aws_elastic_block_store: dict[str, Any] | None = None
    gce_persistent_disk: dict[str, Any] | None = None
    azure_disk: dict[str, Any] | None = None


class PersistentVolume(Object, frozen=True):
    spec: _VolumeSpec = _VolumeSpec()
    status: _Phase = _Phase()

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(_OLD_CLASS, self.spec.storage_class_name)

    @property
    def size(self) -> int:
        return to_amount("storage", self.spec.capacity.get("storage", 0))

    @property
    def handle(self) -> Handle | None:
        csi = self.spec.csi
        return (csi.driver, csi.volume_handle) if csi else in_tree_handle(self.spec)

    @property
    def reach(self) -> Reach:
        """Kubernetes matches a volume's affinity against labels alone, and ignores `matchFields`."""
        required = self.spec.node_affinity.required
        if required is None:
            return None
        return tuple(Selector(term.match_expressions) for term in required.node_selector_terms if term.usable)

    def points_at(self, claim: Claim) -> bool:
        ref, theirs = self.spec.claim_ref, claim.metadata
        return (
            ref is not None
            and (ref.namespace, ref.name) == (theirs.namespace, theirs.name)
            and ref.uid in ("", theirs.uid)
        )


class _TopologyLabel(Fields, frozen=True):
    key: str = ""
    values: tuple[str, ...] = ()


class _Topology(Fields, frozen=True):
    match_label_expressions: tuple[_TopologyLabel, ...] = ()


class StorageClass(Object, frozen=True):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[_Topology, ...] = ()

    @property
    def waits_for_pod(self) -> bool:
        return self.volume_binding_mode == "WaitForFirstConsumer"

    @property
    def is_default(self) -> bool:
        return any(self.metadata.annotations.get(key) == "true" for key in _DEFAULT_CLASS)

    @property
    def driver(self) -> str:
        return _IN_TREE_PROVISIONERS.get(self.provisioner, self.provisioner)

    @property
    def reach(self) -> Reach:
        """Where it can make a volume."""
        if self.provisioner in ("", "kubernetes.io/no-provisioner"):
            return ()
        if not self.allowed_topologies:
            return None
        terms = (term.match_label_expressions for term in self.allowed_topologies)
        return tuple(
            Selector(tuple(Requirement(each.key, "In", each.values) for each in term))
            for term in terms
            if term
        )


class _Allocatable(Fields, frozen=True):
    count: int | None = None


class _NodeDriver(Fields, frozen=True):
    name: str = ""
    allocatable: _Allocatable = _Allocatable()


class _CsiNodeSpec(Fields, frozen=True):
    drivers: tuple[_NodeDriver, ...] | None = None


class CsiNode(Object, frozen=True):
    spec: _CsiNodeSpec = _CsiNodeSpec()

    @property
    def limits(self) -> dict[str, int]:
        counts = ((driver.name, driver.allocatable.count) for driver in self.spec.drivers or ())
        return {name: count for name, count in counts if count is not None}


class _DriverSpec(Fields, frozen=True):
    storage_capacity: bool = False


class CsiDriver(Object, frozen=True):
    spec: _DriverSpec = _DriverSpec()


class Capacity(Object, frozen=True):
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None

    @property
    def largest(self) -> int:
        """The largest volume that can be made, or -1 if that is not known."""
        limit = self.capacity if self.maximum_volume_size is None else self.maximum_volume_size
        return -1 if limit is None else to_amount("storage", limit)


class _AttachmentSource(Fields, frozen=True):
    persistent_volume_name: str = ""


class _AttachmentSpec(Fields, frozen=True):
    node_name: str = ""
    source: _AttachmentSource = _AttachmentSource()


class Attachment(Object, frozen=True):
    spec: _AttachmentSpec = _AttachmentSpec()


_STORAGE = "storage.k8s.io/v1"
CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims", Claim)
VOLUME = Kind("v1", "PersistentVolume", "persistentvolumes", PersistentVolume, namespaced=False)
CLASS = Kind(_STORAGE, "StorageClass", "storageclasses", StorageClass, namespaced=False)
CSI_NODE = Kind(_STORAGE, "CSINode", "csinodes", CsiNode, namespaced=False)
CSI_DRIVER = Kind(_STORAGE, "CSIDriver", "csidrivers", CsiDriver, namespaced=False)
CAPACITY = Kind(_STORAGE, "CSIStorageCapacity", "csistoragecapacities", Capacity)
ATTACHMENT = Kind(_STORAGE, "VolumeAttachment", "volumeattachments", Attachment, namespaced=False)
KINDS = CLAIM, VOLUME, CLASS, CSI_NODE, CSI_DRIVER, CAPACITY, ATTACHMENT
