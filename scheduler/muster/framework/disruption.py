"""The one way in which remedies take running pods away."""

from collections.abc import Callable, Collection, Coroutine, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from muster.framework.attempt import Attempt
from muster.framework.nodes import Mask
from muster.framework.units import Option, Plan, Rejection, Unit, Usage
from muster.model.pod import Pod


class Cause(NamedTuple):
    # One word from a small set, for events and metrics: "Priority", "InCohortReclamation", "Move".
    reason: str
    message: str
    # Delete the pods whatever their PodDisruptionBudgets say.
    force: bool = False


class Stop(NamedTuple):
    """A plugin's own way to stop some pods, such as suspending their Job."""

    pods: Sequence[Pod]
    # Returns what went wrong, or None.
    run: Callable[[], Coroutine[Any, Any, str | None]]


class PreemptionPlan(NamedTuple):
    """Where a unit fits once some pods are gone. It stays true only until the next `await`."""

    plan: Plan
    # The pods to stop, with all that go with them. There may be none.
    victims: tuple[Pod, ...]
    # The pods that it also waits for, which are on their way out already.
    leaving: tuple[Pod, ...] = ()


class Disrupted(NamedTuple):
    """A pod that was stopped."""

    time: float
    pod: str
    node: str
    cause: Cause


class VictimPolicy:
    """Who may be stopped for a unit. Its methods run in a what-if, with earlier victims gone."""

    # Delete the victims whatever their PodDisruptionBudgets say.
    force = False
    # Ranks change as victims go, so a loss that is spread over lanes is not moved between them.
    balances = False
    # For `admit` hooks, whenever the unit is tried.
    notes: Mapping[str, Any] = {}

    def __init__(self, lanes: Mapping[str, float]) -> None:
        # For each lane that may lose pods, the priority that they must be below.
        self.lanes = lanes

    def rank(self, lane: str) -> tuple[float, ...]:
        """Lanes lose pods in this order, before priorities count."""
        return ()

    def spent(self, lane: str) -> bool:
        """Whether no more of the lane's pods may go for their quota. It saves asking about each."""
        return False

    def allows(self, pods: Sequence[Pod], lacking: Collection[str] | None) -> bool:
        """Whether the first may go, and with it the rest.

        `lacking` has the resources that its node is short of. It is None if only quota is to be freed.
        """
        return True

    def shortfall(self) -> Usage:
        """The quota that must still be freed."""
        return {}

    def frees(self, pod: Pod) -> Usage:
        return {}

    def in_the_way(self, pod: Pod) -> bool:
        """Whether the pod may keep the unit off other nodes than its own. Such pods are tried early."""
        return False

    def accepts(self, plan: PreemptionPlan) -> bool:
        return True


class Disruption(Protocol):
    @property
    def recent(self) -> Sequence[Disrupted]:
        """The last few hundred, oldest first."""

    def work_of(self, pod: Pod) -> str:
        """A key for its job or group, which may be able to spare either of two pods but not both."""

    def whole(self, victims: Iterable[Pod]) -> list[Pod]:
        """The victims and all pods that must go with them."""

    def leaving(self, pod: Pod) -> bool:
        """Whether the pod is terminating or being evicted, and is not overdue."""

    def objection(
        self, victims: Sequence[Pod], *, force: bool = False, attempt: Attempt | None = None
    ) -> Rejection | None:
        """Why these cannot all be stopped now: another scheduler's pod, an open commit, a budget.

        With `attempt`, its unit is woken when the objection may have ended.
        """

    def options(self, unit: Unit) -> Sequence[Option]:
        """As `Attempt.options`, for a unit that is not being tried."""

    def reach(self, unit: Unit) -> Mask:
        """The nodes that could take one of the unit's pods, with the right pods gone."""

    def under_way(self, attempt: Attempt) -> bool:
        """Whether room is already being cleared for the unit. Ask this before you search.

        It checks the plan again, and drops the hold if the plan is no longer true.
        """

    async def make_room(
        self, attempt: Attempt, option: Option, policy: VictimPolicy
    ) -> PreemptionPlan | Rejection | None:
        """The victims that lose least work, among the lowest priorities, for one of `attempt.options()`.

        The results are those of `search`.
        """

    async def search(
        self,
        attempt: Attempt,
        candidates: Callable[[], Iterable[Pod]],
        *,
        nodes: Mask | None = None,
        force: bool = False,
        explain: bool = True,
    ) -> PreemptionPlan | Rejection | None:
        """Remove candidates in order until the unit fits on `nodes`, then spare all that can be, last first.

        `candidates` may be called several times. It is read inside the what-if, with earlier victims
        gone from the ledgers. Pods that are leaving (those on `nodes`, if given) count as gone.
        A `Rejection` means that the unit would fit but for that objection; `explain=False` saves the
        work of finding this out. Either way the unit is woken when an objection ends. The caller's own
        hint must tell when its candidates change. None means that nothing helps.
        """

    def preempt(
        self, attempt: Attempt, clearance: PreemptionPlan, cause: Cause | Callable[[Pod], Cause]
    ) -> None:
        """Hold the plan's room, nominate its pods and stop the victims, in the background.

        The hold lends only to higher priorities, and a tenant's only within its lane. If an eviction
        is refused, the hold is released and the unit is tried again without that victim.
        """

    def resume(self) -> None:
        """Hold again the room that an earlier leader cleared, as the nominated nodes show.

        The core does this itself when it begins to lead.
        """

    def evict(
        self, victims: Sequence[Pod], cause: Cause | Callable[[Pod], Cause]
    ) -> Coroutine[Any, Any, str | None]:
        """Stop them, through plugins' `stop` where one applies. Returns what went wrong, or None.

        They are leaving, and their budgets are spent, from the call on. Await or spawn the result.
        """

    async def remove(self, pod: Pod, cause: Cause, *, dry_run: bool = False) -> str | None:
        """Evict one pod, or if forced mark and delete it. It asks for no `Stop`, so one may use it."""
