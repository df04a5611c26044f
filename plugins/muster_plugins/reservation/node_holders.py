"""For whom room on nodes is held: up to `gangs.maxReservations` starving units, each in its turn.

Of the holders that compete for nodes, the first in line leads: its projected start moves up whenever work
ends early. The others keep the start that they were given, which leaves more room to backfill.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from muster.framework import Cluster, Controller, Failure, Hold, Lending, PlacementChanged, Tier, Unit, labels
from muster_plugins.reservation.forecast import Forecast, Forecaster, Prospect
from muster_plugins.reservation.patience import INTERVAL_SECONDS, PURPOSE, Alarms, Patience, Reserved
from muster_plugins.reservation.spare import Spare
from muster_plugins.reservation.waiters import Waiters, among

_NODES = "nodes"
# One departure takes a few rounds: a holder starts, the next moves up, and another takes its place.
_ROUNDS_AT_ONCE = 4


@dataclass(slots=True)
class Holder(Reserved):
    turn: float = 0
    # As it was without the hold, which counts against its quota.
    tier: Tier = Tier.NO_QUEUE
    nodes: frozenset[str] = frozenset()
    leads: bool = False
    # Room has been freed since its forecast.
    eased: bool = False
    spare: Spare | None = None


class NodeHolders(Controller[None]):
    def __init__(self, cluster: Cluster, patience: Patience, backfill: Lending) -> None:
        super().__init__(cluster)
        self._patience = patience
        self._backfill = backfill
        self._most = cluster.config.gangs.max_reservations
        self._forecaster = Forecaster(cluster)
        self._alarms = Alarms[None](cluster, lambda _: self._invite())
        self.waiters = Waiters(cluster)
        # In turn.
        self.holders: dict[str, Holder] = {}
        self._last_turn = 0.0
        # Those that could have room held but for holders with no known end. Their rivals get none meanwhile.
        self._blocked: dict[str, Unit] = {}
        # Whether some waiter may have become the next to have room held.
        self._invited = False
        self._paused_until = self._next_round = 0.0

    def keys(self) -> Iterable[None]:
        return ()

    def failed(self, unit: Unit, failure: Failure) -> None:
        holder = self.holders.get(unit.key)
        if holder and holder.forecast.start and failure.helpable is None and failure.quota:
            # Backfill takes a holder's quota with its room. A forecast tells whether it is back in time.
            holder.outdated = True
            self.mark(None)
        elif failure.helpable is None or not failure.helpable.any():
            if holder and unit.standing.past_usage and failure.reason == "HeldForOthers":
                # Past usage counts within one queue only, so waiters can outrank each other in a circle.
                self._patience.cool_down(_NODES, unit, self._patience.pause)
            self.unit_changed(unit.key, None)
        elif unit.key not in self.waiters.by_key:
            self.waiters.put(unit)
            self._alarms.when_starving(None, unit)

    def take_over(self, unit: Unit) -> None:
        """Hold nodes at once for a waiter whose quota was held, or later work would take that meanwhile."""
        if not self._may_hold(unit):
            return
        displaced = None
        if len(self.holders) >= self._most:
            displaced = self._to_displace(unit) or self._last_behind(unit)
            if displaced is None:
                return
        self._admit(unit, displaced)
        self.mark(None)

    def unit_changed(self, key: str, new: Unit | None) -> None:
        """`new` is None if it no longer waits for nodes."""
        if key not in self.waiters.by_key:
            return
        if self._blocked.pop(key, None):
            self._invite()
        if new is None:
            self._end(key)
            self.waiters.remove(key)
            return
        self.waiters.put(new)
        if holder := self.holders.get(key):
            holder.unit, holder.outdated = new, True
        self._invite()

    def placement_changed(self, event: PlacementChanged) -> None:
        old, new, cluster = event.old, event.new, self.cluster
        placement = new or old
        assert placement is not None
        here = [holder for holder in self.holders.values() if placement.node in holder.nodes]
        for holder in here:
            if holder.spare:
                holder.spare.placement_changed(event, placement.node)
        if (
            placement.held_for in self.holders
            or placement.pod.shape.annotations.get(labels.SCAVENGER) == "true"
        ):
            return
        end = cluster.running.end(new)[1] if new and here else None
        for holder in here:
            start = holder.forecast.start
            if start is None or (new and (end is None or end > start)):
                holder.outdated = True
                self.mark(None)
        if old is not None:
            if new is None:
                for holder in self.holders.values():
                    if old.pod.uid in holder.forecast.awaited:
                        holder.progressed = cluster.now()
                        cluster.wake(holder.unit.key)
            self._freed(here, real=not old.held_for)

    def node_changed(self, name: str) -> None:
        here = [holder for holder in self.holders.values() if name in holder.nodes]
        for holder in here:
            holder.outdated = True
            if holder.spare:
                holder.spare.outdate()
        self._freed(here, real=True)

    def hold_changed(self, old: Hold | None, new: Hold | None) -> None:
        """The core ends a hold on nodes when its owner starts, and a preemptor's hold replaces it."""
        for holder in self.holders.values():
            if holder.spare:
                holder.spare.outdate()
        if old and (new is None or new.purpose != PURPOSE):
            self._end(old.owner)
            if new is None and old.owner in self.waiters.by_key:
                self._invite()

    def outdate_all(self) -> None:
        """Which nodes a unit may use has changed."""
        for holder in self.holders.values():
            holder.outdated = True
        self._patience.changes += 1
        self._blocked.clear()
        self._invite()

    def _freed(self, here: Sequence[Holder], *, real: bool) -> None:
        self._patience.changes += real
        for holder in here if real else ():
            # Hints count held room as used and may retry another unit, so wake the holder directly.
            self.cluster.wake(holder.unit.key)
        for holder in self.holders.values():
            holder.eased = True
        if self.holders or (real and _NODES in self._patience.cooldowns):
            self.mark(None)

    def _invite(self) -> None:
        self._invited = True
        self.mark(None)

    async def reconcile(self, key: None) -> float | None:
        cluster, patience = self.cluster, self._patience
        await cluster.running.catch_up()
        now = cluster.now()
        for holder in [each for each in self.holders.values() if now >= patience.deadline(each)]:
            self._end(holder.unit.key)
            patience.expired(_NODES, holder)
            # A pause, in which those whom the hold kept out get in.
            self._paused_until = now + patience.pause
        if now < self._next_round:
            return self._next_round - now
        self._next_round = max(self._next_round, now - _ROUNDS_AT_ONCE * INTERVAL_SECONDS) + INTERVAL_SECONDS
        cooling = len(patience.cooldowns.get(_NODES, ()))
        patience.end_cooldowns(_NODES)
        self._invited |= len(patience.cooldowns.get(_NODES, ())) < cooling
        await self._renew()
        if self._invited and now >= self._paused_until:
            self._invited = False
            while (unit := self._next()) is not None:
                self._admit(unit, self._to_displace(unit) if len(self.holders) >= self._most else None)
                await cluster.sleep(0)
                await self._renew()
        times = [*patience.cooldown_ends(_NODES), *map(patience.deadline, self.holders.values())]
        if self._invited:
            times.append(self._paused_until)
        return min(times) - cluster.now() if times else None

    async def _renew(self) -> None:
        for key in list(self.holders):
            if (holder := self.holders.get(key)) is None:
                continue
            leads = self._leads(holder)
            moves_up = leads and holder.forecast.start is not None and holder.eased
            holder.outdated |= leads != holder.leads
            holder.leads, holder.eased = leads, False
            if holder.outdated or moves_up:
                if not self._reserve(holder):
                    self._end(key)
                    self._refuse(holder)
                await self.cluster.sleep(0)

    def _next(self) -> Unit | None:
        """Call it until it returns None. Each unit that it names must get a hold, or be refused."""
        waiters, starving = self.waiters, self.cluster.line.starving
        holders = [each.unit for each in self.holders.values()]
        free = self._most - len(holders)
        if free <= 0:
            return starving(lambda unit: self._may_hold(unit) and self._to_displace(unit) is not None)
        found: dict[Hashable, list[Unit]] = {}

        def welcome(unit: Unit) -> bool:
            return self._may_hold(unit) and not waiters.crowded_out(unit, holders)

        def smallest(unit: Unit) -> list[Unit]:
            if among(unit) not in found:
                found[among(unit)] = waiters.smallest_equals(unit, welcome, free + 1)
            return found[among(unit)]

        # Units that failed alike may differ in run time, so one that is crowded out stands for the others.
        first = starving(lambda unit: self._may_hold(unit) and (welcome(unit) or bool(smallest(unit))))
        if first is None:
            return None
        behind = any(e.standing.since <= first.standing.since and waiters.compete(first, e) for e in holders)
        if behind and len(smallest(first)) > free:
            return smallest(first)[0]
        return first if welcome(first) else min(smallest(first), key=lambda unit: unit.standing.since)

    def _may_hold(self, unit: Unit) -> bool:
        if unit.key not in self.waiters.by_key or unit.key in self.cluster.holds or unit.key in self._blocked:
            return False
        if self._patience.cooling(_NODES, unit):
            return False
        tier = self.cluster.line.tier
        rivals = (each for each in self._blocked.values() if self.waiters.compete(unit, each))
        return all(_outranks(unit, tier(unit), each, tier(each)) for each in rivals)

    def _to_displace(self, unit: Unit) -> Holder | None:
        """Each pool has a holder before any has a second. Otherwise it is the last that the unit outranks."""
        holders, compete = self.holders.values(), self.waiters.compete
        followers = [each for each in holders if not each.leads]
        alone = not any(compete(unit, each.unit) for each in holders)
        if alone and followers:
            return followers[-1]
        beaten = [each for each in self._beaten(unit) if alone or not each.leads or compete(unit, each.unit)]
        return beaten[-1] if beaten else None

    def _beaten(self, unit: Unit) -> list[Holder]:
        tier = self.cluster.line.tier(unit)
        return [each for each in self.holders.values() if _outranks(unit, tier, each.unit, each.tier)]

    def _last_behind(self, unit: Unit) -> Holder | None:
        """Of the holders that differ from it in line only by being younger."""
        equals = (each for each in reversed(self.holders.values()) if among(each.unit) == among(unit))
        return next((each for each in equals if each.unit.standing.since > unit.standing.since), None)

    def _admit(self, unit: Unit, displaced: Holder | None) -> None:
        beaten = next(iter(self._beaten(unit)), None)
        if beaten is None:
            turn = self._last_turn = self._last_turn + 1
        else:
            turn = (
                beaten.turn + max((each.turn for each in self._before(beaten.turn)), default=beaten.turn - 2)
            ) / 2
        holder = Holder(
            unit, Forecast(), self.cluster.now(), outdated=True, turn=turn, tier=self.cluster.line.tier(unit)
        )
        holder.leads = self._leads(holder)
        if not self._reserve(holder):
            self._refuse(holder)
        elif displaced is not None:
            self._end(displaced.unit.key)
            self._patience.retract(displaced.unit)

    def _refuse(self, holder: Holder) -> None:
        unit = holder.unit
        held = [each for hold in self._holds(self.holders.values()) for each in hold.placements]
        behind = any(self.waiters.compete(unit, each.unit) for each in self._before(holder.turn))
        if behind and self._forecaster.could_fit(unit, self.waiters.reach(unit), held):
            self._blocked[unit.key] = unit
        else:
            self._patience.cool_down(_NODES, unit, self._patience.pause)
        self._patience.retract(unit)

    def _reserve(self, holder: Holder) -> bool:
        cluster, unit, before = self.cluster, holder.unit, holder.forecast
        known = unit.key in self.holders
        aside = [
            p
            for hold in self._holds(e for e in self.holders.values() if e.turn >= holder.turn)
            for p in hold.placements
        ]
        prospect = Prospect(
            unit,
            self.waiters.reach(unit, afresh=holder.outdated),
            aside,
            before if known else None,
            not_before=None if holder.leads else before.start,
            trusted=not holder.outdated,
        )
        forecast = self._forecaster.for_nodes(prospect)
        if forecast is None:
            return False
        if known and not holder.outdated and forecast.placements is before.placements:
            holder.forecast = forecast
            return True
        nodes, had = frozenset(placement.node for placement in forecast.placements), holder.nodes
        holder.forecast, holder.nodes, holder.outdated, holder.tier = forecast, nodes, False, forecast.tier
        put_off = forecast.start is None or before.start is None or forecast.start > before.start
        taken = nodes if put_off else nodes - had
        for each in self.holders.values():
            each.outdated |= each.turn > holder.turn and not taken.isdisjoint(each.nodes)
        if not known:
            everyone = sorted((*self.holders.values(), holder), key=lambda each: each.turn)
            self.holders = {each.unit.key: each for each in everyone}
        cluster.hold(self._hold(holder))
        self._patience.tell(holder)
        return True

    def _hold(self, holder: Holder) -> Hold:
        unit, forecast = holder.unit, holder.forecast
        # It is ended here before it expires, since an expiry would cost its owner an attempt.
        expires = self._patience.deadline(holder) + self._patience.seconds
        lending = Lending.NOMINAL | Lending.ADMITTED | Lending.SCAVENGERS | self._backfill
        lending |= Lending.HIGHER_IN_QUEUE if holder.tier is Tier.NOMINAL else Lending.HIGHER_PRIORITY
        start = forecast.start if forecast.awaited else self.cluster.now()
        hold = Hold(unit.key, forecast.placements, unit.standing.priority, expires, PURPOSE, lending=lending)
        hold = replace(hold, standing=unit.standing, start=start, turn=holder.turn, leads=holder.leads)
        holder.spare = Spare.of(self.cluster, hold) if self._backfill else None
        return replace(hold, spare=holder.spare.nodes) if holder.spare else hold

    def _leads(self, holder: Holder) -> bool:
        def ahead(other: Holder) -> bool:
            if _outranks(holder.unit, holder.tier, other.unit, other.tier):
                return False
            older = (other.unit.standing.since, other.turn) < (holder.unit.standing.since, holder.turn)
            return older or _outranks(other.unit, other.tier, holder.unit, holder.tier)

        return not any(ahead(e) and self.waiters.compete(holder.unit, e.unit) for e in self.holders.values())

    def _before(self, turn: float) -> list[Holder]:
        return [each for each in self.holders.values() if each.turn < turn]

    def _holds(self, holders: Iterable[Holder]) -> list[Hold]:
        return [self.cluster.holds[each.unit.key] for each in holders]

    def _end(self, key: str) -> None:
        if self.holders.pop(key, None):
            hold = self.cluster.holds.get(key)
            if hold and hold.purpose == PURPOSE:
                self.cluster.release(key)
            self._blocked.clear()
            self._invite()


def _outranks(unit: Unit, tier: Tier, other: Unit, its_tier: Tier) -> bool:
    """Leaves out tenants' shares, which change too often for a hold to follow them."""
    ours, theirs = unit.standing, other.standing
    if ours.lane == theirs.lane and ours.precedence != theirs.precedence:
        return ours.precedence < theirs.precedence
    return (tier, -ours.priority) < (its_tier, -theirs.priority)
