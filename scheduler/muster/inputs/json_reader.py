"""JSON values that follow one another in a text: one, one a line, or joined end to end."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from muster.inputs.errors import MAX_DEPTH, TOO_DEEP, InputError, KeyPath

_NOT_SPACE = re.compile(r"[^ \t\n]")
_NEXT_TOKEN = re.compile(r"[^ \t\n,:]|$")
_PLAIN = json.JSONDecoder()


class _Duplicate(Exception):
    """Carries the key that an object has twice."""


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise _Duplicate(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return mapping


def _float(text: str) -> float | str:
    number = float(text)
    return number if math.isfinite(number) else text


_STRICT = json.JSONDecoder(object_pairs_hook=_mapping, parse_float=_float, parse_constant=str)


def parse(text: str, source: str) -> Iterator[tuple[Any, int]]:
    """Each value with the offset at which it starts. Bad syntax raises `json.JSONDecodeError`."""
    end = 0
    while found := _NOT_SPACE.search(text, end):
        start = found.start()
        try:
            value, end = _STRICT.raw_decode(text, start)
            _check_depth(value)
        except json.JSONDecodeError:
            raise
        except RecursionError:
            raise InputError(source, TOO_DEEP, line=locate(text, start, ())) from None
        except _Duplicate as error:
            line = locate(text, _second_use(text, start, error.args[0]), ())
            raise InputError(source, f"the key {error.args[0]!r} appears twice", line=line) from None
        except ValueError:
            raise InputError(source, "a number has too many digits", line=locate(text, start, ())) from None
        yield value, start


def _check_depth(value: Any) -> None:
    level = [value] if type(value) in (dict, list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return
    raise RecursionError


def _second_use(text: str, start: int, key: str) -> int:
    seen = [False]
    for token in re.compile(r'("(?:[^"\\]|\\.)*+")(\s*:)?|[{}]').finditer(text, start):
        if token[0] == "{":
            seen.append(False)
        elif token[0] == "}":
            seen.pop()
        elif token[2] and json.loads(token[1]) == key:
            if seen[-1]:
                return token.start()
            seen[-1] = True
    return start


def locate(text: str, start: int, path: KeyPath) -> int:
    """The line of a value inside the one that starts at `start`, or of the nearest one above it."""
    for step in path:
        child = _child(text, start, step)
        if child is None:
            break
        start = child
    return text.count("\n", 0, start) + 1


def _child(text: str, start: int, step: str | int) -> int | None:
    def next_token(offset: int) -> int:
        found = _NEXT_TOKEN.search(text, offset)
        return found.start() if found else len(text)

    if text[start] != ("{" if isinstance(step, str) else "["):
        return None
    at, index = next_token(start + 1), 0
    while text[at] not in "]}":
        name: str | int = index
        if isinstance(step, str):
            name, end = _PLAIN.raw_decode(text, at)
            at = next_token(end)
        if name == step:
            return at
        at, index = next_token(_PLAIN.raw_decode(text, at)[1]), index + 1
    return None
