"""Turns a unit into the options that its queue has quota for, or says why there are none."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from muster.framework import Cluster, Member, Option, Rejection, Unit, format_amount
from muster_plugins.quota.assignments import Assignment, Assignments, PodSet, Room
from muster_plugins.quota.catalog import CLOSED, NOT_FOUND, STOPPED, Catalog, Problem, Queue
from muster_plugins.quota.devices import MissingClaim
from muster_plugins.quota.flavors import Flavors, Menu
from muster_plugins.quota.gangs import is_replacement, min_count
from muster_plugins.quota.limits import Pair, Usage
from muster_plugins.quota.lines import Lines
from muster_plugins.quota.objects import MAY_STOP_SEARCH, TRY_NEXT_FLAVOR
from muster_plugins.quota.stamp import stamp_of
from muster_plugins.quota.subjects import Claims, Setup, Shortage

WAITING = "WaitingForQuota"
UNREACHABLE = "QuotaUnreachable"
WITHHELD = Rejection("it would rather preempt than take another flavor", True, WAITING, Setup("", ""))
_SIBLINGS_ASKED = 64
_MAX_NAMED = 6


class Terms(NamedTuple):
    """What a search for victims lets a unit have."""

    flavors: tuple[str, ...]
    may_borrow: bool


class Admission:
    def __init__(self, name: str, cluster: Cluster, catalog: Catalog, flavors: Flavors, lines: Lines) -> None:
        self._name = name
        self._cluster = cluster
        self._catalog = catalog
        self._flavors = flavors
        self._lines = lines
        # By unit key.
        self.terms: dict[str, Terms] = {}
        # Units that would rather preempt than take a later flavor, but found no victims.
        self.resigned: set[str] = set()
        # The last option that was asked about. An earlier plugin may have resized it.
        self.last: tuple[str, Option] | None = None

    def queue_for(self, unit: Unit) -> Queue | Rejection:
        """The unit's queue, if that is ready to consider it."""
        catalog, standing, namespace = self._catalog, unit.standing, unit.pods[0].namespace
        queue = catalog.route(namespace, standing.queue)
        if isinstance(queue, Problem):
            return _refusal(queue, Setup(namespace, standing.queue))
        problem = catalog.stop(queue, namespace, standing.queue)
        if problem and not (
            problem.reason == STOPPED
            and not catalog.drains(queue.name, namespace, standing.queue)
            and self.continues(unit)
        ):
            return _refusal(problem, Setup(namespace, standing.queue))
        behind = queue.strict and unit.key in self._lines and self.head(queue) != unit.key
        if behind and not self.continues(unit):
            message = f"ClusterQueue {queue.name} is StrictFIFO, and earlier work waits"
            return Rejection(message, reason=WAITING, subject=Setup(namespace, standing.queue))
        return queue

    def head(self, queue: Queue) -> str | None:
        def is_open(namespace: str, name: str) -> bool:
            return self._catalog.route(namespace, name) is queue and not self._catalog.stop(
                queue, namespace, name
            )

        return self._lines.head(queue.name, is_open)

    def pod_sets(
        self, queue: Queue, unit: Unit, members: Sequence[Member], need: int
    ) -> list[PodSet] | Rejection:
        sets: dict[object, PodSet] = {}
        refusal, shape, pod_set = "", None, None
        try:
            for member in members:
                if member.pod.shape is not shape:
                    shape = member.pod.shape
                    menu = self._flavors.menu(queue, shape)
                    refusal = refusal or menu.refusal
                    pod_set = None if menu.refusal else sets.setdefault(menu.key, PodSet(menu, []))
                if pod_set is not None:
                    pod_set.members.append(member)
        except MissingClaim as missing:
            return Rejection(str(missing), reason=WAITING, subject=Claims(unit.pods[0].namespace, unit.key))
        if refusal and sum(len(pod_set.members) for pod_set in sets.values()) < need:
            subject = Setup(unit.pods[0].namespace, unit.standing.queue, refusal)
            return Rejection(refusal, reason=UNREACHABLE, subject=subject)
        if unit.group and min_count(self._cluster, unit):
            return [
                PodSet(self._like_siblings(queue, unit, menu), members) for menu, members in sets.values()
            ]
        return list(sets.values())

    def assignments(self, sets: Sequence[PodSet], need: int, room: Room) -> Assignments:
        return Assignments(sets, need, room, self._flavors.agree)

    def options(self, unit: Unit, option: Option) -> Iterator[Option | Rejection]:
        queue = self.queue_for(unit)
        if isinstance(queue, Rejection):
            yield queue
            return
        sets = self.pod_sets(queue, unit, option.members, option.need)
        if isinstance(sets, Rejection):
            yield sets
            return
        self.last = unit.key, option
        terms = self.terms.get(unit.key)
        fungibility = queue.spec.flavor_fungibility
        offered = set()
        if (terms and not terms.may_borrow) or fungibility.when_can_borrow == TRY_NEXT_FLAVOR:
            for assignment in self.assignments(sets, option.need, lambda pair: own_room(queue, pair)):
                if terms is None or assignment.flavors == terms.flavors:
                    offered.add((assignment.flavors, assignment.counts))
                    yield self._option(queue, unit, option, sets, assignment)
        if terms and not terms.may_borrow:
            return
        fitting = self.assignments(sets, option.need, queue.available)
        for assignment in fitting:
            if (terms and assignment.flavors != terms.flavors) or (
                offered and (assignment.flavors, assignment.counts) in offered
            ):
                continue
            if terms is None and self._would_rather_preempt(queue, unit, sets, option.need, assignment):
                yield WITHHELD
                break
            yield self._option(queue, unit, option, sets, assignment)
        if fitting.short:
            yield self._shortage(queue, unit, sets, option.need, fitting.short)

    def _may_withhold(self, queue: Queue, unit: Unit) -> bool:
        """Whether the unit's flavors may have been cut short, for a remedy to try preemption first."""
        fungibility = queue.spec.flavor_fungibility
        return (
            (
                fungibility.when_can_preempt == MAY_STOP_SEARCH
                or fungibility.preference == "PreemptionOverBorrowing"
            )
            and queue.spec.preemption.enabled
            and unit.key in self._lines
            and unit.key not in self.resigned
            and any(len(group.flavors) > 1 for group in queue.spec.resource_groups)
        )

    def _would_rather_preempt(
        self, queue: Queue, unit: Unit, sets: Sequence[PodSet], need: int, fitting: Assignment
    ) -> bool:
        if not self._may_withhold(queue, unit):
            return False
        # The flavors that room is held in were settled by an earlier search for victims.
        hold = self._cluster.holds.get(unit.key)
        stamps = filter(None, (stamp_of(held.pod.shape) for held in hold.placements)) if hold else ()
        if set(fitting.flavors) <= {flavor for stamp in stamps for flavor in stamp.flavors.values()}:
            return False
        stops_early = queue.spec.flavor_fungibility.when_can_preempt == MAY_STOP_SEARCH
        if not stops_early and queue.within_quota(fitting.request):
            return False
        now = {assignment.flavors for assignment in self.assignments(sets, need, queue.available)}
        for assignment in self.assignments(sets, need, lambda pair: queue.quota[pair]):
            if stops_early and assignment.flavors == fitting.flavors:
                break
            if assignment.flavors not in now:
                return not stops_early or _precedes(sets, assignment, fitting)
        return False

    def _option(
        self, queue: Queue, unit: Unit, option: Option, sets: Sequence[PodSet], assignment: Assignment
    ) -> Option:
        members: list[Member] = []
        for pod_set, choices, count in zip(sets, assignment.choices, assignment.counts, strict=True):
            usage = {pair: amount for choice in choices for pair, amount in choice.usage.items()}
            members += self._flavors.stamped(
                pod_set.members[:count], self._flavors.stamp(queue, unit.standing, pod_set.menu, usage)
            )
        if len(sets) > 1:
            position = {member.pod.uid: index for index, member in enumerate(option.members)}
            members.sort(key=lambda member: position[member.pod.uid])
        note = "Nominal" if queue.within_quota(assignment.request) else "Borrowing"
        return Option(tuple(members), option.need, {**option.notes, self._name: note})

    def _shortage(
        self, queue: Queue, unit: Unit, sets: Sequence[PodSet], need: int, short: Usage
    ) -> Rejection:
        """The message leaves out what is free now, or every change would rewrite every waiter's condition."""
        demand = need, tuple((pod_set.menu.key, len(pod_set.members)) for pod_set in sets)
        ever = self.assignments(sets, need, queue.ceiling)
        if next(iter(ever), None) is None:
            limits = "; ".join(
                f"{_amount(pair, amount)} (at most {format_amount(pair[1], queue.ceiling(pair))})"
                for pair, amount in islice(ever.short.items(), _MAX_NAMED)
            )
            message = f"it needs more than ClusterQueue {queue.name} can ever have: {limits}"
            subject = Setup(unit.pods[0].namespace, unit.standing.queue, demand)
            return Rejection(message, reason=UNREACHABLE, subject=subject)
        wanted = "; ".join(_amount(pair, amount) for pair, amount in islice(short.items(), _MAX_NAMED))
        # Which members are left out of an elastic gang may change, so any freed quota is worth a try.
        elastic = len(sets) > 1 and need < sum(len(pod_set.members) for pod_set in sets)
        amounts = tuple((pair, 1 if elastic else amount) for pair, amount in short.items())
        return Rejection(
            f"ClusterQueue {queue.name} has too little unused quota for {wanted}",
            preemption_helps=True,
            reason=WAITING,
            subject=Shortage(queue.name, amounts, demand),
        )

    def continues(self, unit: Unit) -> bool:
        """Whether it is the rest of something that was admitted: a started gang, or a resumed Job."""
        cluster = self._cluster
        owners = {pod.shape.owner.uid for pod in unit.pods if pod.shape.owner}
        if owners and any(hold.claim_key in owners for hold in cluster.holds.values()):
            return True
        return is_replacement(cluster, unit)

    def _like_siblings(self, queue: Queue, unit: Unit, menu: Menu) -> Menu:
        """A late or replaced member of a gang gets the flavors that its pod set has."""
        if all(len(group) == 1 for group in menu.groups):
            return menu
        placements = filter(None, map(self._cluster.placement, self._cluster.members(unit.group)))
        for placement in islice(placements, _SIBLINGS_ASKED):
            shape = placement.pod.shape
            stamp = stamp_of(shape)
            if stamp and stamp.cluster_queue == queue.name and not placement.pod.deleting:
                usage = stamp.usage(shape).items()
                groups = tuple(tuple(c for c in group if c.usage.items() <= usage) for group in menu.groups)
                if all(groups):
                    key = tuple(item for (choice,) in groups for item in choice.usage.items())
                    return menu._replace(key=key, groups=groups)
        return menu


def own_room(queue: Queue, pair: Pair) -> int:
    """What the queue could take now without borrowing."""
    return min(queue.available(pair), queue.quota[pair] - queue.usage.get(pair, 0))


def _precedes(sets: Sequence[PodSet], one: Assignment, other: Assignment) -> bool:
    groups = [[choice.flavor for choice in group] for pod_set in sets for group in pod_set.menu.groups]
    return list(map(list.index, groups, one.flavors)) < list(map(list.index, groups, other.flavors))


def _amount(pair: Pair, amount: int) -> str:
    flavor, resource = pair
    return f"{format_amount(resource, amount)} {resource} in flavor {flavor}"


def _refusal(problem: Problem, subject: Setup) -> Rejection:
    reason = problem.reason if problem.reason in (NOT_FOUND, CLOSED) else "QueueInactive"
    return Rejection(problem.message, reason=reason, subject=subject)
