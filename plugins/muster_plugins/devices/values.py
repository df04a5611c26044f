"""Quantities and versions inside CEL.

The library has no custom types, so each is carried as tagged bytes, in a form that makes `==` exact.
"""

import re
from fractions import Fraction
from typing import Any

from muster.framework import Quantity, parse_quantity

_QUANTITY, _VERSION = b"quantity:", b"semver:"
_NUMBER = r"(0|[1-9][0-9]{0,18})"
_WORDS = r"[0-9A-Za-z-]{1,64}(?:\.[0-9A-Za-z-]{1,64})*"
_SEMVER = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_WORDS}))?(?:\+{_WORDS})?")
_LOOSE = re.compile(r"v?([0-9]{1,19})(?:\.([0-9]{1,19})(?:\.([0-9]{1,19})([-+].*)?)?)?")


def quantity(value: Quantity | Fraction) -> bytes:
    return _QUANTITY + str(value if isinstance(value, Fraction) else parse_quantity(value)).encode()


def amount(value: bytes | int) -> Fraction:
    if isinstance(value, int):
        return Fraction(value)
    if not value.startswith(_QUANTITY):
        raise ValueError("not a quantity")
    return Fraction(value[len(_QUANTITY) :].decode())


def semver(text: str, normalize: bool = False) -> bytes:
    if normalize and (loose := _LOOSE.fullmatch(text)):
        text = ".".join(str(int(part or 0)) for part in loose.groups()[:3]) + (loose[4] or "")
    if not _SEMVER.fullmatch(text):
        raise ValueError(f"{text[:64]!r} is not a semantic version")
    return _VERSION + text.partition("+")[0].encode()


def precedence(value: bytes) -> tuple[Any, ...]:
    """Major, minor and patch, then what orders pre-releases before their release."""
    parts = _SEMVER.fullmatch(value[len(_VERSION) :].decode()) if value.startswith(_VERSION) else None
    if parts is None:
        raise ValueError("not a semantic version")
    words = parts[4].split(".") if parts[4] else []
    ranked = [(0, int(word), "") if word.isdigit() else (1, 0, word) for word in words]
    return int(parts[1]), int(parts[2]), int(parts[3]), not words, ranked


def compare(left: bytes, right: bytes) -> int:
    read: Any = amount if left.startswith(_QUANTITY) else precedence
    first, second = read(left), read(right)
    return int(first > second) - int(first < second)
