"""The base class of plugins. Override the hooks that you need; the core calls no others."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import Any, ClassVar, Generic, TypeVar

from muster.framework.attempt import Attempt
from muster.framework.cluster import Cluster
from muster.framework.demands import Demands
from muster.framework.disruption import Cause, Stop
from muster.framework.events import Event, NodeChanged, Topic
from muster.framework.ledger import Ledger
from muster.framework.nodes import Counts, Mask, Scores
from muster.framework.placement import Placement
from muster.framework.units import Admission, Option, PodSet, QueueInfo, Rejection, Share, Unit
from muster.framework.views import Waiting
from muster.model.config import Settings
from muster.model.group import Topology, TopologyAssignment
from muster.model.node import Node
from muster.model.objects import AnyKind
from muster.model.pod import Pod, Shape

D = TypeVar("D", bound=Hashable)

Refusals = Rejection | Iterable[tuple[Rejection, Mask]]


class Reads(Enum):
    """What a plugin's verdict on a node depends on, beside the demand and the kinds that it watches.

    The less it reads, the longer the core can keep its answers.
    """

    NODE = auto()
    NODE_AND_ITS_PODS = auto()
    CLUSTER = auto()


class Plugin(Generic[D]):
    """`D` is the plugin's demand: what it needs to know of a pod, as a hashable value.

    Hooks must not block or do I/O. The `async` ones run on the core's own scheduler, not on asyncio,
    and may await only what `Cluster` offers.
    """

    # The type of `plugins.args.<name>` in the config. The values are in `self.args`.
    Args: ClassVar[type[Settings]] = Settings
    # Plugins run in this order. The built-in filters lie between 100 and 400.
    position: ClassVar[int] = 500
    # The default weight of its score.
    weight: float = 1
    reads: ClassVar[Reads] = Reads.CLUSTER
    # The attributes below may also be set in `__init__`.
    # Kinds to keep in `cluster.objects`.
    watches: Sequence[AnyKind] = ()
    # Dotted paths, such as "spec.runtimeClassName", to keep in `Shape.extra` and `Node.extra`.
    pod_fields: Sequence[str] = ()
    node_fields: Sequence[str] = ()
    # What `hint` is asked about. By default node changes, the watched kinds and, unless the plugin
    # reads only the node, placement changes.
    wakes_on: Sequence[Topic] | None = None
    # What `observe` is told about.
    observes: Sequence[Topic] = ()
    ledger: Ledger | None = None

    def __init__(self, name: str, cluster: Cluster, args: Any) -> None:
        self.name = name
        self.cluster = cluster
        self.args = args

    # One pod at a time. These are skipped for a pod whose demand is None.

    def demand(self, shape: Shape) -> D | None:
        """Asked once for each shape, so it must depend on nothing else."""
        return None

    def gate(self, demand: D) -> Rejection | None:
        """Keep the pod out of the queue, and out of its group's count, until its demand changes."""
        return None

    def check(self, demand: D, node: Node) -> Rejection | None:
        """Why the pod cannot go on this node. This is the simple form of `filter`."""
        return None

    def filter(self, demand: D) -> Refusals:
        """Each reason with the nodes that it refuses; or one rejection if the pod can go nowhere.

        With `check` as well, the core uses whichever is cheaper, so the two must agree.
        """
        return ()

    def copies(self, demand: D) -> Counts | None:
        """At most how many more such pods each node can take. It only speeds up the search for a gang."""
        return None

    def likeness(self, demand: D) -> Hashable:
        """Equal for demands that can now stand in for each other, such as twin claims. Also for gangs."""
        return demand

    def rate(self, demand: D, node: Node) -> float:
        """From 0 to 100, how good this node is. This is the simple form of `score`."""
        return 0

    def score(self, demand: D, nodes: Mask) -> Scores | None:
        """From 0 to 100 for every row; only `nodes` matter. None means that all are equally good."""
        return None

    def normalize(self, scores: Scores, feasible: Mask) -> Scores | None:
        """Scale kept scores to 0-100 against the feasible nodes, into a new array."""
        return scores

    def assign(self, demand: D, pod: Pod, node: Node) -> Any:
        """Choose what the pod gets there, for `Placement.choices`. A `Rejection` rules the node out."""
        return None

    async def prepare(self, demand: D, placement: Placement) -> str | None:
        """Make the writes that must precede the bind, and wait, with a timeout, for their effect.

        Return what went wrong, or None. It may be repeated, also by another process.
        """
        return None

    async def unprepare(self, demand: D, placement: Placement) -> None:
        """Undo what `prepare` did, or may have done, for a pod that will not be bound after all."""

    def hint(self, demand: D, event: Event) -> bool:
        """Could this event reverse a rejection of this demand? A needless True is cheap; never miss.

        The event has already been applied. The demand may be a gang member's, refused only once its
        siblings were placed: so with a ledger ask "is there room now?", not "was there none before?".
        """
        if isinstance(event, NodeChanged) and self.reads is not Reads.CLUSTER:
            if event.new is None or self.check(demand, event.new):
                return False
            if self.reads is Reads.NODE and event.old and type(self).check is not Plugin.check:
                return self.check(demand, event.old) is not None
        return True

    def hints(self, demands: Demands[D], event: Event) -> Iterable[D]:
        """The demands for which `hint` is true. Override it instead, to dismiss many of them at once.

        It runs for every event while any demand waits, so its cost bounds the rate of other pods.
        """
        return [demand for demand in demands if self.hint(demand, event)]

    # The whole cluster.

    def observe(self, event: Event) -> None:
        """Hear of an event after it is applied and before any hint is asked. Standbys hear too."""

    async def start(self) -> None:
        """Runs when this process begins to lead. Nothing is scheduled until it returns."""

    # Devices and whole units. The hooks from here on are provisional: see docs/plugins.md.

    def offers(self, node: Node) -> Mapping[str, int]:
        """Resources to count as allocatable on a node that reports none of them. The plugin must serve them.

        Call `Cluster.refresh_nodes` when the answer changes.
        """
        return {}

    def fractions(self, request: Mapping[str, Any]) -> Scores | None:
        """By row, the largest part of one device that this request of a claim could take there, or 0.

        None means that it takes whole devices.
        """
        return None

    def claimed(self, pod: Pod) -> Iterable[tuple[str, str, float]]:
        """For people to see: a key for each of the pod's claims, a resource, and how many devices."""
        return ()

    def group(self, pod: Pod) -> str | None:
        """The key of the pod's group, unique in the cluster. The first plugin to give one composes it."""
        return None

    def compose(self, key: str, members: Mapping[str, Pod], waiting: Sequence[Pod]) -> Iterable[Unit]:
        """The units of a group, asked again when its members change or after `Cluster.regroup`.

        `members` has all of its pods by UID, finished ones too. `waiting` has those that are neither
        placed, gated nor terminating, oldest first. A waiting pod that is in no unit is scheduled alone.
        """
        return ()

    def standing(self, pod: Pod, standing: QueueInfo) -> QueueInfo:
        """Amend a pod's rank. Call `Cluster.refresh` when the answer changes for waiting pods."""
        return standing

    def pod_set(self, pod_set: PodSet) -> PodSet | Rejection:
        """Amend the pod set of a job that has no pods yet, or say why its pods could not start."""
        return pod_set

    def admission(self, pod: Pod) -> Admission | None:
        """What the pod's job has been granted. Call `Cluster.refresh` when the answer changes."""
        return None

    def admitted(self, owner_uid: str) -> bool:
        """Whether this object is a job that the plugin admits as a whole, holding room for its pods."""
        return False

    def share(self, unit: Unit) -> Share | None:
        """The unit's claim on quota, which takes this plugin's place among the `order` hooks."""
        return None

    def order(self, unit: Unit) -> tuple[float, ...]:
        """Ranks the head of a lane against other lanes' heads: lowest first, then by priority and age.

        Call `Cluster.reorder` when the answer falls. A rise is noticed before the unit is taken.
        """
        return ()

    def admit(self, unit: Unit, option: Option) -> Iterable[Option | Rejection]:
        """Refine an option into alternatives, best first, with a `Rejection` for each one ruled out.

        The first that fits is taken. It runs inside what-ifs too, so it must change nothing.
        """
        return (option,)

    def domains(self, topology: Topology, placements: Sequence[Placement]) -> TopologyAssignment | None:
        """Which domains these lie in, in the network that the request is about."""
        return None

    async def remedy(self, attempt: Attempt) -> bool:
        """Make room for a unit that does not fit. True if that is under way: later remedies are skipped.

        Remedies run for one unit at a time, so `spawn` API calls instead of awaiting them.
        """
        return False

    def next_to_retry(self, waiting: Waiting[D]) -> Iterable[Unit]:
        """A few of `waiting.untried`, for a plugin whose `hints` only take note. Asked again after a try.

        Where one event could help many waiters but only a few of them in the end, this wakes just those.
        """
        return ()

    def restore(self) -> None:
        """Hold again what an earlier leader held. Runs once every `start` has returned."""

    def evicted_with(self, victims: Mapping[str, Pod]) -> Iterable[Pod]:
        """The pods that cannot go on without these, which are given by UID."""
        return self.falls_with(victims)

    def falls_with(self, victims: Mapping[str, Pod]) -> Iterable[Pod]:
        """Another name for `evicted_with`. Override either."""
        return ()

    def restart_seconds(self, pod: Pod) -> float:
        """How much longer than it has run a victim counts as having run, since stopping it does harm."""
        return 0

    async def prepare_eviction(self, pod: Pod) -> None:
        """Make the writes that must precede a pod's eviction. The eviction may still be refused."""

    def stop(self, victims: Sequence[Pod], cause: Cause) -> Iterable[Stop]:
        """Take over the stopping of some victims. Those that no plugin takes are evicted one by one."""
        return ()
