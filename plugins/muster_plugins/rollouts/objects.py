"""Deployments, ReplicaSets and StatefulSets, with as few fields as will do: every install watches them."""

import math
from datetime import datetime

import msgspec

from muster.framework import Fields, Kind, OwnerReference, labels, object_key

LWS_REVISION = "leaderworkerset.sigs.k8s.io/template-revision-hash"


class _Annotations(Fields, frozen=True):
    revision: str = msgspec.field(default="", name="deployment.kubernetes.io/revision")


class _Metadata(Fields, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    generation: int = 0
    deletion_timestamp: datetime | None = None
    annotations: _Annotations = _Annotations()
    owner_references: tuple[OwnerReference, ...] = ()

    @property
    def key(self) -> str:
        return object_key(self.namespace, self.name)


class _RollingUpdate(Fields, frozen=True):
    max_surge: int | str = "25%"


class _Strategy(Fields, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: _RollingUpdate = _RollingUpdate()


class _DeploymentSpec(Fields, frozen=True):
    replicas: int = 1
    paused: bool = False
    strategy: _Strategy = _Strategy()


class Deployment(Fields, frozen=True):
    metadata: _Metadata = _Metadata()
    spec: _DeploymentSpec = _DeploymentSpec()

    @property
    def replicas(self) -> int:
        return 0 if self.metadata.deletion_timestamp else self.spec.replicas

    @property
    def surge(self) -> int:
        strategy = self.spec.strategy
        most = strategy.rolling_update.max_surge if strategy.type == "RollingUpdate" else 0
        if isinstance(most, int):
            return most
        return math.ceil(self.replicas * (labels.positive(most.removesuffix("%")) or 0) / 100)


class _ReplicaSetSpec(Fields, frozen=True):
    replicas: int = 1


class _ReplicaSetStatus(Fields, frozen=True):
    available_replicas: int = 0


class ReplicaSet(Fields, frozen=True):
    metadata: _Metadata = _Metadata()
    spec: _ReplicaSetSpec = _ReplicaSetSpec()
    status: _ReplicaSetStatus = _ReplicaSetStatus()

    @property
    def revision(self) -> int:
        """A rollback gives an earlier ReplicaSet the next number."""
        return labels.positive(self.metadata.annotations.revision) or 0

    @property
    def deployment(self) -> str:
        """The UID, or nothing."""
        owners = self.metadata.owner_references
        return next((each.uid for each in owners if each.controller and each.kind == "Deployment"), "")


class _Labels(Fields, frozen=True):
    lws_revision: str = msgspec.field(default="", name=LWS_REVISION)


class _TemplateMetadata(Fields, frozen=True):
    labels: _Labels = _Labels()


class _Template(Fields, frozen=True):
    metadata: _TemplateMetadata = _TemplateMetadata()


class _Ordinals(Fields, frozen=True):
    start: int = 0


class _StatefulSetSpec(Fields, frozen=True):
    replicas: int = 1
    ordinals: _Ordinals = _Ordinals()
    template: _Template = _Template()


class _StatefulSetStatus(Fields, frozen=True):
    observed_generation: int = 0
    current_revision: str = ""
    update_revision: str = ""


class StatefulSet(Fields, frozen=True):
    metadata: _Metadata = _Metadata()
    spec: _StatefulSetSpec = _StatefulSetSpec()
    status: _StatefulSetStatus = _StatefulSetStatus()

    def has_ordinal(self, text: str) -> bool:
        index = (labels.positive(text) or 0) - self.spec.ordinals.start
        return not self.metadata.deletion_timestamp and 0 <= index < self.spec.replicas


DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments", Deployment)
REPLICA_SET = Kind("apps/v1", "ReplicaSet", "replicasets", ReplicaSet, optional=True)
STATEFUL_SET = Kind("apps/v1", "StatefulSet", "statefulsets", StatefulSet)
