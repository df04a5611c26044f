"""The one `place(unit, nodes)`: admit, then search, with the holds that the unit may use set aside."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from muster.core.faults import Faults, PluginFault
from muster.core.holds import Holds
from muster.core.plugin_set import PluginSet, Slot
from muster.core.room import Room, WhatIf
from muster.core.search import Findings, Search
from muster.core.verdicts import Verdicts
from muster.framework.nodes import Mask
from muster.framework.placement import Placement
from muster.framework.plugin import Plugin
from muster.framework.units import SCHEDULER_ERROR, Failure, Hold, Member, Option, Plan, Rejection, Unit

# Placements that one call may try: enough for several passes over a gang, and a few tenths of a second more.
_BASE_BUDGET = 3000
_BUDGET_PER_POD = 4
_MAX_REASONS = 16
_OUTSIDE_POOL = "node(s) were outside this scheduler's node pool"


class Found(NamedTuple):
    plan: Plan
    # The held placements that the plan uses up, and others' holds that it may have cut into.
    claimed: Sequence[Placement] = ()
    borrowed: Sequence[Hold] = ()


class Planner:
    def __init__(
        self, room: Room, holds: Holds, plugins: PluginSet, verdicts: Verdicts, faults: Faults
    ) -> None:
        self._room = room
        self._holds = holds
        self._plugins = plugins
        self._verdicts = verdicts
        self._faults = faults
        # The nodes, and each pod's preferred one, of the plan that is being made.
        self._scope: tuple[Mask, Mapping[str, str]] | None = None

    def place(self, unit: Unit, nodes: Mask | None = None) -> Plan | Failure:
        findings = Findings()
        try:
            found = self.find(unit, nodes, findings)
        except PluginFault as fault:
            return Failure(str(fault), SCHEDULER_ERROR, need=unit.need)
        return found.plan if found else self.failure(findings)

    def find(self, unit: Unit, nodes: Mask | None, findings: Findings) -> Found | None:
        if not self._holds.by_owner:
            plan = self._plan(unit, nodes, {}, findings)
            return Found(plan) if plan else None
        entitled = self._holds.entitlement(unit)
        with self._room.what_if() as what_if:
            for placement in entitled.placements:
                what_if.remove(placement)
            # Asked with its own room set aside, as for remedies, or they would evict for a plan that fails.
            lenders = self._holds.lenders(unit)
            # Borrow only if there is no other way. A failure is told as it stands after borrowing.
            if plan := self._plan(
                unit, nodes, entitled.nodes, Findings(explain=False) if lenders else findings
            ):
                return Found(plan, entitled.placements)
            if lenders:
                _lift(what_if, lenders)
                if plan := self._plan(unit, nodes, entitled.nodes, findings):
                    return Found(plan, entitled.placements, lenders)
        return None

    def fits(self, plugin: Plugin[Any], unit: Unit, option: Option, *, roughly: bool = False) -> bool:
        assert self._scope is not None, "fits is for use inside admit"
        slots = self._plugins.with_hook["admit"]
        later = slots[slots.index(self._plugins.by_name[plugin.name]) + 1 :]
        findings = Findings(explain=False)
        budget = _BASE_BUDGET + _BUDGET_PER_POD * len(option.members)
        search = Search(self._room, self._plugins, self._verdicts, findings, *self._scope, budget)
        admitted = self._admitted(unit, option, later, findings)
        return any(search.may_fit(each) if roughly else search.run(each) is not None for each in admitted)

    @contextmanager
    def without_usable_holds(self, unit: Unit) -> Iterator[WhatIf]:
        with self._room.what_if() as what_if:
            for placement in self._holds.entitlement(unit).placements:
                what_if.remove(placement)
            _lift(what_if, self._holds.lenders(unit))
            yield what_if

    def failure(self, findings: Findings) -> Failure:
        unadmitted = list(findings.unadmitted)
        refused = "; ".join(list(dict.fromkeys(r.message for _, r in unadmitted if r.message))[:_MAX_REASONS])
        diagnosis = findings.diagnosis
        if diagnosis is None:
            failure = Failure(refused or "no plugin admitted it", need=findings.need, unadmitted=unadmitted)
            if unadmitted:
                failure.reason = unadmitted[0][1].reason
        else:
            message = self._nodes_message(diagnosis.refusals, diagnosis.veto)
            if findings.need > 1:
                message = f"{findings.fitted} of {findings.need} members fit; for the next, {message}"
            failure = Failure(
                f"{message} Also: {refused}" if refused else message,
                fitted=findings.fitted,
                need=findings.need,
                pod=findings.stuck,
                refusals=diagnosis.refusals,
                helpable=findings.helpable,
                unadmitted=unadmitted,
            )
            if diagnosis.veto:
                failure.reason = diagnosis.veto.reason
        if findings.out_of_budget:
            failure.out_of_budget = True
            failure.message += " The search for another arrangement was cut short and will be repeated."
        return failure

    def _plan(
        self, unit: Unit, nodes: Mask | None, preferred: Mapping[str, str], findings: Findings
    ) -> Plan | None:
        usable = self._room.nodes.usable
        within = usable if nodes is None else usable & nodes
        budget = _BASE_BUDGET + _BUDGET_PER_POD * len(unit.pods)
        search = Search(self._room, self._plugins, self._verdicts, findings, within, preferred, budget)
        if findings.diagnosis is None:
            findings.need = unit.need
        whole = Option(tuple(map(Member, unit.pods)), unit.need)
        outer, self._scope = self._scope, (within, preferred)
        try:
            for option in self._admitted(unit, whole, self._plugins.with_hook["admit"], findings):
                placements = search.run(option)
                if placements is not None:
                    return Plan(unit, option, tuple(placements))
                if search.exhausted and findings.out_of_budget:
                    break
        finally:
            self._scope = outer
        return None

    def _admitted(
        self, unit: Unit, option: Option, slots: Sequence[Slot], findings: Findings
    ) -> Iterator[Option]:
        for index, slot in enumerate(slots):
            try:
                answers = slot.plugin.admit(unit, option)
                # Most plugins let most units through untouched, which needs no recursion.
                if type(answers) is tuple and len(answers) == 1 and answers[0] is option:
                    continue
                for answer in answers:
                    if isinstance(answer, Rejection):
                        findings.unadmitted[slot.name, answer] = None
                        findings.blockers.add(self._plugins.blocker(slot, unit, answer))
                    else:
                        yield from self._admitted(unit, answer, slots[index + 1 :], findings)
            except Exception as error:
                raise self._faults.report(slot.name, "admit", error) from error
            return
        yield option

    def _nodes_message(self, refusals: Mapping[tuple[str, Rejection], int], veto: Rejection | None) -> str:
        nodes = self._room.nodes
        if veto:
            return f"0/{len(nodes)} nodes are available: {veto.message}."
        if not len(nodes):
            return "no nodes available to schedule pods"
        counts = Counter({_OUTSIDE_POOL: len(nodes) - int(np.count_nonzero(nodes.usable))})
        for (_, rejection), count in refusals.items():
            counts[rejection.message] += count
        reasons = sorted(f"{count} {message}" for message, count in counts.most_common(_MAX_REASONS) if count)
        return f"0/{len(nodes)} nodes are available: {', '.join(reasons)}."


def _lift(what_if: WhatIf, holds: Sequence[Hold]) -> None:
    for hold in holds:
        for placement in hold.placements:
            what_if.remove(placement)
