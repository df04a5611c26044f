"""What is left of one driver's devices, node by node, and how much of its worth a pod would use up."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from muster.framework import Column, Counts, Scores
from muster_plugins.devices.claims import Claims, kept
from muster_plugins.devices.in_use import Offer
from muster_plugins.devices.mix import WHOLE, Mix, Sample
from muster_plugins.devices.needs import Wish
from muster_plugins.devices.stock import Stock
from muster_plugins.devices.supply import Device, Supply

# Further models are valued as the last of these.
_MOST_MODELS = 16
_KEPT_WISHES = 128
_KEPT_LOSSES = 256
_UNSUITED = WHOLE + 1
# Between devices that lose the same, the fuller is taken.
_FULLER = 1e-5


class Want(NamedTuple):
    """One alternative of a request."""

    wish: Wish
    # None means all that match.
    number: int | None


class Ask(NamedTuple):
    cpu: int
    memory: int
    requests: tuple[tuple[Want, ...], ...]


@dataclass(slots=True)
class _Takes:
    """How much one wish would take of each device."""

    stock: Stock
    shares: Counts
    by_model: dict[int, int] = field(default_factory=dict)
    time: int = -1


@dataclass(slots=True)
class _Losses:
    values: Scores
    time: int = -1


class Gaps:
    """Tables have a row for each node, and a column for each of its own devices but partitions."""

    def __init__(self, driver: str, supply: Supply, claims: Claims, cpu: Column, memory: Column) -> None:
        """The columns have what is free on each node."""
        self._driver = driver
        self._supply = supply
        self._claims = claims
        self._in_use = claims.account.in_use
        self._cpu, self._memory = cpu, memory
        self._models: dict[Hashable, int] = {}
        # By row: the supply's tuple, and the devices that were picked from it.
        self._devices: dict[int, tuple[tuple[Device, ...], list[Device]]] = {}
        self._left = np.zeros((0, 1), np.int16)
        # Where the device's model begins in `Mix.gaps`.
        self._base = np.zeros((0, 1), np.int16)
        # By row, when its devices were last replaced, and when anything on it last changed.
        self._replaced = supply.nodes.column(np.int64)
        self._changed = supply.nodes.column(np.int64)
        self._time = self._last_replaced = 0
        self._takes: dict[Wish, _Takes] = {}
        self._losses: dict[Ask, _Losses] = {}
        # None unless some of the work takes a part of a device.
        self.mix: Mix | None = None

    def recount(self, rows: Iterable[int]) -> bool:
        """Returns whether there are new kinds of room, which must be learnt before any is judged."""
        supply, before = self._supply, (len(self._models), self._left.shape)
        self._grow(0)
        for row in rows:
            node = supply.nodes.at(row)
            source = supply.local.get(node.name, ()) if node else ()
            known = self._devices.get(row, ((), []))
            devices = known[1] if known[0] is source else self._replace(row, source)
            if devices or known[1]:
                self._changed.values[row] = self._time = self._time + 1
                self._left[row, : len(devices)] = [self._left_of(device) for device in devices]
        return before != (len(self._models), self._left.shape)

    def learn(self, asks: Iterable[tuple[Ask, int]]) -> None:
        """Each comes with its number of pods. Requests are taken to get their first choice."""
        samples = []
        for ask, pods in asks:
            own = [request[0] for request in ask.requests if self.serves(request[0].wish)]
            for wish, number in own:
                host = ask.cpu / len(own), ask.memory / len(own)
                samples.append(Sample(pods, number or self._left.shape[1], self._of(wish).by_model, *host))
        divided = any(min(sample.shares.values()) < WHOLE for sample in samples)
        self.mix = Mix(samples, len(self._models), self._left.shape[1]) if divided else None
        self._losses.clear()

    def serves(self, wish: Wish) -> bool:
        return bool(self._of(wish).by_model)

    def losses(self, ask: Ask) -> Scores:
        """By row, how much less the node would be worth with the pod on it. Do not change it."""
        losses = kept(self._losses, ask, _KEPT_LOSSES, lambda _: _Losses(np.zeros(len(self._left))))
        if losses.time != self._time:
            rows = np.flatnonzero(self._changed.values > max(losses.time, 0))
            losses.values[rows], losses.time = self._work_out(ask, rows), self._time
        return losses.values

    def loss(self, offer: Offer) -> float:
        """Like `losses`, for one device alone."""
        device = offer.device
        if self.mix is None or not self._counts(device):
            return 0
        left, base = self._left_of(device), self._model(device) * (WHOLE + 1)
        after = max(left - _share(offer), 0)
        return float(self.mix.gaps[base + left] - self.mix.gaps[base + after]) + _FULLER * left

    def _work_out(self, ask: Ask, rows: Counts) -> Scores:
        mix = self.mix
        assert mix is not None
        left, base = self._left[rows], self._base[rows]
        after = left
        for request in ask.requests:
            # Later alternatives are overwritten where an earlier one fits.
            choice = after
            for wish, number in reversed(request):
                shares = self._of(wish).shares[rows]
                taken = shares <= after
                if number is not None:
                    rest = after - shares * taken
                    each = np.where(
                        taken, mix.gaps[base + after] - mix.gaps[base + rest] + _FULLER * after, np.inf
                    )
                    enough = taken.sum(1, keepdims=True) >= number
                    taken = (each.argsort(1, kind="stable").argsort(1) < number) & enough
                choice = np.where(taken.any(1, keepdims=True), after - shares * taken, choice)
            after = choice
        both = np.array((left, after))
        cpu = self._cpu.values[rows] - np.array(((0,), (ask.cpu,)), np.float64)
        memory = self._memory.values[rows] - np.array(((0,), (ask.memory,)), np.float64)
        worth = mix.worth(mix.gaps[base + both].sum(2), (both == WHOLE).sum(2), cpu, memory)
        lost: Scores = worth[0] - worth[1]
        return lost

    def _of(self, wish: Wish) -> _Takes:
        takes = kept(self._takes, wish, _KEPT_WISHES, self._blank)
        if takes.time < self._last_replaced:
            for row in np.flatnonzero(self._replaced.values > max(takes.time, 0)).tolist():
                node = self._supply.nodes.at(row)
                offers = {offer.device: offer for offer in takes.stock.at(node)} if node else {}
                takes.shares[row] = _UNSUITED
                for column, device in enumerate(self._devices.get(row, ((), []))[1]):
                    if offer := offers.get(device):
                        model = int(self._base[row, column]) // (WHOLE + 1)
                        takes.shares[row, column] = takes.by_model[model] = _share(offer)
            takes.time = self._last_replaced
        return takes

    def _blank(self, wish: Wish) -> _Takes:
        return _Takes(self._claims.stock(wish), np.full(self._left.shape, _UNSUITED, np.int16))

    def _replace(self, row: int, source: tuple[Device, ...]) -> list[Device]:
        devices = list(filter(self._counts, source))
        self._grow(len(devices))
        self._devices[row] = source, devices
        self._left[row] = self._base[row] = 0
        self._base[row, : len(devices)] = [self._model(device) * (WHOLE + 1) for device in devices]
        self._replaced.values[row] = self._last_replaced = self._last_replaced + 1
        return devices

    def _grow(self, devices: int) -> None:
        rows, columns = self._left.shape
        more = (0, self._supply.nodes.size - rows), (0, max(devices - columns, 0))
        if more != ((0, 0), (0, 0)):
            self._left, self._base = np.pad(self._left, more), np.pad(self._base, more)
            self._takes.clear()

    def _counts(self, device: Device) -> bool:
        return device.id[0] == self._driver and isinstance(device.place, str) and not device.counters

    def _model(self, device: Device) -> int:
        key = device.shareable, *sorted(device.capacity.items())
        if len(self._models) < _MOST_MODELS:
            return self._models.setdefault(key, len(self._models))
        return self._models.get(key, _MOST_MODELS - 1)

    def _left_of(self, device: Device) -> int:
        """By its scarcest capacity."""
        in_use = self._in_use
        if device.id not in in_use.shares:
            return 0 if device.id in in_use.whole else WHOLE
        left = in_use.left(device)
        return max(min([WHOLE, *(left[name] * WHOLE // of for name, of in device.capacity.items() if of)]), 0)


def _share(offer: Offer) -> int:
    """By the capacity of which it takes most. Rounded down, so that three thirds fit."""
    return min(max(int(offer.fraction * WHOLE + 1e-6), 1), WHOLE)
