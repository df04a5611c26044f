"""What a unit is told when its queue cannot give it enough quota now."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import islice

from muster.framework import Cluster, Controller, Failure, Hold, Rejection, Unit, format_amount
from muster_plugins.quota.assignments import Agree, Alike, Assignments, Room
from muster_plugins.quota.catalog import Queue
from muster_plugins.quota.devices import GRAINS
from muster_plugins.quota.ledger import QuotaLedger
from muster_plugins.quota.limits import Pair, Usage
from muster_plugins.quota.subjects import Setup, Shortage

WAITING = "WaitingForQuota"
UNREACHABLE = "QuotaUnreachable"
HELD = "HeldForOthers"

# The purpose of the hold of a unit that has waited long. Other holds are for work that is about to start.
_RESERVATION = "reservation"
_MAX_NAMED = 6
# Most of those whom a hold kept back are tried within this time anyway.
_CORRECTION_SECONDS = 30


class Shortages(Controller[None]):
    def __init__(self, cluster: Cluster, ledger: QuotaLedger, agree: Agree) -> None:
        super().__init__(cluster)
        self._ledger = ledger
        self._agree = agree
        # By key, the units that were last told of a hold; and those of them that have seen one end since.
        self._held_back: dict[str, Unit] = {}
        self._doubtful: dict[str, Unit] = {}

    def refusal(
        self, queue: Queue, unit: Unit, sets: Sequence[Alike], need: int, short: Usage, *, told: bool
    ) -> Rejection:
        """The message leaves out what is free now, or every change would rewrite every waiter's condition.

        Unless it will be `told` to the unit, holds are not looked into.
        """

        def within(room: Room) -> Assignments:
            return Assignments(sets, need, room, self._agree)

        demand = demand_of(sets, need)
        ever = within(queue.ceiling)
        if next(iter(ever), None) is None:
            limits = "; ".join(
                f"{_amount(pair, amount)} (at most {format_amount(pair[1], queue.ceiling(pair))})"
                for pair, amount in islice(ever.short.items(), _MAX_NAMED)
            )
            message = f"it needs more than ClusterQueue {queue.name} can ever have: {limits}"
            subject = Setup(unit.pods[0].namespace, unit.standing.queue, demand)
            return Rejection(message, reason=UNREACHABLE, subject=subject)
        # Which members are left out of an elastic gang may change, so any freed quota is worth a try.
        elastic = len(sets) > 1 and need < sum(len(pod_set.members) for pod_set in sets)
        amounts = tuple((pair, 1 / GRAINS if elastic else amount) for pair, amount in short.items())
        awaited = Shortage(queue.name, amounts, demand, self.exempt(unit))
        held = queue.root.held
        if told and any(n <= queue.available(pair) + held.get(pair, 0) for pair, n in short.items()):
            holds = (hold for hold in self.cluster.holds.values() if hold.purpose == _RESERVATION)
            with self._ledger.without(each for hold in holds for each in hold.placements):
                only_held = next(iter(within(queue.available)), None) is not None
            if only_held and next(iter(within(queue.available)), None) is None:
                message = "the room that it needs is held for work that is ahead of it"
                return Rejection(message, True, HELD, awaited)
        too_small = {pair[0] for pair, amount in short.items() if amount > queue.ceiling(pair)}
        named = [each for each in short.items() if each[0][0] not in too_small] or list(short.items())
        wanted = "; ".join(_amount(pair, amount) for pair, amount in named[:_MAX_NAMED])
        message = f"ClusterQueue {queue.name} has too little unused quota for {wanted}"
        return Rejection(message, True, WAITING, awaited)

    def exempt(self, unit: Unit) -> bool:
        return unit.admission is not None or unit.key in self.cluster.holds

    def tried(self, unit: Unit, failure: Failure) -> None:
        self.forget(unit.key)
        if failure.reason == HELD:
            self._held_back[unit.key] = unit

    def forget(self, key: str) -> None:
        self._held_back.pop(key, None)
        self._doubtful.pop(key, None)

    def hold_ended(self, hold: Hold) -> None:
        """If its owner has started, no quota has come free, so no hint would correct what these were told."""
        if hold.purpose == _RESERVATION and self._held_back:
            self._doubtful |= self._held_back
            self._held_back = {}
            self.mark(None, _CORRECTION_SECONDS)

    def keys(self) -> Iterable[None]:
        return ()

    async def reconcile(self, key: None) -> None:
        for unit_key in list(self._doubtful):
            if unit := self._doubtful.pop(unit_key, None):
                outcome = self.cluster.place(unit)
                if isinstance(outcome, Failure) and outcome.reason == HELD:
                    self._held_back[unit_key] = unit
                else:
                    self.cluster.wake(unit_key)
                await self.cluster.sleep(0)


def demand_of(sets: Sequence[Alike], need: int) -> Hashable:
    return need, tuple((pod_set.offered.key, len(pod_set.members)) for pod_set in sets)


def _amount(pair: Pair, amount: float) -> str:
    flavor, resource = pair
    return f"{format_amount(resource, amount)} {resource} in flavor {flavor}"
