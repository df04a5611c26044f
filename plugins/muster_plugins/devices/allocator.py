"""Choosing devices on one node.

Alternatives and the values of `matchAttribute` are searched. Given those, fitting whole devices to requests
is a bipartite matching, so requests that overlap cost no backtracking. Only shares, counters and
`distinctAttribute` need a search among the devices, and the matching prunes for that too.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from muster_plugins.devices.api import MAX_DEVICES_PER_CLAIM
from muster_plugins.devices.in_use import InUse, Offer, Trial
from muster_plugins.devices.needs import Alternative, Needs

MAX_STEPS = 1000

Order = Callable[[list[Offer]], list[Offer]]
# A claim's index and a constraint's, with the attribute that it is about.
_Constraint = tuple[tuple[int, int], str]
# For each `matchAttribute`, the value that all of its devices must have.
_Values = dict[tuple[int, int], Hashable]
# For each device in use, the index of the pick that has it.
_Matching = dict[Hashable, tuple[int, Offer]]


class GaveUp(Exception):
    pass


class Pick(NamedTuple):
    claim: int
    # Which of the request's alternatives this is.
    rank: int
    alternative: Alternative
    number: int
    # What it may choose from, and in the end what it gets.
    offers: list[Offer]
    distinct: list[_Constraint]


class Allocator:
    def __init__(
        self,
        claims: Sequence[Needs],
        offered: Callable[[Alternative], list[Offer]],
        in_use: InUse,
        order: Order | None = None,
    ) -> None:
        self._claims = claims
        self._offered = offered
        self._in_use = in_use
        self._order = order
        self._requests = [
            (index, request) for index, needs in enumerate(claims) for request in needs.requests
        ]
        # A claim that only observes may have the very devices that the pod's other claims get.
        self._observers = [all(o.admin for request in needs.requests for o in request) for needs in claims]
        self._candidates: dict[tuple[int, int], tuple[int, list[Offer]]] = {}
        self._steps = 0

    def run(self) -> list[Pick] | None:
        """One pick for each request, with the earliest alternatives that fit. Raises GaveUp."""
        return self._extend([], {}, {})

    def step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise GaveUp

    def seat(self, picks: list[Pick], index: int, offer: Offer) -> Hashable:
        """What no two choices may have in common. Requests may share a device, but each has it only once."""
        if offer.share is not None:
            return "share", index, offer.device
        claim = picks[index].claim
        return claim if self._observers[claim] else None, offer.device

    def _extend(self, picks: list[Pick], values: _Values, matching: _Matching) -> list[Pick] | None:
        if len(picks) == len(self._requests):
            return self._settle(picks, matching)
        claim, alternatives = self._requests[len(picks)]
        # Choices multiply from here, so it pays to know whether the earlier requests can be met at all.
        if len(alternatives) > 1 and self._settle(picks, matching) is None:
            return None
        room = MAX_DEVICES_PER_CLAIM - sum(pick.number for pick in picks if pick.claim == claim)
        for rank, alternative in enumerate(alternatives):
            number, offers = self._free(len(picks), rank, alternative)
            if not 0 < number <= min(room, len(offers)):
                continue
            same: list[_Constraint] = []
            distinct: list[_Constraint] = []
            for index, constraint in enumerate(self._claims[claim].constraints):
                if alternative.named_in(constraint.requests):
                    kind = same if constraint.match_attribute else distinct
                    kind.append(((claim, index), constraint.match_attribute or constraint.distinct_attribute))
            if distinct:
                offers = [offer for offer in offers if None not in _values(offer, distinct)]
            for agreed, candidates in _agreeing(offers, number, same, values):
                self.step()
                longer = [*picks, Pick(claim, rank, alternative, number, candidates, distinct)]
                grown = dict(matching)
                fits = all(self._augment(longer, len(picks), grown, set()) for _ in range(number))
                if fits and (found := self._extend(longer, agreed, grown)):
                    return found
        return None

    def _free(self, request: int, rank: int, alternative: Alternative) -> tuple[int, list[Offer]]:
        """How many devices the alternative needs, and those that it could have by itself, best first."""
        if (request, rank) not in self._candidates:
            offers = self._offered(alternative)
            number = alternative.number or len(offers)
            if not alternative.admin:
                offers = list(filter(self._in_use.admits, offers))
            if self._order and number < len(offers):
                offers = self._order(offers)
            self._candidates[request, rank] = number, offers
        return self._candidates[request, rank]

    def _augment(self, picks: list[Pick], index: int, matching: _Matching, visited: set[int]) -> bool:
        """Give one more device to a pick, if need be by having others swap theirs."""
        visited.add(index)
        for offer in picks[index].offers:
            if (seat := self.seat(picks, index, offer)) not in matching:
                matching[seat] = index, offer
                return True
        for offer in picks[index].offers:
            holder = matching[seat := self.seat(picks, index, offer)][0]
            if holder not in visited and self._augment(picks, holder, matching, visited):
                matching[seat] = index, offer
                return True
        return False

    def _settle(self, picks: list[Pick], matching: _Matching) -> list[Pick] | None:
        given: list[list[Offer]] | None
        if len(matching) > 1 and any(map(_entangled, picks)):
            given = _Fitting(self, picks, Trial(self._in_use)).run()
            if given is None:
                return None
        else:
            given = [[] for _ in picks]
            for index, offer in matching.values():
                given[index].append(offer)
        return [pick._replace(offers=offers) for pick, offers in zip(picks, given, strict=True)]


class _Fitting:
    """A depth-first search for devices that can all be had together."""

    def __init__(self, allocator: Allocator, picks: list[Pick], trial: Trial) -> None:
        self._allocator = allocator
        self._picks = picks
        self._trial = trial
        # Those with least choice go first, and so fail first.
        self._turns = sorted(range(len(picks)), key=lambda i: len(picks[i].offers) - picks[i].number)
        self._given: list[list[Offer]] = [[] for _ in picks]
        self._held: set[Hashable] = set()
        self._roles: dict[Hashable, list[Hashable]] = {}
        self._marks: list[dict[Offer, list[Hashable]]] = [{} for _ in picks]
        for index, pick in enumerate(picks):
            for offer in pick.offers:
                values = _values(offer, pick.distinct)
                self._roles.setdefault(offer.device, []).append((index, offer.share, values))
                keyed = zip((key for key, _ in pick.distinct), values, strict=True)
                self._marks[index][offer] = [allocator.seat(picks, index, offer), *keyed]

    def run(self) -> list[list[Offer]] | None:
        return self._given if self._fill(0, None) else None

    def _fill(self, turn: int, offers: list[Offer] | None) -> bool:
        """`offers` are those after the pick's last choice: the order among its devices does not matter."""
        if turn == len(self._turns):
            return True
        index = self._turns[turn]
        pick, given, marks = self._picks[index], self._given[index], self._marks[index]
        missing, admin = pick.number - len(given), pick.alternative.admin
        if not missing:
            return self._fill(turn + 1, None)
        offers = [
            offer
            for offer in (pick.offers if offers is None else offers)
            if self._held.isdisjoint(marks[offer]) and (admin or self._trial.fits(offer))
        ]
        for position in range(1, len(pick.distinct) + 1):
            if len({marks[offer][position] for offer in offers}) < missing:
                return False
        tried: set[Hashable] = set()
        for position, offer in enumerate(offers[: max(len(offers) - missing + 1, 0)]):
            if (twin := self._twin(offer)) in tried:
                continue
            tried.add(twin)
            self._allocator.step()
            given.append(offer)
            self._held.update(marks[offer])
            if not admin:
                self._trial.take(offer)
            if self._fill(turn, offers[position + 1 :]):
                return True
            if not admin:
                self._trial.undo(offer)
            self._held.difference_update(marks[given.pop()])
        return False

    def _twin(self, offer: Offer) -> Hashable:
        """Equal for devices that no request can tell apart: if one leads nowhere, so do the others."""
        device = offer.device
        if device.counters or any(pick.alternative.admin for pick in self._picks):
            return device
        return tuple(self._roles[device]), self._trial.state(device)


def _entangled(pick: Pick) -> bool:
    return bool(pick.distinct) or any(offer.share or offer.device.counters for offer in pick.offers)


def _values(offer: Offer, constraints: list[_Constraint]) -> tuple[Hashable, ...]:
    return tuple(offer.device.value("attributes", attribute) for _, attribute in constraints)


def _agreeing(
    offers: list[Offer], number: int, constraints: list[_Constraint], values: _Values
) -> Iterator[tuple[_Values, list[Offer]]]:
    """Each large enough group of devices that meets the constraints, and the values that it fixes."""
    if not constraints:
        yield values, offers
        return
    groups: dict[tuple[Hashable, ...], list[Offer]] = {}
    for offer in offers:
        groups.setdefault(_values(offer, constraints), []).append(offer)
    # The smallest group first, which keeps larger ones whole.
    for shared, group in sorted(groups.items(), key=lambda item: len(item[1])):
        fixed = {key: value for (key, _), value in zip(constraints, shared, strict=True)}
        if (
            len(group) >= number
            and None not in shared
            and all(values.get(k, v) == v for k, v in fixed.items())
        ):
            yield values | fixed, group
