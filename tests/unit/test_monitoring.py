"""The alert rules and the Grafana dashboard agree with themselves and with the manual."""

import json
import re

import pytest

from tests.support import REPOSITORY
from tests.support.monitoring import (
    DASHBOARD,
    GROUP,
    LEADER_JOIN,
    TARGETS,
    VARIABLES,
    faults,
)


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
    used = set(re.findall(r"\$\{?(\w+)", json.dumps(panels))) - {"__rate_interval", "__range"}
    assert used == {variable["name"] for variable in VARIABLES}


def test_the_manual_explains_every_alert():
    manual = (REPOSITORY / "docs" / "operations.md").read_text()
    explained = re.findall(r"^\| `(Muster\w+)` \| (\w+) \|", manual, re.MULTILINE)
    assert explained == [(rule["alert"], rule["labels"]["severity"]) for rule in GROUP["rules"]]
