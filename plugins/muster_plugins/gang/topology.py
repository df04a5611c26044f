"""Keeping a group on nodes that share one value of a label."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from muster.framework import ONCE_CLEARED, Cluster, Mask, Option, Rejection, Topology
from muster_plugins.gang.group import Group

# Counting room costs a pass over the nodes for each kind of member. Rarer kinds are assumed to fit.
_MAX_KINDS = 16


def domain_of(group: Group) -> str | None:
    """The domain that the group is in, if any member has a place."""
    cluster, key = group.cluster, group.spec.topology.key
    if not key:
        return None
    if group.started and group.status.domain is not None:
        return group.status.domain
    for uid, pod in group.members.items():
        placement = cluster.placement(uid)
        if placement and not pod.deleting and uid not in group.evicting_pods and not group.stale(pod):
            node = cluster.nodes.get(placement.node)
            if node is not None and key in node.labels:
                return node.labels[key]
    return None


def in_one_domain(
    cluster: Cluster, topology: Topology, domain: str | None, option: Option, group: Group | None
) -> Iterator[Option]:
    """The option in its domain; or with none yet, in each that may have room for it, the tightest first."""
    label = cluster.nodes.label(topology.key)
    elsewhere = Rejection(f"node(s) were outside the group's {topology.key} domain")
    if ONCE_CLEARED in option.notes and (domain is None or topology.preferred):
        # The search for victims chooses the domain.
        yield option
        return
    if domain is not None:
        codes = [label.code_of[domain]] if domain in label.code_of else []
    else:
        codes = _ranked(cluster, topology, option, group)
    for code in codes:
        yield confined(option, label.codes.values == code, elsewhere)
    if topology.preferred:
        yield option
    elif not codes:
        lacking = Rejection(f"node(s) didn't have the label {topology.key}")
        yield confined(option, cluster.nodes.mask(), lacking if domain is None else elsewhere)


def confined(option: Option, nodes: Mask, elsewhere: Rejection) -> Option:
    return option._replace(members=tuple(member.within(nodes, elsewhere) for member in option.members))


def _ranked(cluster: Cluster, topology: Topology, option: Option, group: Group | None) -> list[int]:
    nodes = cluster.nodes
    codes = nodes.label(topology.key).codes.values
    rows = np.flatnonzero((codes >= 0) & nodes.usable)
    if not len(rows):
        return []
    codes = codes[rows]
    examples = {id(member.pod.shape.spec): member.pod for member in option.members}
    kinds = Counter(id(member.pod.shape.spec) for member in option.members).most_common(_MAX_KINDS)
    rooms = [np.bincount(codes, cluster.copies(examples[kind])[rows]) for kind, _ in kinds]
    # At most how many of the members each domain can take.
    takes = np.full(len(rooms[0]), float(len(option.members)))
    for room, (_, count) in zip(rooms, kinds, strict=True):
        takes -= np.maximum(count - room, 0)
    # A basic group's size is unknown, so it needs room to grow.
    slack = -rooms[0] if group and group.basic else rooms[0]
    held = np.zeros(len(takes), np.bool_)
    if group and group.placeholders:
        held[codes[nodes.mask(*(piece.node for piece in group.placeholders))[rows]]] = True
    domains = np.unique(codes)
    domains = domains[np.lexsort((slack[domains], ~held[domains], -takes[domains]))]
    fitting: list[int] = domains[takes[domains] >= option.need].tolist()
    # With room nowhere, the closest miss is still tried, so that the filters say what is lacking.
    return fitting or ([] if topology.preferred else [int(domains[0])])
