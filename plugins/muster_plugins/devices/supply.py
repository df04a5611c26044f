"""The devices that drivers publish, by pool and by node."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from muster.framework import Mask, Nodes, NodeSelector, Taint
from muster_plugins.devices.api import Counter, DeviceId, DeviceSpec, Reach, Slice, SliceSpec
from muster_plugins.devices.capacity import Amounts, amounts, check, thousandths
from muster_plugins.devices.values import quantity, semver

PoolId = tuple[str, str]
# A node's name; or for devices on the network a selector, or None for all nodes.
Place = str | NodeSelector | None

_NOWHERE = NodeSelector()
_NO_CAPACITY: Mapping[str, int] = {}


def place_of(reach: Reach) -> Place:
    return reach.node_name or reach.node_selector or (None if reach.all_nodes else _NOWHERE)


class CounterSet:
    """What the partitions of one piece of hardware draw on."""

    __slots__ = ("__weakref__", "consumers", "places", "values")

    def __init__(self, counters: dict[str, Counter]) -> None:
        self.values = dict(_counted(counters))
        self.consumers: list[tuple[DeviceId, Amounts]] = []
        self.places: dict[Place, None] = {}


class Device:
    __slots__ = ("capacity", "counters", "id", "place", "shareable", "spec", "taints")

    def __init__(self, published: SliceSpec, spec: DeviceSpec) -> None:
        """Raises ValueError."""
        self.id: DeviceId = published.driver, published.pool.name, spec.name
        self.spec = spec
        self.place = place_of(spec if published.per_device_node_selection else published)
        self.shareable = spec.allow_multiple_allocations
        for capacity in spec.capacity.values():
            check(capacity)
        # What its shares divide, in thousandths.
        self.capacity = _NO_CAPACITY
        if self.shareable:
            self.capacity = {name: thousandths(capacity.value) for name, capacity in spec.capacity.items()}
        # Those that keep requests off it, from its driver and from rules.
        self.taints: tuple[Taint, ...] = ()
        self.counters: tuple[tuple[CounterSet, Amounts], ...] = ()

    def value(self, table: str, name: str) -> tuple[str, object] | None:
        """The type and value of an attribute or capacity, by its full name. None if it has none."""
        values = getattr(self.spec, table)
        found = values.get(name)
        if found is None:
            domain, _, bare = name.partition("/")
            found = values.get(bare) if domain == self.id[0] else None
        if found is None:
            return None
        try:
            if table == "capacity":
                return "quantity", quantity(found.value)
            ((kind, value),) = found.items()
            if kind == "version":
                return kind, semver(str(value))
        except ValueError:
            return None
        return (kind, value) if isinstance(value, int | str) else None


class Supply:
    def __init__(self, nodes: Nodes, ruled: Callable[[Device], Iterable[Taint]]) -> None:
        self.nodes = nodes
        self._ruled = ruled
        self.devices: dict[DeviceId, Device] = {}
        # A tuple is replaced whenever its devices change, so its identity tells whether they have.
        self.local: dict[str, tuple[Device, ...]] = {}
        self.networked: dict[NodeSelector | None, tuple[Device, ...]] = {}
        # Pools that lack slices or are invalid, and where they are. None of their devices is given out.
        self.unsettled: dict[PoolId, set[Place]] = {}
        # By row, the time of the last change to a node's own devices, and to any that it can reach.
        self.own_changed = nodes.column("int64")
        self.any_changed = nodes.column("int64")
        self.time = 0
        # Changes with what is published, and not with what is in use.
        self.revision = 0
        # How many devices allow several allocations.
        self.shareable = 0
        self._slices: dict[PoolId, dict[str, SliceSpec]] = {}
        self._pools: dict[PoolId, list[Device]] = {}
        self._masks: dict[NodeSelector, Mask] = {}
        self._masks_revision = -1

    def slice_changed(self, old: Slice | None, new: Slice | None) -> None:
        if old and new and old.spec == new.spec:
            return
        if old:
            del self._slices[pool_of(old)][old.metadata.name]
        if new:
            self._slices.setdefault(pool_of(new), {})[new.metadata.name] = new.spec
        for pool in {pool_of(each) for each in (old, new) if each}:
            self._rebuild(pool)

    def pool(self, pool: PoolId) -> list[Device]:
        return self._pools.get(pool, [])

    def pools(self, driver: str | None, name: str | None) -> list[PoolId]:
        """None stands for any."""
        if driver is not None and name is not None:
            return [(driver, name)] if (driver, name) in self._slices else []
        return [pool for pool in self._slices if driver in (None, pool[0]) and name in (None, pool[1])]

    def retaint(self, pools: Iterable[PoolId]) -> None:
        """The rules for these may have changed."""
        for pool in pools:
            if any(device.taints != self._taints(device) for device in self.pool(pool)):
                self._rebuild(pool)

    def use_changed(self, device: Device) -> None:
        self.touch(device.place)
        for counter_set, _ in device.counters:
            for place in counter_set.places:
                self.touch(place)

    def touch(self, place: Place) -> None:
        """Note that the devices there, or which of them are free, have changed."""
        self.time += 1
        if not isinstance(place, str):
            self.any_changed.values[self.reach(place)] = self.time
        elif self.nodes.get(place):
            row = self.nodes.row(place)
            self.own_changed.values[row] = self.any_changed.values[row] = self.time

    def reach(self, place: Place) -> Mask:
        """The nodes that can use a device there. Do not change it."""
        if place is None:
            return self.nodes.present
        if isinstance(place, str):
            return self.nodes.mask(place)
        if self._masks_revision != self.nodes.revision or len(self._masks) > 2 * len(self.networked) + 16:
            self._masks, self._masks_revision = {}, self.nodes.revision
        if place not in self._masks:
            self._masks[place] = self.nodes.matching(place)
        return self._masks[place]

    def unsettled_nodes(self) -> Mask:
        return self.reach_of({place for places in self.unsettled.values() for place in places})

    def reach_of(self, places: Iterable[Place]) -> Mask:
        places = list(places)
        mask = self.nodes.mask(*(place for place in places if isinstance(place, str)))
        for place in places:
            if not isinstance(place, str):
                mask |= self.reach(place)
        return mask

    def _rebuild(self, pool: PoolId) -> None:
        self.revision += 1
        before = self._pools.pop(pool, [])
        places = self.unsettled.pop(pool, set()) | {device.place for device in before}
        for device in before:
            del self.devices[device.id]
        current = list(self._newest(pool))
        devices: list[Device] = []
        if not current:
            del self._slices[pool]
        else:
            try:
                devices = _devices(current)
            except ValueError:
                reaches = (r for s in current for r in (s.devices if s.per_device_node_selection else [s]))
                self.unsettled[pool] = set(map(place_of, reaches))
                places |= self.unsettled[pool]
        self.shareable += sum(d.shareable for d in devices) - sum(d.shareable for d in before)
        by_place: dict[Place, list[Device]] = {place: [] for place in places}
        if devices:
            self._pools[pool] = devices
            for device in devices:
                device.taints = self._taints(device)
                self.devices[device.id] = device
                by_place.setdefault(device.place, []).append(device)
        for place, added in by_place.items():
            table: dict[Place, tuple[Device, ...]]
            table = self.local if isinstance(place, str) else self.networked  # type: ignore[assignment]
            if merged := [*(device for device in table.pop(place, ()) if device.id[:2] != pool), *added]:
                table[place] = tuple(merged)
            self.touch(place)

    def _taints(self, device: Device) -> tuple[Taint, ...]:
        return tuple(dict.fromkeys(t for t in (*device.spec.taints, *self._ruled(device)) if t.hard))

    def _newest(self, pool: PoolId) -> Iterator[SliceSpec]:
        slices = self._slices[pool]
        generation = max((spec.pool.generation for spec in slices.values()), default=0)
        return (slices[name] for name in sorted(slices) if slices[name].pool.generation == generation)


def _devices(slices: list[SliceSpec]) -> list[Device]:
    """Raises ValueError if the pool is incomplete or invalid."""
    if len(slices) != slices[0].pool.resource_slice_count:
        raise ValueError("the pool lacks slices")
    # From Kubernetes 1.35 counters have slices of their own, and serve the whole pool. Before, they were
    # beside their devices, and served only those.
    of_pool = _counter_sets(published for published in slices if not published.devices)
    devices = []
    for published in slices:
        sets = of_pool | _counter_sets([published]) if published.devices else {}
        for spec in published.devices:
            device = Device(published, spec)
            for consumed in spec.consumes_counters:
                counter_set = sets.get(consumed.counter_set)
                if counter_set is None or not consumed.counters.keys() <= counter_set.values.keys():
                    raise ValueError("a device consumes a counter that does not exist")
                if any(counter_set is other for other, _ in device.counters):
                    raise ValueError("a device names a counter set twice")
                drawn = _counted(consumed.counters)
                counter_set.consumers.append((device.id, drawn))
                counter_set.places[device.place] = None
                device.counters += ((counter_set, drawn),)
            devices.append(device)
    if len({device.id for device in devices}) < len(devices):
        raise ValueError("two devices have one name")
    return devices


def _counter_sets(slices: Iterable[SliceSpec]) -> dict[str, CounterSet]:
    listed = [each for published in slices for each in published.shared_counters]
    sets = {each.name: CounterSet(each.counters) for each in listed}
    if len(sets) < len(listed):
        raise ValueError("two counter sets have one name")
    return sets


def _counted(counters: dict[str, Counter]) -> Amounts:
    return amounts({name: counter.value for name, counter in counters.items()})


def pool_of(published: Slice) -> PoolId:
    return published.spec.driver, published.spec.pool.name
