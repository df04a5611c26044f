"""YAML to JSON values, by the rules of Kubernetes' reader.

Values are built from the parser's events in a loop. PyYAML's own loader recurses in C, so that deep
nesting kills the process; it also expands aliases without bound and keeps the last of two equal keys.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml
from yaml import events

from muster.inputs.errors import MAX_DEPTH, TOO_DEEP, InputError, KeyPath

MAX_ALIAS_CHARACTERS = 256 << 20
_VALUE_WEIGHT = 16

_Parser: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NULLS = ("", "~", "null", "Null", "NULL")
_WORDS: dict[str, bool | None] = dict.fromkeys(_NULLS) | {
    spelling: value
    for value, words in ((True, ("true", "yes", "y", "on")), (False, ("false", "no", "n", "off")))
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(
    r"[-+]?(?:(?P<octal>0[0-7]+)|(?P<whole>0|[1-9][0-9]*|0x[0-9a-fA-F]+|0o[0-7]+|0b[01]+)"
    r"|(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?)"
)
# Where only text is valid, `1.10` and `on` are kept as written rather than read as 1.1 and true.
_TEXT_MAPS = frozenset({"labels", "annotations", "matchLabels", "nodeSelector", "nodeLabels"})
_TEXT_FIELDS = {
    "metadata": ("name", "namespace", "uid", "resourceVersion"),
    "tolerations": ("value",),
    "taints": ("value",),
    "matchExpressions": ("values",),
}
_TAG = "tag:yaml.org,2002:"
_TEXT_TAGS = frozenset({"!", _TAG + "str", _TAG + "binary", _TAG + "timestamp"})
_PLAIN_TAGS = frozenset(_TAG + name for name in ("int", "float", "bool", "null", "merge"))
_INVISIBLE = "\xa0\u200b\u202f\u3000\ufeff"
_MERGE = object()


@dataclass(slots=True)
class _Open:
    """A mapping or sequence that is being read."""

    value: Any
    name: Any  # the nearest key above it
    all_text: bool
    anchor: str | None
    weight_before: int
    height: int = 1
    key: Any = None
    merges: list[Any] | None = None


def parse(text: str, source: str) -> Iterator[tuple[Any, int]]:
    """Each document with the line on which it starts. Aliased values are shared, not copied."""
    try:
        yield from _documents(_Parser(text), source)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, source) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(text.find(chr(int(error.character))), 0)) + 1
        raise InputError(source, f"invalid YAML: {error.reason}", line=line) from None


def _documents(parser: Any, source: str) -> Iterator[tuple[Any, int]]:
    def refuse(cause: str) -> InputError:
        return InputError(source, cause, line=event.start_mark.line + 1)

    stack: list[_Open] = []
    top: _Open | None = None
    anchors: dict[str, tuple[Any, int, int]] = {}
    known: dict[str, Any] = dict(_WORDS)
    keys: dict[str, str] = {}
    weight = expanded = line = 0
    value: Any
    for event in iter(parser.get_event, None):
        kind = type(event)
        if top is None:
            line = event.start_mark.line + 1
        if kind is events.ScalarEvent:
            value = event.value
            size = len(value) + _VALUE_WEIGHT
            weight += size
            if top is not None and top.key is None and type(top.value) is dict:
                if value in top.value:
                    raise refuse(f"the key {value!r} appears twice" + _missing_separator(value, stack))
                if value in keys:
                    top.key = keys[value]
                elif value == "<<":
                    top.key = value if event.style else _MERGE
                elif value != value.strip(_INVISIBLE):
                    raise refuse(f"the key {value!r} has a non-breaking or invisible space: retype it")
                else:
                    top.key = keys[value] = value
                if event.anchor is not None:
                    anchors[event.anchor] = value, size, 0
                continue
            plain = not event.style
            if event.tag is not None:
                plain = event.tag in _PLAIN_TAGS
                if not plain and event.tag not in _TEXT_TAGS:
                    raise refuse(f"the tag {event.tag} is not supported")
            if plain:
                resolved = known.get(value, known)
                if resolved is known:
                    resolved = known[value] = _resolve(value)
                if resolved is None and top is not None and top.all_text:
                    resolved = ""
                if type(resolved) is str or resolved is None or top is None or not _wants_text(top):
                    value = resolved
            if event.anchor is not None:
                anchors[event.anchor] = value, size, 0
        elif kind is events.MappingStartEvent or kind is events.SequenceStartEvent:
            if len(stack) >= MAX_DEPTH:
                raise refuse(TOO_DEEP)
            if event.tag is not None and event.tag not in ("!", _TAG + "map", _TAG + "seq"):
                raise refuse(f"the tag {event.tag} is not supported")
            if top is not None and top.key is None and type(top.value) is dict:
                raise refuse("a key must be text; is this a template that is not yet rendered?")
            name = None if top is None else top.key or top.name
            if kind is events.MappingStartEvent:
                top = _Open({}, name, name in _TEXT_MAPS, event.anchor, weight)
            else:
                top = _Open([], name, top is not None and _wants_text(top), event.anchor, weight)
            stack.append(top)
            weight += _VALUE_WEIGHT
            continue
        elif kind is events.MappingEndEvent or kind is events.SequenceEndEvent:
            done = stack.pop()
            value = done.value
            for merged in done.merges or ():
                value = {**merged, **value}
            if done.anchor is not None:
                anchors[done.anchor] = value, weight - done.weight_before, done.height
            top = stack[-1] if stack else None
            if top is not None and top.height <= done.height:
                top.height = done.height + 1
        elif kind is events.AliasEvent:
            if event.anchor not in anchors or top is None:
                raise refuse(f"the alias *{event.anchor} has no complete anchor before it in this document")
            value, size, height = anchors[event.anchor]
            weight += size
            expanded += size
            if expanded > MAX_ALIAS_CHARACTERS:
                raise refuse(f"aliases expand to more than {MAX_ALIAS_CHARACTERS >> 20} MiB")
            if len(stack) + height > MAX_DEPTH:
                raise refuse(TOO_DEEP)
            top.height = max(top.height, height + 1)
            if top.key is None and type(top.value) is dict:
                if type(value) is not str or value in top.value:
                    raise refuse(f"the alias *{event.anchor} is not a usable key here")
                top.key = value
                continue
        else:
            anchors.clear()
            continue

        if top is None:
            yield value, line
        elif top.key is None:
            top.value.append(value)
        else:
            if top.key is _MERGE:
                merges = value if type(value) is list else [value]
                if not all(type(merged) is dict for merged in merges):
                    raise refuse("<< merges only mappings")
                top.merges = [*(top.merges or ()), *merges]
            else:
                top.value[top.key] = value
            top.key = None


def _wants_text(parent: _Open) -> bool:
    return parent.all_text or parent.key in _TEXT_FIELDS.get(parent.name, ())


def _missing_separator(key: str, stack: list[_Open]) -> str:
    starts_object = len(stack) == 1 and key in ("apiVersion", "kind")
    return "; is a --- line missing between two objects?" if starts_object else ""


def _resolve(text: str) -> Any:
    digits = text.replace("_", "")
    match = _NUMBER.fullmatch(digits) if len(text) <= 40 and text[0] != "_" else None
    if match is None:
        return text
    if match.lastgroup:
        return int(digits, 8 if match.lastgroup == "octal" else 0)
    number = float(digits)
    return number if math.isfinite(number) else text


def _syntax_error(error: yaml.MarkedYAMLError, text: str, source: str) -> InputError:
    mark = error.problem_mark or error.context_mark
    line = mark.line + 1 if mark else None
    if "nesting depth" in (error.problem or ""):
        return InputError(source, TOO_DEEP, line=line)
    cause = f"invalid YAML: {error.problem}"
    if error.context and error.context_mark:
        cause += f" {error.context} that starts on line {error.context_mark.line + 1}"
    written = "".join(text.split("\n", line)[line - 1 : line]) if line else ""
    if re.match(r" *\t", written):
        cause = "invalid YAML: a tab is used for indentation; use spaces"
    elif written.lstrip().startswith("```"):
        cause = "invalid YAML: this line is a Markdown fence; remove it"
    elif line and (odd := text.find(":\xa0")) >= 0 and text.count("\n", 0, odd) < line:
        line = text.count("\n", 0, odd) + 1
        cause = "invalid YAML: a non-breaking space follows the colon; retype it"
    return InputError(source, cause, line=line)


def locate(text: str, start_line: int, path: KeyPath) -> int:
    """The line of a value in the document that starts on `start_line`, or of the nearest one above it."""
    parser = _Parser("".join(text.split("\n", start_line - 1)[start_line - 1 :]))
    line = 0
    try:
        parser.get_event(), parser.get_event()
        for step in path:
            in_mapping = type(parser.get_event()) is events.MappingStartEvent
            if in_mapping != isinstance(step, str):
                break
            index = 0
            while not isinstance(event := parser.peek_event(), events.CollectionEndEvent | None):
                if (getattr(parser.get_event(), "value", None) if in_mapping else index) == step:
                    line = event.start_mark.line
                    break
                _skip(parser)
                index += 1
            else:
                break
    except yaml.YAMLError:
        pass
    return start_line + line


def _skip(parser: Any) -> None:
    depth = 0
    for event in iter(parser.get_event, None):
        depth += isinstance(event, events.CollectionStartEvent) - isinstance(event, events.CollectionEndEvent)
        if depth <= 0:
            return
