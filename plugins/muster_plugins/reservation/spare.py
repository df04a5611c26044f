"""The held room that its holder will not need: what a node will have left once the holder has started."""

from collections import Counter
from collections.abc import Iterable
from heapq import nsmallest

from muster.framework import Cluster, Hold, Occupancy, Placement, PlacementChanged, Plan, Shape, Unit
from muster_plugins.reservation.forecast import Needs, end_of

# Of a large hold, only the nodes with fewest of its pods are looked at.
_MAX_NODES = 64


class Spare:
    """It follows the events on its nodes, since it is asked inside what-ifs and must not see them."""

    # Whether a unit's quota is being judged, for which no hold may be cut into.
    _judging = False

    def __init__(self, cluster: Cluster, hold: Hold) -> None:
        assert hold.start is not None
        self._cluster = cluster
        self._owner, self._start, self._turn = hold.owner, hold.start, hold.turn or 0
        self._has_queue = bool(hold.standing and hold.standing.lane)
        counts = Counter(placement.node for placement in hold.placements)
        nodes = nsmallest(_MAX_NODES, counts, counts.__getitem__)
        self._placements = {node: dict.fromkeys(cluster.placements(node)) for node in nodes}
        # By node, the most that it could have left; and its room now and at the start.
        self._most = {
            node: self._room(node, (p for p in hold.placements if p.node == node)) for node in nodes
        }
        self._rooms: dict[str, tuple[Counter[str], Counter[str]]] = {}
        self._hopeful: dict[Needs, list[str]] = {}

    @staticmethod
    def of(cluster: Cluster, hold: Hold) -> "Spare | None":
        shapes = {placement.pod.shape for placement in hold.placements}
        return Spare(cluster, hold) if hold.start is not None and all(map(_needs_only_room, shapes)) else None

    def placement_changed(self, event: PlacementChanged, node: str) -> None:
        if (placements := self._placements.get(node)) is not None:
            self._rooms.pop(node, None)
            if event.old:
                placements.pop(event.old, None)
            if event.new:
                placements[event.new] = None

    def outdate(self) -> None:
        self._rooms.clear()

    def fitting(self, needs: Needs) -> list[str]:
        """The nodes where one such pod could run, now and for good."""
        if needs not in self._hopeful:
            self._hopeful[needs] = [node for node, most in self._most.items() if _fits(needs, most)]
        return [
            node for node in self._hopeful[needs] if all(_fits(needs, room) for room in self._rooms_of(node))
        ]

    def nodes(self, unit: Unit, exact: bool) -> list[str]:
        """Where the holder keeps enough, however many of the unit's pods go there."""
        forecast = (unit.standing.started or 0) > self._cluster.now()
        if Spare._judging or forecast or not (nodes := self.fitting(Occupancy.needs(unit.pods))):
            return []
        if not all(_needs_only_room(shape) for shape in {pod.shape for pod in unit.pods}):
            return []
        asked: Counter[str] = Counter({Occupancy.PODS: len(unit.pods)})
        for pod in unit.pods:
            asked.update(pod.shape.requests)
        alike = len({id(pod.shape.spec) for pod in unit.pods}) == 1
        each = Occupancy.needs(unit.pods)

        def leaves_enough(now: Counter[str], then: Counter[str]) -> bool:
            if alike:
                return min(len(unit.pods), _copies(each, now)) <= _copies(each, then)
            return all(min(amount, now[name]) <= then[name] for name, amount in asked.items() if amount)

        nodes = [node for node in nodes if leaves_enough(*self._rooms_of(node))]
        shares_quota = self._has_queue and unit.standing.lane
        return [] if nodes and exact and shares_quota and not self._has_quota(unit) else nodes

    def _has_quota(self, unit: Unit) -> bool:
        """Held room that is set aside frees the holder's quota too, which is not to spare."""
        cluster, hold = self._cluster, self._cluster.holds.get(self._owner)
        Spare._judging = True
        try:
            with cluster.what_if() as what_if:
                for placement in hold.placements if hold else ():
                    what_if.add(placement)
                outcome = cluster.place(unit, cluster.nodes.mask())
        finally:
            Spare._judging = False
        return isinstance(outcome, Plan) or outcome.pod is not None

    def _rooms_of(self, node: str) -> tuple[Counter[str], Counter[str]]:
        if node not in self._rooms:
            cluster, running, staying = self._cluster, [], []
            for placement in self._placements[node]:
                hold = cluster.holds.get(placement.held_for)
                if hold and hold.turn is not None and hold.turn > self._turn and not hold.nominate:
                    continue
                end = end_of(hold, cluster.now()) if hold else cluster.running.end(placement)[1]
                if not placement.held_for and (end is None or end > cluster.now()):
                    running.append(placement)
                if end is None or end > self._start:
                    staying.append(placement)
            self._rooms[node] = self._room(node, running), self._room(node, staying)
        return self._rooms[node]

    def _room(self, name: str, placements: Iterable[Placement]) -> Counter[str]:
        node = self._cluster.nodes.get(name)
        room = Counter(node.allocatable if node else {})
        for placement in placements:
            room.subtract({**placement.pod.shape.requests, Occupancy.PODS: 1})
        return room


def _fits(needs: Needs, room: Counter[str]) -> bool:
    return all(amount <= room[name] for name, amount in needs)


def _copies(needs: Needs, room: Counter[str]) -> int:
    return min(room[name] // amount for name, amount in needs)


def _needs_only_room(shape: Shape) -> bool:
    """Otherwise counting cannot tell whether two pods can share a node."""
    spec = shape.spec
    ports = any(port.host_port for each in (*spec.containers, *spec.init_containers) for port in each.ports)
    bears_on_others = spec.affinity.pod_anti_affinity.required or any(
        each.when_unsatisfiable == "DoNotSchedule" for each in spec.topology_spread_constraints
    )
    return not (ports or bears_on_others or shape.claimant or spec.resource_claims)
