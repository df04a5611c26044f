"""A unit that did not fit, while its remedies run."""

from collections.abc import Mapping, Sized
from contextlib import AbstractContextManager
from typing import Any

from muster.core.planning.findings import Findings
from muster.core.planning.planner import Planner
from muster.core.queue.entry import Entry, State
from muster.core.state.placements import WhatIf
from muster.core.state.plugin_set import PluginSet
from muster.framework.attempt import Named
from muster.framework.nodes import Mask
from muster.framework.placement import Placement
from muster.framework.units import Option, Plan, Rejection

LARGE = 64


def is_large(pods: Sized) -> bool:
    """Whether a plan that places or stops so many is dear enough to be rationed."""
    return len(pods) > LARGE


class OpenAttempt:
    """The `Attempt` that remedies see."""

    def __init__(self, entry: Entry, findings: Findings, planner: Planner, plugins: PluginSet) -> None:
        self._entry = entry
        self._planner = planner
        self._plugins = plugins
        self.unit = entry.unit
        self.failure = planner.failure(findings)
        self.findings = findings
        self.notes: dict[str, None] = {}
        self.retry: float | None = None
        # False if a remedy will wake the unit itself, and no event need do so.
        self.hinted = True
        # Its victims go at once, so its pods may well be bound before they could be told why they wait.
        self.brief = False
        findings.explain = False

    @property
    def current(self) -> bool:
        return self._entry.state is State.IN_FLIGHT and not self._entry.outdated

    def usable_holds(self) -> list[Placement]:
        return self._planner.usable_holds(self.unit)

    def what_if(self) -> AbstractContextManager[WhatIf]:
        return self._planner.without(self.usable_holds())

    def place(self, nodes: Mask | None = None, notes: Mapping[str, Any] = {}) -> Plan | None:
        found = self._planner.find(self.unit, nodes, self.findings, notes)
        return found.plan if found else None

    def options(self) -> list[Option]:
        with self.what_if():
            return self._planner.options(self.unit)

    def note(self, plugin: Named, rejection: Rejection) -> None:
        self.findings.blockers.add(
            self._plugins.blocker(self._plugins.by_name[plugin.name], self.unit, rejection)
        )
        if rejection.message:
            self.notes[rejection.message] = None

    def retry_at(self, when: float) -> None:
        self.retry = when if self.retry is None else min(self.retry, when)
