"""The objects that describe a network."""

from typing import NamedTuple

from muster.framework import AnyKind, Fields, Kind, LabelSelector, Object


class Level(Fields, frozen=True):
    node_label: str = ""


class _Levels(Fields, frozen=True):
    levels: tuple[Level, ...] = ()


class TopologyObject(Object, frozen=True):
    spec: _Levels = _Levels()

    @property
    def levels(self) -> tuple[str, ...]:
        return tuple(each.node_label for each in self.spec.levels)


class _FlavorSpec(Fields, frozen=True):
    topology_name: str = ""


class Flavor(Object, frozen=True):
    spec: _FlavorSpec = _FlavorSpec()


class _Exact(Fields, frozen=True):
    name: str = ""


class _Regex(Fields, frozen=True):
    pattern: str = ""


class _Selector(Fields, frozen=True):
    exact_match: _Exact | None = None
    regex_match: _Regex | None = None
    label_match: LabelSelector | None = None


class HyperNodeMember(Fields, frozen=True):
    type: str = ""
    selector: _Selector = _Selector()


class _HyperNodeSpec(Fields, frozen=True):
    tier: int = 0
    tier_name: str = ""
    members: tuple[HyperNodeMember, ...] = ()


class HyperNode(Object, frozen=True):
    spec: _HyperNodeSpec = _HyperNodeSpec()


HYPER_NODE = Kind(
    "topology.volcano.sh/v1alpha1", "HyperNode", "hypernodes", HyperNode, namespaced=False, optional=True
)
_OWN = "muster.dev/v1alpha1"


class Kinds(NamedTuple):
    flavor: Kind[Flavor]
    # Of two objects with one name, that of the later kind counts.
    topologies: tuple[Kind[TopologyObject], ...]

    @property
    def all(self) -> tuple[AnyKind, ...]:
        return self.flavor, *self.topologies, HYPER_NODE


def kinds_of(quota_group: str) -> Kinds:
    version = _OWN if _OWN.startswith(quota_group) else f"{quota_group}/v1beta2"
    return Kinds(
        Kind(version, "ResourceFlavor", "resourceflavors", Flavor, namespaced=False),
        tuple(
            Kind(each, "Topology", "topologies", TopologyObject, namespaced=False, optional=True)
            for each in dict.fromkeys((_OWN, version))
        ),
    )
