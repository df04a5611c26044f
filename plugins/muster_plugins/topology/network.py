"""Which tree a request is about."""

from collections.abc import Sequence
from difflib import get_close_matches
from itertools import chain
from typing import NamedTuple

from muster.framework import Cluster, Pod, labels
from muster_plugins.topology import hyper_nodes
from muster_plugins.topology.objects import HYPER_NODE, Kinds
from muster_plugins.topology.tree import HOSTNAME, Tree

# Any label can be named as a level, so the trees of bare labels are not kept without limit.
_KEPT_TREES = 32
_WELL_KNOWN = HOSTNAME, "topology.kubernetes.io/zone", "topology.kubernetes.io/region"


class Invalid(Exception):
    """Why a request cannot be met, however much room there is."""


class Found(NamedTuple):
    tree: Tree
    # The number of each level that was asked for.
    levels: list[int]
    warning: str = ""


class Network:
    def __init__(self, cluster: Cluster, kinds: Kinds) -> None:
        self._cluster = cluster
        self._kinds = kinds
        self._flavors = cluster.objects(kinds.flavor)
        self._hyper_nodes = cluster.objects(HYPER_NODE)
        # The levels of each Topology, by its name.
        self._levels: dict[str, tuple[str, ...]] = {}
        # By their levels. That of the HyperNodes has the key None.
        self._trees: dict[tuple[str, ...] | None, Tree] = {}
        self.described = False

    def objects_changed(self) -> None:
        stored = (self._cluster.objects(kind) for kind in self._kinds.topologies)
        self._levels = {name: each.levels for found in stored for name, each in found.items() if each.levels}
        self.described = bool(self._levels or self._hyper_nodes)
        self.nodes_changed()

    def nodes_changed(self) -> None:
        self._trees.clear()

    def trees(self) -> list[Tree]:
        """Those that objects describe."""
        keys = [*dict.fromkeys(self._levels.values()), *([None] if self._hyper_nodes else [])]
        return [self._tree(key) for key in keys]

    def find(self, names: Sequence[str], pod: Pod) -> Found:
        """The Topology of the pod's flavor, or the one that has these levels, or else the bare labels."""
        if any(name.startswith(labels.VOLCANO_TIER_NAME) for name in names):
            tree = self._tree(None)
            names = [hyper_nodes.nearest_tier(tree, name) for name in names]
            return _in(tree, names, "no HyperNode has the tier")
        warning = ""
        for flavor in dict.fromkeys(labels.flavors_in(pod.shape.annotations.get(labels.CHARGE, "")).values()):
            name = self._flavors[flavor].spec.topology_name if flavor in self._flavors else ""
            if name in self._levels:
                return _in(
                    self._tree(self._levels[name]), names, f"Topology {name} of flavor {flavor} has no level"
                )
            if name:
                warning = f"Topology {name} of flavor {flavor} does not exist"
        having = {levels: name for name, levels in self._levels.items() if set(names) <= set(levels)}
        if len(having) == 1:
            return _in(self._tree(next(iter(having))), names, "")._replace(warning=warning)
        if having and names:
            several = " and ".join(sorted(having.values())[:2])
            warning = f"Topologies {several} both have the level {names[0]}, and no flavor names one of them"
        return _in(self._tree(tuple(dict.fromkeys(names)) or (HOSTNAME,)), names, "")._replace(
            warning=warning
        )

    def check_known(self, name: str) -> None:
        """For a required label that no node has. If it is a known level, such nodes may yet be bought."""
        known = {*_WELL_KNOWN, *chain.from_iterable(self._levels.values())}
        if name not in known:
            near = "".join(
                f"; did you mean {each!r}?" for each in get_close_matches(name, sorted(known), 1, 0.8)
            )
            raise Invalid(f"no node has the label {name}, and no Topology has it as a level{near}")

    def _tree(self, key: tuple[str, ...] | None) -> Tree:
        nodes, tree = self._cluster.nodes, self._trees.pop(key, None)
        if tree is None or tree.size != nodes.size:
            tree = (
                hyper_nodes.tree_of(self._hyper_nodes, nodes) if key is None else Tree.of_labels(key, nodes)
            )
        self._trees[key] = tree
        if len(self._trees) > _KEPT_TREES + len(self._levels):
            del self._trees[next(iter(self._trees))]
        return tree


def _in(tree: Tree, names: Sequence[str], lacks: str) -> Found:
    levels = []
    for name in names:
        if (level := tree.level(name)) is None:
            raise Invalid(f"{lacks} {name}")
        levels.append(level)
    return Found(tree, levels)
