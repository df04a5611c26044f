"""The shipped configs and roles fit the engine."""

import pytest

from muster.app import build_engine
from muster.inputs.config import load_config
from muster.sandbox.bundled import bundled
from muster.testing import Harness
from tests.support import REPOSITORY

MANIFESTS = REPOSITORY / "manifests"


@pytest.mark.parametrize("path", sorted(MANIFESTS.rglob("config.yaml")), ids=lambda path: path.parent.name)
def test_the_shipped_configs_start_an_engine(path):
    assert build_engine(load_config(path), lambda: 0).kinds


def test_muster_may_watch_what_it_does_and_nothing_else():
    configs = (
        {},
        {"quotas": {"apiGroup": "kueue.x-k8s.io"}, "plugins": {"args": {"provisioning": {"enabled": True}}}},
    )
    watched = {(kind.group, kind.plural) for config in configs for kind in Harness(config).core.kinds}
    bound = {each["roleRef"]["name"] for each in bundled("rbac") if "roleRef" in each}
    rules = [
        rule
        for each in bundled("rbac")
        if each["metadata"]["name"] in bound
        for rule in each.get("rules", ())
    ]
    granted = {
        (g, r)
        for rule in rules
        if "watch" in rule["verbs"]
        for g in rule["apiGroups"]
        for r in rule["resources"]
    }
    assert granted == watched
    assert not any("*" in rule[key] for rule in rules for key in rule)
