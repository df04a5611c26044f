"""An MkDocs hook that writes the pages of commands and of objects' fields from the code."""

import html
from collections.abc import Iterator
from typing import Any

import click
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

from muster.cli import main
from muster.sandbox.bundled import bundled

Schema = dict[str, Any]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for name, lines in ("commands", commands()), ("objects", objects()):
        files.append(File.generated(config, f"generated/{name}.md", content="\n".join(lines)))
    return files


def commands() -> Iterator[str]:
    yield "# Commands and flags\n\nThis is what `muster COMMAND --help` prints.\n"
    root = click.Context(main, info_name="muster", terminal_width=100)
    for name in main.list_commands(root):
        if command := main.get_command(root, name):
            text = command.get_help(click.Context(command, root, name))
            yield f"## muster {name}\n\n```text\n{text}\n```\n"


def objects() -> Iterator[str]:
    yield "# Objects and fields\n\nThese come from the CRDs, as does what `kubectl explain` prints.\n"
    for crd in bundled("crds"):
        (version,) = crd["spec"]["versions"]
        schema = version["schema"]["openAPIV3Schema"]
        yield f"## {crd['spec']['names']['kind']}\n\n{_text(schema)}\n"
        yield f"`{crd['spec']['group']}/{version['name']}`. Scope: {crd['spec']['scope']}.\n"
        yield "| Field | Type | Meaning |\n|---|---|---|"
        for path, field, required in fields(schema):
            if path not in ("apiVersion", "kind", "metadata"):
                name = path.replace(".", ".<wbr>")
                yield f"| <code>{name}</code> | {_type(field)} | {' '.join(_meaning(field, required))} |"
        yield ""


def fields(schema: Schema, prefix: str = "") -> Iterator[tuple[str, Schema, bool]]:
    """The path of each field, its schema, and whether its parent requires it."""
    for name, field in schema.get("properties", {}).items():
        yield prefix + name, field, name in schema.get("required", ())
        yield from fields(field.get("items", field), f"{prefix}{name}{'[]' * ('items' in field)}.")


def _type(field: Schema) -> str:
    if "items" in field:
        return f"list of {_type(field['items'])}"
    if "additionalProperties" in field:
        return f"map of {_type(field['additionalProperties'])}"
    return "quantity" if field.get("x-kubernetes-int-or-string") else str(field["type"])


def _meaning(field: Schema, required: bool) -> Iterator[str]:
    yield _text(field)
    if required:
        yield "Required."
    if "enum" in field:
        yield f"One of {', '.join(f'`{each}`' for each in field['enum'] if each)}."
    if field.get("default", {}) != {}:
        default = field["default"]
        yield f"Default: `{str(default).lower() if isinstance(default, bool) else default}`."


def _text(schema: Schema) -> str:
    return html.escape(" ".join(schema.get("description", "").split()), quote=False).replace("|", r"\|")
