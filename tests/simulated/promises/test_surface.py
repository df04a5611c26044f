"""All that was public in 33c8d3f is still there, and takes what it took. Additions are allowed.

test_reference.py holds the docs to today's code; these hold today's code to the release.
"""

import ast
from functools import cache
from pathlib import Path

import pytest
import yaml

import muster.framework
import muster.testing
from muster.framework import Plugin
from muster.testing import Harness, node, pod
from tests.simulated.promises import surface

RELEASE = yaml.load(
    Path(__file__).with_name("surface.yaml").read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader)
)
FRAMEWORK = RELEASE["muster.framework"]


def parse(signature):
    """The positional parameters, all parameters with their defaults (None if required), and the stars."""
    found = ast.parse(f"def f{signature[signature.index('(') :]}: ...").body[0].args
    positional = [each.arg for each in (*found.posonlyargs, *found.args)]
    defaults = [*[None] * (len(positional) - len(found.defaults)), *found.defaults, *found.kw_defaults]
    names = [*positional, *(each.arg for each in found.kwonlyargs)]
    every = {name: value and ast.unparse(value) for name, value in zip(names, defaults, strict=True)}
    return positional, every, {star for star in ("vararg", "kwarg") if getattr(found, star)}


def takes_the_same_calls(old, new):
    old_order, old_defaults, old_stars = parse(old)
    new_order, new_defaults, new_stars = parse(new)
    return (
        new_order[: len(old_order)] == old_order
        and old_stars <= new_stars
        and all(
            name in new_defaults and was in (None, new_defaults[name]) for name, was in old_defaults.items()
        )
        and all(default for name, default in new_defaults.items() if name not in old_defaults)
    )


def same_member(old, new):
    if old == surface.ATTRIBUTE:
        return "(" not in new or new.startswith("=")
    if old.startswith("=") or "(" not in new or new.startswith("="):
        return old == new
    return old.partition("(")[0] == new.partition("(")[0] and takes_the_same_calls(old, new)


def breaks(old, new):
    """How a name differs from its record in ways that a caller would notice."""
    found = []
    for aspect, was in old.items():
        now = new.get(aspect)
        if aspect == "members":
            # A field may take the place of a property.
            fields = dict.fromkeys(parse(new.get("fields", "()"))[1], surface.ATTRIBUTE)
            now = fields | (now or {})
            changed = [name for name in was if name not in now or not same_member(was[name], now[name])]
            found += [f"{name}: {was[name]} became {now.get(name)}" for name in changed]
            continue
        if aspect == "abstract":
            kept = True
        elif now is None:
            kept = False
        elif aspect in ("fields", "call"):
            kept = takes_the_same_calls(was, now)
        elif aspect == "enum":
            kept = was.items() <= now.items()
        elif aspect in ("one of", "raised as"):
            kept = set(was) <= set(now)
        else:
            # A NamedTuple too: callers unpack it, so it cannot grow.
            kept = was == now
        if not kept:
            found.append(f"{aspect}: {was} became {now}")
    added = set(new.get("abstract", ())) - set(old.get("abstract", ()))
    return found + [f"subclasses must now define {name}" for name in sorted(added)]


def all_breaks(old, new):
    found = {name: breaks(old[name], new[name]) if name in new else ["gone"] for name in old}
    return {name: problems for name, problems in found.items() if problems}


@cache
def framework():
    return surface.names(muster.framework)


def hooks(members):
    return {name: text for name, text in members.items() if name[0] != "_" and "(" in text and text[0] != "="}


def test_the_record_is_whole():
    assert (len(FRAMEWORK), len(hooks(FRAMEWORK["Plugin"]["members"]))) == (108, 24)


@pytest.mark.parametrize(
    ("new", "compatible"),
    [
        ("(a, b=1, *, c=None)", True),
        ("(a=0, b=1, d=2, *, c=None, e=3)", True),
        ("(a, b=1, c=None)", True),
        ("(a, d=2, b=1, *, c=None)", False),
        ("(x, b=1, *, c=None)", False),
        ("(a, b=2, *, c=None)", False),
        ("(a, b, *, c=None)", False),
        ("(a, *, b=1, c=None)", False),
        ("(a, b=1)", False),
        ("(a, b=1, *, c=None, e)", False),
    ],
)
def test_the_comparison_of_signatures(new, compatible):
    assert takes_the_same_calls("(a, b=1, *, c=None)", new) == compatible


def test_framework():
    assert all_breaks(FRAMEWORK, framework()) == {}


def test_the_types_that_its_fields_have():
    assert all_breaks(RELEASE["parts"], surface.parts(FRAMEWORK)) == {}


def test_testing():
    assert all_breaks(RELEASE["muster.testing"], surface.names(muster.testing)) == {}


