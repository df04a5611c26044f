"""Kubernetes quantities, as exact numbers.

An *amount* is what the scheduler counts in: millicores for cpu and whole units for all else.
"""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

Quantity = str | int | float
Amounts = Mapping[str, int]

_BINARY = {suffix: 1024**power for power, suffix in enumerate(("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"), 1)}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_FORM = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:[eE]([+-]?\d+)|([KMGTPE]i|[numkMGTPE]?))", re.ASCII)
# The usual forms, too short to reach the cap, need no fractions.
_WHOLE = re.compile(r"(\d{1,9})(m|[KMG]i|)", re.ASCII)
_THOUSANDTHS = {"m": 1, "": 1000} | {suffix: 1000 * size for suffix, size in _BINARY.items()}
_LARGEST = 2**63 - 1
_MAX_LENGTH = 100


class QuantityError(ValueError):
    pass


@lru_cache(maxsize=4096, typed=True)
def parse_quantity(value: Quantity) -> Fraction:
    """The exact value, capped at 2^63-1 as Kubernetes caps it."""
    text = str(value).strip()
    match = _FORM.fullmatch(text) if len(text) <= _MAX_LENGTH else None
    if match is None:
        raise QuantityError(f"{text[:40]!r} is not a quantity (examples: 2, 500m, 1.5Gi, 1e3)")
    digits, exponent, suffix = match.groups()
    if suffix in _BINARY:
        scale = Fraction(_BINARY[suffix])
    else:
        # Beyond this power the result is capped or rounded anyway, and computing it could take for ever.
        power = max(-200, min(200, int(exponent))) if exponent else _DECIMAL[suffix]
        scale = Fraction(10) ** power
    return max(Fraction(-_LARGEST), min(Fraction(_LARGEST), Fraction(digits) * scale))


@lru_cache(maxsize=4096, typed=True)
def thousandths(value: Quantity) -> int:
    """A resource quantity at the precision that the API server stores."""
    if type(value) is str and (whole := _WHOLE.fullmatch(value)):
        return int(whole[1]) * _THOUSANDTHS[whole[2]]
    exact = parse_quantity(value)
    if exact < 0:
        raise QuantityError(f"{value!r} is negative")
    return math.ceil(exact * 1000)


def from_thousandths(resource: str, count: int) -> int:
    return min(count if resource == "cpu" else -(-count // 1000), _LARGEST)


def to_amount(resource: str, value: Quantity) -> int:
    return from_thousandths(resource, thousandths(value))


def to_amounts(quantities: Mapping[str, Quantity]) -> dict[str, int]:
    return {resource: to_amount(resource, value) for resource, value in quantities.items()}


@lru_cache(maxsize=4096, typed=True)
def format_amount(resource: str, amount: float) -> str:
    """An amount as a quantity, in the form that people write it. Quota may count parts of a device."""
    if isinstance(amount, float):
        count = round(amount * 1000)
        return f"{count}m" if count % 1000 else format_amount(resource, count // 1000)
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and (resource == "memory" or resource.endswith("storage") or resource.startswith("hugepages-")):
        for suffix, size in reversed(_BINARY.items()):
            if amount % size == 0:
                return f"{amount // size}{suffix}"
    return str(amount)
