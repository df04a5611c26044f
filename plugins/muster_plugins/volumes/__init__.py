"""Places a pod where its volumes are or can be made, and has them bound before the pod is."""

from collections.abc import Collection, Iterable
from typing import Annotated, Any

import msgspec
import numpy as np

from muster.framework import (
    Attempt,
    Cluster,
    Event,
    Mask,
    Node,
    NodeChanged,
    ObjectChanged,
    Placement,
    PlacementChanged,
    Plugin,
    Pod,
    Refusals,
    Rejection,
    Scores,
    Settings,
    Shape,
)
from muster_plugins.volumes.binding import Binding
from muster_plugins.volumes.limits import AttachLimits
from muster_plugins.volumes.matching import Matcher, zone_reaches
from muster_plugins.volumes.mounts import Choice, Mounted, Mounts, mounts_of
from muster_plugins.volumes.objects import (
    ATTACHMENT,
    CAPACITY,
    CLAIM,
    CLASS,
    CSI_DRIVER,
    CSI_NODE,
    KINDS,
    VOLUME,
    Claim,
    Reach,
)
from muster_plugins.volumes.storage import Storage

_DISK_IN_USE = Rejection("node(s) had no available disk", True)
_CLAIM_IN_USE = Rejection(
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod",
    True,
)
_TOO_MANY = Rejection("node(s) exceed max volume count", True)
_OUT_OF_REACH = Rejection("node(s) didn't match PersistentVolume's node affinity")
_NO_VOLUME = Rejection("node(s) didn't find available persistent volumes to bind")
_NO_SPACE = Rejection("node(s) did not have enough free storage")
_OTHER_ZONE = Rejection("node(s) had no available volume zone")
_ZONE = "topology.kubernetes.io/zone"


class VolumesArgs(Settings, frozen=True):
    # How long a claim may take to get its volume, before the pod gives up its room and tries elsewhere.
    bind_timeout_seconds: Annotated[float, msgspec.Meta(gt=0, le=86400)] = 60


