"""The alert rules and the Grafana dashboard ask only for series that muster exports."""

import json
import re
from collections import defaultdict

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from muster.framework import Plugin
from muster.testing import Harness
from tests.support import REPOSITORY
from tests.support.builders import HOSTNAME, node, pod
from tests.support.groups import gang
from tests.support.quotas import flavor, queued, tenant

MONITORING = REPOSITORY / "manifests" / "monitoring"
(GROUP,) = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]
DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
VARIABLES = DASHBOARD["templating"]["list"]
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
# Each query, with the text that shows its labels.
QUERIES = [
    *((rule["expr"], rule["annotations"]["summary"]) for rule in GROUP["rules"]),
    *((target["expr"], target.get("legendFormat", "")) for target in TARGETS),
    *((variable["query"], "") for variable in VARIABLES if variable["type"] == "query"),
]
SCRAPE_LABELS = {"job", "instance"}
LEADER_JOIN = "and on (job, instance) muster_leader"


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


def faults(query, text, exported):
    """The metrics, labels and label values in a query that would match nothing."""
    selectors = re.findall(r"\b([a-z]+_\w+)\b(?! *\()(?:\{(.*?)\})?", query.replace(LEADER_JOIN, ""))
    if unknown := [name for name, _ in selectors if name not in exported]:
        return unknown
    found = []
    for name, matchers in selectors:
        for label, operator, value in re.findall(r'(\w+)(=~|!~|!=|=)"(.*?)"', matchers):
            if label not in exported[name].keys() | SCRAPE_LABELS:
                found.append(label)
            # A healthy server gives no error codes.
            elif "$" not in value and label != "code":
                wanted = value.split("|") if "~" in operator else [value]
                found += [each for each in wanted if each not in exported[name][label]]
    shared = set.intersection(*(set(exported[name]) for name, _ in selectors)) | SCRAPE_LABELS
    kept = re.findall(r"\bby \((.*?)\)", query)
    joined = re.findall(r"\bon \((.*?)\)", query) + re.findall(r"^label_values\(.*, (\w+)\)", query)
    found += [label for label in re.findall(r"\w+", " ".join(kept + joined)) if label not in shared]
    shown = re.findall(r"\{\{ ?(?:\$labels\.)?(\w+)", text)
    return found + [label for label in shown if label not in (kept[0].split(", ") if kept else shared)]


async def test_every_metric_label_and_value_that_is_asked_for_is_exported(start_muster):
    _, page = await (await start_muster()).get("/metrics")
    exported = label_values([*engine_families(), *text_string_to_metric_families(page)])
    assert {query: found for query, text in QUERIES if (found := faults(query, text, exported))} == {}


@pytest.mark.parametrize(
    ("query", "text", "expected"),
    [
        ('sum by (job, kind) (rate(muster_a_total{kind="Pod"}[5m]))', "{{kind}}", []),
        ("rate(muster_a[5m])", "", ["muster_a"]),
        ('muster_a_total{type="Pod"}', "", ["type"]),
        ('muster_a_total{kind=~"Pod|Job"}', "", ["Job"]),
        ("sum by (type) (muster_a_total)", "", ["type"]),
        ("sum by (job) (muster_a_total)", "{{ $labels.kind }}", ["kind"]),
        ("label_values(muster_a_total, type)", "", ["type"]),
    ],
)
def test_a_wrong_query_is_noticed(query, text, expected):
    assert faults(query, text, {"muster_a_total": {"kind": {"Pod"}}}) == expected


def test_no_alert_fires_for_kube_schedulers_series():
    rules = [rule for rule in GROUP["rules"] if "scheduler_" in rule["expr"]]
    assert rules
    assert [rule["alert"] for rule in rules if LEADER_JOIN not in rule["expr"]] == []


def test_the_dashboard_follows_its_variables():
    panels = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]
    assert {panel["datasource"]["uid"] for panel in panels} == {"${datasource}"}
    assert [target["expr"] for target in TARGETS if 'job="$job"' not in target["expr"]] == []
    used = set(re.findall(r"\$\{?(\w+)", json.dumps(panels))) - {"__rate_interval"}
    assert used == {variable["name"] for variable in VARIABLES}


def test_the_manual_explains_every_alert():
    manual = (REPOSITORY / "docs" / "operations.md").read_text()
    explained = re.findall(r"^\| `(Muster\w+)` \| (\w+) \|", manual, re.MULTILINE)
    assert explained == [(rule["alert"], rule["labels"]["severity"]) for rule in GROUP["rules"]]
