"""The one way in which remedies take running pods away."""

from collections.abc import Callable, Coroutine, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from muster.framework.units import Rejection
from muster.model.pod import Pod


class Cause(NamedTuple):
    # One word from a small set, for events and metrics: "Priority", "InCohortReclamation", "Move".
    reason: str
    message: str


class Stop(NamedTuple):
    """A plugin's own way to stop some pods, such as suspending their Job."""

    pods: Sequence[Pod]
    # Returns what went wrong, or None.
    run: Callable[[], Coroutine[Any, Any, str | None]]


class Disruption(Protocol):
    def whole(self, victims: Iterable[Pod]) -> list[Pod]:
        """The victims and all pods that fall with them."""

    def objection(self, victims: Sequence[Pod]) -> Rejection | None:
        """Why these cannot all be stopped now: another scheduler's pod, an open commit, a budget."""

    async def evict(self, victims: Sequence[Pod], cause: Cause) -> str | None:
        """Stop them. Returns what went wrong, or None."""
