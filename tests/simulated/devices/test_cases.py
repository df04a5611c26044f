"""The outside inputs about devices, each of which states its right answer."""

import json
import re

import pytest
from click.testing import CliRunner

from muster.cli import main
from tests.support import shared

CASES = (
    "all-incomplete-pool all-tainted-device capacity-policy capacity-quarters "
    "extended-resource extended-resource-mixed partitions partitions-in-use taint-rule toleration"
)


@pytest.mark.parametrize("name", CASES.split())
def test_simulate_places_the_right_pods(name):
    path = shared("cases", "devices", f"{name}.yaml")
    due = json.loads(re.search(r"^# placed: (.*)$", path.read_text(), re.MULTILINE)[1])
    result = CliRunner().invoke(main, ["simulate", str(path), "-o", "json"], catch_exceptions=False)
    assert sorted(json.loads(result.stdout)["placed"]) == due
