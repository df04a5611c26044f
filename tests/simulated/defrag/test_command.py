"""`muster defrag` on dumps."""

import json

from click.testing import CliRunner

from muster.cli import main
from tests.support.builders import node, pdb, pod
from tests.support.defrag import evicted, running


def defrag(tmp_path, objects, *arguments):
    path = tmp_path / "dump.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    return CliRunner().invoke(main, ["defrag", str(path), *arguments])


def scattered():
    workloads = [each for n in range(4) for each in running(f"w{n}", f"n{n}", cpu=2)]
    return [*(node(f"n{n}") for n in range(4)), *workloads]


def test_it_previews_the_moves_that_are_then_made(tmp_path, sim):
    objects = [*scattered(), pod("p", 4)]
    preview = json.loads(defrag(tmp_path, objects, "-o", "json").stdout)
    assert [move["why"] for move in preview["moves"]] == ["to make room for default/p", "to empty n2"]
    assert (preview["before"]["emptyNodes"], preview["after"]["emptyNodes"]) == (0, 1)
    assert preview["after"]["fragmentation"] < preview["before"]["fragmentation"]
    sim.apply(*objects)
    sim.advance(61)
    assert [f"default/{name}" for name in evicted(sim)] == [move["pod"] for move in preview["moves"]]


def test_a_disruption_budget_is_summed_over_the_whole_preview(tmp_path):
    nodes = [f"n{n}" for n in range(4)]
    objects = [*map(node, nodes), *running("web", *nodes), pdb("b", {"app": "web"}, minAvailable=2)]
    assert "2 move(s) among 4 movable pod(s)" in defrag(tmp_path, objects).stdout


def test_the_table_and_the_limit(tmp_path):
    lines = defrag(tmp_path, scattered(), "--max-moves", "1").stdout.splitlines()
    assert lines[0].split() == ["STEP", "POD", "FROM", "TO", "GAIN", "WHY"]
    assert lines[-1].endswith("empty nodes 0 -> 1")


def test_with_nothing_movable_it_says_how_to_opt_in(tmp_path):
    result = defrag(tmp_path, [])
    assert (result.exit_code, "muster.dev/movable" in result.stdout) == (0, True)
    assert "no nodes" in result.stderr


def test_bad_input_is_one_line(tmp_path):
    result = defrag(tmp_path, [node("n1", cpu="lots")])
    assert (result.exit_code, len(result.stderr.splitlines())) == (2, 1)
    assert "dump.json" in result.stderr
