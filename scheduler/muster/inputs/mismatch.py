"""Turns msgspec's complaint about a value into a key path and a cause in the words of YAML."""

import difflib
import re
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import inspect

from muster.inputs.errors import KeyPath, shorten

_STEP = re.compile(r"\.([^.\[]+)|\[(\d+|\.\.\.)\]")
_TYPE_WORDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "object": "a mapping",
    "array": "a list",
    "datetime": "a time",
}


def describe(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    if isinstance(value, str):
        return f"the text {shorten(value, 60)!r}"
    return "nothing" if value is None else str(value).lower()


def suggestion(word: str, choices: Iterable[str]) -> str:
    """`; did you mean ...?` if one of the choices is close to the word, or else nothing."""
    by_folded = {choice.lower(): choice for choice in choices}
    near = difflib.get_close_matches(word[:100].lower().replace("_", ""), by_folded, n=1)
    return f"; did you mean {by_folded[near[0]]!r}?" if near else ""


def explain(error: msgspec.ValidationError, value: Any, type: Any) -> tuple[KeyPath, str]:
    message, _, where = str(error).partition(" - at `$")
    path: list[str | int] = []
    expected: inspect.Type | None = inspect.type_info(type)
    for name, index in _STEP.findall(where.rstrip("`")):
        step: Any = name or (_failing_key(value, expected) if index == "..." else int(index))
        try:
            value = value[step]
        except (LookupError, TypeError):
            return tuple(path), message
        path.append(step)
        expected = _child_type(expected, step)
    expected = _required(expected)
    if match := re.fullmatch(r"Object contains unknown field `(.*)`", message, re.DOTALL):
        keys = [f.encode_name for f in expected.fields] if isinstance(expected, inspect.StructType) else []
        hint = suggestion(match[1], keys) or (f"; the keys here are {', '.join(keys)}" if keys else "")
        return (*path, match[1]), f"unknown key{hint}"
    if match := re.fullmatch(r"Object missing required field `(.*)`", message):
        return tuple(path), f"{match[1]} is missing"
    if isinstance(expected, inspect.LiteralType):
        return tuple(path), f"expected {' or '.join(map(str, expected.values))}, found {describe(value)}"
    if match := re.fullmatch(r"Expected `([^`]*)`(?:, got `.*`)?(.*)", message):
        wanted = " or ".join(_TYPE_WORDS.get(name, name) for name in match[1].split(" | ") if name != "null")
        return tuple(path), f"expected {wanted}{match[2]}, found {describe(value)}"
    return tuple(path), message


def _required(expected: inspect.Type | None) -> inspect.Type | None:
    if isinstance(expected, inspect.UnionType):
        options = [option for option in expected.types if not isinstance(option, inspect.NoneType)]
        return options[0] if len(options) == 1 else expected
    return expected


def _child_type(parent: inspect.Type | None, step: str | int) -> inspect.Type | None:
    parent = _required(parent)
    if isinstance(parent, inspect.StructType):
        return next((field.type for field in parent.fields if field.encode_name == step), None)
    return getattr(parent, "item_type", None) or getattr(parent, "value_type", None)


def _failing_key(mapping: Any, expected: inspect.Type | None) -> str | None:
    """msgspec does not say which entry of a mapping failed, so look for it."""
    wanted = _child_type(expected, "")
    if not isinstance(mapping, dict):
        return None
    if len(mapping) == 1:
        return str(next(iter(mapping)))
    return next((key for key, value in mapping.items() if not _fits(value, wanted)), None)


def _fits(value: Any, wanted: inspect.Type | None) -> bool:
    match wanted:
        case inspect.UnionType():
            return any(_fits(value, option) for option in wanted.types)
        case inspect.StrType():
            return isinstance(value, str)
        case inspect.IntType() | inspect.FloatType():
            whole = isinstance(wanted, inspect.IntType)
            return (
                type(value) in ((int,) if whole else (int, float))
                and (wanted.ge is None or value >= wanted.ge)
                and (wanted.le is None or value <= wanted.le)
            )
        case inspect.DictType() | inspect.StructType():
            return isinstance(value, dict)
    return True
