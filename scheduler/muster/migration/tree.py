"""From a tenant tree to quota objects: inner tenants become Cohorts, and leaves become queues."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from muster.inputs import Document
from muster.inputs.mismatch import suggestion
from muster.migration import API_VERSION, Json
from muster.model.config import Settings
from muster.model.quantity import Quantity, QuantityError, format_amount, parse_quantity, to_amount

FLAVOR = "any-node"

_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_NAME = re.compile(_LABEL)
_RESOURCE = re.compile(
    rf"hugepages-\d+[KMG]i|{_LABEL}(\.{_LABEL})*/[A-Za-z0-9]([-\w.]{{0,61}}[A-Za-z0-9])?", re.A
)
_STANDARD = ("cpu", "memory", "ephemeral-storage", "pods")
# A queue admits no pod that asks for a resource which it does not cover, and nearly all ask for these.
_UNLIMITED = {"cpu": 10**9, "memory": 1 << 50, "ephemeral-storage": 1 << 54}
_MAX_RESOURCES = 64


class _Fields(Settings, frozen=True):
    name: str = ""
    quota: dict[str, Quantity] | None = None
    max: dict[str, Quantity] | None = None
    weight: Quantity | None = None
    namespaces: list[str] | str | None = None
    queue: str | None = None
    tenants: list[Any] | None = None


class _Tenant:
    def __init__(self, document: Document, parent: "_Tenant | None") -> None:
        fields = self.fields = document.convert(_Fields)
        self.document, self.parent = document, parent
        if parent is not None and not fields.name:
            raise document.error("name is missing")
        self.name = _name(document, fields.name or "root", "name")
        self.children = [
            _Tenant(document.part(child, "tenants", index), self)
            for index, child in enumerate(fields.tenants or ())
        ]
        if parent is None and not self.children:
            raise document.error("expected a list of tenants under the key 'tenants'")
        for key in ("namespaces", "queue") if self.children else ():
            if getattr(fields, key) is not None:
                raise document.error("only a tenant with no tenants of its own can run work", key)
        for key in ("max", "weight") if parent is None else ():
            if getattr(fields, key) is not None:
                raise document.error("the top of the tree has nobody to borrow from; set its quota", key)

        below: Counter[str] = sum((Counter(child.total) for child in self.children), Counter())
        stated, self.most = self._amounts("quota"), self._amounts("max")
        self.total: dict[str, int] = {**below, **stated}
        # What it has beyond its children's quotas.
        self.own = {resource: amount - below[resource] for resource, amount in stated.items()}
        for resource, amount in self.own.items():
            if amount < 0:
                cause = f"less than the {format_amount(resource, below[resource])} that its tenants have"
                raise document.error(cause, "quota", resource)
        for resource, amount in self.most.items():
            if amount < self.total.get(resource, 0):
                cause = f"less than its quota of {format_amount(resource, self.total[resource])}"
                raise document.error(cause, "max", resource)

    def walk(self) -> Iterator["_Tenant"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def namespaces(self) -> list[str]:
        given = self.fields.namespaces
        if given == []:
            raise self.document.error("expected at least one namespace", "namespaces")
        names = [self.name] if given is None else [given] if isinstance(given, str) else given
        return list(dict.fromkeys(_name(self.document, name, "namespaces") for name in names))

    def spec(self, resources: list[str], unlimited: dict[str, int]) -> Json:
        quotas = []
        for resource in resources:
            nominal = self.own.get(resource, 0 if self.children else unlimited.get(resource, 0))
            quota = {"name": resource, "nominalQuota": format_amount(resource, nominal)}
            if resource in self.most:
                limit = self.most[resource] - self.total.get(resource, 0)
                quota["borrowingLimit"] = format_amount(resource, limit)
            quotas.append(quota)
        spec: Json = {}
        if self.parent is not None:
            spec["parentName" if self.children else "cohortName"] = self.parent.name
        if not self.children or self.most or any(self.own.values()):
            flavors = [{"name": FLAVOR, "resources": quotas}]
            spec["resourceGroups"] = [{"coveredResources": resources, "flavors": flavors}]
        if (weight := self.fields.weight) is not None:
            try:
                exact = parse_quantity(weight)
            except QuantityError as error:
                raise self.document.error(str(error), "weight") from None
            if exact and exact <= parse_quantity("1n"):
                raise self.document.error("expected 0, or a number above 1e-9", "weight")
            spec["fairSharing"] = {"weight": str(weight).strip()}
        return spec

    def _amounts(self, key: str) -> dict[str, int]:
        amounts = {}
        for resource, quantity in (getattr(self.fields, key) or {}).items():
            if resource not in _STANDARD and not _RESOURCE.fullmatch(resource):
                hint = suggestion(resource, _STANDARD) or "; a device has a name such as nvidia.com/gpu"
                raise self.document.error(f"not a resource{hint}", key, resource)
            try:
                amounts[resource] = to_amount(resource, quantity)
            except QuantityError as error:
                raise self.document.error(str(error), key, resource) from None
            if (
                resource != "cpu"
                and parse_quantity(quantity).denominator != 1
                and amounts[resource] < 1 << 20
            ):
                raise self.document.error(f"{quantity} is not a whole number", key, resource)
        return amounts


def convert_tree(document: Document, warnings: list[str]) -> list[Json]:
    """Raises `InputError`."""
    root = _Tenant(document, None)
    tenants = list(root.walk())
    named = {resource for tenant in tenants for resource in (*tenant.own, *tenant.most)}
    unlimited = {resource: amount for resource, amount in _UNLIMITED.items() if resource not in named}
    resources = sorted({*named, *unlimited})
    if len(resources) > _MAX_RESOURCES:
        raise document.error(f"the tree has {len(resources)} resources, and the limit is {_MAX_RESOURCES}")
    for tenant in tenants:
        for resource in tenant.most:
            if not root.total.get(resource):
                raise tenant.document.error("no tenant has a quota of this to lend", "max", resource)
    for resource in sorted(named):
        if not root.total.get(resource):
            warnings.append(f"no tenant has any quota of {resource}, so no pod may ask for it")

    objects = [_object("ResourceFlavor", FLAVOR, {})]
    names: set[str] = set()
    owners: dict[tuple[str, str], str] = {}
    for tenant in tenants:
        if tenant.name in names:
            raise tenant.document.error(f"there is another tenant named {tenant.name!r}", "name")
        names.add(tenant.name)
        spec = tenant.spec(resources, unlimited)
        if tenant.children:
            objects.append(_object("Cohort", tenant.name, spec))
            continue
        namespaces, queue = (
            tenant.namespaces(),
            _name(tenant.document, tenant.fields.queue or "default", "queue"),
        )
        only = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}
        spec["namespaceSelector"] = {"matchExpressions": [only]}
        spec["preemption"] = {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}
        objects.append(_object("ClusterQueue", tenant.name, spec))
        for namespace in namespaces:
            if (other := owners.setdefault((namespace, queue), tenant.name)) != tenant.name:
                cause = (
                    f"tenant {other!r} has the queue {queue!r} in {namespace!r} too; give one another queue"
                )
                raise tenant.document.error(cause, "name")
            objects.append(_object("LocalQueue", queue, {"clusterQueue": tenant.name}, namespace=namespace))
    return objects


def _name(document: Document, name: str, key: str) -> str:
    if not _NAME.fullmatch(name):
        cause = f"{name[:80]!r} is not a name: use up to 63 lower-case letters, digits and dashes"
        raise document.error(cause, key)
    return name


def _object(kind: str, name: str, spec: Json, **metadata: str) -> Json:
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}
