"""What is taken of the devices: whole ones, shares of their capacities, and the counters of partitions."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

from muster_plugins.devices.api import DeviceId
from muster_plugins.devices.capacity import Amounts
from muster_plugins.devices.supply import CounterSet, Device, Supply

# How many shares a device is said to have room for when they consume nothing.
UNLIMITED = 2**16
_NOTHING: Mapping[str, int] = {}


class Offer(NamedTuple):
    """A device as one request would get it."""

    device: Device
    # What the share consumes, or None if the request takes the device whole.
    share: Amounts | None

    @property
    def fraction(self) -> float:
        """Of the capacity of which it takes most. Never 0, which stands for no device."""
        if self.share is None:
            return 1
        whole = self.device.capacity
        return max([1 / UNLIMITED, *(amount / whole[name] for name, amount in self.share if amount)])


class Share(NamedTuple):
    device: DeviceId
    id: str
    amounts: Amounts


class InUse:
    """A device or share counts once, though both a placement and its claim may take it."""

    def __init__(self, supply: Supply, changed: Callable[[Device], None] | None = None) -> None:
        self._supply = supply
        self._changed = changed
        # With each, the number of reasons.
        self.whole: dict[DeviceId, int] = {}
        self.shares: dict[DeviceId, dict[Share, int]] = {}
        self._consumed: dict[DeviceId, dict[str, int]] = {}
        # Worked out on demand, and dropped when one of the set's devices is taken or freed.
        self._counters: WeakKeyDictionary[CounterSet, dict[str, int]] = WeakKeyDictionary()

    def change(self, devices: Iterable[DeviceId], shares: Iterable[Share], sign: int) -> None:
        for device in devices:
            before = self.whole.pop(device, 0)
            if before + sign:
                self.whole[device] = before + sign
            if not (before and before + sign):
                self._note(device)
        for share in shares:
            reasons = self.shares.setdefault(share.device, {})
            before = reasons.pop(share, 0)
            if before + sign:
                reasons[share] = before + sign
            if not (before and before + sign):
                consumed = self._consumed.setdefault(share.device, {})
                for name, amount in share.amounts:
                    consumed[name] = consumed.get(name, 0) + sign * amount
                if not reasons:
                    del self.shares[share.device], self._consumed[share.device]
                self._note(share.device)

    def busy(self, device: DeviceId) -> bool:
        return device in self.whole or device in self.shares

    def left(self, device: Device) -> Mapping[str, int]:
        """Of a shareable device's capacities. Less than nothing while a hold waits for its victims."""
        consumed = self._consumed.get(device.id)
        if consumed is None:
            return device.capacity
        return {name: value - consumed.get(name, 0) for name, value in device.capacity.items()}

    def counters(self, counter_set: CounterSet) -> Mapping[str, int]:
        """What is left of each."""
        left = self._counters.get(counter_set)
        if left is None:
            left = self._counters[counter_set] = dict(counter_set.values)
            for device, amounts in counter_set.consumers:
                for name, amount in amounts if self.busy(device) else ():
                    left[name] -= amount
        return left

    def admits(self, offer: Offer) -> bool:
        device, share = offer
        if share is None and not device.counters:
            return device.id not in self.whole and device.id not in self.shares
        return self.copies(offer) > 0

    def copies(self, offer: Offer) -> int:
        """How many more times it can be given."""
        device, share = offer
        shared = device.id in self.shares
        if device.id in self.whole or (shared and share is None):
            return 0
        for counter_set, amounts in () if shared else device.counters:
            if not _within(amounts, self.counters(counter_set)):
                return 0
        return copies_in(device.capacity, share, self._consumed.get(device.id, _NOTHING))

    def tightest(self, offers: list[Offer]) -> list[Offer]:
        """The order that keeps most for others. Devices that make the bind wait come last."""
        if not any(
            o.share is not None or o.device.counters or o.device.spec.binding_conditions for o in offers
        ):
            return offers
        available: dict[CounterSet, list[Amounts]] = {}

        def cost(offer: Offer) -> tuple[bool, int, float, float]:
            device, share = offer
            excluded, unused = 0, 0.0
            for counter_set, amounts in () if self.busy(device.id) else device.counters:
                left = self.counters(counter_set)
                if counter_set not in available:
                    idle = (asks for other, asks in counter_set.consumers if not self.busy(other))
                    available[counter_set] = [asks for asks in idle if _within(asks, left)]
                after = {**left, **{name: left[name] - amount for name, amount in amounts}}
                excluded += sum(not _within(asks, after) for asks in available[counter_set])
                unused += sum(after[name] / value for name, value in counter_set.values.items() if value)
            # A share leaves the rest of its device to others, so it comes before any whole device.
            room = self.left(device)
            spare = [(room[name] - amount) / (device.capacity[name] or 1) for name, amount in share or ()]
            return bool(device.spec.binding_conditions), excluded, unused, max(spare, default=share is None)

        return sorted(offers, key=cost)

    def fullness(self, devices: Iterable[Device]) -> tuple[float, float]:
        """How much of them is taken, and their number. The partitions of one counter set count as one."""
        parts: dict[Device | CounterSet, float] = {}
        for device in devices:
            if device.counters:
                whole = device.counters[0][0]
                left = self.counters(whole)
                taken = [1 - left[name] / value for name, value in whole.values.items() if value]
                parts[whole] = sum(taken) / max(len(taken), 1)
            else:
                left = self.left(device)
                taken = [1 - left[name] / value for name, value in device.capacity.items() if value]
                parts[device] = max([device.id in self.whole, *taken])
        return sum(parts.values()), len(parts)

    def _note(self, device_id: DeviceId) -> None:
        device = self._supply.devices.get(device_id)
        if device is not None:
            for counter_set, _ in device.counters:
                self._counters.pop(counter_set, None)
            if self._changed:
                self._changed(device)


