"""The documents in files, and the API objects in those. Each can say where it came from."""

import gc
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from muster.inputs import json_reader, yaml_reader
from muster.inputs.errors import InputError, KeyPath
from muster.inputs.mismatch import describe, explain
from muster.inputs.text import MAX_BYTES, read_text, source_name

T = TypeVar("T")

_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl", ".ndjson")
_JSON_START = re.compile(r"\s*[{\[]")
_SURELY_JSON = re.compile(r'[\s\[]*\{\s*"')
# JSON that breaks this late is broken JSON. Reading it again as YAML would only take long to agree.
_YAML_RETRY_OFFSET = 4 << 20


@dataclass(frozen=True, slots=True)
class Document:
    """A value from a file. Do not change it in place: YAML aliases make documents share their parts."""

    value: Any
    source: str
    locate: Callable[[KeyPath], int | None] = lambda path: None
    prefix: KeyPath = ()

    def error(self, cause: str, *path: str | int) -> InputError:
        """An error about the part of this value at `path`."""
        whole = (*self.prefix, *path)
        return InputError(self.source, cause, line=self.locate(whole), path=whole)

    def part(self, value: Any, *path: str | int) -> "Document":
        """The document for `value`, which stands for the part of this one at `path`."""
        return Document(value, self.source, self.locate, (*self.prefix, *path))

    def convert(self, type: type[T]) -> T:
        """The value as a msgspec type, or an InputError that names the place."""
        try:
            return msgspec.convert(self.value, type)
        except msgspec.ValidationError as error:
            path, cause = explain(error, self.value, type)
            raise self.error(cause, *path) from None


def read_documents(path: Path, *, max_bytes: int = MAX_BYTES) -> list[Document]:
    """The documents in one YAML or JSON file, without the empty ones. `-` is standard input."""
    return parse_documents(read_text(path, max_bytes), source_name(path))


def parse_documents(text: str, source: str) -> list[Document]:
    with collector_paused():
        if not _JSON_START.match(text):
            return _yaml_documents(text, source)
        try:
            return [
                Document(value, source, partial(json_reader.locate, text, start))
                for value, start in json_reader.parse(text, source)
                if value is not None
            ]
        except json.JSONDecodeError as error:
            cause = "the text ends too soon" if error.pos >= len(text.rstrip()) else error.msg
            commented = text.startswith(("//", "/*"), error.pos)
            cause = "it has a comment; remove it" if commented else cause
            broken = InputError(source, f"invalid JSON: {cause} (column {error.colno})", line=error.lineno)
            if commented or error.pos > _YAML_RETRY_OFFSET:
                raise broken from None
        try:
            return _yaml_documents(text, source)
        except InputError:
            if _SURELY_JSON.match(text) and "\n---" not in text:
                raise broken from None
            raise


def _yaml_documents(text: str, source: str) -> list[Document]:
    return [
        Document(value, source, partial(yaml_reader.locate, text, line))
        for value, line in yaml_reader.parse(text, source)
        if value is not None
    ]


@contextmanager
def collector_paused() -> Iterator[None]:
    """Building millions of containers makes the cycle collector walk them again and again, for nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def read_objects(paths: Iterable[Path]) -> Iterator[Document]:
    """The API objects in files and directories, with lists taken apart. Each has `apiVersion` and `kind`."""
    for path in paths:
        for file in _files(path):
            for document in read_documents(file):
                yield from objects_in(document)


def _files(path: Path) -> list[Path]:
    try:
        if str(path) == "-" or not path.is_dir():
            return [path]
        files = [
            file
            for file in sorted(path.rglob("*"))
            if file.suffix.lower() in _SUFFIXES
            and file.stem.lower() != "kustomization"
            and not any(part.startswith(".") for part in file.relative_to(path).parts)
            and not file.is_dir()
        ]
    except OSError as error:
        raise InputError(str(path), f"cannot be read: {error.strerror or error}") from None
    if not files:
        raise InputError(str(path), "this directory has no .yaml, .yml or .json files")
    return files


def objects_in(document: Document, implied: dict[str, Any] | None = None) -> Iterator[Document]:
    value = document.value
    if isinstance(value, list):
        for index, item in enumerate(value):
            if item is not None:
                yield from objects_in(document.part(item, index), implied)
        return
    if not isinstance(value, dict):
        raise document.error(f"expected a Kubernetes object, found {describe(value)}")
    if not value:
        return
    if implied:
        value = implied | value
        document = document.part(value)
    kind = value.get("kind")
    if isinstance(kind, str) and kind.endswith("List") and ("items" in value or kind == "List"):
        items = value.get("items") or []
        if not isinstance(items, list):
            raise document.error(f"expected a list, found {describe(items)}", "items")
        # The server leaves the kind off the items of a typed list.
        implied = {"apiVersion": value.get("apiVersion"), "kind": kind[:-4]} if kind != "List" else None
        yield from objects_in(document.part(items, "items"), implied)
        return
    for key in ("kind", "apiVersion"):
        if not value.get(key):
            raise document.error(f"this object has no {key}")
        if not isinstance(value[key], str):
            raise document.error(f"expected text, found {describe(value[key])}", key)
    yield document
