"""What the core offers to plugins."""

from collections.abc import Callable, Collection, Coroutine, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from prometheus_client import CollectorRegistry

from muster.framework.binding import Binder
from muster.framework.disruption import Disruption
from muster.framework.nodes import Counts, Mask, Nodes
from muster.framework.placement import Placement
from muster.framework.units import Failure, Hold, Option, Plan, Rejection, Standing, Unit
from muster.model.calls import Call, Reply
from muster.model.config import Config
from muster.model.objects import AnyKind, Kind, Metadata
from muster.model.pod import Pod
from muster.model.pod_spec import PodSpec

if TYPE_CHECKING:
    from muster.framework.plugin import Plugin

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
K_contra = TypeVar("K_contra", bound=Hashable, contravariant=True)


class Transaction(Protocol):
    """A what-if. Every ledger follows it, nobody hears of it, and it is undone when its block ends.

    Transactions nest. Never `await` inside one.
    """

    def add(self, placement: Placement) -> None:
        """Does nothing if the placement is there."""

    def remove(self, placement: Placement) -> None:
        """Does nothing if the placement is not there."""


class Attempt(Protocol):
    """A unit that did not fit, as a remedy sees it."""

    @property
    def unit(self) -> Unit: ...

    @property
    def failure(self) -> Failure: ...

    @property
    def current(self) -> bool:
        """False once the unit has changed or gone. Check it after each `await`."""

    def what_if(self) -> AbstractContextManager[Transaction]:
        """A transaction without the holds that this unit may use."""

    def place(self, nodes: Mask | None = None) -> Plan | None:
        """Would it fit now? Whatever refuses it is remembered, so that those plugins' hints can wake it."""

    def note(self, plugin: "Plugin[Any]", rejection: Rejection) -> None:
        """Have the plugin's hint asked about `rejection.subject`, and add any message to the unit's."""

    def retry_at(self, when: float) -> None:
        """Try the unit again at this time at the latest."""


class Reconciler(Protocol[K_contra]):
    def mark(self, key: K_contra, after: float = 0) -> None:
        """Run for this key, now or in `after` seconds. Of several times, the earliest counts."""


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
        """A work queue. It runs on the leader, once at a time for a key, and again after an exception."""

    def record(
        self, kind: AnyKind, about: Metadata | Pod, reason: str, note: str, *, warning: bool = False
    ) -> None:
        """Write a Kubernetes event."""

    # Planning. All from here on is provisional: see docs/plugins.md.

    @property
    def binder(self) -> Binder: ...

    @property
    def disruption(self) -> Disruption: ...

    def what_if(self) -> AbstractContextManager[Transaction]: ...

    def place(self, unit: Unit, nodes: Mask | None = None) -> Plan | Failure:
        """Admit, filter, score and assign, using the holds that the unit may. It changes nothing."""

    def fits(self, plugin: "Plugin[Any]", unit: Unit, option: Option, *, roughly: bool = False) -> bool:
        """Inside the plugin's `admit`: would later plugins and the nodes take this option if it gave it?

        `roughly` only counts room. That is much quicker for many pods, and errs only towards True.
        """

    def alone(self, pod: Pod) -> Unit:
        """The unit that this pod would be by itself."""

    def feasible(self, pod: Pod) -> Mask:
        """The nodes that pass every filter now."""

    def copies(self, pod: Pod) -> Counts:
        """At most how many more such pods each node can take, by the filters that read only that node."""

    def standing(self, pod: Pod) -> Standing: ...

    def order(self, unit: Unit) -> tuple[float, ...]:
        """What the plugins' `order` hooks say of it."""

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

    def regroup(self, plugin: "Plugin[Any]", group: str) -> None:
        """Have the plugin compose this group again. It need not have any pods."""

    def refresh(self, pods: Iterable[Pod] | None = None) -> None:
        """Ask again for the group and standing of these pods, or of all that wait."""

    def reorder(self, lane: str | None = None) -> None:
        """Ask again for the order of this lane's head, or of every lane's."""

    def wake(self, unit_key: str) -> None:
        """Try a waiting unit again, for a reason that no event shows."""
