"""The devices that one list of selectors accepts, counted by node. Only nodes that changed are recounted."""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from muster.framework import Counts, Mask, Node
from muster_plugins.devices.api import DeviceId
from muster_plugins.devices.selectors import selector
from muster_plugins.devices.supply import Device, Place, Supply


class _Sifted(NamedTuple):
    source: tuple[Device, ...]
    accepted: list[Device]
    # What a selector failed with, and the feature that keeps a selected device from being used.
    error: str
    unsupported: str


class Tally(NamedTuple):
    """By row. Do not change the arrays."""

    free: Counts
    total: Counts


class Stock:
    def __init__(self, expressions: tuple[str, ...], supply: Supply, taken: Container[DeviceId]) -> None:
        self._selectors = [selector(expression) for expression in expressions]
        self._supply = supply
        self._taken = taken
        self._free = supply.nodes.column(np.int64)
        self._total = supply.nodes.column(np.int64)
        self._sifted: dict[Place, _Sifted] = {}
        self._flawed: dict[Place, _Sifted] = {}
        self._time = -1
        self._tally: Tally | None = None

    def judge(self, device: Device) -> bool | str:
        for each in self._selectors:
            verdict = each.judge(device)
            if verdict is not True:
                return verdict
        return True

    def tally(self) -> Tally:
        supply = self._supply
        if self._tally and self._time == supply.time and len(self._tally.free) == supply.nodes.size:
            return self._tally
        self._drop_vanished()
        for row in np.flatnonzero((supply.own_changed.values > self._time) & supply.nodes.present).tolist():
            node = supply.nodes.at(row)
            assert node is not None
            accepted = self._accepted(node.name, supply.local.get(node.name, ()))
            self._total.values[row], self._free.values[row] = len(accepted), self._count_free(accepted)
        self._time = supply.time
        tally = Tally(self._free.values, self._total.values)
        for place, devices in supply.networked.items():
            if accepted := self._accepted(place, devices):
                reach = supply.reach(place)
                free = tally.free + reach * self._count_free(accepted)
                tally = Tally(free, tally.total + reach * len(accepted))
        self._tally = tally
        return tally

    def at(self, node: Node) -> list[Device]:
        """The accepted devices that the node can use, free or not. Its own come first."""
        supply = self._supply
        devices = self._accepted(node.name, supply.local.get(node.name, ()))
        for place, networked in supply.networked.items():
            if supply.reach(place)[supply.nodes.row(node.name)]:
                devices = devices + self._accepted(place, networked)
        return devices

    def flaws(self, field: str) -> tuple[str, Mask] | None:
        """After `tally`: the first "error" or "unsupported", and the nodes that have any."""
        found = {place: text for place, sifted in self._flawed.items() if (text := getattr(sifted, field))}
        if not found:
            return None
        nodes = self._supply.nodes
        mask = nodes.mask(*(place for place in found if isinstance(place, str))) & nodes.present
        for place in found:
            if not isinstance(place, str):
                mask |= self._supply.reach(place)
        return (min(found.values()), mask) if mask.any() else None

    def _count_free(self, devices: list[Device]) -> int:
        return sum([device.id not in self._taken for device in devices])

    def _drop_vanished(self) -> None:
        local, networked = self._supply.local, self._supply.networked
        crowded = len(self._sifted) > 2 * (len(local) + len(networked))
        for place in list(self._sifted if crowded else self._flawed):
            if place not in local and place not in networked:
                del self._sifted[place]
                self._flawed.pop(place, None)

    def _accepted(self, place: Place, devices: tuple[Device, ...]) -> list[Device]:
        if not devices:
            return []
        sifted = self._sifted.get(place)
        if sifted is None or sifted.source is not devices:
            accepted, error, unsupported = [], "", ""
            for device in devices:
                verdict = self.judge(device)
                if isinstance(verdict, str):
                    error = error or f"CEL runtime error on device {'/'.join(device.id)}: {verdict}"
                elif verdict and (feature := device.unsupported):
                    unsupported = feature
                elif verdict:
                    accepted.append(device)
            sifted = self._sifted[place] = _Sifted(devices, accepted, error, unsupported)
            self._flawed.pop(place, None)
            if error or unsupported:
                self._flawed[place] = sifted
        return sifted.accepted
