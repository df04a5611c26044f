"""Reading the config file."""

from pathlib import Path
from typing import Any

import msgspec

from muster.inputs.documents import Document, parse_documents, read_documents
from muster.model.config import Config, Settings

MAX_CONFIG_BYTES = 1 << 20


def load_config(path: Path) -> Config:
    """The config in a YAML or JSON file. Raises InputError. An empty file gives the defaults."""
    return _config(read_documents(path, max_bytes=MAX_CONFIG_BYTES))


def parse_config(text: str, source: str) -> Config:
    return _config(parse_documents(text, source))


def _config(documents: list[Document]) -> Config:
    if not documents:
        return Config()
    if len(documents) > 1:
        raise documents[1].error("a config file holds one document, and this is a second")
    document = documents[0]
    if isinstance(document.value, dict) and document.value.get("kind") not in (None, "Config"):
        raise document.error(f"expected Config, found {document.value['kind']!r}", "kind")
    return document.part(_without_blanks(document.value, Config)).convert(Config)


def _without_blanks(value: Any, section: Any) -> Any:
    """A key with no value, such as a section that is all commented out, keeps its default."""
    if not isinstance(value, dict):
        return value
    if section == dict[str, str]:
        return {label: "" if text is None else text for label, text in value.items()}
    if not (isinstance(section, type) and issubclass(section, Settings)):
        return {key: item for key, item in value.items() if item is not None}
    types = {field.encode_name: field.type for field in msgspec.structs.fields(section)}
    return {
        key: _without_blanks(item, types.get(key))
        for key, item in value.items()
        if item is not None or key not in types
    }
