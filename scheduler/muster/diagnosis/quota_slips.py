"""Slips in the quota objects that the API server accepts. Each phrase names the object and the likely fix."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from muster.inputs.mismatch import suggestion
from muster.model.node import Node
from muster.model.quantity import format_amount
from muster_plugins.quota.devices import SUFFIX
from muster_plugins.quota.limits import InvalidSpec, read_limits
from muster_plugins.quota.objects import ClusterQueue, Cohort, LocalQueue, ResourceFlavor

_CLOSE = 0.75
_SERIAL = re.compile(r"\d+|(?<=[-.])[a-z]$")


class Quotas(NamedTuple):
    """By key."""

    flavors: Mapping[str, ResourceFlavor]
    cluster_queues: Mapping[str, ClusterQueue]
    cohorts: Mapping[str, Cohort]
    local_queues: Mapping[str, LocalQueue]


def lone_cohorts(quotas: Quotas) -> Iterator[str]:
    """A cohort needs no object, so a misspelt name makes a new one, in which nothing can be borrowed."""
    members: dict[str, list[str]] = {}
    for name, queue in quotas.cluster_queues.items():
        members.setdefault(queue.spec.cohort_name, []).append(f"ClusterQueue {name}")
    for name, cohort in quotas.cohorts.items():
        members.setdefault(cohort.spec.parent_name, []).append(f"Cohort {name}")
    members.pop("", None)
    names = sorted({*members, *quotas.cohorts})
    for name, (first, *others) in sorted(members.items()):
        if others or name in quotas.cohorts:
            continue
        # Names such as pool-1 and pool-2 differ on purpose.
        rivals = [each for each in names if _SERIAL.sub("#", each) != _SERIAL.sub("#", name)]
        for near in get_close_matches(
            name, [each for each in rivals if f"Cohort {each}" != first], 1, _CLOSE
        ):
            yield f"{first} is the only member of the cohort {name}; did you mean {near!r}?"


def idle_flavors(quotas: Quotas, nodes: Sequence[Node]) -> Iterator[str]:
    for name, flavor in sorted(quotas.flavors.items()):
        wanted = flavor.spec.node_labels
        if wanted and not _nodes_of(flavor, nodes):
            yield f"ResourceFlavor {name} matches no node: {_mismatch(wanted, nodes)}"
    for name, queue in sorted(quotas.cluster_queues.items()):
        named = {each.name for group in queue.spec.resource_groups for each in group.flavors}
        for missing in sorted(named - quotas.flavors.keys()):
            advice = suggestion(missing, quotas.flavors) or ". Create it"
            yield f"ClusterQueue {name} names the ResourceFlavor {missing}, which does not exist{advice}"


def stray_local_queues(quotas: Quotas) -> Iterator[str]:
    for key, local in sorted(quotas.local_queues.items()):
        if (target := local.spec.cluster_queue) not in quotas.cluster_queues:
            advice = suggestion(target, quotas.cluster_queues) or ". Create it, or delete the LocalQueue"
            yield f"LocalQueue {key} names the ClusterQueue {target}, which does not exist{advice}"


def excess_quota(quotas: Quotas, nodes: Sequence[Node]) -> Iterator[str]:
    shares: dict[tuple[str, str], dict[str, float]] = {}
    tenants: Iterator[tuple[str, ClusterQueue | Cohort]] = (
        (f"{kind} {name}", tenant)
        for kind, objects in (("ClusterQueue", quotas.cluster_queues), ("Cohort", quotas.cohorts))
        for name, tenant in objects.items()
    )
    for title, tenant in tenants:
        try:
            nominal = read_limits(tenant.spec).nominal
        except InvalidSpec as error:
            yield f"{title} is invalid: {error}"
            continue
        for pair, amount in nominal.items():
            shares.setdefault(pair, {})[title] = amount
    matching = {name: _nodes_of(flavor, nodes) for name, flavor in quotas.flavors.items()}
    for (flavor, resource), owners in sorted(shares.items()):
        # A flavor with no nodes is told of apart, and DRA devices are not on Node objects.
        if not matching.get(flavor) or resource.endswith(SUFFIX):
            continue
        there = sum(node.allocatable.get(resource, 0) for node in matching[flavor])
        if (total := sum(owners.values())) > there:
            first = sorted(owners.items(), key=lambda each: -each[1])[:3]
            largest = ", ".join(f"{title}: {format_amount(resource, n)}" for title, n in first if n)
            offered = {name for node in matching[flavor] for name in node.allocatable} - {resource}
            advice = not there and "/" in resource and suggestion(resource, offered)
            yield (
                f"the nominal quota of {resource} in flavor {flavor} is "
                f"{format_amount(resource, total)} ({largest}), "
                f"and its nodes have {format_amount(resource, there)}"
                f"{advice or '. Unless nodes are added on demand, lower it, or it is no guarantee'}"
            )


def _nodes_of(flavor: ResourceFlavor, nodes: Sequence[Node]) -> list[Node]:
    return [node for node in nodes if flavor.spec.node_labels.items() <= node.labels.items()]


def _mismatch(wanted: Mapping[str, str], nodes: Sequence[Node]) -> str:
    otherwise = ". Correct its nodeLabels, or label the nodes"
    for key, value in wanted.items():
        values = {node.labels[key] for node in nodes if key in node.labels}
        if not values:
            keys = {each for node in nodes for each in node.labels}
            return f"none has the label {key}{suggestion(key, keys) or otherwise}"
        if value not in values:
            return f"none has {key}={value}{suggestion(value, values) or otherwise}"
    return f"none has all of its labels{otherwise}"
