"""The devices that drivers publish, by pool and by node."""

from collections.abc import Iterator

from muster.framework import Mask, Nodes, NodeSelector
from muster_plugins.devices.api import DeviceId, DeviceSpec, Reach, Slice, SliceSpec
from muster_plugins.devices.values import quantity, semver

PoolId = tuple[str, str]
# A node's name; or for devices on the network a selector, or None for all nodes.
Place = str | NodeSelector | None

_NOWHERE = NodeSelector()


def place_of(reach: Reach) -> Place:
    return reach.node_name or reach.node_selector or (None if reach.all_nodes else _NOWHERE)


class Device:
    __slots__ = ("id", "place", "spec")

    def __init__(self, published: SliceSpec, spec: DeviceSpec) -> None:
        self.id: DeviceId = published.driver, published.pool.name, spec.name
        self.spec = spec
        self.place = place_of(spec if published.per_device_node_selection else published)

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

    @property
    def unsupported(self) -> str:
        """The feature, if any, without which this device cannot be given out safely."""
        spec = self.spec
        if spec.taints and any(taint.effect in ("NoSchedule", "NoExecute") for taint in spec.taints):
            return "taints (DRADeviceTaints)"
        if spec.consumes_counters:
            return "consumesCounters (DRAPartitionableDevices)"
        if spec.binding_conditions or spec.binds_to_node:
            return "bindingConditions or bindsToNode (DRADeviceBindingConditions)"
        return "allowMultipleAllocations (DRAConsumableCapacity)" if spec.allow_multiple_allocations else ""


class Supply:
    def __init__(self, nodes: Nodes) -> None:
        self.nodes = nodes
        self.devices: dict[DeviceId, Device] = {}
        # A tuple is replaced whenever its devices change, so its identity tells whether they have.
        self.local: dict[str, tuple[Device, ...]] = {}
        self.networked: dict[NodeSelector | None, tuple[Device, ...]] = {}
        # Pools that lack slices or name a device twice, and where they are.
        self.unsettled: dict[PoolId, set[Place]] = {}
        # By row, the time of the last change to a node's own devices, and to any that it can reach.
        self.own_changed = nodes.column("int64")
        self.any_changed = nodes.column("int64")
        self.time = 0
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
        places = {place for places in self.unsettled.values() for place in places}
        mask = self.nodes.mask(*(place for place in places if isinstance(place, str)))
        for place in places:
            if not isinstance(place, str):
                mask |= self.reach(place)
        return mask

    def _rebuild(self, pool: PoolId) -> None:
        before = self._pools.pop(pool, [])
        places = self.unsettled.pop(pool, set()) | {device.place for device in before}
        for device in before:
            del self.devices[device.id]
        current = list(self._newest(pool))
        devices = [Device(published, spec) for published in current for spec in published.devices]
        valid = len({device.id for device in devices}) == len(devices)
        if not current:
            del self._slices[pool]
        elif not valid or len(current) != current[0].pool.resource_slice_count:
            self.unsettled[pool] = {*map(place_of, current), *(device.place for device in devices)}
            places |= self.unsettled[pool]
        by_place: dict[Place, list[Device]] = {place: [] for place in places}
        if valid and devices:
            self._pools[pool] = devices
            for device in devices:
                self.devices[device.id] = device
                by_place.setdefault(device.place, []).append(device)
        for place, added in by_place.items():
            table: dict[Place, tuple[Device, ...]]
            table = self.local if isinstance(place, str) else self.networked  # type: ignore[assignment]
            if merged := [*(device for device in table.pop(place, ()) if device.id[:2] != pool), *added]:
                table[place] = tuple(merged)
            self.touch(place)

    def _newest(self, pool: PoolId) -> Iterator[SliceSpec]:
        slices = self._slices[pool]
        generation = max((spec.pool.generation for spec in slices.values()), default=0)
        return (slices[name] for name in sorted(slices) if slices[name].pool.generation == generation)


def pool_of(published: Slice) -> PoolId:
    return published.spec.driver, published.spec.pool.name
