"""Why a unit waits, worked out by the scheduler's own code on a copy of the cluster."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from muster.core.engine import Engine
from muster.core.planning.findings import Findings
from muster.core.runtime.faults import PluginFault
from muster.core.state.plugin_set import Slot
from muster.diagnosis.quota_tree import quota_tree
from muster.framework import Failure, Node, NodeChanged, PlacementChanged, Plan, Pod, Unit, format_amount

Json = dict[str, Any]

_RESOURCES = "resources"
_WAKES = {
    _RESOURCES: "a pod ends or shrinks, or a node is added or grows, so that there is room",
    "cordon": "a node is uncordoned or added",
    "taints": "a node loses its taint, an untainted one is added, or the pod gains a toleration",
    "node-affinity": "a node that matches is added or labelled",
    "host-ports": "a pod that holds the port ends, or a node is added",
    "pod-affinity": "a pod that it selects or is repelled by comes, goes or is relabelled; or nodes change",
    "topology-spread": "a pod that the constraint counts comes or goes, or the domains change",
    "volumes": "its claims, the volumes or the storage classes change, or a node is added",
    "devices": "its claims change, or a device is freed or published",
    "network-topology": "a Topology or a node's labels change, or a sibling leaves",
    "quota": "the queue, or what the job asks of it, is changed",
}
# These say more than the name of the plugin that refused.
_WAKES_BY_REASON = {
    "WaitingForQuota": "work that uses the quota ends, or the quota is raised",
    "UserLimitReached": "other work of this user ends, or the limit is raised",
    "BudgetSpent": "old usage leaves the budget's period, or the budget is raised",
}
_TOPICS: Mapping[object, str] = {NodeChanged: "a node", PlacementChanged: "a placed pod"}


def analyse(engine: Engine, unit: Unit) -> Json:
    """Those keys that apply, of: why, fits, rules, shortfall, nearestMiss, position, quota, wakesOn."""
    if unit.waits is not None:
        return {"reason": unit.waits.reason, "why": unit.waits.message}
    line = engine.cluster.waiting(unit.standing.lane)
    report = _quota(engine, unit)
    if unit.standing.lane or not unit.standing.queue:
        report |= {"position": line.index(unit) + 1, "waiting": len(line)}
    findings = Findings()
    try:
        found = engine.planner.find(unit, None, findings)
    except PluginFault as fault:
        return {**report, "why": str(fault)}
    if found is not None:
        return {**report, "fits": sorted({placement.node for placement in found.plan.placements})}
    failure = engine.planner.failure(findings)
    counts: dict[tuple[str, str], int] = {}
    for (plugin, rejection), nodes in failure.refusals.items():
        counts[plugin, rejection.message] = counts.get((plugin, rejection.message), 0) + nodes
    slots = sorted({ask.slot for ask in findings.blockers}, key=engine.plugins.slots.index)
    refusing = {plugin for plugin, _ in (*failure.refusals, *failure.unadmitted)}
    by_reason = {plugin: _WAKES_BY_REASON.get(each.reason) for plugin, each in failure.unadmitted}
    return {
        **report,
        "reason": failure.reason,
        "why": failure.message,
        "rules": [
            {"rule": rule or "admission", "nodes": n, "message": text} for (rule, text), n in counts.items()
        ],
        **_shortfall(engine, unit, failure),
        "wakesOn": [by_reason.get(slot.name) or _wakes(slot) for slot in slots if slot.name in refusing]
        or ["a node is added"],
    }


def _quota(engine: Engine, unit: Unit) -> Json:
    tenants = quota_tree(engine, unit.pods[0].namespace) if unit.standing.lane else []
    for tenant in tenants:
        tenants += tenant["children"]
        if (tenant["kind"], tenant["name"]) == ("ClusterQueue", unit.standing.lane):
            return {"queue": tenant["name"], "quota": tenant["resources"]}
    return {}


def _shortfall(engine: Engine, unit: Unit, failure: Failure) -> Json:
    pod, cluster = failure.pod, engine.cluster
    if pod is None or not cluster.nodes.usable.any():
        return {}
    # The member that is stuck must be judged beside those that do fit.
    partial = cluster.place(replace(unit, need=failure.fitted)) if failure.fitted > 0 else None
    with cluster.what_if() as what_if:
        for placement in partial.placements if isinstance(partial, Plan) else ():
            what_if.add(placement)
        broken = _broken_rules(engine, pod)
        lacking = {node.name: _lacking(engine, pod, node) for node in cluster.nodes if node.name in broken}
    requests = pod.shape.requests

    def distance(name: str) -> tuple[int, float, str]:
        # A node that could not hold the pod even when empty is as far off as one that a rule bars.
        node = cluster.nodes.get(name)
        too_small = any(node and n > node.allocatable.get(resource, 0) for resource, n in requests.items())
        return (
            len(broken[name]) + too_small,
            sum(n / requests.get(resource, 1) for resource, n in lacking[name].items()),
            name,
        )

    nearest = min(broken, key=distance)
    faults = [f"is short of {_amounts(lacking[nearest])}"] if lacking[nearest] else []
    faults += [f"fails {', '.join(broken[nearest])}"] if broken[nearest] else []
    report: Json = {"nearestMiss": f"{nearest} {' and '.join(faults)}"} if faults else {}
    missing = failure.need - max(failure.fitted, 0)
    suitable = [node for node in cluster.nodes if broken.get(node.name) == []]
    needed = _nodes_needed(pod, missing, suitable) if any(lacking[node.name] for node in suitable) else ""
    fitted = f"{failure.fitted} of {failure.need} members fit" if failure.need > 1 else ""
    if fitted or needed:
        report["shortfall"] = "; ".join(filter(None, (fitted, needed)))
    return report


def _broken_rules(engine: Engine, pod: Pod) -> dict[str, list[str]]:
    """For each node of the pool, the filters beside resources that refuse it."""
    nodes = engine.cache.nodes
    by_row: dict[int, list[str]] = {row: [] for row in np.flatnonzero(nodes.usable).tolist()}
    for ask in engine.plugins.profile(pod.shape).filters:
        passing = engine.verdicts.passing(ask)
        if passing is not None and ask.slot.name != _RESOURCES:
            for row in np.flatnonzero(nodes.usable & ~passing).tolist():
                by_row[row].append(ask.slot.name)
    return {node.name: rules for row, rules in by_row.items() if (node := nodes.at(row))}


def _lacking(engine: Engine, pod: Pod, node: Node) -> dict[str, int]:
    placements = engine.cluster.placements(node.name)
    wanted = {"pods": 1 + len(placements)} | {
        resource: amount + sum(each.pod.shape.requests.get(resource, 0) for each in placements)
        for resource, amount in pod.shape.requests.items()
    }
    return {
        name: n - node.allocatable.get(name, 0)
        for name, n in wanted.items()
        if n > node.allocatable.get(name, 0)
    }


def _nodes_needed(pod: Pod, missing: int, suitable: list[Node]) -> str:
    """Counted in the kind of node that would take most such pods, or else in nodes of the pod's own size."""
    requests = pod.shape.requests

    def takes(node: Node) -> int:
        return min(node.allocatable.get(name, 0) // n for name, n in {**requests, "pods": 1}.items())

    best = max(suitable, key=takes)
    count = math.ceil(missing / max(takes(best), 1))
    size = {name: best.allocatable[name] for name in requests} if takes(best) else requests
    return f"{count} more node{'s' * (count > 1)}{f' with {_amounts(size)}' if size else ''} needed"


def _amounts(amounts: Mapping[str, int]) -> str:
    # Extended resources, such as GPUs, are what people look for first.
    names = sorted(amounts, key=lambda name: "/" not in name)
    return ", ".join(f"{format_amount(name, amounts[name])} {name}" for name in names)


def _wakes(slot: Slot) -> str:
    if slot.name in _WAKES:
        return _WAKES[slot.name]
    things = sorted(
        _TOPICS.get(topic) or f"one of the {topic}"
        for topic in slot.wakes_on
        if topic in _TOPICS or not isinstance(topic, type)
    )
    return f"{' or '.join(things) or 'the cluster'} changes in a way that matters to the plugin {slot.name}"
