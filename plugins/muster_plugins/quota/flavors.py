"""Which flavors a kind of pod may have in a queue, and what each choice makes of the pod."""

from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from itertools import filterfalse, islice, product
from typing import NamedTuple
from weakref import WeakValueDictionary

from msgspec.structs import replace

from muster.framework import (
    Cluster,
    Mask,
    Member,
    Pod,
    PodSpec,
    QueueInfo,
    Rejection,
    Selector,
    Shape,
    object_key,
    untolerated,
)
from muster.framework import labels as keys
from muster_plugins.quota.catalog import Catalog, Queue
from muster_plugins.quota.devices import Devices, Fractions, MissingClaim, devices_of
from muster_plugins.quota.limits import Usage
from muster_plugins.quota.objects import FlavorSpec
from muster_plugins.quota.sharing import Part, without
from muster_plugins.quota.stamp import PODS, Stamp, stamp_of

_MAX_COMBINATIONS = 16
_NO_DEVICES = Devices({}, {}, False)


class Choice(NamedTuple):
    """One flavor for the resources of one group, and what one pod is then charged."""

    flavor: str
    usage: Usage
    # The part of that which is in claims that other pods may use too.
    parts: tuple[Part, ...] = ()
    # What a pod set is charged once, beside `usage` for each pod.
    once: tuple[Part, ...] = ()

    def request(self, count: int) -> Usage:
        request = {pair: count * amount for pair, amount in self.usage.items()}
        for part in self.once:
            request[part.pair] += part.amount
        return request


class FlavorOptions(NamedTuple):
    """What a queue offers a kind of pod."""

    # Pods with equal keys form a pod set.
    key: Hashable
    # For each resource group that the pod draws on, the flavors that suit it, best first.
    groups: tuple[tuple[Choice, ...], ...]
    # Why the queue can never admit it.
    refusal: str = ""

    def only(self, suits: Callable[[Choice], bool]) -> "FlavorOptions | None":
        """With one flavor for each group, or None if some group has none that suits."""
        groups = tuple(tuple(filter(suits, group))[:1] for group in self.groups)
        key = tuple(item for group in groups for choice in group for item in choice.usage.items())
        return self._replace(key=key, groups=groups) if all(groups) else None

    def parts(self) -> list[Part]:
        return [part for group in self.groups for choice in group for part in choice.parts]

    def sharing(self, claims: Container[str], charged: Callable[[Part], bool]) -> "FlavorOptions":
        """With these claims charged once, or not at all in the flavors that have them. Those come first."""

        def shared(choice: Choice) -> Choice:
            parts = [part for part in choice.parts if part.claim in claims]
            return Choice(choice.flavor, without(choice.usage, parts), (), tuple(filterfalse(charged, parts)))

        groups = tuple(tuple(sorted(map(shared, group), key=lambda c: bool(c.once))) for group in self.groups)
        key = tuple((*choice.usage.items(), *choice.once) for group in groups for choice in group)
        return self._replace(key=key, groups=groups)


class _Kept(NamedTuple):
    """What was worked out for a shape. It is kept on the shape, and so goes with the last such pod."""

    revision: int
    # By the queue's name, and by the stamp's text.
    options: dict[str, FlavorOptions]
    variants: "WeakValueDictionary[str, Shape]"
    only: dict[tuple[str, str, str], tuple[Usage, Stamp] | None]


