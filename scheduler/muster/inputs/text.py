"""From a file's bytes to its text, whatever saved it."""

import codecs
import math
import os
import sys
from pathlib import Path
from typing import BinaryIO

import charset_normalizer

from muster.inputs.errors import InputError

MAX_BYTES = 4 << 30
STDIN = "<stdin>"
_CHUNK = 1 << 20
_BINARY = "is compressed or binary, not YAML or JSON text"
# Names and keys are ASCII, so a wrong code page spoils only comments and free text. cp850 takes any byte.
_PREFERRED = ["utf_8", "cp1252", "cp850"]
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]


def source_name(path: Path) -> str:
    return STDIN if str(path) == "-" else str(path)


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    """The file's text with plain line feeds. `-` is standard input."""
    source = source_name(path)
    try:
        if source == STDIN:
            return _read(sys.stdin.buffer, source, max_bytes)
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size > max_bytes:
                raise _too_large(source, max_bytes)
            return _read(file, source, max_bytes)
    except OSError as error:
        raise InputError(source, f"cannot be read: {error.strerror or error}") from None


def _too_large(source: str, max_bytes: int) -> InputError:
    limit = f"{max_bytes >> 30} GiB" if max_bytes >> 30 else f"{max_bytes >> 20} MiB"
    return InputError(source, f"is larger than the limit of {limit}")


def _read(file: BinaryIO, source: str, max_bytes: int) -> str:
    data = bytearray(file.read(_CHUNK))
    if data.startswith((b"\x1f\x8b", b"PK\x03\x04")) or bytes(8) in data:
        raise InputError(source, _BINARY)
    while len(data) <= max_bytes and (chunk := file.read(_CHUNK)):
        data += chunk
    if len(data) > max_bytes:
        raise _too_large(source, max_bytes)
    text = _decode(data)
    if text is None:
        marked = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        raise InputError(source, "is not valid UTF-16 or UTF-32" if marked else _BINARY)
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Joining files leaves their byte order marks in the middle, and DOS ends a file with Ctrl-Z.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")


def _decode(data: bytearray) -> str | None:
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=_PREFERRED + _WIDE, threshold=math.inf, preemptive_behaviour=False
    )
    possible = [name for match in matches for name in match.could_be_from_charset]
    # The library ranks by likeness to prose, which can put another encoding above valid UTF-8.
    readings = (data.decode(name) for name in dict.fromkeys(_PREFERRED + possible) if name in possible)
    return next((text for text in readings if "\0" not in text), None)
