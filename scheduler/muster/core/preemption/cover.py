"""Which victims cover what a unit lacks, and lose least, by counting requests and quota alone."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from muster.core.state.running import taken
from muster.framework.placement import Placement
from muster.framework.units import Usage
from muster.model.pod import Pod

_MAX_STEPS = 2000
_MAX_JUDGED = 24


class Victim(NamedTuple):
    """A pod, followed by those that cannot go on without it."""

    placements: tuple[Placement, ...]
    lane: str
    priority: float
    lost_work: float
    # Lost work as a number in which any loss at one priority outweighs all losses at lower ones.
    loss: int

    @property
    def pod(self) -> Pod:
        return self.placements[0].pod


def placements_of(victims: Iterable[Victim]) -> list[Placement]:
    return [placement for victim in victims for placement in victim.placements]


def loss_of(victims: Iterable[Victim]) -> int:
    return sum(victim.loss for victim in victims)


class Want(NamedTuple):
    """Room for more pods of one size."""

    # One amount for each of the shortfall's resources.
    amounts: Sequence[float]
    may_use: Callable[[int], object]
    missing: int

    def copies(self, free: Sequence[float]) -> int:
        return max(
            int(min(has // amount for has, amount in zip(free, self.amounts, strict=True) if amount)), 0
        )


class Shortfall:
    """What is lacking as victims go. To lack nothing is needed for the unit to fit, but is not enough."""

    def __init__(
        self,
        names: Sequence[str],
        free: Callable[[int], Sequence[float]],
        wants: Sequence[Want],
        quota: Usage,
        frees: Callable[[Pod], Usage],
    ) -> None:
        self._start = names, free, wants, quota, frees
        self._free: dict[int, list[float]] = {}
        self._gone: Counter[Placement] = Counter()
        self.missing = [want.missing for want in wants]
        self._quota = dict(quota)

    def afresh(self) -> "Shortfall":
        return Shortfall(*self._start)

    @property
    def met(self) -> bool:
        return max(self.missing, default=0) <= 0 and max(self._quota.values(), default=0) <= 0

    def free(self, row: int) -> list[float]:
        if row not in self._free:
            self._free[row] = list(self._start[1](row))
        return self._free[row]

    def change(self, placements: Iterable[Placement], sign: int) -> None:
        """With 1 they go, and with -1 they are back. Victims may overlap."""
        names, _, wants, _, frees = self._start
        for placement in placements:
            self._gone[placement] += sign
            if self._gone[placement] != (sign > 0):
                continue
            if here := [(i, want) for i, want in enumerate(wants) if want.may_use(placement.row)]:
                before = self.free(placement.row)
                after = [has + sign * taken(placement.pod, n) for has, n in zip(before, names, strict=True)]
                self._free[placement.row] = after
                for index, want in here:
                    self.missing[index] -= want.copies(after) - want.copies(before)
            for pair, amount in frees(placement.pod).items() if self._quota else ():
                if pair in self._quota:
                    self._quota[pair] -= sign * amount

    def needed(self, victims: Sequence[Victim]) -> list[Victim]:
        """Of victims that are gone and cover it, those left once all that can be are spared."""
        kept, spared = [], []
        for victim in sorted(victims, key=lambda victim: victim.loss)[::-1]:
            self.change(victim.placements, -1)
            if self.met:
                spared.append(victim)
            else:
                self.change(victim.placements, 1)
                kept.append(victim)
        for victim in spared:
            self.change(victim.placements, 1)
        return kept[::-1]


def cheapest(
    victims: Iterable[Victim],
    shortfall: Shortfall,
    judge: Callable[[list[Victim]], int | None],
    bound: float,
    fixed: Sequence[Victim] = (),
) -> list[Victim] | None:
    """By branch and bound, the victims that beside `fixed` lose least, and less than `bound`.

    `judge` gives the true loss of a set that covers the shortfall, or None if that set will not do.
    """
    search = _BranchAndBound(sorted(victims, key=lambda victim: victim.loss), shortfall, judge, bound, fixed)
    search.extend(0, [], sum(victim.loss for victim in fixed))
    return search.best


class _BranchAndBound:
    """Not a recursive closure, which is a reference cycle and would keep all that `judge` refers to."""

    def __init__(
        self,
        victims: list[Victim],
        shortfall: Shortfall,
        judge: Callable[[list[Victim]], int | None],
        bound: float,
        fixed: Sequence[Victim],
    ) -> None:
        self._victims = victims
        self._shortfall = shortfall
        self._judge = judge
        self._bound = bound
        self._fixed = fixed
        # As if all were gone that the branch has not ruled out.
        self._at_best = shortfall.afresh()
        for victim in (*fixed, *victims):
            self._at_best.change(victim.placements, 1)
        for victim in fixed:
            shortfall.change(victim.placements, 1)
        self.best: list[Victim] | None = None
        self._judged: set[frozenset[Placement]] = set()
        self._steps = _MAX_STEPS

    def extend(self, start: int, chosen: list[Victim], loss: int) -> None:
        victims, shortfall, at_best = self._victims, self._shortfall, self._at_best
        if shortfall.met:
            self._consider(chosen)
            return
        tried: set[Hashable] = set()
        index = start
        while index < len(victims) and self._steps > 0 and len(self._judged) < _MAX_JUDGED and at_best.met:
            victim = victims[index]
            if loss + victim.loss >= self._bound:
                break
            index += 1
            self._steps -= 1
            # A dearer twin of one that was tried here can do no better.
            if (twin := _effect(victim)) not in tried:
                tried.add(twin)
                shortfall.change(victim.placements, 1)
                self.extend(index, [*chosen, victim], loss + victim.loss)
                shortfall.change(victim.placements, -1)
            at_best.change(victim.placements, -1)
        for victim in victims[start:index]:
            at_best.change(victim.placements, 1)

    def _consider(self, chosen: list[Victim]) -> None:
        chosen = [*self._fixed, *self._shortfall.needed(chosen)]
        if (key := frozenset(victim.placements[0] for victim in chosen)) not in self._judged:
            self._judged.add(key)
            if (loss := self._judge(chosen)) is not None and loss < self._bound:
                self.best, self._bound = chosen, loss


def _effect(victim: Victim) -> Hashable:
    first = victim.placements[0]
    return first if len(victim.placements) > 1 else (first.row, first.pod.shape)
