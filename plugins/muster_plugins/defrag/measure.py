"""Fragmentation: the share of capacity that is free, yet that a pod drawn from the mix could not use.

This is the measure of Weng et al., "Beware of Fragmentation" (USENIX ATC 2023), with one addition:
half of the mix is a pod that wants a node to itself, so that an empty node is always worth having.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from muster.framework import Cluster, Mask, Placement
from muster_plugins.defrag.survey import Matrix, Survey

_WHOLE_NODE_SHARE = 0.5
_SIZES = 32
_WAITING_PODS = 2000
# All of a cluster's accelerators of one kind are worth this many times all of its CPU or memory.
_ACCELERATOR_WEIGHT = 8


class Measure:
    """Fixes the mix: the commonest sizes among this scheduler's pods, running or waiting.

    A move changes no size, so the measure is the same function before and after it, and after a restart.
    """

    def __init__(self, cluster: Cluster, survey: Survey) -> None:
        self._survey = survey
        waiting = (unit for unit in cluster.waiting()[:_WAITING_PODS] if unit.key not in cluster.holds)
        counts = survey.sizes + Counter(
            tuple(pod.shape.requests.items()) for unit in waiting for pod in unit.pods[:_WAITING_PODS]
        )
        mix = sorted(counts.items(), key=lambda entry: (-entry[1], entry[0]))[:_SIZES]
        self.width = len(survey.columns)
        self._sizes = np.array([survey.vector(requests) for requests, _ in mix]).reshape(-1, self.width)
        # For each resource, each size's share among the pods that ask for it.
        asking = (self._sizes > 0) * np.array([count for _, count in mix]).reshape(-1, 1)
        self._shares = asking / np.maximum(asking.sum(0), 1)
        self._capacity = np.maximum(survey.room[survey.open], 0).sum(0)
        weights = np.zeros(self.width)
        for name, column in survey.columns.items():
            if name in ("cpu", "memory"):
                weights[column] = 1
            elif "/" in name and (name.endswith("gpu") or asking[:, column].any()):
                weights[column] = _ACCELERATOR_WEIGHT
        weights *= self._capacity > 0
        self._value: Matrix = weights / np.maximum(self._capacity, 1) / max(weights.sum(), 1)

    def total(self) -> float:
        """From 0 to 1."""
        return float(self.now(np.flatnonzero(self._survey.open)).sum())

    def by_resource(self) -> dict[str, float]:
        survey, rows = self._survey, np.flatnonzero(self._survey.open)
        lost = self._unusable(rows, survey.free[rows], survey.occupied[rows]).sum(0)
        return {
            name: float(lost[column] / self._capacity[column])
            for name, column in survey.columns.items()
            if self._value[column]
        }

    def worth(self, rows: Any) -> Any:
        """What these nodes' whole room would add to the measure, if none of it could be used."""
        return self._survey.room[rows] @ self._value

    def now(self, rows: Any) -> Matrix:
        return self.cost(rows, self._survey.free[rows], self._survey.tenancy[rows, 0] > 0)

    def cost(self, rows: Any, free: Matrix, occupied: Mask) -> Matrix:
        """Each node's part of the measure, if it had this much free."""
        return self._unusable(rows, free, occupied) @ self._value

    def gain(self, left: Sequence[Placement], taken: Iterable[Placement]) -> float:
        """By how much the measure would fall."""
        survey = self._survey
        changes = [*((placement, -1) for placement in left), *((placement, 1) for placement in taken)]
        rows = sorted({placement.row for placement, _ in changes})
        free, tenants = survey.free[rows], survey.tenancy[rows, 0]
        for placement, sign in changes:
            index = rows.index(placement.row)
            free[index] -= sign * survey.vector(placement.pod.shape.requests)
            tenants[index] += sign
        return float((self.now(rows) - self.cost(rows, free, tenants > 0)).sum())

    def _unusable(self, rows: Any, free: Matrix, occupied: Mask) -> Matrix:
        free = np.maximum(free, 0)
        # A size that the node could never take says nothing about how it is filled.
        shut_out = self._fits(np.maximum(self._survey.room[rows], 0)) & ~self._fits(free)
        share = (1 - _WHOLE_NODE_SHARE) * (shut_out @ self._shares) + _WHOLE_NODE_SHARE * occupied[:, None]
        unusable: Matrix = free * share
        return unusable

    def _fits(self, amounts: Matrix) -> Mask:
        fits = np.ones((len(amounts), len(self._sizes)), np.bool_)
        for column in range(self.width):
            fits &= amounts[:, column, None] >= self._sizes[:, column]
        return fits
