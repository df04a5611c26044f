"""What the tests of preemption and reservation share."""

from tests.support.builders import HOSTNAME, pod


def evicted(sim):
    """The names of the pods for which the server took an eviction, once for each time."""
    return sorted(
        sent.call.name
        for sent in sim.calls
        if sent.call.subresource == "eviction" and not sent.call.dry_run and sent.status == 201
    )


def nominated(sim, name):
    return sim.get(name)["status"].get("nominatedNodeName")


def gang(name, size, cpu=1, *, need=None, nodes=None, labels=None, **fields):
    return [
        pod(
            f"{name}{index}",
            cpu,
            node=nodes[index] if nodes else None,
            labels={"muster.dev/pod-group": name, **(labels or {})},
            annotations={"muster.dev/min-count": str(need or size)},
            **fields,
        )
        for index in range(size)
    ]


def repelling(app, key=HOSTNAME):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def start(sim, *manifests):
    sim.apply(*manifests)
    sim.settle()
