"""From a file's bytes to its text, whatever saved it."""

import codecs
import os
import sys
from pathlib import Path
from typing import BinaryIO

from muster.inputs.errors import InputError

MAX_BYTES = 4 << 30
STDIN = "<stdin>"
_CHUNK = 1 << 20
# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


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
    encoding = _encoding(bytes(data[:4]))
    if "\0" in data.decode(encoding, errors="replace") or data.startswith((b"\x1f\x8b", b"PK\x03\x04")):
        raise InputError(source, "is compressed or binary, not YAML or JSON text")
    while len(data) <= max_bytes and (chunk := file.read(_CHUNK)):
        data += chunk
    if len(data) > max_bytes:
        raise _too_large(source, max_bytes)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding != "utf-8":
            raise InputError(source, f"is not valid {encoding.upper()}: {error.reason}") from None
        # Names and keys are ASCII, so a legacy code page can only differ in comments and free text.
        text = data.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Joining files leaves their byte order marks in the middle, and DOS ends a file with Ctrl-Z.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")


def _encoding(head: bytes) -> str:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    if len(head) >= 2 and (head[0] == 0) != (head[1] == 0):
        return "utf-16-be" if head[0] == 0 else "utf-16-le"
    return "utf-8"
