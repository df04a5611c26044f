"""The steps that commits are made of, and the commit of several pods as one."""

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple, Protocol

from muster.framework.placement import Placement
from muster.model.pod import Pod


class Fate(Enum):
    BOUND = auto()
    # Deleted or terminating before it was bound, or bound elsewhere by someone else.
    GONE = auto()
    # Deleted while a reply was missing, so it may have been bound first.
    VANISHED = auto()
    # The pod or its node changed, so the placement must be planned again.
    OUTDATED = auto()
    REFUSED = auto()


class BindResult(NamedTuple):
    fate: Fate
    message: str = ""
    # Where someone else bound it.
    elsewhere: str = ""


class Intent(NamedTuple):
    """What a journal must keep for another process to finish a commit."""

    uids: tuple[str, ...]
    need: int
    deadline: float


class Ending(NamedTuple):
    """How a commit ended: whole if there is no problem."""

    problem: str | None
    # The pods that it bound. With a problem, they are rolled back.
    bound: Sequence[Pod] = ()
    # The name of the pod that failed.
    culprit: str = ""


class Journal(Protocol):
    """The durable record of one commit, and its owner's say in where members go."""

    @property
    def namespace(self) -> str: ...

    @property
    def bind_first(self) -> str:
        """The name of a pod that failed before. No other is bound until it is."""

    async def write(self, intent: Intent) -> str | None:
        """Store it in place of the last one. Returns what went wrong, or None."""

    async def undoing(self, ending: Ending) -> None:
        """Note that the bound pods are about to be deleted. The rollback goes on even if this fails."""

    async def close(self, ending: Ending) -> None:
        """Called once, last. After a rollback, see to it that every bound pod does go."""

    def unplaced(self) -> Sequence[Pod]:
        """The members that have no place, and could make up for one that failed."""

    def place(self, pods: Sequence[Pod], need: int) -> Sequence[Placement]:
        """Places for at least `need` of these, beside the members that have one; or none."""

    def suits(self, placement: Placement) -> bool:
        """Whether the pod may still go there. The placement itself is set aside while this is asked."""


class Binder(Protocol):
    async def prepare(self, placement: Placement) -> str | None:
        """Run every plugin's `prepare`. Returns what went wrong, or None."""

    async def unprepare(self, placement: Placement) -> None: ...

    async def bind(self, placement: Placement) -> BindResult:
        """Bind one pod. It returns only when the outcome is certain: no request can still land."""

    async def commit_together(
        self, placements: Sequence[Placement], need: int, journal: Journal, timeout: float
    ) -> str | None:
        """For `Unit.commit`: bind at least `need` of a plan's pods, or leave none bound.

        `timeout` counts from the first bind. Returns what went wrong, or None.
        """

    async def recover(self, commits: Iterable[tuple[Intent, Journal]], timeout: float) -> None:
        """Take over the commits that another process left open. Give all of them in one call.

        It returns once no earlier bind can land and each commit has its room again. The rest goes on in
        the background, until `Journal.close`.
        """

    async def revoke(
        self, pods: Sequence[Pod], reason: str, message: str, *, rerun: bool = False
    ) -> str | None:
        """Mark the pods `DisruptionTarget`, then delete them. Returns what went wrong, or None.

        With `rerun`, plugins prepare each as for an eviction, so that a Job counts it neither as a failure
        nor as a completion.
        """

    async def stored(self, namespace: str) -> list[Pod] | None:
        """A namespace's pods as the API server has them now, for when a watch's word is not enough."""
