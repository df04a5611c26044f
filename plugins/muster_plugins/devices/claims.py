"""From a pod's entries to its claims, as they stand at this moment."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar
from weakref import WeakSet, WeakValueDictionary

import msgspec

from muster.framework import Cluster, Mask, Node, Rejection, Shape, object_key
from muster_plugins.devices import readiness
from muster_plugins.devices.account import Account
from muster_plugins.devices.api import API_VERSION, CLAIM, CLASS, MAX_PODS_PER_CLAIM, TEMPLATE, Claim, Json
from muster_plugins.devices.extended import Ask, Extended
from muster_plugins.devices.groups import Group, find_group
from muster_plugins.devices.needs import Needs, Unusable, Wish, read_needs
from muster_plugins.devices.outlook import UNUSABLE, Outlook
from muster_plugins.devices.results import Extension, Grant
from muster_plugins.devices.stock import Stock
from muster_plugins.devices.supply import Supply

PENDING = "ResourceClaimPending"

_KEPT_SPECS = 1024
# Each of these has a few arrays as long as the node table.
_KEPT_OUTLOOKS = 128

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Entry(NamedTuple):
    # The claim's name, which is empty until it has been made from the template.
    claim: str
    template: str
    name: str


@dataclass(frozen=True, slots=True, weakref_slot=True)
class Demand:
    namespace: str
    pod: str
    uid: str
    entries: tuple[Entry, ...]
    # The name of its native PodGroup.
    group: str
    # Its requests that a class may serve. With only these, pods that are alike share a demand.
    extended: tuple[Ask, ...]
    # Keeps alive the sets of the index that this is in.
    listed_in: "list[WeakSet[Demand]]" = field(default_factory=list, compare=False, repr=False)

    @property
    def keys(self) -> list[str]:
        return [object_key(self.namespace, entry.claim) for entry in self.entries if entry.claim]


class Wants(NamedTuple):
    """The claims that have their devices, and those that need some. An imagined pod's is None."""

    granted: list[Grant]
    open: list[tuple[Claim | None, Needs]]
    outlook: Outlook | None
    # If there is one, it is the last of the open claims.
    extension: Extension | None = None


