"""Keeps autoscalers from removing nodes on which room is held. To them, such a node is idle."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import numpy as np

from muster.framework import (
    MERGE_PATCH,
    NODE,
    Call,
    Cluster,
    Controller,
    Event,
    Fields,
    HoldChanged,
    Kind,
    Metadata,
    NodeChanged,
    Object,
    ObjectChanged,
    Plugin,
    Reply,
    Selector,
    Settings,
    labels,
)

MARK = labels.GUARDED

# Only room that is held at two rounds in a row is guarded. Most holds last for a second.
_ROUND_SECONDS = 5
# A guard outlasts its hold, so that a hold which comes back, as under a new leader, costs no write.
_LINGER_SECONDS = 300
# The budget for the whole cluster: so many writes at once, and then one a second.
_BURST = 200
_PER_ROUND = 50
_REFUSED_SECONDS = 300


class _ReservationSpec(Fields, frozen=True):
    node_selector: dict[str, str] = {}
    cluster_queues: tuple[str, ...] = ()


class _ReservationStatus(Fields, frozen=True):
    phase: str = ""


class _Reservation(Object, frozen=True):
    spec: _ReservationSpec = _ReservationSpec()
    status: _ReservationStatus = _ReservationStatus()


class _Guards(msgspec.Struct, frozen=True, omit_defaults=True):
    mark: str | None = msgspec.field(default=None, name=MARK)
    cluster_autoscaler: str | None = msgspec.field(default=None, name=labels.SCALE_DOWN_GUARDS[0])
    karpenter: str | None = msgspec.field(default=None, name=labels.SCALE_DOWN_GUARDS[1])


class _GuardsMetadata(Fields, frozen=True):
    name: str = ""
    uid: str = ""
    annotations: _Guards = _Guards()

    @property
    def key(self) -> str:
        return self.name


class _GuardedNode(Fields, frozen=True):
    """`Node` leaves out muster's guards. This has nothing else, so a heartbeat is no change to it."""

    metadata: _GuardsMetadata

    @property
    def annotations(self) -> dict[str, str]:
        found: dict[str, str] = msgspec.to_builtins(self.metadata.annotations)
        return found


_GUARDED_NODE = Kind(NODE.api_version, NODE.name, NODE.plural, _GuardedNode, namespaced=False)
_RESERVATION = Kind("muster.dev/v1alpha1", "Reservation", "reservations", _Reservation, namespaced=False)
# A watched node has no resourceVersion.
_STORED_NODE = Kind(NODE.api_version, NODE.name, NODE.plural, Object, namespaced=False)


class ScaleDownArgs(Settings, frozen=True):
    # If false, it only removes the guards that it has set before.
    guard: bool = True


