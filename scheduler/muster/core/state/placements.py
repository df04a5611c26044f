"""Who takes room where. Watches, binds under way, holds and what-ifs all pass through here to the ledgers."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from types import TracebackType

from msgspec.structs import replace

from muster.core.runtime.faults import Faults, PluginFault
from muster.core.state.nodes import NodeTable
from muster.core.state.plugin_set import PluginSet
from muster.framework.events import Event, NodeChanged, PlacementChanged, Topic
from muster.framework.ledger import Ledger
from muster.framework.placement import NO_CHOICES, Placement
from muster.model.node import Node
from muster.model.pod import Pod, Shape

Emit = Callable[[Topic, Event], None]
_Ledgers = tuple[tuple[str, Ledger], ...]


class WhatIf:
    __slots__ = ("_cache", "_undo")

    def __init__(self, cache: "Placements") -> None:
        self._cache = cache
        self._undo: list[tuple[Callable[[Placement], object], Placement]] = []

    def __enter__(self) -> "WhatIf":
        self._cache.depth += 1
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        for undo, placement in reversed(self._undo):
            undo(placement)
        self._cache.depth -= 1

    def add(self, placement: Placement) -> None:
        cache = self._cache
        if not cache.has(placement):
            fault = cache.charge(placement)
            self._undo.append((cache.refund, placement))
            if fault:
                raise fault

    def remove(self, placement: Placement) -> None:
        cache = self._cache
        if cache.has(placement):
            cache.refund(placement)
            self._undo.append((cache.charge, placement))


class Placements:
    def __init__(
        self,
        nodes: NodeTable,
        plugins: PluginSet,
        faults: Faults,
        emit: Emit,
        node_changed: Callable[[NodeChanged], None],
    ) -> None:
        self.nodes = nodes
        self._plugins = plugins
        self._faults = faults
        self._emit = emit
        self._node_changed = node_changed
        self.depth = 0
        self.by_uid: dict[str, Placement] = {}
        # Placements that no watch has confirmed yet, and whether the API server has accepted the bind.
        self.assumed: dict[str, bool] = {}
        # With each placement, the ledgers that took it.
        self._on_row: dict[int, dict[Placement, _Ledgers]] = {}
        # Where shapes keep the ledgers that count them. A new key outdates them all.
        self._ledgers_key = object()
        # The nodes on which plugins offer resources, as they were reported; and those to ask about again.
        self._reported: dict[str, Node] = {}
        self.outdated: dict[str, None] = {}

    def what_if(self) -> WhatIf:
        return WhatIf(self)

    def has(self, placement: Placement) -> bool:
        return placement in self._on_row.get(placement.row, ())

    def placements(self, node: str | None = None) -> list[Placement]:
        if node is None:
            return [placement for placements in self._on_row.values() for placement in placements]
        try:
            return list(self._on_row.get(self.nodes.row(node), ()))
        except KeyError:
            return []

    def charge(self, placement: Placement) -> PluginFault | None:
        fault = None
        shape = placement.pod.shape
        ledgers: _Ledgers | None = shape.derived.get(self._ledgers_key)
        if ledgers is None:
            ledgers = shape.derived[self._ledgers_key] = self._ledgers_for(shape)
        for name, ledger in ledgers:
            try:
                ledger.add(placement)
            except Exception as error:
                fault = self._faults.report(name, "Ledger.add", error)
                ledgers = tuple(entry for entry in ledgers if entry[1] is not ledger)
        row = placement.row
        if row in self._on_row:
            self._on_row[row][placement] = ledgers
        else:
            self._on_row[row] = {placement: ledgers}
        if not placement.held_for:
            self.by_uid.setdefault(placement.pod.uid, placement)
        self.nodes.room_log.touch(row)
        return fault

    def refund(self, placement: Placement) -> None:
        row = placement.row
        on_row = self._on_row[row]
        for name, ledger in on_row.pop(placement):
            try:
                ledger.remove(placement)
            except Exception as error:
                self._faults.report(name, "Ledger.remove", error)
        if not on_row:
            del self._on_row[row]
        if self.by_uid.get(placement.pod.uid) is placement:
            del self.by_uid[placement.pod.uid]
        self.nodes.room_log.touch(row)

    def exchange(self, removed: Sequence[Placement], added: Sequence[Placement]) -> None:
        """A real change. All of it is made before anyone hears, so room that is retaken wakes nobody."""
        assert not self.depth, "the cluster was changed inside a transaction"
        for placement in removed:
            self.refund(placement)
        for placement in added:
            placement.row = self.nodes.claim_row(placement.node)
            self.charge(placement)
        for placement in added:
            self._emit(PlacementChanged, PlacementChanged(None, placement))
        for placement in removed:
            self._emit(PlacementChanged, PlacementChanged(placement, None))
        if removed:
            for node, row in {placement.node: placement.row for placement in removed}.items():
                self._free_if_unused(node, row)

    def assume(self, placements: Sequence[Placement]) -> None:
        """Take room for pods that are about to be bound."""
        for placement in placements:
            self.assumed[placement.pod.uid] = False
        self.exchange((), placements)

    def give_back(self, uids: Iterable[str]) -> None:
        """Free the room of those assumed pods that were not bound."""
        unbound = [uid for uid in dict.fromkeys(uids) if self.assumed.get(uid) is False]
        if unbound:
            for uid in unbound:
                del self.assumed[uid]
            self.exchange([self.by_uid[uid] for uid in unbound], ())

    def pod_seen(self, uid: str, pod: Pod | None) -> None:
        old = self.by_uid.get(uid)
        if pod is not None and not pod.node and not pod.finished:
            return
        self.assumed.pop(uid, None)
        if pod is None or pod.finished:
            if old:
                self.exchange([old], ())
        elif old is None or old.node != pod.node:
            self.exchange([old] if old else (), [Placement(pod, pod.node, -1, NO_CHOICES)])
        elif old.pod.shape is pod.shape and old.pod.deleting == pod.deleting:
            old.pod = pod
        else:
            # The choices stay: the watches that confirm them may lag behind the pod's.
            new = Placement(pod, pod.node, old.row, old.choices)
            self.refund(old)
            self.charge(new)
            self._emit(PlacementChanged, PlacementChanged(old, new))

    def refresh_demands(self) -> None:
        assert not self.depth, "the cluster was changed inside a transaction"
        self._plugins.profile_key, self._ledgers_key = object(), object()
        for placement in self.placements():
            self.refund(placement)
            self.charge(placement)

    def refresh_nodes(self, names: Iterable[str] | None = None) -> None:
        self.outdated.update(dict.fromkeys((node.name for node in self.nodes) if names is None else names))

    def update_offers(self) -> None:
        names, self.outdated = self.outdated, {}
        for name in names:
            self.node_seen(name, self._reported.get(name) or self.nodes.get(name))

    def node_seen(self, name: str, new: Node | None) -> None:
        self._reported.pop(name, None)
        if new is not None and (offered := self._offered(new)):
            self._reported[name] = new
            new = replace(new, allocatable={**new.allocatable, **offered}, offered=frozenset(offered))
        old = self.nodes.get(name)
        if old == new:
            return
        row = self.nodes.claim_row(name)
        same_to_ledgers = (
            old is not None
            and new is not None
            and (old.labels, old.taints, old.allocatable) == (new.labels, new.taints, new.allocatable)
        )
        recounted = [] if same_to_ledgers else list(self._on_row.get(row, ()))
        for placement in recounted:
            self.refund(placement)
        self.nodes.set(row, new)
        for placement in recounted:
            self.charge(placement)
        self._node_changed(NodeChanged(old, new))
        self._free_if_unused(name, row)

    def validate(self) -> None:
        for slot in self._plugins.slots:
            if slot.plugin.ledger is not None:
                slot.plugin.ledger.validate()
        real = {placement.pod.uid: placement for placement in self.placements() if not placement.held_for}
        assert real == self.by_uid, "the index of placements has drifted"
        assert self.assumed.keys() <= real.keys(), "an assumed pod has no placement"

    def _offered(self, node: Node) -> dict[str, int]:
        offered: dict[str, int] = {}
        for slot in self._plugins.with_hook["offers"]:
            with suppress(PluginFault):
                offered.update(self._plugins.call(slot, slot.plugin.offers, node))
        return {name: amount for name, amount in offered.items() if not node.allocatable.get(name)}

    def _free_if_unused(self, name: str, row: int) -> None:
        if row not in self._on_row and self.nodes.at(row) is None:
            self.nodes.free_row(name)

    def _ledgers_for(self, shape: Shape) -> _Ledgers:
        ledgers = []
        for slot in self._plugins.slots:
            ledger = slot.plugin.ledger
            try:
                if ledger is not None and ledger.counts(shape):
                    ledgers.append((slot.name, ledger))
            except Exception as error:
                self._faults.report(slot.name, "Ledger.counts", error)
        return tuple(ledgers)
