"""One CEL selector. It is evaluated once for each distinct set of the values that it reads."""

import re
from collections.abc import Hashable
from functools import lru_cache
from typing import Any

from muster_plugins.devices.supply import Device

MAX_EXPRESSION_BYTES = 10 * 1024
_KEPT_SELECTORS = 256
_KEPT_VERDICTS = 1024

_INDEX = r"""\[\??\s*["']([\w.-]+)["']\s*\]"""
_MEMBER = r"\.\??(\w+)\b(?!\s*\()"
_STEP = rf"(?:{_INDEX}|{_MEMBER})"
# A use of the variable. It has no groups unless it plainly reads the driver or one named value.
_USE = re.compile(rf"\bdevice\b(?:\.(driver)\b|\.(attributes|capacity){_STEP}{_STEP})?")
_DOMAIN = re.compile(rf"{_INDEX}|\.(?:attributes|capacity){_MEMBER}")
_STRING = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_MEMBERSHIP = re.compile(rf"{_STRING}|(\bin\s+device\.(?:attributes|capacity))\b(?!\s*[.\[])")


class NoCel(ValueError):
    """The expression may be sound, but the optional library is missing."""


class Selector:
    def __init__(self, expression: str) -> None:
        """Raises ValueError."""
        if len(expression.encode()) > MAX_EXPRESSION_BYTES:
            raise ValueError(f"the expression is longer than {MAX_EXPRESSION_BYTES} bytes")
        try:
            from muster_plugins.devices.environment import compile_test
        except ImportError:
            raise NoCel(
                "this install of muster cannot evaluate CEL: it lacks the library cel-expr-python. "
                "Install muster-scheduler[cel], or run muster's container image"
            ) from None

        # Indexing by an unknown domain gives an empty map, yet `in` must not find that domain. So
        # the maps are padded with the domains that are named, and `in` is pointed at unpadded ones.
        self._domains = {found[1] or found[2] for found in _DOMAIN.finditer(expression)}
        self._test = compile_test(_MEMBERSHIP.sub(lambda m: m[0] + "_" if m[1] else m[0], expression))
        uses = list(_USE.finditer(expression))
        self._reads: list[tuple[str, str]] | None = None
        if all(use[1] or use[2] for use in uses):
            self._reads = [(use[2], f"{use[3] or use[4]}/{use[5] or use[6]}") for use in uses if use[2]]
        self._verdicts: dict[Hashable, bool | str] = {}

    def judge(self, device: Device) -> bool | str:
        """Whether the device is selected, or else why that cannot be told."""
        if self._reads is None:
            key: Hashable = repr(
                (device.id[0], device.shareable, device.spec.attributes, device.spec.capacity)
            )
        else:
            key = device.id[0], *[device.value(table, name) for table, name in self._reads]
        verdict = self._verdicts.get(key)
        if verdict is None:
            if len(self._verdicts) >= _KEPT_VERDICTS:
                self._verdicts.clear()
            verdict = self._verdicts[key] = self._test(self._variable(device))
        return verdict

    def _variable(self, device: Device) -> dict[str, Any]:
        driver = device.id[0]
        variable: dict[str, Any] = {"driver": driver, "allowMultipleAllocations": device.shareable}
        for table in ("attributes", "capacity"):
            domains: dict[str, dict[str, object]] = {}
            for key in getattr(device.spec, table):
                domain, _, name = key.rpartition("/")
                if typed := device.value(table, f"{domain or driver}/{name}"):
                    domains.setdefault(domain or driver, {})[name] = typed[1]
            variable[table] = {domain: {} for domain in self._domains} | domains
            variable[f"{table}_"] = domains
        return variable


@lru_cache(maxsize=_KEPT_SELECTORS)
def selector(expression: str) -> Selector:
    return Selector(expression)
