"""The devices that suit one wish, counted by node. Only nodes that changed are recounted."""

from typing import NamedTuple

import numpy as np

from muster.framework import Counts, Mask, Node, Scores, untolerated
from muster_plugins.devices.capacity import consumption, thousandths
from muster_plugins.devices.in_use import InUse, Offer, copies_in
from muster_plugins.devices.needs import Wish
from muster_plugins.devices.selectors import selector
from muster_plugins.devices.supply import Device, Place, Supply


class _Sifted(NamedTuple):
    source: tuple[Device, ...]
    offers: list[Offer]
    # How many devices would suit but for a taint.
    tainted: int
    # Whether each offer is of a whole device that has no counters.
    plain: bool
    # With the tainted ones: how many times they can be given, and the largest part of one that is taken.
    most: int
    fraction: float


_NOTHING = _Sifted((), [], 0, True, 0, 0)


class Tally(NamedTuple):
    """Devices by row. Do not change the arrays."""

    # Those that can be had now, and those that could if nothing were in use.
    free: Counts
    total: Counts
    # With those that have a taint which is not tolerated.
    selected: Counts
    # How many times the free ones can be given, at most.
    copies: Counts


class Stock:
    def __init__(self, wish: Wish, supply: Supply, in_use: InUse) -> None:
        self._wish = wish
        self._selectors = [selector(expression) for expression in wish.expressions]
        self._supply = supply
        self._in_use = in_use
        self._columns = [supply.nodes.column(np.int64) for _ in Tally._fields]
        self._sifted: dict[Place, _Sifted] = {}
        self._errors: dict[Place, str] = {}
        self._time = -1
        self._tally: Tally | None = None
        self._fractions: tuple[tuple[int, int], Scores] | None = None
        # After `tally`: whether it has ever had a device that consumes counters, or one with a taint.
        self.partitioned = self.tainted = False

    def judge(self, device: Device) -> Offer | str | None:
        """What the device offers, taints aside; or what a selector failed with."""
        for each in self._selectors:
            verdict = each.judge(device)
            if verdict is not True:
                return verdict or None
        capacities, requests = device.spec.capacity, self._wish.capacity
        if device.shareable:
            share = consumption(tuple(capacities.items()), requests)
            return None if share is None else Offer(device, share)
        for name, amount in requests:
            if name not in capacities or thousandths(capacities[name].value) < amount:
                return None
        return Offer(device, None)

    def tolerates(self, device: Device) -> bool:
        return not (device.taints and untolerated(device.taints, self._wish.tolerations))

    def tally(self) -> Tally:
        supply = self._supply
        if self._tally and self._time == supply.time and len(self._tally.free) == supply.nodes.size:
            return self._tally
        self._drop_vanished()
        tally = free, total, selected, copies = Tally(*[column.values for column in self._columns])
        for row in np.flatnonzero((supply.own_changed.values > self._time) & supply.nodes.present).tolist():
            node = supply.nodes.at(row)
            assert node is not None
            sifted = self._sift(node.name, supply.local.get(node.name, ()))
            free[row], total[row], selected[row], copies[row] = self._count(sifted)
        self._time = supply.time
        for place, devices in supply.networked.items():
            if any(counts := self._count(self._sift(place, devices))):
                reach = supply.reach(place)
                tally = Tally(*[values + reach * count for values, count in zip(tally, counts, strict=True)])
        self._tally = tally
        return tally

    def at(self, node: Node) -> list[Offer]:
        """What the node can use, free or not. Its own devices come first. Do not change the list."""
        supply = self._supply
        offers = self._sift(node.name, supply.local.get(node.name, ())).offers
        for place, networked in supply.networked.items():
            if supply.reach(place)[supply.nodes.row(node.name)]:
                offers = offers + self._sift(place, networked).offers
        return offers

    def most(self, node: Node) -> int:
        """How many times the node's devices could be given if none were in use or tainted."""
        supply = self._supply
        most = self._sift(node.name, supply.local.get(node.name, ())).most
        for place, devices in supply.networked.items():
            if place is None or place.matches(node.name, node.labels):
                most += self._sift(place, devices).most
        return most

    def fractions(self) -> Scores:
        """By row, the largest part of one device that it could take there, or 0. Do not change it."""
        supply, nodes = self._supply, self._supply.nodes
        if self._fractions is None or self._fractions[0] != (supply.revision, nodes.revision):
            parts = np.zeros(nodes.size)
            for name, devices in supply.local.items():
                if nodes.get(name):
                    parts[nodes.row(name)] = self._sift(name, devices).fraction
            for place, devices in supply.networked.items():
                parts = np.maximum(parts, supply.reach(place) * self._sift(place, devices).fraction)
            self._fractions = (supply.revision, nodes.revision), parts
        return self._fractions[1]

    def failure(self) -> tuple[str, Mask] | None:
        """After `tally`: what a selector failed with, and the nodes where any did."""
        if not self._errors:
            return None
        mask = self._supply.reach_of(self._errors) & self._supply.nodes.present
        return (min(self._errors.values()), mask) if mask.any() else None

    def _count(self, sifted: _Sifted) -> tuple[int, int, int, int]:
        offers, in_use = sifted.offers, self._in_use
        if sifted.plain and not in_use.shares:
            whole = in_use.whole
            free = copies = sum([offer.device.id not in whole for offer in offers])
        else:
            each = [in_use.copies(offer) for offer in offers]
            free, copies = len(each) - each.count(0), sum(each)
        return free, len(offers), len(offers) + sifted.tainted, copies

    def _drop_vanished(self) -> None:
        local, networked = self._supply.local, self._supply.networked
        crowded = len(self._sifted) > 2 * (len(local) + len(networked))
        for place in list(self._sifted if crowded else self._errors):
            if place not in local and place not in networked:
                del self._sifted[place]
                self._errors.pop(place, None)

    def _sift(self, place: Place, devices: tuple[Device, ...]) -> _Sifted:
        if not devices:
            return _NOTHING
        sifted = self._sifted.get(place)
        if sifted is None or sifted.source is not devices:
            judged = [(device, self.judge(device)) for device in devices]
            selected = [verdict for _, verdict in judged if isinstance(verdict, Offer)]
            errors = (
                f"CEL runtime error on device {'/'.join(d.id)}: {v}" for d, v in judged if isinstance(v, str)
            )
            offers, error = [offer for offer in selected if self.tolerates(offer.device)], next(errors, "")
            partitioned = any(offer.device.counters for offer in offers)
            sifted = self._sifted[place] = _Sifted(
                devices,
                offers,
                len(selected) - len(offers),
                not partitioned and all(offer.share is None for offer in offers),
                sum(copies_in(offer.device.capacity, offer.share) for offer in selected),
                max((offer.fraction for offer in selected), default=0),
            )
            self.partitioned |= partitioned
            self.tainted |= sifted.tainted > 0
            self._errors.pop(place, None)
            if error:
                self._errors[place] = error
        return sifted