class ScaleDown(Plugin[None], Controller[None]):
    Args = ScaleDownArgs
    watches = (_RESERVATION, _GUARDED_NODE)
    observes = (*watches, HoldChanged, NodeChanged)
    wakes_on = ()

    def __init__(self, name: str, cluster: Cluster, args: ScaleDownArgs) -> None:
        super().__init__(name, cluster, args)
        Controller.__init__(self, cluster)
        # The owners and nodes of the holds at the last round.
        self._held: set[tuple[str, str]] = set()
        # By guarded node, when it was first seen to need no guard.
        self._idle_since: dict[str, float] = {}
        self._guarded: set[str] = set()
        self._budget_full_at = 0.0
        self._not_before = 0.0

    def keys(self) -> Iterable[None]:
        return (None,)

    def observe(self, event: Event) -> None:
        if type(event) is ObjectChanged and event.kind is _GUARDED_NODE:
            if event.old:
                self._guarded.discard(event.old.metadata.name)
            if event.new and self._is_ours(event.new.annotations):
                self._guarded.add(event.new.metadata.name)
            if not (self._guarded or self._held or self.cluster.objects(_RESERVATION)):
                return
        elif type(event) is NodeChanged and not self.cluster.objects(_RESERVATION):
            return
        self.mark(None, _ROUND_SECONDS)

    async def reconcile(self, key: None) -> float | None:
        cluster, now = self.cluster, self.cluster.now()
        if now < self._not_before:
            return self._not_before - now
        before, self._held = self._held, self._holds()
        needed = {node for _, node in self._held & before} | self._reserved()
        in_use = needed | {node for _, node in self._held}
        self._idle_since = {name: self._idle_since.get(name, now) for name in self._guarded - in_use}
        nodes = cluster.objects(_GUARDED_NODE)
        unguarded = (n for n in needed if n in nodes and self._changes(nodes[n].annotations, True))
        # The emptiest would be removed first.
        due = [(name, True) for name in sorted(unguarded, key=self._load)]
        due += sorted(
            (name, False) for name, since in self._idle_since.items() if now >= since + _LINGER_SECONDS
        )
        self._budget_full_at = max(self._budget_full_at, now)
        batch = due[: min(int(_BURST + now - self._budget_full_at), _PER_ROUND)]
        self._budget_full_at += len(batch)
        replies = await cluster.gather(self._write(name, guard) for name, guard in batch)
        for (name, _), reply in zip(batch, replies, strict=True):
            node = cluster.nodes.get(name)
            if node and reply and not (reply.transient or reply.status in (404, 409)):
                note = f"muster could not change the annotations that guard held room: {reply.message}"
                about = Metadata(name=name, uid=node.uid)
                cluster.record(NODE, about, "ScaleDownGuardRefused", note, warning=True)
                self._not_before = now + _REFUSED_SECONDS
                break
        return _ROUND_SECONDS if due or self._idle_since or self._held != before else None

    def _holds(self) -> set[tuple[str, str]]:
        holds = self.cluster.holds.values() if self.args.guard else ()
        return {(hold.owner, placement.node) for hold in holds for placement in hold.placements}

    def _reserved(self) -> set[str]:
        """A team's nodes, from when they begin to drain. Those kept for maintenance may go."""
        nodes = self.cluster.nodes
        mask = nodes.mask()
        for each in self.cluster.objects(_RESERVATION).values() if self.args.guard else ():
            if each.spec.cluster_queues and each.status.phase in ("Draining", "Active"):
                mask = mask | nodes.matching(Selector.of(each.spec.node_selector))
        return {node.name for row in np.flatnonzero(mask & nodes.usable).tolist() if (node := nodes.at(row))}

    def _load(self, node: str) -> tuple[int, str]:
        return sum(not each.held_for for each in self.cluster.placements(node)), node

    def _is_ours(self, annotations: Mapping[str, str]) -> bool:
        return (
            MARK in annotations and annotations[MARK].partition("=")[0] in self.cluster.config.scheduler_names
        )

    def _changes(self, annotations: Mapping[str, str], guard: bool) -> dict[str, str | None]:
        """A guard that was there before, or that has been given another value, is the user's."""
        if MARK in annotations and not self._is_ours(annotations):
            return {}
        listed = annotations.get(MARK, "").partition("=")[2].split(",")
        own = [key for key in labels.SCALE_DOWN_GUARDS if key in listed and annotations.get(key) == "true"]
        wanted: dict[str, str | None] = dict.fromkeys([*own, MARK])
        if guard and (
            keys := [key for key in labels.SCALE_DOWN_GUARDS if key in own or key not in annotations]
        ):
            wanted = {
                **dict.fromkeys(keys, "true"),
                MARK: f"{self.cluster.config.scheduler_names[0]}={','.join(keys)}",
            }
        return {key: value for key, value in wanted.items() if annotations.get(key) != value}

    async def _write(self, name: str, guard: bool) -> Reply | None:
        """Returns what went wrong, or None."""

        def patch(stored: Object) -> Call | None:
            changes = self._changes(stored.metadata.annotations, guard)
            body: dict[str, Any] = {
                "resourceVersion": stored.metadata.resource_version,
                "annotations": changes,
            }
            return Call("PATCH", NODE, "", name, "", {"metadata": body}, MERGE_PATCH) if changes else None

        reply = await self.cluster.send(Call("GET", NODE, "", name))
        result = (
            await self.cluster.update(_STORED_NODE, reply.decode(Object), patch, tries=2)
            if reply.ok
            else reply
        )
        return result if isinstance(result, Reply) else None
