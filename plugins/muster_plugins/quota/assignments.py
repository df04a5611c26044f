"""The ways to give each pod set of a unit one flavor in each resource group, within some room."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from muster.framework import Member
from muster_plugins.quota.flavors import Choice, FlavorOptions
from muster_plugins.quota.ledger import add_usage
from muster_plugins.quota.limits import Pair, Usage

Room = Callable[[Pair], float]
Agree = Callable[[str, str], bool]

# Combinations grow exponentially with pod sets. Past these, only one for each leading flavor is tried.
_MAX_IN_ORDER = 64
_MAX_STEPS = 2000


class Alike(NamedTuple):
    offered: FlavorOptions
    members: list[Member]


class Assignment(NamedTuple):
    # For each pod set: its flavors, and how many of its members there is room for.
    choices: tuple[tuple[Choice, ...], ...]
    counts: tuple[int, ...]
    request: Usage

    @property
    def flavors(self) -> tuple[str, ...]:
        return tuple(choice.flavor for choices in self.choices for choice in choices)


class Assignments:
    """Iterate for those with room for `need` members, in flavor order. `short` then says what was lacking."""

    def __init__(self, sets: Sequence[Alike], need: int, room: Room, agree: Agree) -> None:
        self._sets = sets
        self._need = need
        self._room = room
        self._agree = agree
        self._spare = sum(len(pod_set.members) for pod_set in sets) - need
        self._steps = 0
        # The least amount of each pair that was wanted and not there.
        self.short: Usage = {}

    def __iter__(self) -> Iterator[Assignment]:
        if len(self._sets) == 1 and not self._spare and len(groups := self._sets[0].offered.groups) == 1:
            return self._of_alike_pods(groups[0])
        return self._combinations()

    def _of_alike_pods(self, group: tuple[Choice, ...]) -> Iterator[Assignment]:
        """The usual case, a lone pod or a uniform gang with one resource group, needs no search."""
        count = self._need
        for choice in group:
            request = choice.request(count)
            if self._fits(request, 1, {}):
                yield Assignment(((choice,),), (count,), request)

    def _combinations(self) -> Iterator[Assignment]:
        slots = [(index, group) for index, s in enumerate(self._sets) for group in s.offered.groups]
        widest = max((len(group) for _, group in slots), default=1)
        found = 0
        for assignment in islice(self._search(slots, 0, _MAX_STEPS), _MAX_IN_ORDER):
            found += 1
            yield assignment
        if found == _MAX_IN_ORDER or self._steps <= 0:
            for lead in range(1, widest):
                yield from islice(self._search(slots, lead, 4 * len(slots) + widest), 1)

    def _search(
        self, slots: Sequence[tuple[int, tuple[Choice, ...]]], lead: int, steps: int
    ) -> Iterator[Assignment]:
        """Depth first, with no recursion, as a gang may have thousands of kinds of pod."""
        self._steps = steps + len(slots)
        chosen: list[Choice] = []
        tried = [0] * (len(slots) + 1)
        taken: Usage = {}
        while self._steps > 0:
            depth = len(chosen)
            if depth == len(slots):
                if assignment := self._fill(slots, chosen):
                    yield assignment
            elif tried[depth] < len(slots[depth][1]):
                index, group = slots[depth]
                choice = group[(lead + tried[depth]) % len(group)]
                tried[depth] += 1
                self._steps -= 1
                siblings = (chosen[d] for d in range(max(0, depth - 16), depth) if slots[d][0] == index)
                if all(self._agree(choice.flavor, other.flavor) for other in siblings) and self._fits(
                    choice.usage, self._least(index), taken
                ):
                    add_usage(taken, choice.usage, self._least(index))
                    chosen.append(choice)
                    tried[depth + 1] = 0
                continue
            if not chosen:
                return
            add_usage(taken, chosen.pop().usage, -self._least(slots[depth - 1][0]))

    def _least(self, index: int) -> int:
        """How many of a pod set must run even if all others do."""
        return max(0, len(self._sets[index].members) - self._spare)

    def _fits(self, usage: Usage, count: int, taken: Usage) -> bool:
        fits = True
        for pair, amount in usage.items():
            wanted = taken.get(pair, 0) + count * amount
            if count and amount and wanted > self._room(pair):
                self.short[pair] = min(wanted, self.short.get(pair, wanted))
                fits = False
        return fits

    def _fill(self, slots: Sequence[tuple[int, object]], chosen: Sequence[Choice]) -> Assignment | None:
        choices: list[tuple[Choice, ...]] = [()] * len(self._sets)
        usages: list[Usage] = [{} for _ in self._sets]
        for (index, _), choice in zip(slots, chosen, strict=True):
            choices[index] += (choice,)
            usages[index].update(choice.usage)
        once: Usage = {}
        for part in dict.fromkeys(part for choice in chosen for part in choice.once):
            add_usage(once, {part.pair: part.amount}, 1)
        indexes = range(len(usages))
        counts, request = self._count(usages, indexes, once)
        if once and not self._fits(once if self._spare else request, 1, {}):
            return None
        if sum(counts) < self._need:
            # When only some must run, the cheapest members are the best bet.
            cost = [max((a / max(1, self._room(p)) for p, a in usage.items()), default=0) for usage in usages]
            counts, request = self._count(usages, sorted(indexes, key=cost.__getitem__), once)
        if sum(counts) >= self._need:
            return Assignment(tuple(choices), tuple(counts), request)
        for index, usage in enumerate(usages):
            if counts[index] < len(self._sets[index].members):
                self._fits(usage, 1, request)
        return None

    def _count(self, usages: Sequence[Usage], order: Sequence[int], once: Usage) -> tuple[list[int], Usage]:
        counts = [0] * len(usages)
        request = dict(once)
        for index in order:
            count = len(self._sets[index].members)
            if self._spare:
                for pair, amount in usages[index].items():
                    if amount:
                        count = min(count, int(max(0, self._room(pair) - request.get(pair, 0)) // amount))
            counts[index] = count
            add_usage(request, usages[index], count)
        return counts, request
