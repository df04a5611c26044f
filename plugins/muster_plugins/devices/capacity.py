"""How much of a device's capacities a request consumes. Amounts are in thousandths."""

import math
from functools import lru_cache

from muster.framework import Quantity, format_amount, parse_quantity
from muster_plugins.devices.api import Capacity

# Names and amounts, sorted by name.
Amounts = tuple[tuple[str, int], ...]


@lru_cache(maxsize=4096, typed=True)
def thousandths(value: Quantity) -> int:
    """Raises ValueError."""
    exact = parse_quantity(value)
    if exact < 0:
        raise ValueError(f"{value!r} is negative")
    return math.ceil(exact * 1000)


def as_quantity(amount: int) -> str:
    return f"{amount}m" if amount % 1000 else format_amount("memory", amount // 1000)


def amounts(quantities: dict[str, Quantity]) -> Amounts:
    """Raises ValueError."""
    return tuple(sorted((name, thousandths(value)) for name, value in quantities.items()))


@lru_cache(maxsize=4096)
def consumption(capacities: tuple[tuple[str, Capacity], ...], requests: Amounts) -> Amounts | None:
    """What one share takes of every capacity, or None if even the unused device cannot give it."""
    asked = dict(requests)
    consumed = []
    for name, capacity in capacities:
        amount = _rounded(capacity, asked.pop(name, None))
        if amount is None or amount > thousandths(capacity.value):
            return None
        consumed.append((name, amount))
    return None if asked else tuple(sorted(consumed))


def check(capacity: Capacity) -> None:
    """Raises ValueError if any of its quantities cannot be read."""
    policy = capacity.request_policy
    bounds = policy.valid_range
    for value in (capacity.value, policy.default, *policy.valid_values, bounds.min, bounds.max, bounds.step):
        thousandths(value or 0)


def _rounded(capacity: Capacity, asked: int | None) -> int | None:
    policy = capacity.request_policy
    if asked is None:
        return thousandths(capacity.value if policy.default is None else policy.default)
    if policy.valid_values:
        return min((valid for valid in map(thousandths, policy.valid_values) if valid >= asked), default=None)
    bounds = policy.valid_range
    least = thousandths(bounds.min)
    above = max(asked - least, 0)
    if step := thousandths(bounds.step):
        above += -above % step
    return least + above if bounds.max is None or least + above <= thousandths(bounds.max) else None
