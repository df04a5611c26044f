"""Fields of pods and nodes that the model lacks and a plugin has asked for."""

from collections.abc import Mapping
from typing import Any

import msgspec

_NONE: Mapping[str, Any] = {}


def read_extra(raw: bytes | msgspec.Raw, paths: tuple[str, ...]) -> Mapping[str, Any]:
    """The JSON value at each dotted path, or None where it is absent."""
    if not paths:
        return _NONE
    document = msgspec.json.decode(raw)
    found = {}
    for path in paths:
        value = document
        for part in path.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        found[path] = value
    return found
