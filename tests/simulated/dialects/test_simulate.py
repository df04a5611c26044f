"""`muster simulate` understands what `muster run` does."""

import json

from click.testing import CliRunner

from muster.cli import main
from tests.support.builders import job, node, pod
from tests.support.dialects import (
    coscheduling,
    counted,
    in_coscheduling,
    in_kueue,
    in_volcano,
    native,
    pod_set,
    volcano,
    workload,
)

GANGS_OF_THREE = [
    job("j", 3, counted("x", 3, cpu=2)),
    workload("w", pod_set("workers", 3, pod("x", 2))),
    coscheduling("c", minMember=3),
    volcano("v", minMember=3),
    native("v1beta1", "n", 3),
    *(in_coscheduling(f"c{i}", "c", cpu=2) for i in range(3)),
    *(in_volcano(f"v{i}", "v", cpu=2) for i in range(3)),
    *(in_kueue(f"k{i}", "k", 3, cpu=2) for i in range(3)),
    *(pod(f"n{i}", 2, schedulingGroup={"podGroupName": "n"}) for i in range(3)),
]


def simulate(tmp_path, cores):
    path = tmp_path / "cluster.json"
    path.write_text(
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [node("n1", cores), *GANGS_OF_THREE]})
    )
    result = CliRunner().invoke(main, ["simulate", str(path), "-o", "json"])
    assert result.exit_code == 0, result.output
    outcome = json.loads(result.stdout)
    return len(outcome["placed"]), len(outcome["pending"])


def test_every_dialect_is_placed_whole_or_not_at_all(tmp_path):
    assert [simulate(tmp_path, cores) for cores in (4, 16, 36)] == [(0, 18), (6, 12), (18, 0)]
