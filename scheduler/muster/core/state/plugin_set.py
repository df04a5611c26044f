"""The running plugins by hook, and their demands on each shape of pod."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any
from weakref import WeakValueDictionary

from muster.core.runtime.faults import Faults
from muster.core.state.nodes import NodeTable, RowLog
from muster.framework.events import Event, NodeChanged, PlacementChanged, Topic
from muster.framework.nodes import Mask, Scores
from muster.framework.plugin import Plugin, Reads
from muster.framework.units import SCHEDULER_ERROR, Rejection, Unit
from muster.model.pod import Shape

_HOOKS = [
    name for name, value in vars(Plugin).items() if callable(value) and name.islower() and name[0] != "_"
]
NEVER = -(2**62)


class Slot:
    """A plugin and what the core knows about it."""

    __slots__ = ("asks", "epoch", "hooks", "log", "name", "plugin", "wakes_on", "weight")

    def __init__(self, plugin: Plugin[Any], weight: float, nodes: NodeTable) -> None:
        self.plugin = plugin
        self.name = plugin.name
        self.weight = weight
        self.hooks = frozenset(h for h in _HOOKS if getattr(type(plugin), h) is not getattr(Plugin, h))
        if "falls_with" in self.hooks:
            self.hooks |= {"evicted_with"}
        # What outdates its kept answers: rows in this log, or a new epoch. With no log none are kept.
        logs: dict[Reads, RowLog] = {Reads.NODE: nodes.node_log, Reads.NODE_AND_ITS_PODS: nodes.room_log}
        self.log = logs.get(plugin.reads)
        self.epoch = 0
        self.asks: WeakValueDictionary[Hashable, Ask] = WeakValueDictionary()
        usual: list[Topic] = [NodeChanged, *plugin.watches]
        if plugin.reads is not Reads.NODE:
            usual.append(PlacementChanged)
        self.wakes_on = frozenset(usual if plugin.wakes_on is None else plugin.wakes_on)

    def ask(self, demand: Hashable) -> "Ask":
        ask = self.asks.get(demand)
        if ask is None:
            ask = self.asks[demand] = Ask(self, demand)
        return ask


class Ask:
    """One demand on one plugin. Equal demands share it, and with it the kept answers."""

    __slots__ = (
        "__weakref__",
        "demand",
        "epoch",
        "filtered_at",
        "passing",
        "scored_at",
        "scores",
        "slot",
        "why",
    )

    def __init__(self, slot: Slot, demand: Hashable) -> None:
        self.slot = slot
        self.demand = demand
        self.forget()

    def forget(self) -> None:
        self.epoch = self.slot.epoch
        self.filtered_at = self.scored_at = NEVER
        # None means that every node passes, or that all score alike.
        self.passing: Mask | None = None
        self.scores: Scores | None = None
        # By row, for a plugin that has only `check`.
        self.why: dict[int, Rejection] | None = None


class Profile:
    """Every plugin's demand on a shape. Shapes that no plugin can tell apart share one."""

    __slots__ = ("__weakref__", "asks", "assigners", "filters", "gate", "local", "preparers", "scorers")

    def __init__(self, asks: tuple[Ask, ...], gate: Rejection | None) -> None:
        self.asks = asks
        self.gate = gate
        self.filters = tuple(a for a in asks if "filter" in a.slot.hooks or "check" in a.slot.hooks)
        # The filters whose verdict on a node depends on that node alone.
        self.local = tuple(a for a in self.filters if a.slot.log is not None)
        self.scorers = tuple(
            a for a in asks if a.slot.weight and not a.slot.hooks.isdisjoint(("score", "rate"))
        )
        self.assigners = tuple(a for a in asks if "assign" in a.slot.hooks)
        self.preparers = tuple(a for a in asks if "prepare" in a.slot.hooks)


class PluginSet:
    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self.slots: list[Slot] = []
        self.by_name: dict[str, Slot] = {}
        self.with_hook: dict[str, list[Slot]] = {hook: [] for hook in _HOOKS}
        self.ordering: list[Slot] = []
        # Only the built-in plugins are known to judge run times through `Lending` alone.
        self.judge_run_times = False
        # For each topic, the `observe` hooks and their plugins' names.
        self.observers: dict[Topic, dict[Callable[[Event], None], str]] = {}
        self._profiles: WeakValueDictionary[tuple[Ask, ...], Profile] = WeakValueDictionary()
        # Where shapes keep their profile. A new key outdates them all.
        self.profile_key = object()

    def install(self, slots: Sequence[Slot]) -> None:
        for slot in sorted(slots, key=lambda slot: (slot.plugin.position, slot.name)):
            self.slots.append(slot)
            self.by_name[slot.name] = slot
            for hook in slot.hooks:
                self.with_hook[hook].append(slot)
            if not slot.hooks.isdisjoint(("share", "order")):
                self.ordering.append(slot)
            if not type(slot.plugin).__module__.startswith(("muster.", "muster_plugins.")):
                self.judge_run_times |= not slot.hooks.isdisjoint(("admit", "remedy"))
            for topic in slot.plugin.observes:
                self.observers.setdefault(topic, {})[slot.plugin.observe] = slot.name

    def call(self, slot: Slot, hook: Callable[..., Any], *arguments: object) -> Any:
        """Call a hook, turning its exception into a `PluginFault`."""
        try:
            return hook(*arguments)
        except Exception as error:
            raise self._faults.report(slot.name, hook.__name__, error) from error

    def profile(self, shape: Shape) -> Profile:
        profile: Profile | None = shape.derived.get(self.profile_key)
        if profile is None:
            profile = shape.derived[self.profile_key] = self._build(shape)
        return profile

    def blocker(self, slot: Slot, unit: Unit, rejection: Rejection) -> Ask:
        """What the plugin's hint is to be asked about, after it refused a whole unit."""
        if rejection.subject is not None:
            return slot.ask(rejection.subject)
        asks = self.profile(unit.pods[0].shape).asks
        return next((ask for ask in asks if ask.slot is slot), None) or slot.ask(None)

    def _build(self, shape: Shape) -> Profile:
        if shape.error:
            return Profile(
                (), Rejection(f"muster cannot read this pod: {shape.error}", reason=SCHEDULER_ERROR)
            )
        asks = []
        gate = None
        for slot in self.with_hook["demand"]:
            try:
                demand = slot.plugin.demand(shape)
                if demand is not None:
                    asks.append(slot.ask(demand))
                    if gate is None and "gate" in slot.hooks:
                        gate = slot.plugin.gate(demand)
            except Exception as error:
                fault = self._faults.report(slot.name, "demand", error)
                return Profile((), Rejection(str(fault), reason=SCHEDULER_ERROR))
        key = tuple(asks)
        profile = self._profiles.get(key)
        if profile is None:
            profile = self._profiles[key] = Profile(key, gate)
        return profile