class Flavors:
    def __init__(self, cluster: Cluster, catalog: Catalog, excluded: tuple[str, ...]) -> None:
        self._cluster = cluster
        self._catalog = catalog
        self._excluded = excluded
        self.fractions = Fractions(cluster, self._nodes_of)
        self._revision = 0
        self._masks: dict[tuple[str, ...], tuple[Mask, Rejection] | None] = {}
        self._masks_at = (0, 0)

    def outdate(self) -> None:
        self._revision += 1
        self._masks.clear()

    def options(self, queue: Queue, shape: Shape) -> FlavorOptions:
        """Raises MissingClaim."""
        options = self._kept(shape).options
        offered = options.get(queue.name)
        if offered is None:
            offered = self._options(queue, shape)
            # Claims come and go, and a pod that has any has a shape of its own.
            if not shape.spec.resource_claims:
                options[queue.name] = offered
        return offered

    def only_choice(self, queue: Queue, shape: Shape, standing: QueueInfo) -> tuple[Usage, Stamp] | None:
        """What such a pod is charged, if it has no claims and no flavors to choose between."""
        known, key = self._kept(shape).only, (queue.name, standing.queue, standing.priority_class)
        if key not in known:
            groups = () if shape.spec.resource_claims else self.options(queue, shape).groups
            usage = groups[0][0].usage if len(groups) == 1 and len(groups[0]) == 1 else None
            known[key] = (usage, self.stamp(queue, standing, usage)) if usage else None
        return known[key]

    def wanted(self, queue: Queue, shape: Shape, flavor: str = "") -> tuple[dict[str, float], Devices]:
        """All that the pod needs quota for, and the devices among that. Raises MissingClaim."""
        devices, wanted = _NO_DEVICES, dict[str, float](shape.requests)
        if shape.spec.resource_claims:
            covered = {name for group in queue.spec.resource_groups for name in group.covered_resources}
            devices = self._devices(shape, covered, lambda _: flavor)
            for resource, amount in devices.total.items():
                wanted[resource] = wanted.get(resource, 0) + amount
        wanted[PODS] = 1
        return {name: n for name, n in wanted.items() if n and not name.startswith(self._excluded)}, devices

    def stamp(self, queue: Queue, standing: QueueInfo, usage: Usage) -> Stamp:
        flavors = {resource: flavor for flavor, resource in usage}
        tolerates = tuple(name for name in dict.fromkeys(flavors.values()) if self.spec(name).tolerations)
        return Stamp(queue.name, standing.queue, flavors, {}, standing.priority_class, tolerates)

    def with_devices(self, stamp: Stamp, shape: Shape) -> Stamp:
        """Raises MissingClaim."""
        devices = self.claimed(shape, stamp.flavors)
        return replace(stamp, devices=devices.total, claims=devices.claims)

    def claimed(self, shape: Shape, flavors: Mapping[str, str]) -> Devices:
        """In these flavors, by resource. Raises MissingClaim."""
        return self._devices(shape, flavors, lambda resource: flavors.get(resource, ""))

    def stamped(self, members: Sequence[Member], stamp: Stamp) -> list[Member]:
        """The members with the stamp and the flavors' tolerations, and kept to the flavors' nodes."""
        plain = stamp.text()
        confinement = self._confinement(tuple(dict.fromkeys(stamp.flavors.values())))
        # Members that shared a mask must go on sharing one, as the search tells them apart by it.
        masks: dict[int, Mask] = {}
        result = []
        for pod, nodes, elsewhere in members:
            variants = self._kept(pod.shape).variants
            text = self.with_devices(stamp, pod.shape).text() if pod.shape.spec.resource_claims else plain
            shape = variants.get(text)
            if shape is None:
                spec = self._tolerating(pod.shape.spec, stamp.tolerates)
                shape = variants[text] = self._cluster.vary(
                    pod, annotations={keys.CHARGE: text}, spec=spec
                ).shape
                if shape is not pod.shape:
                    # While such a pod runs, the next one finds all of this ready.
                    shape.derived.setdefault(Flavors, pod.shape)
            if confinement is None:
                result.append(Member(replace(pod, shape=shape), nodes, elsewhere))
                continue
            mask, outside = confinement
            if nodes is not None:
                if id(nodes) not in masks:
                    masks[id(nodes)] = nodes & mask
                mask = masks[id(nodes)]
                if elsewhere is not None:
                    outside = elsewhere._replace(message=f"{elsewhere.message} or {outside.message}")
            result.append(Member(replace(pod, shape=shape), mask, outside))
        return result

    def node_labels(self, pod: Pod) -> list[dict[str, str]]:
        """For a member that has just been stamped: see `FLAVOR_LABELS`."""
        stamp = stamp_of(pod.shape)
        queue = self._catalog.forest.queues.get(stamp.cluster_queue) if stamp else None
        if stamp is None or queue is None or not set(stamp.flavors.values()) <= self._catalog.flavors.keys():
            return [{}]
        try:
            groups = [[choice.flavor for choice in group] for group in self.options(queue, pod.shape).groups]
        except MissingClaim:
            groups = []
        choices = list(islice(product(*groups), _MAX_COMBINATIONS + 1))
        # Past the limit, any node might do.
        others = map(self._labels, choices) if len(choices) <= _MAX_COMBINATIONS else [{}]
        found = [self._labels(stamp.flavors.values())]
        found.extend(each for each in others if each not in found)
        return found

    def _labels(self, flavors: Iterable[str]) -> dict[str, str]:
        return {key: value for name in flavors for key, value in self.spec(name).node_labels.items()}

    def spec(self, flavor: str) -> FlavorSpec:
        return self._catalog.flavors[flavor].spec

    def agree(self, one: str, other: str) -> bool:
        """Whether one node could be of both flavors."""
        labels = self.spec(one).node_labels
        return all(labels.get(key, value) == value for key, value in self.spec(other).node_labels.items())

    def _devices(self, shape: Shape, covered: Container[str], flavor_of: Callable[[str], str]) -> Devices:
        return devices_of(
            self._cluster,
            shape,
            lambda resource: resource in covered or resource.startswith(self._excluded),
            lambda request, resource: self.fractions.of(request, flavor_of(resource)),
        )

    def _nodes_of(self, flavor: str) -> Mask | None:
        confinement = self._confinement((flavor,)) if flavor in self._catalog.flavors else None
        return confinement[0] if confinement else None

    def _choice(
        self, queue: Queue, shape: Shape, flavor: str, amounts: dict[str, float], devices: Devices
    ) -> Choice:
        if devices.varies and self.spec(flavor).node_labels:
            wanted, devices = self.wanted(queue, shape, flavor)
            amounts = {resource: wanted[resource] for resource in amounts}
        parts = tuple(
            Part(object_key(shape.namespace, name), (flavor, resource), amount)
            for name, of_claim in devices.claims.items()
            for resource, amount in of_claim.items()
            if resource in amounts
        )
        return Choice(flavor, {(flavor, resource): amount for resource, amount in amounts.items()}, parts)

    def _kept(self, shape: Shape) -> _Kept:
        kept: _Kept | None = shape.derived.get(_Kept)
        if kept is None or kept.revision != self._revision:
            kept = shape.derived[_Kept] = _Kept(self._revision, {}, WeakValueDictionary(), {})
        return kept

    def _tolerating(self, spec: PodSpec, flavors: tuple[str, ...]) -> PodSpec | None:
        wanted = dict.fromkeys(toleration for name in flavors for toleration in self.spec(name).tolerations)
        added = [toleration for toleration in wanted if toleration not in spec.tolerations]
        return replace(spec, tolerations=(*spec.tolerations, *added)) if added else None

    def _confinement(self, flavors: tuple[str, ...]) -> tuple[Mask, Rejection] | None:
        nodes = self._cluster.nodes
        if self._masks_at != (nodes.revision, nodes.size):
            self._masks_at = nodes.revision, nodes.size
            self._masks.clear()
        if flavors not in self._masks:
            bound = [name for name in flavors if self.spec(name).node_labels]
            labels = self._labels(bound)
            outside = Rejection(f"node(s) were not of flavor {' and '.join(bound)}")
            self._masks[flavors] = (nodes.matching(Selector.of(labels)), outside) if bound else None
        return self._masks[flavors]

    def _options(self, queue: Queue, shape: Shape) -> FlavorOptions:
        wanted, devices = self.wanted(queue, shape)
        groups = []
        for group in queue.spec.resource_groups:
            amounts = {name: wanted.pop(name) for name in group.covered_resources if name in wanted}
            if not amounts:
                continue
            faults = {flavor.name: _unsuited(self.spec(flavor.name), shape.spec) for flavor in group.flavors}
            if all(faults.values()):
                reasons = "; ".join(f"{name} {fault}" for name, fault in list(faults.items())[:8])
                return FlavorOptions(
                    None, (), f"no flavor of ClusterQueue {queue.name} suits the pod: {reasons}"
                )
            suited = (name for name, fault in faults.items() if not fault)
            groups.append(tuple(self._choice(queue, shape, name, amounts, devices) for name in suited))
        if uncovered := sorted(wanted.keys() - {PODS}):
            return FlavorOptions(
                None, (), f"ClusterQueue {queue.name} has no quota for {', '.join(uncovered)}"
            )
        key = tuple(item for choices in groups for choice in choices for item in choice.usage.items())
        return FlavorOptions(key, tuple(groups))


def _unsuited(flavor: FlavorSpec, pod: PodSpec) -> str:
    hard = (taint for taint in flavor.node_taints if taint.hard)
    if taints := untolerated(hard, pod.tolerations + flavor.tolerations):
        return f"has the untolerated taint {taints[0].key}"
    if flavor.node_labels and not _may_match(flavor.node_labels, pod):
        return "does not match its node selector or affinity"
    return ""


def _may_match(labels: Mapping[str, str], pod: PodSpec) -> bool:
    """Only the flavor's own keys are judged. The nodes decide the rest."""
    if any(labels.get(key, value) != value for key, value in pod.node_selector.items()):
        return False
    required = pod.affinity.node_affinity.required
    return required is None or any(
        all(rule.accepts(labels[rule.key]) for rule in term.match_expressions if rule.key in labels)
        for term in required.node_selector_terms
    )
