"""What the core offers to plugins."""

from collections.abc import Callable, Collection, Coroutine, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

from prometheus_client import CollectorRegistry

from muster.framework.attempt import Named, Transaction
from muster.framework.binding import Binder
from muster.framework.disruption import Disruption
from muster.framework.holds import Hold, Timeline
from muster.framework.nodes import Counts, Mask, Nodes, Scores
from muster.framework.placement import Placement
from muster.framework.units import Admission, Failure, Option, Plan, PodSet, QueueInfo, Rejection, Unit
from muster.framework.views import Line, Running
from muster.model.calls import Call, Reply
from muster.model.config import Config
from muster.model.group import Topology, TopologyAssignment
from muster.model.objects import AnyKind, Kind, Metadata, OwnerReference
from muster.model.pod import Pod
from muster.model.pod_spec import PodSpec

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
K_contra = TypeVar("K_contra", bound=Hashable, contravariant=True)


class Reconciler(Protocol[K_contra]):
    def mark(self, key: K_contra, after: float = 0) -> None:
        """Run for this key, now or in `after` seconds. Of several times, the earliest counts."""


class Pace(Protocol):
    """When one waiting object is next told why it waits."""

    def allows(self, again: Callable[[], object], *, new_reason: bool) -> bool:
        """Whether to write now. If not, `again` is called when it is time to ask again.

        A new reason goes at once, unless it flaps. A rewording waits its turn in a cluster-wide budget.
        """

    def done(self) -> None:
        """The write is made, or is needed no more."""


class Retry(Exception):
    """Raise it in a reconciler to be run again after a backoff, with no error logged."""