class Claims:
    def __init__(self, cluster: Cluster, plugin: str, supply: Supply) -> None:
        self._cluster = cluster
        self._supply = supply
        self.extended = Extended(cluster, self.stock)
        self.account = Account(cluster, plugin, supply, self.extended.concerns)
        self._demands: WeakValueDictionary[Hashable, Demand] = WeakValueDictionary()
        self._by_claim: WeakValueDictionary[str, WeakSet[Demand]] = WeakValueDictionary()
        # Those that were ever refused for the state of devices that their claims already had.
        self.faulted: WeakSet[Demand] = WeakSet()
        self._needs: dict[bytes, Needs | str] = {}
        self._extensions: dict[tuple[tuple[Ask, ...], frozenset[str]], Extension] = {}
        self._outlooks: dict[tuple[Needs, ...], Outlook] = {}
        self._stocks: WeakValueDictionary[Wish, Stock] = WeakValueDictionary()

    def demand(self, shape: Shape) -> Demand | None:
        asks = self.extended.asks(shape) if self.extended.concerns(shape) else ()
        claimant, entries = shape.claimant, []
        generated = dict(claimant.generated_claims) if claimant else {}
        for entry in shape.spec.resource_claims:
            if entry.resource_claim_name:
                entries.append(Entry(entry.resource_claim_name, "", entry.name))
            elif (name := generated.get(entry.name, "")) is not None:
                entries.append(Entry(name, entry.resource_claim_template_name or entry.name, entry.name))
        if not (entries and claimant):
            return Demand("", "", "", (), "", asks) if asks else None
        group = shape.spec.scheduling_group.pod_group_name if shape.spec.scheduling_group else ""
        fields = shape.namespace, claimant.name, claimant.uid, tuple(entries), group, asks
        demand = self._demands.get(fields)
        if demand is None:
            demand = self._demands[fields] = Demand(*fields)
            for key in demand.keys:
                demand.listed_in.append(self._by_claim.setdefault(key, WeakSet()))
                demand.listed_in[-1].add(demand)
        return demand

    def naming(self, key: str) -> Iterable[Demand]:
        return self._by_claim.get(key, ())

    def classes_changed(self) -> None:
        self._needs.clear()
        self._extensions.clear()

    def mappings_refused(self) -> None:
        self.extended.one_request_each = True
        self._extensions.clear()

    def groups(self, demand: Demand) -> dict[str, Group]:
        """By key, the claims that the pod has as a member of its PodGroup."""
        group = find_group(self._cluster, demand.namespace, demand.group) if demand.group else None
        return {
            object_key(demand.namespace, entry.claim): group
            for entry in demand.entries
            if group and group.shares(entry.name, entry.claim, entry.template)
        }

    def variants(self, demand: Demand) -> list[tuple[Wants | Rejection, Mask | None]]:
        """What the pod wants on which nodes. If that is the same on all, there is one and it has no mask."""
        if not demand.extended:
            return [(self.wants(demand), None)]
        groups = self.extended.groups(demand.extended) or [(frozenset(), self._cluster.nodes.present)]
        return [(self.wants(demand, served), mask if len(groups) > 1 else None) for served, mask in groups]

    def wants_on(self, demand: Demand, node: Node) -> Wants | Rejection:
        if not demand.extended:
            return self.wants(demand)
        return self.wants(demand, node.offered.intersection([ask.resource for ask in demand.extended]))

    def wants(self, demand: Demand, served: frozenset[str] = frozenset()) -> Wants | Rejection:
        """On a node where classes serve these extended resources."""
        cluster, account = self._cluster, self.account
        if demand.entries and not cluster.serves(CLAIM):
            message = (
                f"pod has resource claims, and this cluster does not serve {API_VERSION} (Kubernetes 1.34)"
            )
            return Rejection(message, reason=UNUSABLE)
        granted: list[Grant] = []
        unallocated: list[tuple[Claim | None, Needs]] = []
        seen = set()
        its_group = find_group(cluster, demand.namespace, demand.group) if demand.group else None
        for entry in demand.entries:
            claim = None
            group = (
                its_group if its_group and its_group.shares(entry.name, entry.claim, entry.template) else None
            )
            if group and not entry.claim and demand.uid not in cluster.pods:
                entry = entry._replace(claim=group.generated(entry.name))
            if entry.claim:
                if entry.claim in seen:
                    continue
                seen.add(entry.claim)
                claim = cluster.objects(CLAIM).get(object_key(demand.namespace, entry.claim))
                if claim is None:
                    message = f'could not find ResourceClaim "{demand.namespace}/{entry.claim}"'
                    return Rejection(message, reason=PENDING)
                if refusal := self._refusal(demand, entry, claim, group):
                    return refusal
                # A moved pod's replacement joins a named claim before the pod has let go of it.
                lasting = not entry.template and demand.uid in claim.consumers
                if grant := account.grant_of(claim, lasting=lasting):
                    if fault := self.fault(claim, grant):
                        self.faulted.add(demand)
                        return Rejection(f"resourceclaim {claim.metadata.key}: {fault}", reason=PENDING)
                    granted.append(grant)
                    continue
                if claim.metadata.key in account.writes:
                    message = f"resource claim {claim.metadata.key} is in the process of being allocated"
                    return Rejection(message, reason=PENDING)
                title, spec = f"claim {entry.claim}", claim.spec
            else:
                template = cluster.objects(TEMPLATE).get(object_key(demand.namespace, entry.template))
                if template is None or demand.uid in cluster.pods:
                    lacking = (
                        "" if template else f', and ResourceClaimTemplate "{entry.template}" does not exist'
                    )
                    message = f'pod "{demand.namespace}/{demand.pod}": ResourceClaim not created yet{lacking}'
                    return Rejection(message, reason=PENDING)
                title, spec = f"claim template {entry.template}", template.spec.spec
            needs = self.needs(spec)
            if isinstance(needs, str):
                named = needs if len(demand.entries) == 1 else f"{title}: {needs}"
                return Rejection(named, reason=UNUSABLE)
            unallocated.append((claim, needs))
        extension = None
        if served:
            asked = demand.extended, served
            extension = kept(self._extensions, asked, _KEPT_SPECS, lambda key: self.extended.claim(*key))
            needs = self.needs(extension.spec)
            if isinstance(needs, str):
                return Rejection(f"{', '.join(sorted(served))}: {needs}", reason=UNUSABLE)
            unallocated.append((None, needs))
        return Wants(granted, unallocated, self.outlook(tuple(needs for _, needs in unallocated)), extension)

    def needs(self, spec: Json) -> Needs | str:
        """Or why no node could serve such a claim."""
        return kept(self._needs, msgspec.json.encode(spec), _KEPT_SPECS, self._read)

    def outlook(self, claims: tuple[Needs, ...]) -> Outlook | None:
        """None if they ask for no device."""
        if not any(needs.requests for needs in claims):
            return None
        return kept(self._outlooks, claims, _KEPT_OUTLOOKS, self._outlook)

    def fault(self, claim: Claim, grant: Grant) -> str:
        """Why no further pod may use the claim's devices, if so."""
        return readiness.tainted(self._supply, grant, "NoExecute") or readiness.failure(claim, grant)

    def stock(self, wish: Wish) -> Stock:
        stock = self._stocks[wish] = self._stocks.get(wish) or Stock(wish, self._supply, self.account.in_use)
        return stock

    def _refusal(self, demand: Demand, entry: Entry, claim: Claim, group: Group | None) -> Rejection | None:
        metadata = claim.metadata
        if metadata.deleting:
            return Rejection(f'resourceclaim "{metadata.name}" is being deleted', reason=PENDING)
        owners = demand.uid, group and group.metadata.uid
        if entry.template and not (metadata.controller and metadata.controller.uid in owners):
            pod = f"{demand.namespace}/{demand.pod}"
            message = f"ResourceClaim {metadata.key} was not created for pod {pod} (pod is not owner)"
            return Rejection(message, reason=UNUSABLE)
        if (
            not (entry.template or group)
            and len(self.account.consumers(claim) - {demand.uid}) >= MAX_PODS_PER_CLAIM
        ):
            return Rejection(f"resourceclaim in use by {MAX_PODS_PER_CLAIM} pods", reason=PENDING)
        return None

    def _read(self, encoded: bytes) -> Needs | str:
        spec: Json = msgspec.json.decode(encoded)
        try:
            return read_needs(spec, self._cluster.objects(CLASS))
        except Unusable as error:
            return str(error)

    def _outlook(self, claims: tuple[Needs, ...]) -> Outlook:
        stocks = {
            o.wish: self.stock(o.wish) for needs in claims for request in needs.requests for o in request
        }
        return Outlook(claims, stocks, self._supply, self.account.in_use)


def kept(cache: dict[K, V], key: K, limit: int, make: Callable[[K], V]) -> V:
    """The least recently used value makes way."""
    value = cache[key] = cache.pop(key, None) or make(key)
    if len(cache) > limit:
        del cache[next(iter(cache))]
    return value
