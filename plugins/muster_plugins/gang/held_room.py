"""Room that is held for members which do not exist yet: minResources, and that of lost members."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from muster.framework import (
    Admission,
    Cluster,
    Hold,
    Mask,
    Node,
    Placement,
    Plan,
    Pod,
    Rejection,
    Unit,
    format_amount,
    rank_of,
    to_amounts,
)
from muster_plugins.gang.group import PREFIX, Group

UNUSABLE = Rejection("node(s) were unschedulable, not ready or part of the control plane")
_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
_MAX_PLACEHOLDERS = 1024
_FINE_PLACEHOLDERS = 64
_PLACEHOLDER_MEMORY = 16 * 2**30
# A Job waits 10 s before it replaces a failed pod.
_VACATED_SECONDS = 30
_MAX_VACATED = 64


def is_placeholder(pod: Pod) -> bool:
    return pod.uid.startswith(PREFIX)


def takes_placeholders(node: Node) -> bool:
    return (
        not node.unschedulable
        and node.unready_since is None
        and all(taint.key != _CONTROL_PLANE for taint in node.taints)
    )


class MinResources:
    """Where only the total is known, it is held as small placeholders that tolerate every taint."""

    def __init__(
        self, cluster: Cluster, seconds: float, worker_template: Callable[[str], dict[str, Any] | None]
    ) -> None:
        self._worker_template = worker_template
        self._cluster = cluster
        self._seconds = seconds
        self._usable = -1, cluster.nodes.mask()

    def usable_nodes(self) -> Mask:
        nodes = self._cluster.nodes
        if self._usable[0] != nodes.revision:
            names = [node.name for node in nodes if takes_placeholders(node)]
            self._usable = nodes.revision, nodes.mask(*names)
        return self._usable[1]

    def placeholders(self, group: Group, members: Iterable[Pod]) -> list[Pod]:
        """Pods that ask for what these members leave of minResources."""
        if group.late_workers and (template := self._worker_template(group.stored.metadata.key)):
            present = sum(bool(group.needs.subgroup(pod)) for pod in members)
            count = min(group.late_workers - present, self._cluster.config.gangs.max_size)
            return [self._placeholder(group, index, template) for index in range(count)]
        left = Counter(
            {
                resource: amount
                for resource, amount in to_amounts(group.spec.min_resources).items()
                # Volcano's operators also list figures that are meant for a ResourceQuota.
                if resource != "pods" and not resource.startswith(("count/", "requests.", "limits."))
            }
        )
        for pod in members:
            left.subtract(pod.shape.requests)
        left = +left
        if not left:
            return []
        cores = left["cpu"] // 1000
        devices = max((amount for resource, amount in left.items() if "/" in resource), default=0)
        count = devices or max(
            min(cores, _FINE_PLACEHOLDERS), cores // 4, left["memory"] // _PLACEHOLDER_MEMORY, 1
        )
        count = min(count, _MAX_PLACEHOLDERS)
        slices = ({r: n // count + (index < n % count) for r, n in left.items()} for index in range(count))
        return [self._placeholder(group, index, _asking(amounts)) for index, amounts in enumerate(slices)]

    def hold(self, group: Group, placeholders: Sequence[Placement]) -> None:
        owner, expires = f"{group.key}/min-resources", self._expiry(group)
        group.placeholders = list(placeholders) if expires > self._cluster.now() and not group.deleted else []
        if not group.placeholders:
            self._cluster.release(owner)
            return
        standing = self._cluster.standing(placeholders[0].pod)
        hold = Hold(owner, tuple(placeholders), standing.priority, expires, "min-resources")
        self._cluster.hold(replace(hold, claim_key=group.key, claim=_all_of_it, standing=standing))

    def restore(self, group: Group) -> None:
        """Hold again what an earlier leader held, if it still fits."""
        cluster, expires = self._cluster, self._expiry(group)
        if group.placeholders is not None or not expires or not group.spec.min_resources:
            return
        group.placeholders = []
        placed = group.census().placed(cluster)
        if expires > cluster.now() and (pods := self.placeholders(group, placed)):
            # A member may name the queue, where the group does not.
            standing = cluster.standing((placed or pods)[0])
            plan = cluster.place(
                Unit(group.key, tuple(pods), len(pods), standing, group.key, admission=Admission(group.key))
            )
            if isinstance(plan, Plan):
                self.hold(group, plan.placements)

    def use(self, group: Group, plan: Plan) -> None:
        """Members may use any of the room, and have just been given it all. Hold what they did not need."""
        owed: Counter[str] = Counter()
        for placement in plan.placements:
            owed.update(placement.pod.shape.requests)
        taken = {placement.node for placement in plan.placements}
        kept = []
        for piece in sorted(group.placeholders or (), key=lambda piece: piece.node not in taken):
            if any(owed[resource] > 0 for resource in piece.pod.shape.requests):
                owed.subtract(piece.pod.shape.requests)
            else:
                kept.append(piece)
        # Late workers are placed all at once.
        self.hold(group, () if group.late_workers else kept)

    def _expiry(self, group: Group) -> float:
        """0 for a group that is owed no room. An open commit is about to admit its group."""
        if group.admitted_at is not None:
            return group.admitted_at + self._seconds
        return self._cluster.now() + self._seconds if group.status.commit else 0

    def _placeholder(self, group: Group, index: int, template: dict[str, Any]) -> Pod:
        return self._cluster.imagine(
            {
                "metadata": {
                    **template.get("metadata", {}),
                    "namespace": group.namespace,
                    "name": f"{group.name}-min-resources-{index}",
                    "uid": f"{group.key}/{group.stored.metadata.uid}.{index}",
                },
                "spec": {
                    "schedulerName": self._cluster.config.scheduler_names[0],
                    "priority": group.priority or 0,
                    **template["spec"],
                },
            }
        )


def _asking(amounts: dict[str, int]) -> dict[str, Any]:
    requests = {resource: format_amount(resource, n) for resource, n in amounts.items() if n}
    container = {"name": "room", "resources": {"requests": requests}}
    return {"spec": {"tolerations": [{"operator": "Exists"}], "containers": [container]}}


def _all_of_it(hold: Hold, _: Unit) -> Sequence[Placement]:
    return hold.placements


def keep_vacated(group: Group, pod: Pod) -> None:
    """Keep a lost member's room from equal priorities while its controller makes a replacement."""
    cluster, owner = group.cluster, f"{group.key}/vacated"
    held = cluster.holds.get(owner)
    if (
        pod.shape.owner
        and cluster.nodes.get(pod.node)
        and not (held and len(held.placements) >= _MAX_VACATED)
    ):
        room, standing = (Placement(pod, pod.node, -1, {}),), cluster.standing(pod)
        hold = Hold(owner, room, standing.priority, cluster.now() + _VACATED_SECONDS, "replacement")
        cluster.timeline.extend(replace(hold, claim_key=group.key, claim=_by_rank, standing=standing))


def _by_rank(hold: Hold, unit: Unit) -> Sequence[Placement]:
    """Another member's place may lie outside the domain of a replacement's slice."""
    ranks = {rank_of(pod.shape) for pod in unit.pods}
    sizes = [pod.shape.requests for pod in unit.pods]

    def distance(held: Placement) -> tuple[bool, bool]:
        return rank_of(held.pod.shape) not in ranks, held.pod.shape.requests not in sizes

    return sorted(hold.placements, key=distance)[: len(unit.pods)]


def release_vacated(group: Group) -> None:
    group.cluster.release(f"{group.key}/vacated")
