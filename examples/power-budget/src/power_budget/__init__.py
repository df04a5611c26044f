"""Keeps each rack within its power budget, and prefers the rack with the most to spare."""

from collections import Counter

from muster.framework import (
    Cluster,
    Event,
    Fields,
    Kind,
    Ledger,
    Node,
    NodeChanged,
    Object,
    ObjectChanged,
    Placement,
    PlacementChanged,
    Plugin,
    Rejection,
    Settings,
    Shape,
)

WATTS = "example.com/watts"


class BudgetSpec(Fields, frozen=True):
    watts: int = 0


class PowerBudget(Object, frozen=True):
    """Named after its rack."""

    spec: BudgetSpec = BudgetSpec()


POWER_BUDGET = Kind("example.com/v1", "PowerBudget", "powerbudgets", PowerBudget, namespaced=False)


class PowerArgs(Settings, frozen=True):
    rack_label: str = "example.com/rack"


def watts_of(shape: Shape) -> int:
    """Another scheduler's pod may carry anything, and a ledger must not fail on it."""
    text = shape.annotations.get(WATTS, "")
    return int(text) if text.isdecimal() and len(text) < 10 else 0


class Draw(Ledger):
    """Watts drawn, by rack."""

    def __init__(self, cluster: Cluster, rack_label: str) -> None:
        super().__init__(cluster)
        self.rack_label = rack_label
        self.by_rack: Counter[str] = Counter()

    def rack_of(self, node: Node | None) -> str:
        return node.labels.get(self.rack_label, "") if node else ""

    def counts(self, shape: Shape) -> bool:
        return watts_of(shape) > 0

    def add(self, placement: Placement) -> None:
        self.by_rack[self.rack_of(self.cluster.nodes.get(placement.node))] += watts_of(placement.pod.shape)

    def remove(self, placement: Placement) -> None:
        self.by_rack[self.rack_of(self.cluster.nodes.get(placement.node))] -= watts_of(placement.pod.shape)

    def totals(self) -> object:
        return +self.by_rack

    def blank(self) -> "Draw":
        return Draw(self.cluster, self.rack_label)


class PowerBudgets(Plugin[int]):
    """The demand is the pod's watts. A rack spans nodes, so `reads` stays at its default, the cluster."""

    Args = PowerArgs
    watches = (POWER_BUDGET,)

    def __init__(self, name: str, cluster: Cluster, args: PowerArgs) -> None:
        super().__init__(name, cluster, args)
        self.draw = self.ledger = Draw(cluster, args.rack_label)
        self.budgets = cluster.objects(POWER_BUDGET)

    def demand(self, shape: Shape) -> int | None:
        if WATTS in shape.annotations and not watts_of(shape):
            raise ValueError(f'{WATTS} must be a positive whole number, such as "300"')
        return watts_of(shape) or None

    def check(self, demand: int, node: Node) -> Rejection | None:
        rack = self.draw.rack_of(node)
        if rack not in self.budgets:
            return Rejection("node(s) had no power budget")
        if demand > self.spare(rack):
            return Rejection("node(s) had too little power", preemption_helps=True)
        return None

    def rate(self, demand: int, node: Node) -> float:
        rack = self.draw.rack_of(node)
        return 100 * (self.spare(rack) - demand) / self.budgets[rack].spec.watts

    def hint(self, demand: int, event: Event) -> bool:
        match event:
            case ObjectChanged(new=PowerBudget() as budget):
                return demand <= self.spare(budget.metadata.name)
            case PlacementChanged(old=Placement() as left) if watts_of(left.pod.shape):
                return demand <= self.spare(self.draw.rack_of(self.cluster.nodes.get(left.node)))
            case NodeChanged(old, new):
                # A node that leaves a rack takes its pods' draw with it.
                racks = {self.draw.rack_of(old), self.draw.rack_of(new)}
                return len(racks) > 1 and any(demand <= self.spare(rack) for rack in racks)
        return False

    def spare(self, rack: str) -> int:
        budget = self.budgets.get(rack)
        return budget.spec.watts - self.draw.by_rack[rack] if budget else 0
