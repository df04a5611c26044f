"""Keeps a Reservation's nodes for a team or for maintenance, and lets them drain beforehand."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from muster.framework import (
    Cluster,
    Event,
    HoldChanged,
    Kind,
    NodeChanged,
    Object,
    ObjectChanged,
    Option,
    PlacementChanged,
    Plugin,
    Rejection,
    Settings,
    Unit,
)
from muster_plugins.advance_reservation.keeper import ENDED, Keeper
from muster_plugins.advance_reservation.objects import RESERVATION, BadTimes, Reservation, Window

_RESERVED = Rejection("node(s) were reserved")
_NAMED = 3


class AdvanceReservation(Plugin[tuple[str, ...]]):
    """Its hint is asked about the names of the Reservations that kept a unit off their nodes."""

    # Before the plugins that choose among the nodes that are left.
    position = 415
    wakes_on = (RESERVATION, HoldChanged)

    def __init__(self, name: str, cluster: Cluster, args: Settings) -> None:
        super().__init__(name, cluster, args)
        group = cluster.config.quotas.api_group
        version = f"{group}/{'v1alpha1' if group == RESERVATION.group else 'v1beta2'}"
        queues = Kind(version, "ClusterQueue", "clusterqueues", Object, namespaced=False)
        self.watches = (RESERVATION, queues)
        self.observes = (RESERVATION, queues, NodeChanged, PlacementChanged)
        self._windows: dict[str, Window] = {}
        self._keeper = Keeper(cluster, self._windows, queues)

    def admit(self, unit: Unit, option: Option) -> Iterable[Option | Rejection]:
        if not self._windows:
            return (option,)
        now, pod = self.cluster.now(), unit.pods[0]
        barring = [window for window in self._windows.values() if window.bars(pod, unit.standing, now)]
        return self._elsewhere(option, barring) if barring else (option,)

    def _elsewhere(self, option: Option, barring: Sequence[Window]) -> Iterator[Option | Rejection]:
        masks = [window.nodes(self.cluster.nodes) for window in barring]
        others = ~np.logical_or.reduce(masks)
        yield option._replace(members=tuple(member.within(others, _RESERVED) for member in option.members))
        told = [
            f"Reservation {w.name} has nodes {w.times}"
            for w, m in zip(barring, masks, strict=True)
            if m.any()
        ]
        yield Rejection("; ".join(sorted(told)[:_NAMED]), subject=tuple(sorted(w.name for w in barring)))

    def hints(self, demands: Collection[tuple[str, ...]], event: Event) -> Iterable[tuple[str, ...]]:
        if type(event) is HoldChanged and event.old and event.old.owner.startswith(ENDED):
            name = event.old.owner.removeprefix(ENDED)
        elif (
            type(event) is ObjectChanged and event.old and (not event.new or event.old.spec != event.new.spec)
        ):
            name = event.old.metadata.name
        else:
            return ()
        return [names for names in demands if name in names]

    def observe(self, event: Event) -> None:
        if type(event) is ObjectChanged and event.kind is RESERVATION:
            self._changed(event.old, event.new)
        elif not self._windows:
            return
        elif type(event) is PlacementChanged:
            if (placement := event.new or event.old) and not placement.held_for:
                self._keeper.pod_changed(placement.row)
        elif type(event) is NodeChanged:
            if not (event.old and event.new) or event.old.labels != event.new.labels:
                self._keeper.outdate_all()
        elif type(event) is ObjectChanged and not (event.old and event.new):
            self._keeper.outdate_all()

    def _changed(self, old: Reservation | None, new: Reservation | None) -> None:
        changed = new or old
        assert changed is not None
        name = changed.metadata.name
        if old and new and old.spec == new.spec:
            self._keeper.outdate(name)
            return
        self._windows.pop(name, None)
        if new is not None:
            with suppress(BadTimes):
                self._windows[name] = Window.of(new)
        self._keeper.mark(name)
        self._keeper.outdate_all()
