"""The alert rules and the Grafana dashboard ask only for series that muster exports."""

from collections import defaultdict

from prometheus_client.parser import text_string_to_metric_families

from muster.framework import Plugin
from muster.testing import Harness
from tests.support.builders import HOSTNAME, node, pod
from tests.support.groups import gang
from tests.support.monitoring import GROUP, TARGETS, VARIABLES, faults
from tests.support.quotas import flavor, queued, tenant

# Each query, with the text that shows its labels.
QUERIES = [
    *((rule["expr"], rule["annotations"]["summary"]) for rule in GROUP["rules"]),
    *((target["expr"], target.get("legendFormat", "")) for target in TARGETS),
    *((variable["query"], "") for variable in VARIABLES if variable["type"] == "query"),
]


class Broken(Plugin):
    def demand(self, shape):
        return shape.labels.get("broken")

    def check(self, demand, node):
        raise ValueError("broken")


def engine_families():
    """A labelled metric has no series until it has something to say, so a little of everything happens."""
    sim = Harness(plugins={"broken": Broken}, strict=False, termination="manual")
    sim.check_when_settled = False
    sim.apply(node("n1", 4), pod("low", 3), pod("huge", 99), pod("gated", schedulingGates=[{"name": "x"}]))
    sim.advance(1)
    sim.apply(node("n2", 2), *gang("g", 2, 1))
    sim.advance(1)
    sim.apply(
        pod("high", 4, priority=100, nodeSelector={HOSTNAME: "n1"}), pod("odd", labels={"broken": "yes"})
    )
    sim.apply(flavor(), *tenant("a", 2, "cohort"), queued("charged", "a", 1), pod("picky", 8))
    sim.advance(1)
    sim.apply(node("n3", 8))
    sim.advance(2)
    sim.core.store.put(next(k for k in sim.core.kinds if k.name == "Node"), b"{")
    return list(sim.core.registry.collect())


def label_values(families):
    found = defaultdict(lambda: defaultdict(set))
    for sample in (sample for family in families for sample in family.samples):
        labels = found[sample.name]
        for label, value in sample.labels.items():
            labels[label].add(value)
    return {name: dict(labels) for name, labels in found.items()}


async def test_every_metric_label_and_value_that_is_asked_for_is_exported(start_muster):
    _, page = await (await start_muster()).get("/metrics")
    exported = label_values([*engine_families(), *text_string_to_metric_families(page)])
    assert {query: found for query, text in QUERIES if (found := faults(query, text, exported))} == {}
