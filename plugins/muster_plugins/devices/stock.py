"""The devices that suit one wish, counted by node. Only nodes that changed are recounted."""

from typing import NamedTuple

import numpy as np

from muster.framework import Counts, Mask, Node, untolerated
from muster_plugins.devices.capacity import consumption, thousandths
from muster_plugins.devices.in_use import InUse, Offer, copies_in
from muster_plugins.devices.needs import Wish
from muster_plugins.devices.selectors import selector
from muster_plugins.devices.supply import Device, Place, Supply


class _Sifted(NamedTuple):
    source: tuple[Device, ...]
    offers: list[Offer]
    # How many devices would suit but for a taint, and what a selector failed with.
    tainted: int
    error: str
    # Whether each offer is of a whole device that has no counters.
    plain: bool


_NOTHING = _Sifted((), [], 0, "", True)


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
        """How many times the node's devices could be given, if none were in use or tainted."""
        supply, row = self._supply, self._supply.nodes.row(node.name)
        reached = (devices for place, devices in supply.networked.items() if supply.reach(place)[row])
        judged = (self.judge(d) for devices in (supply.local.get(node.name, ()), *reached) for d in devices)
        return sum(copies_in(o.device.capacity, o.share) for o in judged if isinstance(o, Offer))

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
            offers, tainted, error = [], 0, ""
            for device in devices:
                verdict = self.judge(device)
                if isinstance(verdict, str):
                    error = error or f"CEL runtime error on device {'/'.join(device.id)}: {verdict}"
                elif verdict and self.tolerates(device):
                    offers.append(verdict)
                elif verdict:
                    tainted += 1
            partitioned = any(offer.device.counters for offer in offers)
            plain = not partitioned and all(offer.share is None for offer in offers)
            sifted = self._sifted[place] = _Sifted(devices, offers, tainted, error, plain)
            self.partitioned |= partitioned
            self.tainted |= tainted > 0
            self._errors.pop(place, None)
            if error:
                self._errors[place] = error
        return sifted