class Cluster(Protocol):
    """Values that it returns are shared: never change them."""

    @property
    def config(self) -> Config: ...

    @property
    def nodes(self) -> Nodes: ...

    @property
    def metrics(self) -> CollectorRegistry: ...

    @property
    def leading(self) -> bool:
        """Whether this process leads."""

    def now(self) -> float:
        """Seconds since the epoch. Use no other clock."""

    # Reading.

    def objects(self, kind: Kind[T]) -> Mapping[str, T]:
        """A live view of a watched kind, by `namespace/name` or bare name. Namespaces are always watched."""

    def serves(self, kind: AnyKind) -> bool:
        """Whether the API server has this watched kind."""

    @property
    def pods(self) -> Mapping[str, Pod]:
        """All pods by UID, whichever scheduler they name."""

    def pod_named(self, namespace: str, name: str) -> Pod | None: ...

    def pods_of(self, owner_uid: str) -> Collection[Pod]:
        """The pods that this object controls."""

    def placement(self, uid: str) -> Placement | None:
        """Where the pod is bound or being bound. A finished pod has no placement."""

    def placements(self, node: str | None = None) -> list[Placement]:
        """All placements, or those on one node. Holds' are included."""

    # Acting. Only the leader sends calls.

    async def send(self, call: Call) -> Reply: ...

    async def update(
        self, kind: Kind[T], obj: T, change: Callable[[T], Call | Reply | None], *, tries: float = 5
    ) -> T | Reply:
        """Write to an object, through conflicts and lost replies. Returns it as stored, or the refusal.

        `change` is given each version that is read. It returns a call that names that resourceVersion,
        None if nothing is left to do, or a `Reply` to give up with.
        """

    async def sleep(self, seconds: float) -> None:
        """`sleep(0)` lets other work in: use it between the transactions of a long search."""

    async def until(
        self, condition: Callable[[], object], on: AnyKind, key: str = "", *, timeout: float
    ) -> bool:
        """Wait for a condition, tested when an object of this kind (and key) changes. False on timeout."""

    async def gather(self, tasks: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
        """Run these together. If any raises, so does this, once all have ended."""

    def spawn(self, task: Coroutine[Any, Any, Any]) -> None:
        """Run it in the background."""

    def reconciler(self, run: Callable[[K], Coroutine[Any, Any, None]]) -> Reconciler[K]:
        """A work queue. It runs on the leader, once at a time for a key, and again after an exception.

        A standby keeps every key that is marked. `Controller` does not.
        """

    def record(
        self, kind: AnyKind, about: Metadata | Pod, reason: str, note: str, *, warning: bool = False
    ) -> None:
        """Write a Kubernetes event."""

    # Planning. All from here on is provisional: see docs/plugins.md.

    @property
    def binder(self) -> Binder: ...

    @property
    def disruption(self) -> Disruption: ...

    @property
    def line(self) -> Line: ...

    @property
    def running(self) -> Running: ...

    @property
    def timeline(self) -> Timeline: ...

    @property
    def namespace(self) -> str:
        """The scheduler's own, where its Lease is."""

    async def in_turn(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Run it once all earlier work with this key has ended."""

    def pace(self, kind: AnyKind) -> Pace:
        """A new one, to keep for one object of this kind."""

    def what_if(self) -> AbstractContextManager[Transaction]: ...

    def place(self, unit: Unit, nodes: Mask | None = None) -> Plan | Failure:
        """Admit, filter, score and assign, using the holds that the unit may. It changes nothing."""

    def fits(self, plugin: Named, unit: Unit, option: Option, *, roughly: bool = False) -> bool:
        """Inside the plugin's `admit`: would later plugins and the nodes take this option if it gave it?

        `roughly` only counts room. That is much quicker for many pods, and errs only towards True.
        """

    def trial(self, plugin: Named, unit: Unit, option: Option) -> Sequence[Placement]:
        """Like `fits`, but each member just takes its best node in turn. Gives those that found one."""

    @property
    def planning(self) -> tuple[Mask, Mapping[str, str]]:
        """Inside `admit`: the nodes that the plan may use, and by UID the node that is held for each pod."""

    def domains(self, topology: Topology, placements: Sequence[Placement]) -> TopologyAssignment | None:
        """What the plugins' `domains` hooks say."""

    def alone(self, pod: Pod) -> Unit:
        """The unit that this pod would be by itself."""

    def feasible(self, pod: Pod) -> Mask:
        """The nodes that pass every filter now."""

    def copies(self, pod: Pod) -> Counts:
        """At most how many more such pods each node can take, by the filters that read only that node."""

    def standing(self, pod: Pod) -> QueueInfo: ...

    def admission(self, pod: Pod) -> Admission | None: ...

    def admitted(self, owner_uid: str) -> bool:
        """Whether this object is a job that is admitted as a whole, so that its pods need no other hold."""

    def job_of(self, pod: Pod) -> OwnerReference | None:
        """Its topmost owner that is a Job or an operator's job, as far as the watches have shown."""

    def name_of(self, unit: Unit) -> str:
        """For people, such as "Job team/train" or "pod team/shell"."""

    def pod_set(self, pod_set: PodSet) -> PodSet | Rejection:
        """A job's pod set as the plugins' `pod_set` hooks amend it."""

    def requested(self, pod: Pod) -> tuple[str, str]:
        """The LocalQueue and WorkloadPriorityClass that the pod names, or else its nearest owner."""

    async def read_owners(self, pod: Pod) -> bool:
        """Await this before `requested` for a pod that this scheduler did not place. False: try again."""

    def order(self, unit: Unit) -> tuple[float, ...]:
        """What the plugins' `share` and `order` hooks say of it."""

    def imagine(self, manifest: Mapping[str, Any]) -> Pod:
        """A pod that does not exist. Give it a namespace, a name and a UID of your own making."""

    def vary(
        self, pod: Pod, *, annotations: Mapping[str, str] | None = None, spec: PodSpec | None = None
    ) -> Pod:
        """The same pod with more annotations, or another spec."""

    @property
    def holds(self) -> Mapping[str, Hold]:
        """By owner."""

    def hold(self, hold: Hold) -> None:
        """Take room, in place of the owner's earlier hold. The placements are copied."""

    def release(self, owner: str) -> None: ...

    def group_of(self, uid: str) -> str:
        """The key of a pod's group, or nothing."""

    def members(self, group: str) -> Mapping[str, Pod]:
        """A group's pods by UID."""

    def waiting(self, lane: str | None = None) -> Sequence[Unit]:
        """The units that wait and are not gated, in all lanes or in one, by priority and age."""

    def failure(self, unit_key: str) -> Failure | None:
        """Why a waiting unit did not fit when it was last tried."""

    def regroup(self, plugin: Named, group: str) -> None:
        """Have the plugin compose this group again. It need not have any pods."""

    def refresh(self, pods: Iterable[Pod] | None = None) -> None:
        """Ask again for the group, standing and admission of these pods, or of all."""

    def refresh_nodes(self, names: Iterable[str] | None = None) -> None:
        """Before the next decision, ask again what the plugins offer on these nodes, or on all."""

    def refresh_demands(self) -> None:
        """Ask `demand` and `Ledger.counts` again for every shape. It is slow, and not for what-ifs."""

    def fractions(self, request: Mapping[str, Any]) -> Scores | None:
        """What the plugins' `fractions` hooks say."""

    def claimed(self, pod: Pod) -> Iterable[tuple[str, str, float]]:
        """What the plugins' `claimed` hooks say."""

    def reorder(self, lane: str | None = None) -> None:
        """Ask again for the order of this lane's or cohort's head, or of every lane's."""

    def wake(self, unit_key: str) -> None:
        """Try a waiting unit again, for a reason that no event shows."""
