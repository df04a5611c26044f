"""The map of nodes: how full each is, whether it takes pods, and which rack it is in."""

from collections import Counter
from collections.abc import Iterator, Mapping
from operator import attrgetter
from typing import NamedTuple

from muster.core.engine import Engine
from muster.framework import Node
from muster.web.query import Json, Query, natural
from muster.web.reservations import reservations
from muster.web.turns import Steps, collect
from muster_plugins.defrag.movable import is_resident
from muster_plugins.devices import Devices
from muster_plugins.resources import Resources
from muster_plugins.suspect_nodes import SuspectNodes
from muster_plugins.topology import NetworkTopology
from muster_plugins.topology.tree import HOSTNAME

_SHOWN = ("free", "held", "NotReady", "OtherPool", "Cordoned", "Reserved", "Suspect")


class Row(NamedTuple):
    """It is sent as an array, to keep 5,000 of them small. `toNode` in nodes.js names the columns."""

    name: str
    takes_pods: bool
    pods: int
    cpu: int
    cpus: int
    memory: int
    memories: int
    gpu: float
    gpus: float
    # How many pods have room held on it, and how many of its idle GPUs that keeps.
    held: int
    held_gpus: float
    state: str
    # A job that needs a whole node could have it.
    free: bool


class Note(NamedTuple):
    state: str
    text: str
    since: float | None = None


class Place(NamedTuple):
    """Both are empty if no Topology has the node."""

    block: str = ""
    rack: str = ""