class Volumes(Plugin[Mounts]):
    Args = VolumesArgs
    position = 250
    # Its only score keeps a pod from where provisioning has failed, which must outweigh packing.
    weight = 10
    watches = KINDS
    observes = (*KINDS, NodeChanged)

    def __init__(self, name: str, cluster: Cluster, args: VolumesArgs) -> None:
        super().__init__(name, cluster, args)
        self._mounted = self.ledger = mounted = Mounted(cluster, name)
        self._storage = storage = Storage(cluster)
        self._matcher = Matcher(storage, mounted)
        self._limits = AttachLimits(cluster, storage, mounted)
        self._binding = Binding(cluster, storage, mounted, args.bind_timeout_seconds)

    def demand(self, shape: Shape) -> Mounts | None:
        return mounts_of(shape) if shape.spec.volumes else None

    def observe(self, event: Event) -> None:
        if isinstance(event, NodeChanged):
            self._storage.node_changed(event)
            self._limits.node_changed(event)
        elif isinstance(event, ObjectChanged):
            self._storage.object_changed(event)
            self._limits.object_changed(event)
            if event.kind is CLAIM and event.old and (event.new is None or event.new.bound):
                self._binding.failed_on.pop(event.old.metadata.key, None)

    def filter(self, demand: Mounts) -> Refusals:
        claims = self._storage.claims_of(demand)
        return (
            claims
            if isinstance(claims, Rejection)
            else self._refusals(demand, claims, self.cluster.nodes.present)
        )

    def score(self, demand: Mounts, nodes: Mask) -> Scores | None:
        """Where provisioning failed is worst, the more so the later; the rest of that zone is suspect too."""
        table, failed_on = self.cluster.nodes, self._binding.failed_on
        failed = [
            node for claim in demand.claims for node in map(table.get, failed_on.get(claim, ())) if node
        ]
        if not failed:
            return None
        scores, zones = np.full(table.size, 100.0), table.label(_ZONE).codes.values
        rows = [table.row(node.name) for node in failed]
        scores[np.isin(zones, zones[rows])] = 75
        scores[rows] = np.linspace(50, 0, len(rows) + 1)[1:]
        return scores

    def assign(self, demand: Mounts, pod: Pod, node: Node) -> tuple[Choice, ...] | None:
        claims = self._storage.claims_of(demand)
        unbound = [claim for claim in claims if not claim.bound] if isinstance(claims, list) else []
        if not unbound:
            return None
        choices = self._matcher.supply(unbound, self.cluster.nodes.mask(node.name), node.name).choices
        return tuple(each if each.claim in demand.claims else each._replace(claim="") for each in choices)

    async def prepare(self, demand: Mounts, placement: Placement) -> str | None:
        return await self._binding.prepare(demand, placement.choices.get(self.name, ()), placement.node)

    async def unprepare(self, demand: Mounts, placement: Placement) -> None:
        await self._binding.unprepare(placement.choices.get(self.name, ()))

    async def remedy(self, attempt: Attempt) -> bool:
        for pod in attempt.unit.pods:
            if mounts := self.demand(pod.shape):
                for claim in filter(None, map(self._storage.claims.get, mounts.claims)):
                    self._binding.watch_for_abandonment(claim)
        return False

    def hints(self, demands: Collection[Mounts], event: Event) -> Iterable[Mounts]:
        if isinstance(event, PlacementChanged):
            left = event.old if event.new is None else None
            theirs = self.demand(left.pod.shape) if left else None
            return (
                [mounts for mounts in demands if self._freed_for(mounts, left, theirs)]
                if left and theirs
                else ()
            )
        if isinstance(event, NodeChanged):
            old, new = event.old, event.new
            if new is None or (old and old.labels == new.labels) or not self.cluster.nodes.get(new.name):
                return ()
            node = self.cluster.nodes.mask(new.name)
            return [mounts for mounts in demands if self._possible(mounts, node)]
        assert isinstance(event, ObjectChanged)
        return [mounts for mounts in demands if self._concerns(mounts, event)]

    def _refusals(self, mounts: Mounts, claims: list[Claim], nodes: Mask) -> list[tuple[Rejection, Mask]]:
        """Each node is counted under the first of kube-scheduler's four volume filters that refuses it."""
        storage, mounted = self._storage, self._mounted
        volumes = [storage.volumes[claim.spec.volume_name] for claim in claims if claim.bound]
        clashing = self.cluster.nodes.mask()
        for disk in mounts.disks:
            for read_only in {False, not disk.read_only}:
                clashing[list(mounted.disk_rows.get(disk._replace(read_only=read_only), ()))] = True
        stages = [[(_DISK_IN_USE, clashing)]]
        if any(
            "ReadWriteOncePod" in c.spec.access_modes and c.metadata.key in mounted.claim_rows for c in claims
        ):
            stages.append([(_CLAIM_IN_USE, nodes)])
        if (exceeded := self._limits.exceeded(mounts)) is not None:
            stages.append([(_TOO_MANY, exceeded)])
        stages.append([(_OUT_OF_REACH, self._outside(volume.reach for volume in volumes))])
        if unbound := [claim for claim in claims if not claim.bound]:
            supply = self._matcher.supply(unbound, nodes)
            stages[-1] += (_NO_VOLUME, supply.no_volume), (_NO_SPACE, supply.no_space)
        stages.append(
            [(_OTHER_ZONE, self._outside(reach for volume in volumes for reach in zone_reaches(volume)))]
        )

        refusals = []
        for stage in stages:
            refusals += [(rejection, refused & nodes) for rejection, refused in stage]
            for _, refused in stage:
                nodes = nodes & ~refused
        return refusals

    def _outside(self, reaches: Iterable[Reach]) -> Mask:
        outside = self.cluster.nodes.mask()
        for reach in reaches:
            if reach is not None:
                outside |= ~self._storage.mask(reach)
        return outside

    def _possible(self, mounts: Mounts, nodes: Mask) -> bool:
        """Whether nothing but other pods, which may be evicted or be holds, keeps it from all these nodes."""
        claims = self._storage.claims_of(mounts)
        if isinstance(claims, Rejection):
            return False
        if self._mounted.promised or any(key in self._mounted.planned for key in mounts.claims):
            return True
        for rejection, refused in self._refusals(mounts, claims, nodes):
            if not rejection.preemption_helps:
                nodes = nodes & ~refused
        return bool(nodes.any())

    def _freed_for(self, mounts: Mounts, left: Placement, theirs: Mounts) -> bool:
        return (
            not set(mounts.claims).isdisjoint(theirs.claims)
            or bool(mounts.disks and theirs.disks)
            or self._limits.limited(left.node)
            or (bool(left.choices.get(self.name)) and bool(self._classes_awaited(mounts)))
        )

    def _concerns(self, mounts: Mounts, event: ObjectChanged[Any]) -> bool:
        kind, old, new = event.kind, event.old, event.new
        changed: Any = new or old
        if kind is CLAIM and changed.metadata.key in mounts.claims:
            return not isinstance(self._storage.claims_of(mounts), Rejection) or (
                new is not None and old is None
            )
        if kind is CLAIM:
            # An attached volume is counted by its claim's class until it is bound.
            rows = self._mounted.claim_rows.get(changed.metadata.key, ())
            nodes = filter(None, map(self.cluster.nodes.at, rows))
            rebound = not (old and new) or old.spec.volume_name != new.spec.volume_name
            return rebound and any(self._limits.limited(node.name) for node in nodes)
        if kind is VOLUME:
            claims = filter(None, map(self._storage.claims.get, mounts.claims))
            if any(claim.spec.volume_name == changed.metadata.name for claim in claims):
                return new is not None
            ref = changed.spec.claim_ref
            on_offer = ref is None or f"{ref.namespace}/{ref.name}" in mounts.claims
            return (
                on_offer or bool(old and old.spec.claim_ref)
            ) and changed.class_name in self._classes_awaited(mounts)
        if kind is CLASS:
            if any(each and each.is_default for each in (old, new)) and self._storage.future_claims(mounts):
                return True
            return changed.metadata.name in self._classes_awaited(mounts)
        if kind is CAPACITY:
            grew = new and (not old or new.largest > old.largest or new.node_topology != old.node_topology)
            return bool(grew) and changed.storage_class_name in self._classes_awaited(mounts)
        if kind is CSI_DRIVER:
            return bool(self._classes_awaited(mounts))
        if kind is CSI_NODE:
            return old is not None and (new is None or new.limits != old.limits)
        assert kind is ATTACHMENT
        return new is None and self._limits.limited(changed.spec.node_name)

    def _classes_awaited(self, mounts: Mounts) -> set[str]:
        claims = filter(None, map(self._storage.claims.get, mounts.claims))
        return {each.class_name for each in (*claims, *self._storage.future_claims(mounts)) if not each.bound}
