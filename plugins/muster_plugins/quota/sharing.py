"""A resource claim is charged once, however many pods use it.

Each pod's stamp has the whole claim, so that the charge outlasts any one of them. Accounts leave out repeats.
"""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from muster.framework import Cluster, Shape, Unit, object_key
from muster_plugins.quota.devices import Fractions
from muster_plugins.quota.limits import Pair, Usage
from muster_plugins.quota.stamp import Stamp


class Part(NamedTuple):
    """What a claim adds to one quota."""

    claim: str
    pair: Pair
    amount: float


def parts_of(stamp: Stamp, namespace: str) -> tuple[Part, ...]:
    return tuple(
        Part(object_key(namespace, name), (stamp.flavors[resource], resource), amount)
        for name, amounts in stamp.claims.items()
        for resource, amount in amounts.items()
        if resource in stamp.flavors
    )


def without(usage: Usage, parts: Iterable[Part]) -> Usage:
    rest = dict(usage)
    for part in parts:
        rest[part.pair] -= part.amount
    return rest


class Users:
    """How many pods use each claim, in each of any number of accounts."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[Hashable, Part]] = Counter()

    def count(self, account: Hashable, part: Part) -> int:
        return self._counts[account, part]

    def change(self, account: Hashable, usage: Usage, parts: tuple[Part, ...], sign: int) -> Usage:
        """A pod comes or goes. Returns the part of its usage that no other pod there has too."""
        repeats = []
        for part in parts:
            before = self._counts.pop((account, part), 0)
            if before + sign:
                self._counts[account, part] = before + sign
            if before and before + sign:
                repeats.append(part)
        return without(usage, repeats) if repeats else usage


class Waiters:
    """Wakes the units that quota has refused, when their claims have come to cost less."""

    def __init__(self, cluster: Cluster, reasons: tuple[str, ...], fractions: Fractions) -> None:
        self._cluster = cluster
        self._reasons = reasons
        self._fractions = fractions
        self._reviewing = cluster.reconciler(self._review)
        # The waiting units by the claims that they may share.
        self._units: dict[str, dict[str, None]] = {}

    def charged(self, parts: Iterable[Part]) -> None:
        self._wake([key for part in parts for key in self._units.get(part.claim, ())])

    def devices_changed(self) -> None:
        self._reviewing.mark(None)

    def unit_changed(self, old: Unit | None, new: Unit | None) -> None:
        if old and self._units:
            for claim in _claims_of(old) & self._units.keys():
                self._units[claim].pop(old.key, None)
                if not self._units[claim]:
                    del self._units[claim]
        if new and new.standing.lane:
            for claim in _claims_of(new):
                self._units.setdefault(claim, {})[new.key] = None

    async def _review(self, _: None) -> None:
        if self._fractions.changed():
            waiting = self._cluster.waiting()
            self._wake(
                unit.key for unit in waiting if any(pod.shape.spec.resource_claims for pod in unit.pods)
            )

    def _wake(self, keys: Iterable[str]) -> None:
        for key in keys:
            if (failure := self._cluster.failure(key)) and failure.reason in self._reasons:
                self._cluster.wake(key)


def claim_names(shape: Shape) -> list[str]:
    """Of the claims that may not be the pod's alone."""
    generated = shape.claimant.generated_claims if shape.claimant and shape.spec.scheduling_group else ()
    named = (entry.resource_claim_name for entry in shape.spec.resource_claims)
    return [name for name in (*named, *(name for _, name in generated)) if name]


def _claims_of(unit: Unit) -> set[str]:
    shapes = (pod.shape for pod in unit.pods if pod.shape.claimant)
    return {object_key(shape.namespace, name) for shape in shapes for name in claim_names(shape)}
