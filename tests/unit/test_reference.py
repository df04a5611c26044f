"""docs/reference.md, with the pages that it links, names all that the code has, and nothing else."""

import re
from importlib.metadata import distribution

import click
import msgspec
import pytest

from muster.cli import main
from muster.model.config import Config
from muster.sandbox.bundled import bundled
from tests.support import REPOSITORY
from tests.support.reference import section

PLUGINS = {
    point.name: point
    for point in distribution("muster-scheduler").entry_points.select(group="muster.plugins")
}
COMMANDS = main.list_commands(click.Context(main))


def rows(title):
    """The rows of a section's tables, by each name in their first cell."""
    lines = [line for line in section(title).splitlines() if line.startswith("| `")]
    return {name: line for line in lines for name in re.findall(r"`(.*?)`", line.split(" | ")[0])}


def keys(settings, prefix=""):
    for field in msgspec.structs.fields(settings):
        if isinstance(field.default, msgspec.Struct):
            yield from keys(field.default, f"{prefix}{field.encode_name}.")
        else:
            yield prefix + field.encode_name


def test_config_keys():
    assert rows("Config").keys() == set(keys(Config))


def test_plugins():
    assert rows("Plugins").keys() == PLUGINS.keys()


@pytest.mark.parametrize("name", PLUGINS)
def test_plugin_arguments(name):
    arguments = rows("Plugins")[name].split("|")[3]
    assert set(re.findall(r"`(.*?)`", arguments)) == set(keys(PLUGINS[name].load().Args))


def test_commands():
    assert {name.split()[1] for name in rows("Commands") if name.startswith("muster ")} == set(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_flags(name):
    (row,) = (row for key, row in rows("Commands").items() if key.split()[:2] == ["muster", name])
    options = [each for each in main.get_command(click.Context(main), name).params if each.opts[0][0] == "-"]
    flags = {max(option.opts, key=len) for option in options}
    if "cluster" in row.split("|")[3]:
        row += " --kubeconfig --context --namespace --output"
    assert set(re.findall(r"--[a-z-]+", row)) == flags


def test_kinds():
    assert rows("Objects").keys() == {crd["spec"]["names"]["kind"] for crd in bundled("crds")}


def test_labels_and_annotations():
    patterns = "scheduler/**/*.py", "plugins/**/*.py", "manifests/**/*.yaml"
    source = "".join(path.read_text() for pattern in patterns for path in REPOSITORY.glob(pattern))
    used = set(re.findall(r"(?<![\w.])muster\.dev/(?!v1)[a-z-]+", source))
    assert set(re.findall(r"muster\.dev/[a-z-]+", section("Labels and annotations"))) == used
