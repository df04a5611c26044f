"""The steps that commits are made of."""

from enum import Enum, auto
from typing import NamedTuple, Protocol

from muster.framework.placement import Placement


class Fate(Enum):
    BOUND = auto()
    # Deleted, terminating, or bound elsewhere by someone else.
    GONE = auto()
    # The pod or its node changed, so the placement must be planned again.
    OUTDATED = auto()
    REFUSED = auto()


class BindResult(NamedTuple):
    fate: Fate
    message: str = ""


class Binder(Protocol):
    async def prepare(self, placement: Placement) -> str | None:
        """Run every plugin's `prepare`. Returns what went wrong, or None."""

    async def unprepare(self, placement: Placement) -> None: ...

    async def bind(self, placement: Placement) -> BindResult:
        """Bind one pod. It returns only when the outcome is certain: no request can still land."""
