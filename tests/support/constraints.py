"""Short ways to write placement rules, and to ask an engine about a pod."""

import numpy as np

from muster.framework import Failure
from tests.support.builders import HOSTNAME

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
# With no flush and no room held for long waiters, only a hint can cause an attempt.
HINTS_ONLY = {"queue": {"flushSeconds": 1_000_000}, "plugins": {"disabled": ["reservation"]}}


def expression(key, operator, *values):
    return {"key": key, "operator": operator, **({"values": list(values)} if values else {})}


def term(app, key=HOSTNAME, **fields):
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key, **fields}


def near(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def apart(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def rather(kind, weight, preferred_term):
    return {kind: {PREFERRED: [{"weight": weight, "podAffinityTerm": preferred_term}]}}


def on_nodes(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def spread(app, key, skew=1, when="DoNotSchedule", **fields):
    return {"maxSkew": skew, "whenUnsatisfiable": when, **term(app, key), **fields}


def imagine(sim, manifest):
    sim.settle()
    metadata = {**manifest["metadata"], "uid": f"imagined-{manifest['metadata']['name']}"}
    return sim.cluster.imagine({**manifest, "metadata": metadata})


def feasible(sim, manifest):
    """The names of the nodes that could take the pod, sorted and joined by spaces."""
    rows = np.flatnonzero(sim.cluster.feasible(imagine(sim, manifest)))
    return " ".join(sorted(sim.cluster.nodes.at(row).name for row in rows))


def refusals(sim, manifest):
    """Why the other nodes could not: for each message, how many, and whether preemption might help."""
    pod, view = imagine(sim, manifest), sim.cluster
    failure = view.place(view.alone(pod), ~view.feasible(pod))
    assert isinstance(failure, Failure)
    return {why.message: (count, why.preemption_helps) for (_, why), count in failure.refusals.items()}


def scores(engine, plugin_name, pod):
    """One plugin's weighted score for each feasible node, or None if it finds them all alike."""
    slot, mask = engine.plugins.by_name[plugin_name], engine.cluster.feasible(pod)
    demand = slot.plugin.demand(pod.shape)
    raw = None if demand is None else slot.plugin.score(demand, mask)
    final = None if raw is None else slot.plugin.normalize(raw, mask)
    if final is None:
        return None
    return {engine.cluster.nodes.at(row).name: final[row] * slot.weight for row in np.flatnonzero(mask)}