def test_what_plugins_implement_has_not_grown():
    """The core calls these, so even a parameter with a default would break an old override."""
    for name in ("Plugin", "Ledger"):
        assert hooks(FRAMEWORK[name]["members"]).items() <= framework()[name]["members"].items()
    assert framework()["Journal"]["members"] == FRAMEWORK["Journal"]["members"]


def lacks(protocol, real):
    found = []
    for name, was in FRAMEWORK[protocol]["members"].items():
        if name == "__init__":
            continue
        if not hasattr(real, name):
            found.append(f"{protocol}.{name} is missing")
        elif "(" in was and not takes_the_same_calls(was, now := surface.signature(getattr(real, name))):
            found.append(f"{protocol}.{name}{was} is really {now}")
    return found


def test_the_real_objects_have_all_that_their_protocols_had():
    found = {}

    class Inspector(Plugin):
        async def remedy(self, attempt):
            with attempt.what_if() as what_if:
                found["attempt"] = lacks("Attempt", attempt) + lacks("Transaction", what_if)
            return False

    sim = Harness(plugins={"inspector": Inspector})
    sim.apply(node("n1", 1), pod("p", 2))
    sim.settle()
    assert found == {"attempt": []}

    async def reconcile(key): ...

    cluster = sim.cluster
    with cluster.what_if() as what_if:
        assert lacks("Transaction", what_if) == []
    assert lacks("Cluster", cluster) == []
    assert lacks("Binder", cluster.binder) == []
    assert lacks("Disruption", cluster.disruption) == []
    assert lacks("Reconciler", cluster.reconciler(reconcile)) == []
    assert lacks("Nodes", cluster.nodes) == []


@pytest.mark.parametrize("group", RELEASE["entry points"])
def test_entry_points(group):
    now = surface.entry_points(group)
    assert [name for name in RELEASE["entry points"][group] if name not in now or not now[name].load()] == []


def test_config_keys_and_their_defaults():
    now = surface.config()
    assert {key: now.get(key, "gone") for key in RELEASE["config"]} == RELEASE["config"]


def test_commands_and_flags():
    today, problems = surface.commands(), []
    assert RELEASE["commands"].keys() - today.keys() == set()
    for command, flags in RELEASE["commands"].items():
        for flag, was in flags.items():
            now = today[command].get(flag, {})
            kept = all(now.get(key) == was[key] for key in ("values", "repeats", "default") if key in was)
            if not kept or ("one of" in now and not set(was.get("one of", [None])) <= set(now["one of"])):
                problems.append(f"{command} {flag}: {was} became {now}")
        for flag, now in today[command].items():
            if now.get("required") and not flags.get(flag, {}).get("required"):
                problems.append(f"{command} now requires {flag}")
    assert problems == []


def accepts_as_much(old, new):
    def within(key, side):
        return key in old and (new[key] <= old[key] if side == "lower" else new[key] >= old[key])

    return (
        all(old.get(key) == new.get(key) for key in ("type", "default"))
        and old.get("x-kubernetes-preserve-unknown-fields", False)
        <= new.get("x-kubernetes-preserve-unknown-fields", False)
        and set(new.get("required", ())) <= set(old.get("required", ()))
        and ("enum" not in new or set(old.get("enum", [None])) <= set(new["enum"]))
        and all(within(key, side) for key, side in surface.BOUNDS.items() if key in new)
    )


def test_crds_accept_all_that_they_did():
    today, problems = surface.crds(), []
    assert RELEASE["crds"].keys() - today.keys() == set()
    for kind, old in RELEASE["crds"].items():
        new = today[kind]
        assert new["scope"] == old["scope"], kind
        assert {*old["names"], *old["subresources"]} <= {*new["names"], *new["subresources"]}, kind
        for path, was in old["paths"].items():
            if path not in new["paths"] or not accepts_as_much(was, new["paths"][path]):
                problems.append(f"{kind} {path}: {was} became {new['paths'].get(path)}")
    assert problems == []


def test_chart_values():
    today = [f"{key}." for key in surface.chart_values()]
    assert [key for key in RELEASE["chart values"] if not any(k.startswith(f"{key}.") for k in today)] == []


def test_metrics_keep_their_types_and_labels():
    today = surface.metrics()
    lost = {name: set(was) - set(today.get(name, ())) for name, was in RELEASE["metrics"].items()}
    assert {name: words for name, words in lost.items() if words} == {}


def test_labels_annotations_and_pods_reasons_are_still_in_the_code():
    assert set(RELEASE["keys"]) - set(surface.keys()) == set()
    source = surface.source()
    assert [reason for reason in RELEASE["pod reasons"] if f'"{reason}"' not in source] == []
