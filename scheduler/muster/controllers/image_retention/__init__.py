"""Keeps the images of recent releases on nodes, where the kubelet collects all that no container uses."""

from collections.abc import Iterable
from typing import Annotated, Any

import msgspec
from prometheus_client import Gauge

from muster.controllers.image_retention.copies import Held, HeldImages, HolderPods, mounted_images
from muster.controllers.image_retention.holders import HOLDER, NEEDS
from muster.controllers.image_retention.keeper import RETAINED, Keeper, Memory
from muster.controllers.image_retention.kinds import DAEMON_SET, DEPLOYMENT, POLICY, STATEFUL_SET, WORKLOAD
from muster.framework import (
    UNSCHEDULABLE,
    AnyKind,
    Attempt,
    Cluster,
    Controller,
    Event,
    Mask,
    Node,
    NodeChanged,
    ObjectChanged,
    Option,
    Plugin,
    PodChanged,
    Rejection,
    Scores,
    Settings,
    Shape,
    Unit,
)

# Holders of a large cluster come up by the thousand, and each would otherwise be a write of the status.
_GATHER_SECONDS = 0.5
_CANNOT_RUN_IT = Rejection("node(s) lacked a resource that the held image's pods need")


class RetentionArgs(Settings, frozen=True):
    # Any image with a statically linked /bin/busybox and /bin/cp.
    sleeper_image: Annotated[str, msgspec.Meta(pattern=r"^\S+$")] = "busybox:1.37.0-musl"


class ImageRetention(Plugin[tuple[Held, ...]], Controller[str]):
    Args = RetentionArgs
    position = 395
    weight = 0.5
    watches = (POLICY, DEPLOYMENT, STATEFUL_SET, DAEMON_SET, WORKLOAD)
    observes = (*watches, PodChanged, NodeChanged)
    wakes_on = ()

    def __init__(self, name: str, cluster: Cluster, args: RetentionArgs) -> None:
        super().__init__(name, cluster, args)
        Controller.__init__(self, cluster)
        self._held = self.ledger = HeldImages(cluster)
        self._pods = HolderPods(cluster)
        # By namespace, kind and name.
        self._objects: dict[str, dict[AnyKind, dict[str, Any]]] = {}
        # By namespace and the policy's key.
        self._memories: dict[str, dict[str, Memory]] = {}
        Gauge(
            "muster_image_retentions_unmet",
            "ImageRetention policies whose Retained condition is not true.",
            registry=cluster.metrics,
        ).set_function(self._unmet)

    def demand(self, shape: Shape) -> tuple[Held, ...] | None:
        containers = (*shape.spec.init_containers, *shape.spec.containers)
        images = [each.image for each in containers] + mounted_images(shape.spec)
        return tuple(dict.fromkeys((shape.namespace, image) for image in images)) or None

    def score(self, demand: tuple[Held, ...], nodes: Mask) -> Scores | None:
        return self._held.score(demand) if self._held.rows else None

    def admit(self, unit: Unit, option: Option) -> Iterable[Option | Rejection]:
        """A copy is of most use on a node that could run the application: with GPUs, if it asks for them."""
        shape = unit.pods[0].shape
        if NEEDS not in shape.annotations or HOLDER not in shape.labels:
            return (option,)
        needs, nodes = shape.annotations[NEEDS].split(","), self.cluster.nodes
        able = nodes.mask(*(node.name for node in nodes if all(map(node.allocatable.get, needs))))
        members = tuple(member.within(able, _CANNOT_RUN_IT) for member in option.members)
        return option._replace(members=members), option

    async def remedy(self, attempt: Attempt) -> bool:
        """A holder uses nodes that are there anyway. Autoscalers buy none for a pod with another reason."""
        if HOLDER in attempt.unit.pods[0].shape.labels and attempt.failure.reason == UNSCHEDULABLE:
            attempt.failure.reason = "WaitingForIdleRoom"
        return False

    def observe(self, event: Event) -> None:
        if type(event) is PodChanged:
            self._pod_changed(event)
        elif type(event) is ObjectChanged:
            self._object_changed(event)
        elif type(event) is NodeChanged and self._memories and _openness(event.old) != _openness(event.new):
            for namespace in self._memories:
                self._mark(namespace, _GATHER_SECONDS)

    def _pod_changed(self, event: PodChanged) -> None:
        old, new = event.old, event.new
        if (new and HOLDER in new.shape.labels) or (old and HOLDER in old.shape.labels):
            self._pods.changed(event)
            for pod in filter(None, (old, new)):
                self._mark(pod.namespace, _GATHER_SECONDS)
        elif new and new.image_ids and (owner := new.shape.owner):
            for key, memory in self._memories.get(new.namespace, {}).items():
                ran = memory.ran.get(owner.uid)
                if ran is not None and (not old or old.image_ids != new.image_ids):
                    # News is read at once, since the pod may be short-lived.
                    self.mark(key, _GATHER_SECONDS if new.image_ids in ran else 0)
                    ran.add(new.image_ids)

    def _object_changed(self, event: ObjectChanged[Any]) -> None:
        about = (event.new or event.old).metadata  # type: ignore[union-attr]
        namespace = about.namespace
        if event.kind is POLICY:
            memories = self._memories.setdefault(namespace, {})
            if event.new is None:
                del memories[about.key]
                if not memories:
                    del self._memories[namespace]
            else:
                memories.setdefault(about.key, Memory())
                self.mark(about.key)
            return
        kinds = self._objects.setdefault(namespace, {})
        if event.new is None:
            del kinds[event.kind][about.name]
            if not any(kinds.values()):
                del self._objects[namespace]
        else:
            kinds.setdefault(event.kind, {})[about.name] = event.new
        self._mark(namespace)

    def _mark(self, namespace: str, after: float = 0) -> None:
        for key in self._memories.get(namespace, ()):
            self.mark(key, after)

    def keys(self) -> Iterable[str]:
        return self.cluster.objects(POLICY)

    async def reconcile(self, key: str) -> float | None:
        policy = self.cluster.objects(POLICY).get(key)
        # Holders are owned by their policy, so the garbage collector removes them with it.
        if policy is None or policy.metadata.deleting:
            return None
        namespace = policy.metadata.namespace
        neighbours = self._objects.get(namespace, {})
        keeper = Keeper(self.cluster, policy, neighbours, self._pods, self._memories[namespace][key])
        return await keeper.run(self.args.sleeper_image) or None

    def _unmet(self) -> float:
        return sum(
            not any(each.type == RETAINED and each.status == "True" for each in policy.status.conditions)
            for policy in self.cluster.objects(POLICY).values()
        )


def _openness(node: Node | None) -> object:
    return node and (node.labels, node.taints, node.unschedulable, node.unready_since)
