"""Checks the placements of a finished run against the pods' own rules, using none of muster's decisions."""

from collections import Counter, defaultdict

from benchmarks.scenarios import REQUIRED, Manifest
from muster.model.quantity import to_amounts


def check(nodes: list[Manifest], pods: list[Manifest]) -> None:
    labels = {node["metadata"]["name"]: node["metadata"]["labels"] for node in nodes}
    used: defaultdict[str, Counter[str]] = defaultdict(Counter)
    sets: defaultdict[str, list[Manifest]] = defaultdict(list)
    for pod in pods:
        node_name = pod["spec"].get("nodeName")
        _require(node_name in labels, f"{pod['metadata']['name']} is on no node")
        used[node_name].update(
            {"pods": 1, **to_amounts(pod["spec"]["containers"][0]["resources"]["requests"])}
        )
        if "set" in pod["metadata"].get("labels", {}):
            sets[pod["metadata"]["labels"]["set"]].append(pod)
    for node in nodes:
        name, allocatable = node["metadata"]["name"], to_amounts(node["status"]["allocatable"])
        for resource, amount in used[name].items():
            _require(amount <= allocatable.get(resource, 0), f"{name} has too little {resource} for its pods")

    for name, members in sets.items():
        spec = members[0]["spec"]

        def counts(key: str, members: list[Manifest] = members) -> Counter[str]:
            return Counter(labels[member["spec"]["nodeName"]][key] for member in members)

        for term in spec.get("affinity", {}).get("podAffinity", {}).get(REQUIRED, ()):
            _require(len(counts(term["topologyKey"])) == 1, f"set {name} is in several domains")
        for term in spec.get("affinity", {}).get("podAntiAffinity", {}).get(REQUIRED, ()):
            _require(max(counts(term["topologyKey"]).values()) == 1, f"set {name} shares a domain")
        for rule in spec.get("topologySpreadConstraints", ()):
            key = rule["topologyKey"]
            found = counts(key)
            by_domain = [found[domain] for domain in {each[key] for each in labels.values()}]
            _require(max(by_domain) - min(by_domain) <= rule["maxSkew"], f"set {name} is skewed")


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise AssertionError(f"invalid placement: {fault}")
