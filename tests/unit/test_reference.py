"""docs/reference.md, with the pages that it links, names all that the code has, and nothing else."""

import re
from importlib.metadata import distribution

import click
import msgspec
import pytest
import yaml

from muster.cli import main
from muster.model.config import Config
from muster.sandbox.bundled import bundled
from tests.support import REPOSITORY
from tests.support.manual import PAGES, under
from tests.support.reference import DOCS, section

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


def flat(values, prefix=""):
    for key, value in values.items():
        yield prefix + key, value
        if isinstance(value, dict):
            yield from flat(value, f"{prefix}{key}.")


def spec_of(kind):
    (crd,) = (each for each in bundled("crds") if each["spec"]["names"]["kind"] == kind)
    return crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]


def test_config_keys():
    assert rows("Config").keys() == set(keys(Config))


def test_plugins():
    assert rows("Plugins").keys() == PLUGINS.keys()


@pytest.mark.parametrize("name", PLUGINS)
def test_plugin_arguments(name):
    arguments = rows("Plugins")[name].split("|")[3]
    assert set(re.findall(r"`(.*?)`", arguments)) == set(keys(PLUGINS[name].load().Args))


def test_the_defaults_in_each_pages_settings():
    defaults = msgspec.json.decode(msgspec.json.encode(Config()))
    for name, point in PLUGINS.items():
        defaults["plugins"]["args"][name] = msgspec.json.decode(msgspec.json.encode(point.load().Args()))
        defaults["plugins"]["weights"][name] = point.load().weight
    real = dict(flat(defaults))
    manual = "".join(page.read_text() for page in PAGES)
    told = re.findall(
        rf"^\| `((?:{'|'.join(defaults)})\.[\w.-]+)` \| `?([^|`]+)`? \|.+\|$", manual, re.MULTILINE
    )
    assert len(told) > 25
    assert [(key, yaml.safe_load(value)) for key, value in told] == [(key, real[key]) for key, _ in told]


def test_the_weights_of_scores():
    told = dict(re.findall(r"^\| `([\w-]+)` \| ([\d.]+) \|", under("placement.md", "Scores"), re.MULTILINE))
    assert told
    assert {name: float(told[name]) for name in told} == {name: PLUGINS[name].load().weight for name in told}


def test_the_charts_values():
    values = yaml.safe_load((REPOSITORY / "manifests/values.yaml").read_text())
    table = "".join(re.findall(r"^\|.*", under("install.md", "With Helm"), re.MULTILINE))
    assert values.keys() - set(re.findall(r"`(\w+)", table)) == set()
    assert set(re.findall(r"\|\| `([\w.]+)`", table)) <= dict(flat(values)).keys()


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_that_a_page_shows_exist_and_take_those_flags(page):
    text = page.read_text()
    scripts = "".join(re.findall(r"```(?:sh|console)\n(.*?)```", text, re.DOTALL))
    shown = re.findall(r"`muster (?!said|does)([a-z]+)([^`|]*)", text)  # those two begin messages
    shown += re.findall(r"(?:^|\$ |\| )muster ([a-z]+)([^|#\n]*)", scripts, re.MULTILINE)
    for name, arguments in shown:
        assert name in COMMANDS
        context = click.Context(main)
        taken = {flag for each in main.get_command(context, name).get_params(context) for flag in each.opts}
        assert set(re.findall(r"(?<= )--?[a-zA-Z][\w-]*", arguments)) <= taken, name


def test_scopes_and_short_names():
    for crd in bundled("crds"):
        names = crd["spec"]["names"]
        _, _, scope, short, *_ = rows("Objects")[names["kind"]].split("|")
        assert crd["spec"]["scope"].startswith(scope.strip()), names["kind"]
        assert set(names.get("shortNames", ())) <= set(re.findall(r"`(.*?)`", short)), names["kind"]


@pytest.mark.parametrize(
    ("kind", "path", "page", "header"),
    [
        ("PodGroup", [], "gangs.md", "Field"),
        ("PodGroup", ["roles"], "gangs.md", "Field of a role"),
        ("Workload", [], "workloads.md", "Field"),
        ("Reservation", [], "reservations.md", "Field"),
        ("ImageRetention", [], "image-retention.md", "Field"),
        ("ClusterQueue", ["limits"], "usage.md", "Under `limits`"),
    ],
)
def test_a_table_of_fields_has_those_of_the_crd(kind, path, page, header):
    schema = spec_of(kind)
    for name in path:
        schema = schema["properties"][name].get("items", schema["properties"][name])
    table = (DOCS / page).read_text().split(f"\n| {header} |")[1].partition("\n\n")[0]
    assert set(re.findall(r"^\| `(\w+)", table, re.MULTILINE)) == schema["properties"].keys()


def test_kinds():
    assert rows("Objects").keys() == {crd["spec"]["names"]["kind"] for crd in bundled("crds")}


def test_labels_and_annotations():
    patterns = "scheduler/**/*.py", "plugins/**/*.py", "manifests/**/*.yaml"
    source = "".join(path.read_text() for pattern in patterns for path in REPOSITORY.glob(pattern))
    used = set(re.findall(r"(?<![\w.])muster\.dev/(?!v1)[a-z-]+", source))
    assert set(re.findall(r"muster\.dev/[a-z-]+", section("Labels and annotations"))) == used
