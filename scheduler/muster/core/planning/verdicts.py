"""Filters and scores over all nodes. Answers are kept by demand, and redone only for rows that changed."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from muster.core.runtime.faults import Faults
from muster.core.state.nodes import NodeTable
from muster.core.state.plugin_set import NEVER, Ask, Profile
from muster.framework.nodes import Counts, Mask, Scores
from muster.framework.units import Rejection

# Each kept answer is an array or two as long as the node table.
_KEPT_ASKS = 192
# Beyond this many changed rows, one vector pass is cheaper than asking about each.
_FEW_ROWS = 12
_UNLIMITED = 2**20


class Diagnosis(NamedTuple):
    # Nodes by the first plugin that refused them, and its reason.
    refusals: Counter[tuple[str, Rejection]]
    helpable: Mask
    # A reason that rules out every node at once.
    veto: Rejection | None = None


class Verdicts:
    def __init__(self, nodes: NodeTable, faults: Faults) -> None:
        self._nodes = nodes
        self._faults = faults
        self._kept: dict[Ask, None] = {}

    def feasible(self, filters: tuple[Ask, ...], within: Mask, refusing: set[Ask] | None = None) -> Mask:
        """Do not change the result. Filters that read the cluster and refuse any node go in `refusing`."""
        for ask in filters:
            slot = ask.slot
            log = slot.log
            if log is not None and ask.filtered_at == log.position and ask.epoch == slot.epoch:
                passing = ask.passing
            else:
                passing = self.passing(ask)
            if passing is not None:
                within = within & passing
                if log is None and refusing is not None:
                    refusing.add(ask)
        return within

    def passing(self, ask: Ask) -> Mask | None:
        slot = ask.slot
        log = slot.log
        try:
            if log is None:
                return self._filter_all(ask)
            if ask.epoch != slot.epoch:
                ask.forget()
            if ask.filtered_at != log.position:
                rows = self._changed_rows(ask, ask.filtered_at, "check", "filter")
                ask.filtered_at = NEVER  # in case the plugin raises half way
                if rows is None:
                    ask.passing = self._filter_all(ask)
                    self._keep(ask)
                else:
                    self._check_rows(ask, rows)
                ask.filtered_at = log.position
            return ask.passing
        except Exception as error:
            raise self._faults.report(slot.name, "filter", error) from error

    def totals(self, profile: Profile, feasible: Mask) -> Scores | None:
        """The weighted sum of the scores, or None if all nodes are alike. Do not change it."""
        total: Scores | None = None
        for ask in profile.scorers:
            slot = ask.slot
            log = slot.log
            try:
                if log is None:
                    scores = self._score_all(ask, feasible)
                elif ask.scored_at == log.position and ask.epoch == slot.epoch:
                    scores = ask.scores
                else:
                    scores = self._rescore(ask, log.position)
                if scores is not None and "normalize" in slot.hooks:
                    scores = slot.plugin.normalize(scores, feasible)
                if scores is not None:
                    if slot.weight != 1:
                        scores = scores * slot.weight
                    total = scores if total is None else total + scores
            except Exception as error:
                raise self._faults.report(slot.name, "score", error) from error
        return total

    def best(self, profile: Profile, feasible: Mask) -> int | None:
        first = int(feasible.argmax())
        if not feasible[first]:
            return None
        total = self.totals(profile, feasible)
        if total is None:
            return first
        row = int(total.argmax())
        if not feasible[row]:
            row = int(np.where(feasible, total, -np.inf).argmax())
        return row if feasible[row] else first

    def copies(self, filters: Sequence[Ask], within: Mask, refusing: set[Ask] | None = None) -> Counts:
        local = tuple(ask for ask in filters if ask.slot.log is not None)
        counts: Counts = self.feasible(local, within) * np.int64(_UNLIMITED)
        for ask in filters:
            if "copies" in ask.slot.hooks:
                try:
                    limit = ask.slot.plugin.copies(ask.demand)
                    if limit is not None:
                        counts = np.minimum(counts, np.maximum(limit, 0))
                        if ask.slot.log is None and refusing is not None:
                            refusing.add(ask)
                except Exception as error:
                    raise self._faults.report(ask.slot.name, "copies", error) from error
        return counts

    def blame(self, profile: Profile, within: Mask) -> list[Ask]:
        """Filters that between them refuse every node that any does."""
        blamed = []
        for ask in profile.filters:
            passing = self.passing(ask)
            if passing is not None:
                left = within & passing
                if np.count_nonzero(left) != np.count_nonzero(within):
                    blamed.append(ask)
                    within = left
        return blamed

    def diagnose(self, profile: Profile, within: Mask) -> Diagnosis:
        """As in kube-scheduler, each node is counted under the first plugin that refuses it."""
        refusals: Counter[tuple[str, Rejection]] = Counter()
        helpable, hopeless = self._nodes.mask(), self._nodes.mask()
        for ask in profile.filters:
            passing, name = self.passing(ask), ask.slot.name
            if passing is None:
                continue
            if ask.why is not None:
                for row in np.flatnonzero(within & ~passing).tolist():
                    refusals[name, ask.why[row]] += 1
                    helpable[row] = ask.why[row].preemption_helps
            else:
                answer = ask.slot.plugin.filter(ask.demand)
                if isinstance(answer, Rejection):
                    everywhere = Counter({(name, answer): len(self._nodes)})
                    return Diagnosis(everywhere, self._nodes.usable & answer.preemption_helps, answer)
                for rejection, refused in answer:
                    refused = refused & within
                    if count := int(np.count_nonzero(refused)):
                        refusals[name, rejection] += count
                        outlook = helpable if rejection.preemption_helps else hopeless
                        outlook |= refused
            within = within & passing
        return Diagnosis(refusals, helpable & ~hopeless)

    def _changed_rows(self, ask: Ask, since: int, one: str, many: str) -> set[int] | None:
        slot = ask.slot
        assert slot.log is not None
        if one not in slot.hooks:
            return None
        return slot.log.since(since, _FEW_ROWS) if many in slot.hooks else slot.log.since(since)

    def _filter_all(self, ask: Ask) -> Mask | None:
        nodes = self._nodes
        if "filter" not in ask.slot.hooks:
            ask.passing, ask.why = None, {}
            self._check_rows(ask, set(np.flatnonzero(nodes.present).tolist()))
            self._keep(ask)
            return ask.passing
        answer = ask.slot.plugin.filter(ask.demand)
        if isinstance(answer, Rejection):
            return nodes.mask()
        refused = None
        for _, mask in answer:
            if mask.shape != (nodes.size,) or mask.dtype != np.bool_:
                raise ValueError(f"a mask must be {nodes.size} booleans, not {mask.shape} of {mask.dtype}")
            refused = mask if refused is None else refused | mask
        return ~refused if refused is not None and (refused & nodes.present).any() else None

    def _check_rows(self, ask: Ask, rows: set[int]) -> None:
        check, why = ask.slot.plugin.check, ask.why
        for row in rows:
            node = self._nodes.at(row)
            rejection = check(ask.demand, node) if node else None
            if rejection is not None:
                if ask.passing is None:
                    ask.passing = np.ones(self._nodes.size, np.bool_)
                ask.passing[row] = False
                if why is not None:
                    if not isinstance(rejection, Rejection):
                        raise TypeError(f"check must return a Rejection or None, not {rejection!r}")
                    why[row] = rejection
            elif ask.passing is not None:
                ask.passing[row] = True
                if why:
                    why.pop(row, None)

    def _rescore(self, ask: Ask, position: int) -> Scores | None:
        if ask.epoch != ask.slot.epoch:
            ask.forget()
        rows = self._changed_rows(ask, ask.scored_at, "rate", "score")
        ask.scored_at = NEVER
        if rows is None or ask.scores is None:
            scores = self._score_all(ask, self._nodes.present)
            # A copy, since rows of it are overwritten later.
            ask.scores = None if scores is None else scores.astype(np.float64)
            self._keep(ask)
        else:
            self._rate_rows(ask, ask.scores, rows)
        ask.scored_at = position
        return ask.scores

    def _score_all(self, ask: Ask, rows: Mask) -> Scores | None:
        if "score" in ask.slot.hooks:
            scores = ask.slot.plugin.score(ask.demand, rows)
            if scores is not None and scores.shape != rows.shape:
                raise ValueError(f"scores must have the shape {rows.shape}, not {scores.shape}")
            return scores
        scores = np.zeros(self._nodes.size)
        self._rate_rows(ask, scores, set(np.flatnonzero(rows).tolist()))
        return scores

    def _rate_rows(self, ask: Ask, scores: Scores, rows: set[int]) -> None:
        rate = ask.slot.plugin.rate
        for row in rows:
            node = self._nodes.at(row)
            scores[row] = rate(ask.demand, node) if node else 0

    def _keep(self, ask: Ask) -> None:
        kept = self._kept
        kept.pop(ask, None)
        kept[ask] = None
        if len(kept) > _KEPT_ASKS:
            oldest = next(iter(kept))
            del kept[oldest]
            oldest.forget()
