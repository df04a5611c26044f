"""From a pod's entries to its claims, as they stand at this moment."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar
from weakref import WeakSet, WeakValueDictionary

import msgspec

from muster.framework import Cluster, Rejection, Shape, object_key
from muster_plugins.devices import readiness
from muster_plugins.devices.account import Account
from muster_plugins.devices.api import API_VERSION, CLAIM, CLASS, MAX_PODS_PER_CLAIM, TEMPLATE, Claim, Json
from muster_plugins.devices.needs import Needs, Unusable, Wish, read_needs
from muster_plugins.devices.outlook import UNUSABLE, Outlook
from muster_plugins.devices.results import Grant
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


@dataclass(frozen=True, slots=True, weakref_slot=True)
class Demand:
    namespace: str
    pod: str
    uid: str
    entries: tuple[Entry, ...]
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


class Claims:
    def __init__(self, cluster: Cluster, supply: Supply, account: Account) -> None:
        self._cluster = cluster
        self._supply = supply
        self._account = account
        self._demands: WeakValueDictionary[Hashable, Demand] = WeakValueDictionary()
        self._by_claim: WeakValueDictionary[str, WeakSet[Demand]] = WeakValueDictionary()
        # Those that were ever refused for the state of devices that their claims already had.
        self.faulted: WeakSet[Demand] = WeakSet()
        self._needs: dict[bytes, Needs | str] = {}
        self._outlooks: dict[tuple[Needs, ...], Outlook] = {}
        self._stocks: WeakValueDictionary[Wish, Stock] = WeakValueDictionary()

    def demand(self, shape: Shape) -> Demand | None:
        claimant = shape.claimant
        if claimant is None:
            return None
        generated = dict(claimant.generated_claims)
        entries = []
        for entry in shape.spec.resource_claims:
            if entry.resource_claim_name:
                entries.append(Entry(entry.resource_claim_name, ""))
            elif (name := generated.get(entry.name, "")) is not None:
                entries.append(Entry(name, entry.resource_claim_template_name or entry.name))
        if not entries:
            return None
        fields = shape.namespace, claimant.name, claimant.uid, tuple(entries)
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

    def wants(self, demand: Demand) -> Wants | Rejection:
        cluster, account = self._cluster, self._account
        if not cluster.serves(CLAIM):
            message = (
                f"pod has resource claims, and this cluster does not serve {API_VERSION} (Kubernetes 1.34)"
            )
            return Rejection(message, reason=UNUSABLE)
        granted: list[Grant] = []
        unallocated: list[tuple[Claim | None, Needs]] = []
        seen = set()
        for entry in demand.entries:
            claim = None
            if entry.claim:
                if entry.claim in seen:
                    continue
                seen.add(entry.claim)
                claim = cluster.objects(CLAIM).get(object_key(demand.namespace, entry.claim))
                if claim is None:
                    message = f'could not find ResourceClaim "{demand.namespace}/{entry.claim}"'
                    return Rejection(message, reason=PENDING)
                if refusal := self._refusal(demand, entry, claim):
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
            needs = _kept(self._needs, msgspec.json.encode(spec), _KEPT_SPECS, self._read)
            if isinstance(needs, str):
                named = needs if len(demand.entries) == 1 else f"{title}: {needs}"
                return Rejection(named, reason=UNUSABLE)
            unallocated.append((claim, needs))
        return Wants(granted, unallocated, self.outlook(tuple(needs for _, needs in unallocated)))

    def outlook(self, claims: tuple[Needs, ...]) -> Outlook | None:
        """None if they ask for no device."""
        if not any(needs.requests for needs in claims):
            return None
        return _kept(self._outlooks, claims, _KEPT_OUTLOOKS, self._outlook)

    def fault(self, claim: Claim, grant: Grant) -> str:
        """Why no further pod may use the claim's devices, if so."""
        return readiness.tainted(self._supply, grant, "NoExecute") or readiness.failure(claim, grant)

    def stock(self, wish: Wish) -> Stock:
        stock = self._stocks[wish] = self._stocks.get(wish) or Stock(wish, self._supply, self._account.in_use)
        return stock

    def _refusal(self, demand: Demand, entry: Entry, claim: Claim) -> Rejection | None:
        metadata = claim.metadata
        if metadata.deleting:
            return Rejection(f'resourceclaim "{metadata.name}" is being deleted', reason=PENDING)
        if entry.template and not (metadata.controller and metadata.controller.uid == demand.uid):
            pod = f"{demand.namespace}/{demand.pod}"
            message = f"ResourceClaim {metadata.key} was not created for pod {pod} (pod is not owner)"
            return Rejection(message, reason=UNUSABLE)
        if not entry.template and len(self._account.consumers(claim) - {demand.uid}) >= MAX_PODS_PER_CLAIM:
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
        return Outlook(claims, stocks, self._supply, self._account.in_use)


def _kept(cache: dict[K, V], key: K, limit: int, make: Callable[[K], V]) -> V:
    """The least recently used value makes way."""
    value = cache[key] = cache.pop(key, None) or make(key)
    if len(cache) > limit:
        del cache[next(iter(cache))]
    return value
