"""The one `place(unit, nodes)`: admit, then search, with the holds that the unit may use set aside."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from muster.core.holds.timeline import Timeline
from muster.core.planning.findings import Findings
from muster.core.planning.search import Search
from muster.core.planning.verdicts import Verdicts
from muster.core.runtime.faults import Faults, PluginFault
from muster.core.state.placements import Placements, WhatIf
from muster.core.state.plugin_set import Ask, PluginSet, Slot
from muster.framework.attempt import Named
from muster.framework.holds import Hold
from muster.framework.nodes import Mask
from muster.framework.placement import Placement
from muster.framework.units import (
    ONCE_CLEARED,
    SCHEDULER_ERROR,
    Failure,
    Member,
    Option,
    Plan,
    Rejection,
    Unit,
)

# Placements that one call may try: enough for several passes over a gang, and a few tenths of a second more.
_BASE_BUDGET = 3000
_BUDGET_PER_POD = 4
_MAX_REASONS = 16
_MAX_OPTIONS = 8
_OUTSIDE_POOL = "node(s) were outside this scheduler's node pool"


class Found(NamedTuple):
    plan: Plan
    # The held placements that the plan uses up, and others' holds that it may have cut into.
    claimed: Sequence[Placement] = ()
    borrowed: Sequence[Hold] = ()


class Planner:
    def __init__(
        self, cache: Placements, holds: Timeline, plugins: PluginSet, verdicts: Verdicts, faults: Faults
    ) -> None:
        self._cache = cache
        self._holds = holds
        self._plugins = plugins
        self._verdicts = verdicts
        self._faults = faults
        # The nodes, and each pod's preferred one, of the plan that is being made.
        self._scope: tuple[Mask, Mapping[str, str]] | None = None
        # The filters that have refused pods in its trials. Their hints must be able to wake the unit too.
        self._refusing: set[Ask] = set()

    def place(self, unit: Unit, nodes: Mask | None = None) -> Plan | Failure:
        findings = Findings()
        try:
            found = self.find(unit, nodes, findings)
        except PluginFault as fault:
            return Failure(str(fault), SCHEDULER_ERROR, need=unit.need)
        return found.plan if found else self.failure(findings)

    def find(
        self, unit: Unit, nodes: Mask | None, findings: Findings, notes: Mapping[str, Any] = {}
    ) -> Found | None:
        whole = Option(tuple(map(Member, unit.pods)), unit.need, notes)
        if not self._holds.by_owner:
            plan = self._plan(unit, whole, nodes, {}, findings)
            return Found(plan) if plan else None
        entitled = self._holds.entitlement(unit)
        with self._cache.what_if() as what_if:
            for placement in entitled.placements:
                what_if.remove(placement)
            # Asked with its own room set aside, as for remedies, or they would evict for a plan that fails.
            lenders = self._holds.lenders(unit)
            if not any(map(self._cache.has, _held(lenders))):
                lenders = []  # a remedy's what-if has set them aside, so a second plan would be the same
            # Borrow only if there is no other way. A failure is told as it stands after borrowing.
            first = Findings(explain=False) if lenders else findings
            plan = self._plan(unit, whole, nodes, entitled.nodes, first)
            # A plan for fewer pods than have room held would give up the room of the others.
            if lenders and (plan is None or len(plan.placements) < len(entitled.nodes)):
                for placement in _held(lenders):
                    what_if.remove(placement)
                larger = self._plan(unit, whole, nodes, entitled.nodes, first if plan else findings)
                if larger and (plan is None or len(larger.placements) > len(plan.placements)):
                    return Found(larger, entitled.placements, lenders)
        return Found(plan, entitled.placements) if plan else None

    def options(self, unit: Unit) -> list[Option]:
        whole = Option(tuple(map(Member, unit.pods)), unit.need, {ONCE_CLEARED: True})
        outer, self._scope = self._scope, (self._cache.nodes.usable, {})
        try:
            offered = self._admitted(unit, whole, self._plugins.with_hook["admit"], Findings(explain=False))
            return [
                each._replace(members=each.members[: each.need]) for each in islice(offered, _MAX_OPTIONS)
            ]
        finally:
            self._scope = outer

    @property
    def scope(self) -> tuple[Mask, Mapping[str, str]]:
        assert self._scope is not None, "this is for use inside admit"
        return self._scope

    def fits(self, plugin: Named, unit: Unit, option: Option, *, roughly: bool = False) -> bool:
        search, admitted = self._after(plugin, unit, option)
        return any(search.may_fit(each) if roughly else search.run(each) is not None for each in admitted)

    def trial(self, plugin: Named, unit: Unit, option: Option) -> Sequence[Placement]:
        search, admitted = self._after(plugin, unit, option)
        placements = next((search.in_turn(each.members) for each in admitted), ())
        if len(placements) < len(option.members):
            self._refusing |= search.refusing
        return placements

    def _after(self, plugin: Named, unit: Unit, option: Option) -> tuple[Search, Iterator[Option]]:
        """A search of its own, and what the plugins after this one make of the option."""
        slots = self._plugins.with_hook["admit"]
        later = slots[slots.index(self._plugins.by_name[plugin.name]) + 1 :]
        findings = Findings(explain=False)
        budget = _BASE_BUDGET + _BUDGET_PER_POD * len(option.members)
        search = Search(self._cache, self._plugins, self._verdicts, findings, *self.scope, budget)
        return search, self._admitted(unit, option, later, findings)

    def usable_holds(self, unit: Unit) -> list[Placement]:
        """The held placements that the unit may use."""
        own = self._holds.entitlement(unit).placements
        if not own:
            return list(_held(self._holds.lenders(unit)))
        with self.without(own):
            return [*own, *_held(self._holds.lenders(unit))]

    @contextmanager
    def without(self, placements: Iterable[Placement]) -> Iterator[WhatIf]:
        with self._cache.what_if() as what_if:
            for placement in placements:
                what_if.remove(placement)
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
                options=tuple(findings.missed.values()),
            )
            if diagnosis.veto:
                failure.reason = diagnosis.veto.reason
            elif cure := _only_cure(findings):
                failure.reason, failure.message = cure.reason, f"{refused}. Otherwise, {message}"
        if findings.out_of_budget:
            failure.out_of_budget = True
            failure.message += " The search for another arrangement was cut short and will be repeated."
        return failure

    def _plan(
        self, unit: Unit, whole: Option, nodes: Mask | None, preferred: Mapping[str, str], findings: Findings
    ) -> Plan | None:
        usable = self._cache.nodes.usable
        within = usable if nodes is None else usable & nodes
        budget = _BASE_BUDGET + _BUDGET_PER_POD * len(unit.pods)
        search = Search(self._cache, self._plugins, self._verdicts, findings, within, preferred, budget)
        if findings.diagnosis is None:
            findings.need = unit.need
        outer, self._scope = self._scope, (within, preferred)
        try:
            for option in self._admitted(unit, whole, self._plugins.with_hook["admit"], findings):
                placements = search.run(option)
                if placements is not None:
                    return Plan(unit, option, tuple(placements))
                if findings.explain and option.members and len(findings.missed) < _MAX_OPTIONS:
                    first, last = option.members[0].pod, option.members[-1].pod
                    findings.missed.setdefault((option.need, first.shape, last.shape), option)
                if search.exhausted and findings.out_of_budget:
                    break
            findings.blockers |= self._refusing
        finally:
            self._scope = outer
            if outer is None and self._refusing:
                self._refusing = set()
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
                    if not isinstance(answer, Rejection):
                        if option.notes and answer.notes is not option.notes:
                            answer = answer._replace(notes={**option.notes, **answer.notes})
                        yield from self._admitted(unit, answer, slots[index + 1 :], findings)
                    elif answer.preemption_helps and ONCE_CLEARED in option.notes:
                        yield from self._admitted(unit, option, slots[index + 1 :], findings)
                    else:
                        findings.unadmitted[slot.name, answer] = None
                        findings.blockers.add(self._plugins.blocker(slot, unit, answer))
            except Exception as error:
                raise self._faults.report(slot.name, "admit", error) from error
            return
        yield option

    def _nodes_message(self, refusals: Mapping[tuple[str, Rejection], int], veto: Rejection | None) -> str:
        nodes = self._cache.nodes
        if veto:
            return f"0/{len(nodes)} nodes are available: {veto.message}."
        if not len(nodes):
            return "no nodes available to schedule pods"
        counts = Counter({_OUTSIDE_POOL: len(nodes) - int(np.count_nonzero(nodes.usable))})
        for (_, rejection), count in refusals.items():
            counts[rejection.message] += count
        reasons = sorted(f"{count} {message}" for message, count in counts.most_common(_MAX_REASONS) if count)
        return f"0/{len(nodes)} nodes are available: {', '.join(reasons)}."


def _only_cure(findings: Findings) -> Rejection | None:
    """What refused another option, if the one that was admitted has only nodes that will never do.

    So a pod waits for the quota of the flavor that suits it. Where a flavor has no nodes, one may be bought.
    """
    assert findings.diagnosis is not None
    refusers = {plugin for plugin, _ in findings.diagnosis.refusals}
    if findings.fitted or findings.diagnosis.helpable.any() or "" not in refusers or len(refusers) < 2:
        return None
    return next((each for _, each in findings.unadmitted if each.preemption_helps), None)


def _held(holds: Sequence[Hold]) -> Iterator[Placement]:
    return (placement for hold in holds for placement in hold.placements)
