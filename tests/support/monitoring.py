"""The alert rules and the Grafana dashboard, and a check of their queries."""

import json
import re

import yaml

from tests.support import REPOSITORY

MONITORING = REPOSITORY / "manifests" / "monitoring"
(GROUP,) = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]
DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
VARIABLES = DASHBOARD["templating"]["list"]
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
SCRAPE_LABELS = {"job", "instance"}
LEADER_JOIN = "and on (job, instance) muster_leader"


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
