"""The objects that image retention reads, with as few fields as will do: every install watches them."""

from datetime import datetime
from typing import Any

import msgspec

from muster.framework import (
    Condition,
    Fields,
    Kind,
    LabelSelector,
    NodeSelector,
    Object,
    OwnerReference,
    Resources,
    Toleration,
    object_key,
)

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
REVISION = "deployment.kubernetes.io/revision"


class Terse(Fields, frozen=True, omit_defaults=True):
    """A part of the status, which leaves out what is not set."""


class Reach(Terse, frozen=True):
    """What a release's pods needed to get to their nodes and to pull their images."""

    scheduler_name: str = ""
    service_account_name: str = ""
    priority_class_name: str = ""
    image_pull_secrets: tuple[str, ...] = ()
    node_selector: dict[str, str] = {}
    node_affinity: NodeSelector | None = None
    tolerations: tuple[Toleration, ...] = ()
    extended_resources: tuple[str, ...] = ()
    pod_labels: dict[str, str] = {}


class KeptImage(Terse, frozen=True):
    image: str
    digest: str = ""
    reach: Reach = msgspec.field(default=Reach(), name="placement")
    # The release mounts it as a volume. It may be data alone, of which no container can be made.
    volume: bool = False
    holder: str = ""
    # Without a default, so that a count of zero is written.
    ready_copies: int | None = None
    desired_copies: int | None = None


class Release(Terse, frozen=True):
    # "Deployment/shop" and its UID, or "Workload" for the series of all selected Workloads.
    source: str
    name: str
    revision: int
    source_uid: str = msgspec.field(default="", name="sourceUID")
    current: bool = False
    images: tuple[KeptImage, ...] = ()


class PolicySpec(Fields, frozen=True):
    selector: LabelSelector | None = None
    previous_releases: int = 2
    copies: int | None = None


class PolicyStatus(Fields, frozen=True):
    observed_generation: int = 0
    releases: tuple[Release, ...] = ()
    conditions: tuple[Condition, ...] = ()


class Policy(Object, frozen=True):
    spec: PolicySpec = PolicySpec()
    status: PolicyStatus = PolicyStatus()


class _Annotations(Fields, frozen=True):
    revision: str = msgspec.field(default="", name=REVISION)


class Identity(Fields, frozen=True):
    """Metadata with hardly any annotations, which often hold a copy of the whole object."""

    name: str = ""
    namespace: str = ""
    uid: str = ""
    generation: int = 0
    annotations: _Annotations = _Annotations()
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()

    @property
    def key(self) -> str:
        return object_key(self.namespace, self.name)

    def owned_by(self, uid: str) -> bool:
        return any(owner.uid == uid for owner in self.owner_references)


class Labels(Fields, frozen=True):
    labels: dict[str, str] = {}


class _LabelsOnly(Fields, frozen=True):
    metadata: Labels = Labels()


class _AppSpec(Fields, frozen=True):
    replicas: int = 1
    selector: LabelSelector = LabelSelector()
    template: _LabelsOnly = _LabelsOnly()


class _AppStatus(Fields, frozen=True):
    observed_generation: int = 0


class App(Fields, frozen=True):
    """A Deployment, StatefulSet or DaemonSet. Its history is read only if a policy selects it."""

    metadata: Identity = Identity()
    spec: _AppSpec = _AppSpec()
    status: _AppStatus = _AppStatus()

    @property
    def version(self) -> object:
        """Changes whenever its history may have. Under `Recreate`, a ReplicaSet comes long after the edit."""
        return self.metadata.generation, self.status.observed_generation, self.metadata.annotations.revision


class _Named(Fields, frozen=True):
    name: str = ""


class _Container(Fields, frozen=True):
    name: str = ""
    image: str = ""
    resources: Resources = Resources()


class _ImageSource(Fields, frozen=True):
    reference: str = ""


class _Volume(Fields, frozen=True):
    image: _ImageSource | None = None


class _NodeAffinity(Fields, frozen=True):
    required: NodeSelector | None = msgspec.field(default=None, name=REQUIRED)


class _Affinity(Fields, frozen=True):
    node_affinity: _NodeAffinity = _NodeAffinity()


class _TemplateSpec(Fields, frozen=True):
    scheduler_name: str = ""
    service_account_name: str = ""
    priority_class_name: str = ""
    image_pull_secrets: tuple[_Named, ...] = ()
    node_selector: dict[str, str] = {}
    affinity: _Affinity = _Affinity()
    tolerations: tuple[Toleration, ...] = ()
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    volumes: tuple[_Volume, ...] = ()


class Template(Fields, frozen=True):
    metadata: Labels = Labels()
    spec: _TemplateSpec = _TemplateSpec()


class _Templated(Fields, frozen=True):
    template: Template = Template()


class ReplicaSet(Object, frozen=True):
    spec: _Templated = _Templated()


class _RevisionData(Fields, frozen=True):
    spec: _Templated = _Templated()


class ControllerRevision(Object, frozen=True):
    revision: int = 0
    data: _RevisionData = _RevisionData()


class _WorkloadSpec(Fields, frozen=True):
    pod_sets: tuple[_Templated, ...] = ()


class Workload(Fields, frozen=True):
    metadata: Identity = Identity()
    spec: _WorkloadSpec = _WorkloadSpec()


POLICY = Kind("muster.dev/v1alpha1", "ImageRetention", "imageretentions", Policy)
WORKLOAD = Kind("muster.dev/v1alpha1", "Workload", "workloads", Workload)
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments", App)
STATEFUL_SET = Kind("apps/v1", "StatefulSet", "statefulsets", App)
DAEMON_SET = Kind("apps/v1", "DaemonSet", "daemonsets", App)
REPLICA_SET = Kind("apps/v1", "ReplicaSet", "replicasets", ReplicaSet)
CONTROLLER_REVISION = Kind("apps/v1", "ControllerRevision", "controllerrevisions", ControllerRevision)

Manifest = dict[str, Any]
