"""What-ifs, and the failed attempt that a remedy is given."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol

from muster.framework.nodes import Mask
from muster.framework.placement import Placement
from muster.framework.units import Failure, Option, Plan, Rejection, Unit


class Named(Protocol):
    """A plugin, to the core."""

    name: str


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

    def place(self, nodes: Mask | None = None, notes: Mapping[str, Any] = {}) -> Plan | None:
        """Would it fit now? Whatever refuses it is remembered, so that those plugins' hints can wake it.

        `admit` hooks find the notes on the option.
        """

    def options(self) -> list[Option]:
        """What `admit` hooks offer when told `ONCE_CLEARED`, with only the members that must fit."""

    def note(self, plugin: Named, rejection: Rejection) -> None:
        """Have the plugin's hint asked about `rejection.subject`, and add any message to the unit's."""

    def retry_at(self, when: float) -> None:
        """Try the unit again at this time at the latest."""
