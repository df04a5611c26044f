"""The topology that a gang asks for: as a whole, for a role, or for the pods that are annotated alike."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from muster.framework import (
    Member,
    Pod,
    PodGroupSpec,
    RankedPod,
    Topology,
    TopologyAssignment,
    TopologyRequest,
    Unit,
    admitted_in,
    pod_set_of,
    rank_of,
)
from muster_plugins.gang.composite import TreeNeeds
from muster_plugins.gang.dialects.topology import GROUP_NAME, NONE, asked_in
from muster_plugins.gang.group import Group
from muster_plugins.gang.needs import Needs

Requests = tuple[TopologyRequest, ...]


def requests_of(
    key: str, spec: PodGroupSpec, needs: Needs, pod: Pod, asked_by: Callable[[Pod], Topology]
) -> Requests:
    """`asked_by` reads a pod's annotations."""
    known: tuple[str, Needs, PodGroupSpec, Requests] | None = pod.shape.derived.get(requests_of)
    if known is None or known[:3] != (key, needs, spec):
        known = pod.shape.derived[requests_of] = (
            key,
            needs,
            spec,
            _requests(key, spec, needs, pod, asked_by(pod)),
        )
    return known[3]


def _requests(key: str, spec: PodGroupSpec, needs: Needs, pod: Pod, own: Topology) -> Requests:
    requests = []
    if isinstance(needs, TreeNeeds):
        for branch in needs.path(pod):
            if branch.topology != NONE:
                name = f"{key}/{branch.key}" if branch.key else key
                requests.append(
                    TopologyRequest(name, branch.topology, branch.least if branch.declared else 0)
                )
    elif spec.topology != NONE:
        late = sum(role.sub_group_size for role in spec.roles if not role.min_count)
        pods = needs.least + late * (spec.min_count == 1) if spec.scheduling_policy.gang else 0
        requests.append(TopologyRequest(key, spec.topology, pods))
    roles = {role.name: role for role in spec.roles if role.topology != NONE}
    for each in needs.keys(pod) if roles else ():
        if role := roles.get(each.partition("/")[0]):
            pods = role.sub_group_size or role.min_count or 1
            return *requests, TopologyRequest(f"{key}/{each}", role.topology, pods)
    if own not in (NONE, spec.topology):
        requests += annotated(pod_set_of(pod.shape), pod, own)
    return tuple(requests)


def annotated(pod_set: str, pod: Pod, own: Topology) -> Requests:
    """Pod sets with one group name share a domain. Each has its own slices."""
    if not (own.key and (name := pod.shape.annotations.get(GROUP_NAME))):
        return (TopologyRequest(f"set/{pod_set}/{own}", own),)
    shared = TopologyRequest(f"sets/{name}/{own.key}", Topology(own.required, own.preferred))
    return (shared, *annotated(pod_set, pod, Topology(slices=own.slices))) if own.slices else (shared,)


def ranked(
    group: Group, unit: Unit, members: Sequence[Member], asked_by: Callable[[Pod], Topology]
) -> list[RankedPod]:
    """The members and their placed siblings. Empty if no member asks for anything."""

    def requests(pod: Pod) -> Requests:
        return requests_of(group.key, group.spec, group.needs, pod, asked_by)

    pods = {member.pod.uid: member.pod for member in members}
    if not any(map(requests, pods.values())):
        return []
    siblings = [] if unit.afresh else [each for each in placed(group) if each[0].uid not in pods]
    everyone = [*((pod, "") for pod in pods.values()), *siblings]
    domain = (unit.admission and unit.admission.domain) or None
    if group.started and not unit.afresh:
        domain = group.status.domain

    found = [RankedPod(pod, requests(pod), *rank_of(pod.shape), node) for pod, node in everyone]
    return [each._replace(requests=admitted_in(domain, each.requests)) for each in found] if domain else found


def placed(group: Group) -> Iterator[tuple[Pod, str]]:
    """The members that have a node and are to keep it."""
    for uid, pod in group.members.items():
        placement = group.cluster.placement(uid)
        if placement and not pod.deleting and uid not in group.evicting_pods and not group.stale(pod):
            yield pod, placement.node


def domain_of(group: Group) -> str | None:
    """The value of its topology label, if any member has a place."""
    key = group.spec.topology.key
    nodes = (group.cluster.nodes.get(node) for _, node in placed(group)) if key else ()
    return next((node.labels[key] for node in nodes if node and key in node.labels), None)


def assignment(group: Group) -> TopologyAssignment | None:
    """For the status: the domains that its members are in, if it or any of them has asked for some."""
    spec, cluster = group.spec, group.cluster
    children = spec.composite.composites + spec.composite.groups if spec.composite else ()
    asked = (spec.topology, *(role.topology for role in spec.roles), *(each.topology for each in children))
    own = (asked_in(pod.shape.annotations, kueue=True, volcano=True) for pod in group.members.values())
    if (topology := next((each for each in chain(asked, own) if each != NONE), None)) is None:
        return None
    return cluster.domains(
        topology, [each for pod, _ in placed(group) if (each := cluster.placement(pod.uid))]
    )
