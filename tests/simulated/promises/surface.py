"""Describes what is public in the installed muster, as plain values.

surface.yaml is this module's output at 33c8d3f: `python -m tests.simulated.promises.surface`.
Never write it anew from later code, since the tests would then compare that code with itself.
"""

import dataclasses
import dis
import inspect
import re
import types
import typing
from enum import Enum
from functools import cache
from importlib.metadata import distribution

import click
import msgspec
import yaml

import muster.framework
import muster.testing
from muster.framework import Config, Kind
from muster.testing import Harness
from tests.support import REPOSITORY

ATTRIBUTE = "attribute"
BOUNDS = {
    **dict.fromkeys(("minimum", "minLength", "minItems", "minProperties"), "lower"),
    **dict.fromkeys(("maximum", "maxLength", "maxItems", "maxProperties"), "upper"),
}
_SPECIAL_METHODS = {"__init__", "__len__", "__iter__", "__contains__", "__getitem__", "__bool__", "__call__"}
_NO_DEFAULT = (inspect.Parameter.empty, dataclasses.MISSING, msgspec.NODEFAULT)
# The Harness keeps its parts in attributes, which are not public.
_HARNESS_ATTRIBUTES = {"attempts", "cluster", "now"}


class _Text(str):
    __repr__ = str.__str__


def _ours(cls):
    return inspect.isclass(cls) and cls.__module__.partition(".")[0] == "muster"


def _literal(value):
    """Python source for a plain value, and `...` for any other."""
    if isinstance(value, Enum):
        return value.name
    if value is None or type(value) in (bool, int, float, str) or value in ((), {}, []):
        return repr(value)
    return "..."


def _parameter(name, kind, default):
    if any(default is each for each in _NO_DEFAULT):
        return inspect.Parameter(name, kind)
    return inspect.Parameter(name, kind, default=_Text(_literal(default)))


def signature(function, skip=0):
    """Such as "(unit, nodes=None)". Types are left out, since they may be renamed."""
    given = list(inspect.signature(function).parameters.values())[skip:]
    text = str(inspect.Signature([_parameter(each.name, each.kind, each.default) for each in given]))
    return f"async {text}" if inspect.iscoroutinefunction(function) else text


def _members(cls):
    found = {}
    for base in filter(_ours, reversed(cls.__mro__)):
        found |= dict.fromkeys(inspect.get_annotations(base), ATTRIBUTE)
        for name, value in vars(base).items():
            if isinstance(value, staticmethod):
                found[name] = f"static {signature(value.__func__)}"
            elif isinstance(value, classmethod):
                found[name] = f"static {signature(value.__func__, 1)}"
            elif inspect.isfunction(value):
                if value.__module__ != "typing":
                    found[name] = signature(value, 1)
            elif name[0] != "_":
                found[name] = ATTRIBUTE if _literal(value) == "..." else f"= {_literal(value)}"
        if inspect.isfunction(init := vars(base).get("__init__")) and init.__module__ != "typing":
            stored = (step.argval for step in dis.get_instructions(init) if step.opname == "STORE_ATTR")
            found = dict.fromkeys(stored, ATTRIBUTE) | found
    return {name: text for name, text in found.items() if name[0] != "_" or name in _SPECIAL_METHODS}


def _field_types(cls):
    """None for a class that is no record."""
    if issubclass(cls, msgspec.Struct):
        return {field.name: field.type for field in msgspec.structs.fields(cls)}
    if dataclasses.is_dataclass(cls):
        return {field.name: field.type for field in dataclasses.fields(cls)}
    return inspect.get_annotations(cls) if issubclass(cls, tuple) else None


def _class(cls):
    if issubclass(cls, Enum):
        return {"enum": {each.name: each.value if isinstance(each, int) else None for each in cls}}
    found, members, fields = {}, _members(cls), _field_types(cls)
    if fields is not None:
        found["tuple" if issubclass(cls, tuple) else "fields"] = signature(cls)
        members = {name: text for name, text in members.items() if name not in (*fields, "__init__")}
        options = getattr(cls, "__struct_config__", None) or getattr(cls, "__dataclass_params__", None)
        if options and not options.frozen:
            found["mutable"] = True
        if not options or options.frozen or not options.eq:
            found["hashable"] = True
    if abstract := getattr(cls, "__abstractmethods__", None):
        found["abstract"] = sorted(abstract)
    if issubclass(cls, Exception):
        found["raised as"] = [base.__name__ for base in cls.__mro__[1:] if base.__module__ == "builtins"][:-2]
    if cls is Harness:
        members = {name: text for name, text in members.items() if "(" in text or name in _HARNESS_ATTRIBUTES}
    return found | ({"members": members} if members else {})


def _value(value):
    if typing.get_origin(value) is typing.Literal:
        return {"one of": list(typing.get_args(value))}
    if typing.get_origin(value) in (typing.Union, types.UnionType):
        exported = {id(getattr(muster.framework, name)) for name in muster.framework.__all__}
        options = [typing.get_origin(each) or each for each in typing.get_args(value)]
        return {"one of": [each.__name__ for each in options if id(each) in exported]}
    if typing.get_origin(value):
        return {}
    if inspect.isclass(value):
        return _class(value)
    if isinstance(value, Kind):
        return {"value": f"{value.api_version} {value.name} {value.plural} namespaced={value.namespaced}"}
    return {"call": signature(value)} if callable(value) else {"value": value}


def _classes_in(annotation):
    if _ours(annotation):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _classes_in(argument)