class Trial:
    """Offers taken on top of what is in use, which stays as it is."""

    def __init__(self, in_use: InUse) -> None:
        self._in_use = in_use
        self._users: Counter[Device] = Counter()
        self._drawn: Counter[Hashable] = Counter()

    def fits(self, offer: Offer) -> bool:
        """Of an offer that `InUse.admits`: whether it still can be given."""
        if offer.share is None and self._users[offer.device]:
            return False
        return all(self._drawn[key] + amount <= left for key, amount, left in self._draws(offer) if amount)

    def take(self, offer: Offer) -> None:
        for key, amount, _ in self._draws(offer):
            self._drawn[key] += amount
        self._users[offer.device] += 1

    def undo(self, offer: Offer) -> None:
        self._users[offer.device] -= 1
        for key, amount, _ in self._draws(offer):
            self._drawn[key] -= amount

    def state(self, device: Device) -> Hashable:
        """Equal for devices without counters that have the same left to give."""
        left = self._in_use.left(device)
        return bool(self._users[device]), *((name, n - self._drawn[device, name]) for name, n in left.items())

    def _draws(self, offer: Offer) -> Iterator[tuple[Hashable, int, int]]:
        device, share = offer
        if share:
            left = self._in_use.left(device)
            for name, amount in share:
                yield (device, name), amount, left.get(name, 0)
        # However many share a device, it consumes its counters once.
        if device.counters and not self._users[device] and not self._in_use.busy(device.id):
            for counter_set, amounts in device.counters:
                left = self._in_use.counters(counter_set)
                for name, amount in amounts:
                    yield (counter_set, name), amount, left[name]


def copies_in(
    capacity: Mapping[str, int], share: Amounts | None, consumed: Mapping[str, int] = _NOTHING
) -> int:
    if share is None:
        return 1
    copies = UNLIMITED
    for name, amount in share:
        if amount and (fitting := (capacity.get(name, 0) - consumed.get(name, 0)) // amount) < copies:
            copies = fitting if fitting > 0 else 0
    return copies


def _within(amounts: Amounts, left: Mapping[str, int]) -> bool:
    return all(amount <= left[name] for name, amount in amounts if amount)
