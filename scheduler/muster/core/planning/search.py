"""Finding nodes for the members of one option."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from muster.core.planning.findings import Findings, either, joined_diagnosis
from muster.core.planning.verdicts import Verdicts
from muster.core.state.placements import Placements
from muster.core.state.plugin_set import Ask, PluginSet, Profile
from muster.framework.nodes import Mask
from muster.framework.placement import NO_CHOICES, Placement
from muster.framework.units import TRIED, Member, Option, Rejection

# Backtracking recurses once for each member, and could not finish for more than this anyway.
_MAX_BACKTRACKING_MEMBERS = 128
_MAX_RESTARTS = 256
_MAX_DIAGNOSED_KINDS = 8


class Search:
    """One unit's search. Its budget, counted in placements tried, is shared by all of its options."""

    def __init__(
        self,
        cache: Placements,
        plugins: PluginSet,
        verdicts: Verdicts,
        findings: Findings,
        within: Mask,
        preferred: Mapping[str, str],
        budget: int,
    ) -> None:
        self._cache = cache
        self._plugins = plugins
        self._verdicts = verdicts
        self._findings = findings
        self._within = within
        self._preferred = preferred
        self._budget = budget
        self._refusing: set[Ask] = set()
        self._likenesses: dict[Ask, object] = {}
        self._unassigned: dict[int, tuple[Ask, Rejection]] = {}

    @property
    def exhausted(self) -> bool:
        return self._budget <= 0

    def run(self, option: Option) -> Sequence[Placement] | None:
        members: Sequence[Member] = option.members
        findings = self._findings
        if option.notes and (tried := _tried(option)):
            return tried
        if self._budget <= 0:
            findings.out_of_budget = True
            return None
        if len(members) == 1 and option.need == 1:
            placement = self._place(members[0])
            if placement is not None:
                return (placement,)
            self._record(members[0], 0, 1, blame=True)
            return None
        self._refusing = set()
        members = _with_shared_masks(members)
        placements = self._several(members, option.need)
        if placements is None:
            if findings.explain:
                self._widen_helpable(members)
            # Any member might move aside for the one that is stuck, so all of their filters count.
            findings.blockers |= self._refusing
            for member in members:
                self._note_member(member)
                profile = self._profile(member)
                findings.blockers.update(profile.local)
                # A twin of a demand that refused was not asked, yet it has events of its own.
                findings.blockers.update(ask for ask in profile.filters if "likeness" in ask.slot.hooks)
        return placements

    def may_fit(self, option: Option) -> bool:
        """By counting room alone, which places nobody and errs only towards True."""
        if _tried(option):
            return True
        kinds = self._kinds(option.members)
        return sum(min(len(kind), self._room_for(kind)) for kind in kinds) >= option.need

    @property
    def refusing(self) -> set[Ask]:
        """Those that have refused a node for more than what is on it."""
        return self._refusing

    def in_turn(self, members: Sequence[Member]) -> Sequence[Placement]:
        """As many as fit if each takes its best node."""
        return self._greedy(members, 0) or ()

    def _several(self, members: Sequence[Member], need: int) -> Sequence[Placement] | None:
        kinds = self._kinds(members)
        room_for = [self._room_for(kind) for kind in kinds]
        bound = sum(min(len(kind), count) for kind, count in zip(kinds, room_for, strict=True))
        if bound < need:
            if self._findings.explain and self._findings.is_beaten_by(bound):
                self._greedy(members, need)
            return None
        placements = self._greedy(members, need)
        # Members that are alike, and bear on nothing but their own node, fit in one order if in any.
        if placements is not None or (len(kinds) == 1 and not self._refusing):
            return placements

        tightest = sorted(range(len(kinds)), key=lambda index: room_for[index] / len(kinds[index]))
        smallest = sorted(range(len(kinds)), key=lambda index: -room_for[index])
        # When only some must fit, the easiest members are the best bet.
        orders = [tightest] if need == len(members) else [tightest, smallest]
        for order in orders if len(kinds) > 1 else ():
            if placements := self._greedy([member for index in order for member in kinds[index]], need):
                return placements
        ordered = [member for index in tightest for member in kinds[index]]
        if self._refusing and (placements := self._restart(ordered, need)):
            return placements
        if len(members) <= _MAX_BACKTRACKING_MEMBERS:
            while self._budget > 0:
                coupled = bool(self._refusing)
                alike = self._kinds(ordered, exact=coupled)
                found = self._backtrack(alike, [0] * len(alike), [], need, set())
                # If it turned out only on the way that members bear on each other, orders were skipped.
                if found is not None or (self._budget > 0 and coupled == bool(self._refusing)):
                    return found
        self._findings.out_of_budget = True
        return None

    def _greedy(
        self, members: Sequence[Member], need: int, start: Mask | None = None
    ) -> list[Placement] | None:
        """Each member goes on its best node. With `start`, the first goes there, and `start` is narrowed."""
        placed: list[Placement] = []
        with self._cache.what_if() as what_if:
            waiting = members
            # A member may need a later one beside it, so go round again while that helps.
            while True:
                left: list[Member] = []
                stuck: set[tuple[Profile, int]] = set()
                for member in waiting:
                    kind = self._profile(member), id(member.nodes)
                    placement = None if kind in stuck else self._place(member, None if placed else start)
                    if placement is None:
                        stuck.add(kind)
                        left.append(member)
                        continue
                    what_if.add(placement)
                    if start is not None and not placed:
                        self._rule_out(start, placement, members)
                    placed.append(placement)
                if not left or len(left) == len(waiting) or not self._refusing:
                    break
                waiting = left
            if len(placed) >= need:
                return placed
            if start is not None and not placed:
                start[:] = False
            if left:
                self._record(left[0], len(placed), need)
        return None

    def _restart(self, members: Sequence[Member], need: int) -> list[Placement] | None:
        """With affinity the first member chooses the domain for all, so begin in each domain in turn."""
        start = self._within.copy()
        for _ in range(_MAX_RESTARTS):
            if self._budget < len(members) or not start.any():
                break
            if placements := self._greedy(members, need, start):
                return placements
        return None

    def _rule_out(self, start: Mask, first: Placement, members: Sequence[Member]) -> None:
        others = {self._profile(member): member for member in members if member.pod is not first.pod}
        for member in list(others.values())[:_MAX_DIAGNOSED_KINDS]:
            following, local = self._feasible(member), self._local(member)
            # Nodes that the others are now confined to share the first one's domain, and so its fate.
            if 0 < 2 * np.count_nonzero(following) <= np.count_nonzero(local):
                start &= ~following
                break
        start[first.row] = False

    def _backtrack(
        self,
        kinds: list[list[Member]],
        taken: list[int],
        placed: list[Placement],
        need: int,
        seen: set[tuple[tuple[int, int], ...]],
        path: tuple[tuple[int, int], ...] = (),
    ) -> list[Placement] | None:
        if len(placed) >= need:
            return list(placed)
        open_kinds = [index for index, kind in enumerate(kinds) if taken[index] < len(kind)]
        self._budget -= len(open_kinds)
        possible = sum(min(len(kinds[i]) - taken[i], self._room_for(kinds[i])) for i in open_kinds)
        if len(placed) + possible < need:
            return None
        # The order of members matters only if they bear on each other, or if some may be left out.
        any_order = self._refusing or need < sum(map(len, kinds))
        for index in open_kinds if any_order else open_kinds[:1]:
            member = kinds[index][taken[index]]
            for row in self._candidates(member):
                state = tuple(sorted((*path, (index, row))))
                if state in seen:
                    continue
                if self._budget <= 0:
                    return None
                seen.add(state)
                placement = self._assign(member, self._profile(member), row)
                if placement is None:
                    continue
                with self._cache.what_if() as what_if:
                    what_if.add(placement)
                    taken[index] += 1
                    found = self._backtrack(kinds, taken, [*placed, placement], need, seen, state)
                    taken[index] -= 1
                if found is not None:
                    return found
        return None

    def _candidates(self, member: Member) -> Iterator[int]:
        """Feasible rows, best first; but one of each score before the rest, as equals tend to be alike."""
        feasible = self._feasible(member)
        rows = np.flatnonzero(feasible)
        total = self._verdicts.totals(self._profile(member), feasible) if len(rows) > 1 else None
        if total is not None:
            _, firsts = np.unique(-total[rows], return_index=True)
            rows = np.concatenate([rows[firsts], np.delete(rows, firsts)])
        return map(int, rows)

    def _place(self, member: Member, start: Mask | None = None) -> Placement | None:
        profile = self._profile(member)
        feasible = self._verdicts.feasible(profile.filters, self._allowed(member), self._refusing)
        if start is not None:
            feasible = feasible & start
        nodes = self._cache.nodes
        wanted = self._preferred.get(member.pod.uid) or member.pod.nominated_node
        row = nodes.row(wanted) if wanted and nodes.get(wanted) else None
        if member.nodes is not None and np.count_nonzero(feasible) == 1:
            row = int(feasible.argmax())  # scores could change nothing
        if self._unassigned:
            self._unassigned = {}
        while True:
            if row is None or not feasible[row]:
                row = self._verdicts.best(profile, feasible)
            if row is None:
                self._budget -= 1
                return None
            placement = self._assign(member, profile, row)
            if placement is not None:
                return placement
            feasible = feasible.copy()
            feasible[row] = False

    def _assign(self, member: Member, profile: Profile, row: int) -> Placement | None:
        self._budget -= 1
        node = self._cache.nodes.at(row)
        assert node is not None
        choices = NO_CHOICES
        for ask in profile.assigners:
            choice = self._plugins.call(ask.slot, ask.slot.plugin.assign, ask.demand, member.pod, node)
            if isinstance(choice, Rejection):
                self._refusing.add(ask)
                self._unassigned[row] = ask, choice
                return None
            if choice is not None:
                choices = {**choices, ask.slot.name: choice}
        return Placement(member.pod, node.name, row, choices)

    def _record(self, stuck: Member, fitted: int, need: int, *, blame: bool = False) -> None:
        findings, profile, allowed = self._findings, self._profile(stuck), self._allowed(stuck)
        if blame:
            self._note_member(stuck)
            findings.blockers.update(self._verdicts.blame(profile, allowed))
            findings.blockers.update(ask for ask, _ in self._unassigned.values())
        if not findings.explain:
            return
        diagnosis = self._verdicts.diagnose(profile, allowed)
        for row, (ask, rejection) in self._unassigned.items():
            diagnosis.refusals[ask.slot.name, rejection] += 1
            diagnosis.helpable[row] = rejection.preemption_helps
        elsewhere, earlier = stuck.elsewhere, findings.diagnosed
        joined = None
        if blame and elsewhere and earlier and findings.diagnosis and not (earlier[0] & allowed).any():
            joined = joined_diagnosis(findings.diagnosis, diagnosis)
            if joined:
                diagnosis, allowed, elsewhere = joined, allowed | earlier[0], either(earlier[1], elsewhere)
        if elsewhere and (others := int(np.count_nonzero(self._within & ~allowed))):
            diagnosis.refusals["", elsewhere] += others
        if blame and diagnosis.veto:
            # Earlier filters may have refused every node already, yet the veto is what the pod shows.
            findings.blockers.update(
                a for a in profile.filters if (a.slot.name, diagnosis.veto) in diagnosis.refusals
            )
        helpable = diagnosis.helpable
        findings.helpable = helpable if findings.helpable is None else findings.helpable | helpable
        if joined or findings.is_beaten_by(fitted, helpable=bool(helpable.any())):
            findings.fitted, findings.need = fitted, need
            findings.stuck, findings.diagnosis = stuck.pod, diagnosis
            findings.diagnosed = (allowed, elsewhere) if blame and elsewhere else None

    def _widen_helpable(self, members: Sequence[Member]) -> None:
        """Evictions may help any kind of member, and may open a domain that was not offered this time."""
        helpable = self._findings.helpable
        if helpable is not None:
            for profile in list(dict.fromkeys(map(self._profile, members)))[:_MAX_DIAGNOSED_KINDS]:
                helpable = helpable | self._verdicts.feasible(profile.filters, self._within)
                helpable |= self._verdicts.diagnose(profile, self._within).helpable
            self._findings.helpable = helpable

    def _note_member(self, member: Member) -> None:
        self._findings.kinds.add(self._profile(member).local)
        if member.nodes is not None:
            self._findings.confined.add(member.elsewhere)

    def _kinds(self, members: Sequence[Member], *, exact: bool = False) -> list[list[Member]]:
        """Members that the local filters, or with `exact` all filters, cannot tell apart."""
        kinds: dict[object, list[Member]] = {}
        for member in members:
            profile = self._profile(member)
            filters = tuple(map(self._likeness, profile.filters)) if exact else profile.local
            kinds.setdefault((filters, id(member.nodes)), []).append(member)
        return list(kinds.values())

    def _room_for(self, kind: Sequence[Member]) -> int:
        """An upper bound. Only filters that all of the kind share may lower it."""
        profiles = {self._profile(member) for member in kind}
        first = self._profile(kind[0])
        alike = set.intersection(*(set(map(self._likeness, profile.filters)) for profile in profiles))
        shared = [ask for ask in first.filters if self._likeness(ask) in alike]
        return int(self._verdicts.copies(shared, self._allowed(kind[0]), self._refusing).sum())

    def _likeness(self, ask: Ask) -> object:
        slot = ask.slot
        if "likeness" not in slot.hooks:
            return ask
        if ask not in self._likenesses:
            self._likenesses[ask] = slot, self._plugins.call(slot, slot.plugin.likeness, ask.demand)
        return self._likenesses[ask]

    def _profile(self, member: Member) -> Profile:
        return self._plugins.profile(member.pod.shape)

    def _allowed(self, member: Member) -> Mask:
        return self._within if member.nodes is None else self._within & member.nodes

    def _feasible(self, member: Member) -> Mask:
        return self._verdicts.feasible(self._profile(member).filters, self._allowed(member), self._refusing)

    def _local(self, member: Member) -> Mask:
        return self._verdicts.feasible(self._profile(member).local, self._allowed(member))


def _tried(option: Option) -> Sequence[Placement] | None:
    """Its placements, unless a later plugin has changed the members."""
    tried: Sequence[Placement] = option.notes.get(TRIED, ())
    same = len(tried) == len(option.members) and all(
        each.pod is pod and (nodes is None or nodes[each.row])
        for each, (pod, nodes, _) in zip(tried, option.members, strict=True)
    )
    return tried if same else None


def _with_shared_masks(members: Sequence[Member]) -> Sequence[Member]:
    """Members are told apart by their masks' identity, so equal masks must be one object."""
    masks = {id(member.nodes): member.nodes for member in members if member.nodes is not None}
    if len(masks) < 2:
        return members
    distinct: dict[bytes, Mask] = {}
    shared = {key: distinct.setdefault(mask.tobytes(), mask) for key, mask in masks.items()}
    return [member._replace(nodes=shared.get(id(member.nodes))) for member in members]