def names(module):
    return {name: _value(getattr(module, name)) for name in module.__all__}


def parts(exported):
    """The other types that the fields of these names lead to, by the path to them."""
    classes = {name: cls for name in exported if _ours(cls := getattr(muster.framework, name, None))}
    found, todo = {}, list(classes.items())
    for path, cls in todo:
        for field, annotation in (_field_types(cls) or {}).items():
            for inner in _classes_in(annotation):
                if inner not in classes.values() and path.count(".") < 5:
                    found[f"{path}.{field}"] = part = _class(inner)
                    # Others can read these but not make them, so the order of their fields is free.
                    if part.pop("fields", None):
                        part["members"] = dict.fromkeys(_field_types(inner), ATTRIBUTE) | part.get(
                            "members", {}
                        )
                    todo.append((f"{path}.{field}", inner))
    return found


def entry_points(group):
    return {point.name: point for point in distribution("muster-scheduler").entry_points.select(group=group)}


def flat(values, prefix=""):
    found = {}
    for key, value in values.items():
        found |= flat(value, f"{prefix}{key}.") if value and type(value) is dict else {prefix + key: value}
    return found


def as_json(value):
    return msgspec.json.decode(msgspec.json.encode(value))


def config():
    plugins = entry_points("muster.plugins")
    arguments = {name: values for name, point in plugins.items() if (values := as_json(point.load().Args()))}
    return flat(as_json(Config())) | flat(arguments, "plugins.args.")


def commands():
    main = entry_points("console_scripts")["muster"].load()
    context = click.Context(main)
    every = {name: main.get_command(context, name) for name in main.list_commands(context)}
    return {"muster": _flags(main)} | {f"muster {name}": _flags(command) for name, command in every.items()}


def _flags(command):
    found = {}
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for each in command.params:
        about = {
            "values": 0 if getattr(each, "is_flag", False) else each.nargs,
            "required": each.required,
            "repeats": each.multiple,
            "default": each.default if type(each.default) in (str, int, float) else None,
            "one of": list(getattr(each.type, "choices", ())),
        }
        spellings = [f"argument {arguments.index(each) + 1}"] if each in arguments else each.opts
        for spelling in (*spellings, *each.secondary_opts):
            found[spelling] = {key: value for key, value in about.items() if value or key == "values"}
    return found


def crds():
    found = {}
    for path in sorted((REPOSITORY / "manifests" / "crds").glob("*.yaml")):
        for crd in yaml.load_all(path.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            if crd["kind"] != "CustomResourceDefinition":
                continue
            spec = crd["spec"]
            for version in (each for each in spec["versions"] if each["served"]):
                found[f"{spec['group']}/{version['name']} {spec['names']['kind']}"] = {
                    "scope": spec["scope"],
                    "names": [spec["names"]["plural"], *spec["names"].get("shortNames", ())],
                    "subresources": list(version.get("subresources", ())),
                    "paths": dict(_schema("", version["schema"]["openAPIV3Schema"])),
                }
    return found


def _schema(path, schema):
    kept = ("type", "default", "required", "enum", "x-kubernetes-preserve-unknown-fields", *BOUNDS)
    yield path or ".", {key: schema[key] for key in kept if key in schema}
    for name, inner in schema.get("properties", {}).items():
        yield from _schema(f"{path}.{name}", inner)
    for key, mark in (("items", "[]"), ("additionalProperties", ".*")):
        if isinstance(schema.get(key), dict):
            yield from _schema(path + mark, schema[key])


def chart_values():
    return sorted(flat(yaml.safe_load((REPOSITORY / "manifests" / "values.yaml").read_text())))


def metrics():
    """Each one's type and labels. prometheus_client has no public way to the labels of an unused one."""
    found = {}
    for collector in Harness().cluster.metrics._collector_to_names:
        for family in collector.collect():
            labels = getattr(collector, "_labelnames", None) or getattr(family, "_labelnames", ())
            if family.name.startswith(("muster_", "scheduler_")):
                found[family.name + "_total" * (family.type == "counter")] = [family.type, *labels]
    return dict(sorted(found.items()))


@cache
def source():
    patterns = "scheduler/**/*.py", "plugins/**/*.py", "manifests/**/*.yaml"
    return "".join(path.read_text() for pattern in patterns for path in REPOSITORY.glob(pattern))


def keys():
    """Of labels and annotations."""
    return sorted(set(re.findall(r"(?<![\w.])(?:muster\.dev|kueue\.x-k8s\.io)/(?!v1)[a-z-]+", source())))


def _pod_reasons():
    table = (REPOSITORY / "docs" / "reference.md").read_text().split("## Why a pod waits")[1].split("## ")[0]
    # The code spells out all but GroupCancelled, which it puts together from the phase.
    return [name for name in re.findall(r"`(\w+)`", table.partition("|---|")[2]) if f'"{name}"' in source()]


if __name__ == "__main__":
    record = {
        "muster.framework": names(muster.framework),
        "parts": parts(muster.framework.__all__),
        "muster.testing": names(muster.testing),
        "entry points": {group: list(entry_points(group)) for group in ("console_scripts", "muster.plugins")},
        "config": config(),
        "commands": commands(),
        "crds": crds(),
        "chart values": chart_values(),
        "metrics": metrics(),
        "keys": keys(),
        "pod reasons": _pod_reasons(),
    }
    print("# What was public in 33c8d3f, as surface.py described it there. Do not edit.")
    print(yaml.safe_dump(as_json(record), sort_keys=False, default_flow_style=None, width=110), end="")
