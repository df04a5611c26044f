"""Extended resources, such as `nvidia.com/gpu`, on the nodes where a DeviceClass serves them."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from muster.framework import Cluster, Column, Mask, Node, Shape, to_amount
from muster_plugins.devices.api import CLASS, Json
from muster_plugins.devices.needs import Unusable, Wish, class_wish
from muster_plugins.devices.results import Extension
from muster_plugins.devices.stock import Stock

# Every class answers to this, followed by its name.
IMPLICIT = "deviceclass.resource.kubernetes.io/"


class Ask(NamedTuple):
    """What one container asks for of one resource."""

    container: str
    # Among the init containers and then the others.
    position: int
    # False for an init container that ends before the next starts.
    lasting: bool
    resource: str
    # The resource's place among the container's requests, sorted by name.
    rank: int
    number: int

    @property
    def request(self) -> str:
        return f"container-{self.position}-request-{self.rank}"


class Extended:
    def __init__(self, cluster: Cluster, stock: Callable[[Wish], Stock]) -> None:
        self._cluster = cluster
        self._stock = stock
        self._classes = cluster.objects(CLASS)
        # It only grows, so that a pod which was given devices is prepared even if their class has gone.
        self.resources: set[str] = set()
        # By resource: its class, and the class's devices or why they cannot be told.
        self._class_of: dict[str, str] = {}
        self._stocks: dict[str, Stock | str] = {}
        # Kubernetes 1.34 refuses to give a container several requests for one resource.
        self.one_request_each = False
        self._served: dict[str, Column] = {}

    def concerns(self, shape: Shape) -> bool:
        """Implicit names are served once a pod uses them. Otherwise each class would be on every node."""
        found = False
        for resource in shape.requests:
            if resource in self.resources:
                found = True
            elif resource.startswith(IMPLICIT):
                self.resources.add(resource)
                self._resolve()
                found = True
        return found

    def classes_changed(self) -> bool:
        """Whether pods that did not concern it may do so now."""
        named = {each.spec.extended_resource_name for each in self._classes.values()} - {""}
        grown = not named <= self.resources
        self.resources |= named
        if self.resources:
            self._resolve()
        return grown

    def offers(self, node: Node) -> dict[str, int]:
        """A device plugin's resource stays its own. Tainted devices count, as pods may still run on them."""
        return {
            resource: most
            for resource, stock in self._stocks.items()
            if isinstance(stock, Stock) and not node.allocatable.get(resource) and (most := stock.most(node))
        }

    def node_changed(self, node: Node) -> None:
        nodes = self._cluster.nodes
        for resource in node.offered:
            if resource not in self._served:
                self._served[resource] = nodes.column(np.bool_)
        for resource, column in self._served.items():
            column.values[nodes.row(node.name)] = resource in node.offered

    def groups(self, asks: tuple[Ask, ...]) -> list[tuple[frozenset[str], Mask]]:
        """The nodes, by which of these resources a class serves there."""
        present = self._cluster.nodes.present
        groups = [(frozenset[str](), present)]
        for resource in dict.fromkeys(ask.resource for ask in asks if ask.resource in self._served):
            served = self._served[resource].values
            halves = (((names, m & ~served), (names | {resource}, m & served)) for names, m in groups)
            groups = [(names, mask) for pair in halves for names, mask in pair if mask.any()]
        return groups

    def asks(self, shape: Shape) -> tuple[Ask, ...]:
        spec, asks = shape.spec, []
        for position, container in enumerate((*spec.init_containers, *spec.containers)):
            lasting = position >= len(spec.init_containers) or container.restart_policy == "Always"
            asked = {**container.resources.limits, **container.resources.requests}
            for rank, resource in enumerate(sorted(asked)):
                if resource in self.resources and (number := to_amount(resource, asked[resource])):
                    asks.append(Ask(container.name, position, lasting, resource, rank, number))
        return tuple(asks)

    def claim(self, asks: tuple[Ask, ...], served: Collection[str]) -> Extension:
        """The pod's claim on a node where classes serve these resources."""
        requests: list[tuple[Ask, int]] = []
        mappings: list[Json] = []
        for resource in sorted(served):
            of_resource = [ask for ask in asks if ask.resource == resource]
            lasting = [ask for ask in of_resource if ask.lasting]
            uses = {ask: [ask] for ask in lasting}
            # An init container borrows from containers that start after it, and one more request makes
            # up the largest shortfall.
            short: dict[Ask, int] = {}
            for ask in (ask for ask in of_resource if not ask.lasting):
                uses[ask], missing = [], ask.number
                for later in lasting:
                    if later.position > ask.position and missing > 0:
                        uses[ask].append(later)
                        missing -= later.number
                if self.one_request_each and len(uses[ask]) + (missing > 0) > 1:
                    uses[ask], missing = [], ask.number
                if missing > 0:
                    short[ask] = missing
            requests += ((ask, ask.number) for ask in lasting)
            if short:
                largest = max(short, key=short.__getitem__)
                requests.append((largest, short[largest]))
                for ask in short:
                    uses[ask].append(largest)
            mappings += (
                {"containerName": ask.container, "resourceName": resource, "requestName": source.request}
                for ask, sources in uses.items()
                for source in sources
            )
        exact = (
            {
                "name": ask.request,
                "exactly": {
                    "deviceClassName": self._class_of.get(ask.resource, ""),
                    "allocationMode": "ExactCount",
                    "count": number,
                },
            }
            for ask, number in sorted(requests, key=lambda request: request[0].request)
        )
        return Extension({"devices": {"requests": list(exact)}}, mappings)

    def trouble(self, resource: str) -> str:
        """What keeps the resource's class from offering devices that it may be meant to, if anything."""
        stock = self._stocks.get(resource, "")
        if isinstance(stock, str):
            return stock
        stock.tally()
        failed = stock.failure()
        return f"class {self._class_of[resource]}: {failed[0]}" if failed else ""

    def _resolve(self) -> None:
        self._class_of = {}
        # Of two classes with one resource, the newer has it, and then the first by name.
        for each in sorted(self._classes.values(), key=lambda c: (-c.metadata.created, c.metadata.name)):
            for resource in (each.spec.extended_resource_name, IMPLICIT + each.metadata.name):
                if resource in self.resources:
                    self._class_of.setdefault(resource, each.metadata.name)
        self._stocks = {resource: self._stock_of(name) for resource, name in self._class_of.items()}
        self._cluster.refresh_nodes()

    def _stock_of(self, name: str) -> Stock | str:
        try:
            return self._stock(class_wish(self._classes[name]))
        except Unusable as error:
            return str(error)
