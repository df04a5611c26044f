"""The claims that the pods of a native PodGroup share. They are reserved for the group, not for each pod."""

from muster.framework import Cluster, Fields, Kind, Object, object_key
from muster_plugins.devices.api import Json

API_GROUP = "scheduling.k8s.io"


class _Claim(Fields, frozen=True):
    name: str = ""
    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


class _Spec(Fields, frozen=True):
    resource_claims: tuple[_Claim, ...] = ()


class _Status(Fields, frozen=True):
    resource_claim_statuses: tuple[_Claim, ...] = ()


class Group(Object, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()

    def shares(self, name: str, claim: str, template: str) -> bool:
        """Whether a pod's entry, which has either a claim or a template, is one of the group's."""
        return _Claim(name, None if template else claim, template or None) in self.spec.resource_claims

    def generated(self, name: str) -> str:
        """The name of the claim that was made for the entry, if there is one yet."""
        statuses = self.status.resource_claim_statuses
        return next((each.resource_claim_name or "" for each in statuses if each.name == name), "")

    @property
    def consumer(self) -> Json:
        metadata = self.metadata
        return {"apiGroup": API_GROUP, "resource": "podgroups", "name": metadata.name, "uid": metadata.uid}


GROUPS = tuple(
    Kind(f"{API_GROUP}/{version}", "PodGroup", "podgroups", Group)
    for version in ("v1beta1", "v1alpha3", "v1alpha2")
)


def find_group(cluster: Cluster, namespace: str, name: str) -> Group | None:
    key = object_key(namespace, name)
    return next(filter(None, (cluster.objects(kind).get(key) for kind in GROUPS)), None)
