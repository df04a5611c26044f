"""The resource score: best fit, with accelerators counting most."""

from typing import Annotated, Literal

import msgspec
import numpy as np

from muster.framework import Node, Scores, Settings
from muster_plugins.resources.account import Account, Requests

_ACCELERATOR_WEIGHT = 3


class PackingArgs(Settings, frozen=True):
    strategy: Literal["Pack", "Spread"] = "Pack"
    weights: dict[str, Annotated[float, msgspec.Meta(ge=0, le=100)]] = {}


class Packing:
    def __init__(self, account: Account, args: PackingArgs) -> None:
        self._account = account
        self._args = args
        self._revision = -1
        self._weights: dict[str, float] = {}
        self._total = 1.0
        self._per_unit: dict[str, Scores] = {}

    def rate(self, demand: Requests, node: Node, row: int) -> float:
        self._refresh()
        used, asked = self._account.used(row), dict(demand)
        left = 0.0
        for resource, weight in self._weights.items():
            if capacity := node.allocatable.get(resource):
                left += max(capacity - used.get(resource, 0) - asked.get(resource, 0), 0) * (
                    weight / capacity
                )
        return 100 - left if self._args.strategy == "Pack" else left

    def score(self, demand: Requests) -> Scores:
        self._refresh()
        asked = dict(demand)
        left = np.zeros(self._account.nodes.size)
        for resource, per_unit in self._per_unit.items():
            left += (
                np.maximum(self._account.columns[resource].free.values - asked.get(resource, 0), 0) * per_unit
            )
        return 100 - left if self._args.strategy == "Pack" else left

    def _refresh(self) -> None:
        account = self._account
        revision = account.revision + account.nodes.size
        if revision == self._revision:
            return
        self._revision = revision
        weights = {"cpu": 1.0, "memory": 1.0, "nvidia.com/gpu": _ACCELERATOR_WEIGHT, **self._args.weights}
        total = sum(weights.values()) or 1
        self._weights = {
            name: 100 * w / total for name, w in weights.items() if w and name in account.columns
        }
        self._per_unit = {
            name: weight / np.maximum(account.columns[name].allocatable.values, 1)
            for name, weight in self._weights.items()
        }
