"""Volcano's HyperNodes as a tree with a level for each tier."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from muster.framework import Nodes, labels
from muster_plugins.topology.objects import HyperNode, HyperNodeMember
from muster_plugins.topology.tree import HOSTNAME, Tree

_MAX_TIERS = 16


def tree_of(objects: Mapping[str, HyperNode], nodes: Nodes) -> Tree:
    """What several HyperNodes claim belongs to the one of the lowest tier, and then of the first name."""
    ordered = sorted(objects.values(), key=lambda each: (each.spec.tier, each.metadata.name))
    tiers = sorted({each.spec.tier for each in ordered})[:_MAX_TIERS]
    of_node: dict[str, HyperNode] = {}
    parents: dict[str, HyperNode] = {}
    for parent in ordered:
        for member in parent.spec.members:
            if member.type == "Node":
                for name in _nodes(member, nodes):
                    of_node.setdefault(name, parent)
            elif (exact := member.selector.exact_match) and exact.name in objects:
                # Tiers must rise, which also rules out a circle.
                rises = objects[exact.name].spec.tier < parent.spec.tier
                if rises:
                    parents.setdefault(exact.name, parent)
    paths = {}
    for name, first in of_node.items():
        # Where a branch skips a tier, its domain there is the one below.
        path, above = [name], first
        next_up: HyperNode | None = above
        for tier in tiers:
            value = path[-1]
            if next_up and next_up.spec.tier == tier:
                value, next_up = next_up.metadata.name, parents.get(next_up.metadata.name)
            path.append(value)
        paths[nodes.row(name)] = tuple(path[::-1])
    levels = [*(f"{labels.VOLCANO_TIER}{tier}" for tier in tiers[::-1]), HOSTNAME]
    tree = Tree(levels, paths, nodes.size)
    for each in ordered:
        if each.spec.tier_name and each.spec.tier in tiers:
            name = labels.VOLCANO_TIER_NAME + each.spec.tier_name
            tree.aliases.setdefault(name, len(tiers) - tiers.index(each.spec.tier))
    return tree


def nearest_tier(tree: Tree, name: str) -> str:
    """A limit on tiers need not name one that exists: it means the highest that is not above it."""
    limit = labels.positive(name.removeprefix(labels.VOLCANO_TIER))
    if limit is None:
        return name
    tiers = (each for each in tree.levels[1:-1] if int(each.removeprefix(labels.VOLCANO_TIER)) <= limit)
    return next(tiers, name)


def problem(hyper_node: HyperNode) -> str | None:
    for member in hyper_node.spec.members:
        if member.type != "Node" and not member.selector.exact_match:
            return "a member of type HyperNode is ignored unless it has exactMatch"
        if (regex := member.selector.regex_match) and _compiled(regex.pattern) is None:
            return f"the pattern {regex.pattern[:200]!r} is ignored: it is no regular expression"
    return None


def _nodes(member: HyperNodeMember, nodes: Nodes) -> Iterable[str]:
    selector = member.selector
    if selector.exact_match:
        return filter(nodes.get, [selector.exact_match.name])
    if selector.regex_match and (pattern := _compiled(selector.regex_match.pattern)):
        return (node.name for node in nodes if pattern.search(node.name))
    if selector.label_match:
        rows = np.flatnonzero(nodes.matching(selector.label_match.compile())).tolist()
        return (node.name for row in rows if (node := nodes.at(row)))
    return ()


def _compiled(pattern: str) -> re.Pattern[str] | None:
    try:
        return re.compile(pattern)
    except (re.error, RecursionError, OverflowError):
        return None