class Surroundings:
    """What bears on nodes beside their own objects and pods."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        plugins = {type(slot.plugin): slot.plugin for slot in engine.plugins.slots}
        resources, suspects = plugins.get(Resources), plugins.get(SuspectNodes)
        self._accelerators = resources.accelerators if isinstance(resources, Resources) else ()
        self._suspects = suspects.suspects if isinstance(suspects, SuspectNodes) else {}
        self._topology, self._devices = plugins.get(NetworkTopology), plugins.get(Devices)
        # By node.
        self._reserved: dict[str, str] = {}
        self.places: dict[str, Place] = {}

    def read(self) -> Steps["Surroundings"]:
        engine, nodes = self._engine, self._engine.cluster.nodes
        for each in (yield from reservations(engine)):
            if each.window.start <= engine.timers.now():
                reserved = filter(None, map(nodes.at, each.nodes(engine).nonzero()[0].tolist()))
                self._reserved |= {node.name: each.window.name for node in reserved}
                yield
        trees = self._topology.trees() if isinstance(self._topology, NetworkTopology) else []
        # A tree's rows hold only until nodes change, so there is no step in here.
        for tree in trees:
            if level := tree.depth - (tree.levels[-1] == HOSTNAME):
                places = [Place(" / ".join(path[:-1]), path[-1]) for path in tree.paths[level]]
                for row, code in zip(tree.rows.tolist(), tree.codes[level][tree.rows].tolist(), strict=True):
                    if node := nodes.at(row):
                        self.places.setdefault(node.name, places[code])
        return self

    def notes(self, node: Node) -> Iterator[Note]:
        """Why it takes no pods, or few. The gravest comes first."""
        if node.unready_since is not None:
            yield Note("NotReady", "It takes no pods, as it has been NotReady", node.unready_since)
        if not self._engine.cache.nodes.in_pool(node):
            yield Note("OtherPool", "It is outside this scheduler's nodeSelector")
        if node.unschedulable:
            yield Note("Cordoned", "It is cordoned")
        if name := self._reserved.get(node.name):
            yield Note("Reserved", f"Reservation {name} has it")
        if fault := self._suspects.get(node.name):
            yield Note(
                "Suspect", f"It failed pod {fault.pod} ({fault.reason}), and has been tried last", fault.time
            )

    def row(self, node: Node) -> Row:
        used, held, occupied = self.taken(node)
        offered, states = node.allocatable, [note.state for note in self.notes(node)]
        gpu, gpus = self.claimed_gpus(node)
        held_gpus = 0
        for name in self._accelerators:
            held_gpus += held.get(name, 0)
            # What a DeviceClass serves is counted with the claims.
            if name not in node.offered:
                gpu, gpus = gpu + used.get(name, 0), gpus + offered.get(name, 0)
        takes_pods = not {"NotReady", "OtherPool", "Cordoned"}.intersection(states)
        return Row(
            node.name,
            takes_pods,
            used.get("pods", 0),
            used.get("cpu", 0),
            offered.get("cpu", 0),
            used.get("memory", 0),
            offered.get("memory", 0),
            gpu,
            gpus,
            held.get("pods", 0),
            min(held_gpus, max(0, gpus - gpu)),
            states[0] if states else "Ready",
            takes_pods and not (occupied or gpu or "Reserved" in states),
        )

    def claimed_gpus(self, node: Node) -> tuple[float, float]:
        """Of the GPUs that DRA drivers publish for it: how many are allocated, and how many there are."""
        return self._devices.gpus_on(node.name) if isinstance(self._devices, Devices) else (0, 0)

    def taken(self, node: Node) -> tuple[Mapping[str, int], Mapping[str, int], bool]:
        """What is used, what is held, and whether any of that is more than every node has to run."""
        used, held, occupied = {"pods": 0}, {"pods": 0}, False
        for placement in self._engine.cluster.placements(node.name):
            shape, total = placement.pod.shape, held if placement.held_for else used
            total["pods"] += 1
            for name, amount in shape.requests.items():
                total[name] = total.get(name, 0) + amount
            occupied = occupied or not is_resident(shape)
        return used, held, occupied


class Mapped(NamedTuple):
    order: tuple[bool, str, str, str]
    row: Row
    place: Place
    labels: Mapping[str, str]


class Nodes(NamedTuple):
    # By rack and then by name.
    mapped: list[Mapped]
    has_gpus: bool
    time: float

    @classmethod
    def read(cls, engine: Engine) -> Steps["Nodes"]:
        around = yield from Surroundings(engine).read()

        def mapped(node: Node) -> Mapped:
            place = around.places.get(node.name, Place())
            order = not place.rack, natural(place.block), natural(place.rack), natural(node.name)
            return Mapped(order, around.row(node), place, node.labels)

        found = yield from collect(list(engine.cluster.nodes), mapped)
        return cls(
            sorted(found, key=attrgetter("order")), any(each.row.gpus for each in found), engine.timers.now()
        )

    def search(self, query: Query) -> Steps[Json]:
        """A word with `=` is a label, which must match exactly."""
        show, counts = query.choice("show", _SHOWN), Counter({"all": 0, "free": 0})
        labels = [word.partition("=") for word in query.words if "=" in word]
        names = Query({"q": " ".join(word for word in query.words if "=" not in word)})
        racks: dict[Place, list[Row]] = {}

        def chosen(each: Mapped) -> Row | None:
            row = each.row
            if not names.matches(row.name, *each.place) or any(each.labels.get(k) != v for k, _, v in labels):
                return None
            free = row.free and (row.gpus > 0 or not self.has_gpus)
            kinds = ["all", row.state, *["free"] * free, *["held"] * (row.held > 0)]
            for kind in kinds:
                counts[kind] += 1
            if show and show not in kinds:
                return None
            racks.setdefault(each.place, []).append(row)
            return row

        rows = yield from collect(self.mapped, chosen)
        shown, page = query.page(rows)
        totals = {name: sum(map(attrgetter(name), rows)) for name in ("pods", "cpu", "cpus", "gpu", "gpus")}
        totals |= {
            "heldGpus": sum(row.held_gpus for row in rows),
            "gpuNodes": sum(row.gpus > 0 for row in rows),
        }
        # Only beside racks does it need saying that some nodes are in none.
        outside = "In no Topology" if any(place.rack for place in racks) else ""
        drawn = [
            {"block": place.block if place.rack else outside, "name": place.rack, "nodes": its}
            for place, its in racks.items()
        ]
        return {
            "racks": [] if query["map"] == "no" else drawn,
            "rows": shown,
            "counts": counts,
            "totals": totals,
            **page,
        }
