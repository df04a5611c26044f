"""Turns a unit into the options that its queue has quota for, or says why there are none."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from muster.framework import (
    FLAVOR_LABELS,
    ONCE_CLEARED,
    POD_GROUP,
    Cluster,
    Hold,
    Member,
    Option,
    Pod,
    Rejection,
    Unit,
    labels,
)
from muster_plugins.quota.assignments import Alike, Assignment, Assignments, Room
from muster_plugins.quota.catalog import CLOSED, NOT_FOUND, STOPPED, Catalog, Problem, Queue
from muster_plugins.quota.devices import MissingClaim
from muster_plugins.quota.flavors import FlavorOptions, Flavors
from muster_plugins.quota.ledger import QuotaLedger
from muster_plugins.quota.limits import Pair, Usage
from muster_plugins.quota.objects import MAY_STOP_SEARCH, TRY_NEXT_FLAVOR
from muster_plugins.quota.sharing import claim_names
from muster_plugins.quota.shortages import HELD, UNREACHABLE, WAITING, Shortages, demand_of
from muster_plugins.quota.stamp import Stamp, stamp_of
from muster_plugins.quota.subjects import Claims, Setup, Shortage
from muster_plugins.quota.work_limits import WorkLimits

WITHHELD = Rejection("it would rather preempt than take another flavor", True, WAITING, Setup("", ""))
# The key of `Terms` in an option's notes.
TERMS = "quota-terms"
_MOVE = "move"
_GANG = "podgroup/"
_SIBLINGS_ASKED = 64


class Terms(NamedTuple):
    """What a search for victims lets a unit have."""

    flavors: tuple[str, ...]
    may_borrow: bool


class Admission:
    def __init__(
        self,
        name: str,
        cluster: Cluster,
        catalog: Catalog,
        flavors: Flavors,
        limits: WorkLimits,
        ledger: QuotaLedger,
        shortages: Shortages,
    ) -> None:
        self._name = name
        self._cluster = cluster
        self._catalog = catalog
        self._flavors = flavors
        self._limits = limits
        self._ledger = ledger
        self._shortages = shortages
        # Units that would rather preempt than take a later flavor, but found no victims.
        self.resigned: set[str] = set()
        # Units that were last refused for one of their queue's limits.
        self.over_a_limit: set[str] = set()

    def queue_for(self, unit: Unit) -> Queue | Rejection:
        """The unit's queue, if that is ready to consider it."""
        queue = self._open_queue(unit)
        return (isinstance(queue, Queue) and self._not_its_turn(queue, unit)) or queue

    def _open_queue(self, unit: Unit) -> Queue | Rejection:
        catalog, standing, namespace = self._catalog, unit.standing, unit.pods[0].namespace
        queue = catalog.route(namespace, standing.queue)
        if isinstance(queue, Problem):
            return _refusal(queue, Setup(namespace, standing.queue))
        problem = catalog.stop(queue, namespace, standing.queue)
        if problem and not (
            problem.reason == STOPPED
            and not catalog.drains(queue.name, namespace, standing.queue)
            and unit.admission
        ):
            return _refusal(problem, Setup(namespace, standing.queue))
        return queue

    def _not_its_turn(self, queue: Queue, unit: Unit) -> Rejection | None:
        if queue.strict and not unit.admission and self._waits(unit) and self._is_behind(unit, queue):
            message = f"ClusterQueue {queue.name} is StrictFIFO, and earlier work waits"
            return Rejection(
                message, reason=WAITING, subject=Setup(unit.pods[0].namespace, unit.standing.queue)
            )
        return None

    def head(self, queue: Queue, asking: str = "") -> Unit | None:
        """The first unit in any LocalQueue that is open, but for those that were last found over a limit."""
        cluster = self._cluster

        def counts(unit: Unit) -> bool:
            if queue.limited and unit.key != asking and unit.key in self.over_a_limit:
                return False
            local = unit.pods[0].namespace, unit.standing.queue
            return self._catalog.route(*local) is queue and not self._catalog.stop(queue, *local)

        if queue.limited:
            return cluster.line.first(queue.name, counts)
        return next(filter(counts, cluster.line.heads(queue.name)), None)

    def _is_behind(self, unit: Unit, queue: Queue) -> bool:
        head, hold = self.head(queue, unit.key), self._cluster.holds.get(unit.key)
        if hold and hold.purpose == _MOVE:
            return False
        # A replacement pod, or older work that has just been stopped, must not cost a preemptor its room.
        if head and hold and hold.purpose == "preemption":
            return not head.admission and head.standing.priority > unit.standing.priority
        return head is None or head.key != unit.key

    def _waits(self, unit: Unit) -> bool:
        """False for a unit that is only tried in a what-if."""
        return self._cluster.line.position(unit.key) is not None

    def pod_sets(
        self, queue: Queue, unit: Unit, members: Sequence[Member], need: int
    ) -> list[Alike] | Rejection:
        sets: dict[object, Alike] = {}
        refusal, shape, pod_set = "", None, None
        try:
            shared = self._shared_claims(queue, members)
            for member in members:
                if member.pod.shape is not shape:
                    shape = member.pod.shape
                    offered = self._flavors.options(queue, shape)
                    if shape.owner and unit.admission:
                        offered = self._as_admitted(member.pod, offered)
                    refusal = refusal or offered.refusal
                    key = offered.key
                    if shared:
                        key = key, tuple(part for part in offered.parts() if part.claim in shared)
                    pod_set = None if offered.refusal else sets.setdefault(key, Alike(offered, []))
                if pod_set is not None:
                    pod_set.members.append(member)
        except MissingClaim as missing:
            return Rejection(str(missing), reason=WAITING, subject=Claims(unit.pods[0].namespace, unit.key))
        if refusal and sum(len(pod_set.members) for pod_set in sets.values()) < need:
            subject = Setup(unit.pods[0].namespace, unit.standing.queue, refusal)
            return Rejection(refusal, reason=UNREACHABLE, subject=subject)
        found = list(sets.values())
        if unit.group.startswith(_GANG) and self._is_gang(unit.group):
            found = [Alike(self._like_siblings(queue, unit, offered), members) for offered, members in found]
        if shared:
            charged = partial(self._ledger.has, queue.name)
            found = [Alike(offered.sharing(shared, charged), members) for offered, members in found]
        return found

    def _shared_claims(self, queue: Queue, members: Sequence[Member]) -> set[str]:
        """Those that several members use, or that the queue is charged for already. Raises MissingClaim."""
        seen: set[str] = set()
        shared: set[str] = set()
        for member in members:
            if member.pod.shape.claimant and claim_names(member.pod.shape):
                parts = self._flavors.options(queue, member.pod.shape).parts()
                shared.update(p.claim for p in parts if p.claim in seen or self._ledger.has(queue.name, p))
                seen.update(part.claim for part in parts)
        return shared

    def assignments(self, sets: Sequence[Alike], need: int, room: Room) -> Assignments:
        return Assignments(sets, need, room, self._flavors.agree)

    def options(self, unit: Unit, option: Option) -> Iterator[Option | Rejection]:
        queue = self._open_queue(unit)
        if isinstance(queue, Rejection):
            yield queue
            return
        allowed = self._limits.allow(queue, unit, option) if queue.limited and self._is_new(unit) else option
        if isinstance(allowed, Rejection):
            yield allowed
            return
        if refusal := self._not_its_turn(queue, unit):
            yield refusal
            return
        option = self._with_user(allowed, unit.standing.user) if unit.standing.user else allowed
        if plain := self._plain(queue, unit, option):
            yield plain
            return
        sets = self.pod_sets(queue, unit, option.members, option.need)
        if isinstance(sets, Rejection):
            yield sets
            return
        if ONCE_CLEARED in option.notes:
            for assignment in self.assignments(sets, option.need, queue.ceiling):
                reachable = self._option(queue, unit, option, sets, assignment)
                yield reachable._replace(notes={TERMS: Terms(assignment.flavors, may_borrow=True)})
            return
        terms: Terms | None = option.notes.get(TERMS)
        timeline = self._cluster.timeline
        holds = timeline.against(unit) if timeline.quota_holds else ()

        def offer(assignment: Assignment) -> Option | Rejection:
            kept = holds and self._withheld(
                queue, unit, holds, assignment.request, demand_of(sets, option.need)
            )
            return kept or self._option(queue, unit, option, sets, assignment)

        borrows_last = queue.spec.flavor_fungibility.when_can_borrow == TRY_NEXT_FLAVOR
        given = set()
        if (terms and not terms.may_borrow) or borrows_last:
            for assignment in self.assignments(sets, option.need, lambda pair: own_room(queue, pair)):
                if terms is None or assignment.flavors == terms.flavors:
                    given.add((assignment.flavors, assignment.counts))
                    yield offer(assignment)
        if terms and not terms.may_borrow:
            return
        fitting = self.assignments(sets, option.need, queue.available)
        # A loan from a near cohort is less likely to be taken back than one from a far one.
        for assignment in (
            sorted(fitting, key=lambda a: queue.height_of(a.request)) if borrows_last else fitting
        ):
            if (terms and assignment.flavors != terms.flavors) or (
                given and (assignment.flavors, assignment.counts) in given
            ):
                continue
            if terms is None and self._would_rather_preempt(queue, unit, sets, option.need, assignment):
                yield WITHHELD
                break
            yield offer(assignment)
        if fitting.short:
            yield self._shortages.refusal(queue, unit, sets, option.need, fitting.short, told=terms is None)

    def _is_new(self, unit: Unit) -> bool:
        hold = self._cluster.holds.get(unit.key)
        return not (unit.admission or (hold and hold.purpose == _MOVE))

    def _with_user(self, option: Option, user: str) -> Option:
        """The Binding names the user that a pod has from an owner, which may be gone before the pod is."""
        members = []
        for member in option.members:
            pod, key = member.pod, (labels.USER, user)
            if not pod.shape.annotations.get(labels.USER):
                if key not in pod.shape.derived:
                    pod.shape.derived[key] = self._cluster.vary(pod, annotations={labels.USER: user}).shape
                pod = replace(pod, shape=pod.shape.derived[key])
            members.append(member if pod is member.pod else member._replace(pod=pod))
        return option._replace(members=tuple(members))

    def _plain(self, queue: Queue, unit: Unit, option: Option) -> Option | None:
        """A short cut for the usual case: a lone pod with one choice, which is within nominal quota."""
        if len(option.members) > 1 or option.notes or unit.group or unit.admission:
            return None
        only = self._flavors.only_choice(queue, option.members[0].pod.shape, unit.standing)
        if only is None or self._cluster.timeline.quota_holds:
            return None
        usage, stamp = only
        if any(amount > own_room(queue, pair) for pair, amount in usage.items()):
            return None
        return Option(
            tuple(self._flavors.stamped(option.members, _timed(stamp, queue, unit))),
            option.need,
            {self._name: "Nominal", FLAVOR_LABELS: self._flavors.node_labels},
        )

    def kept(self, queue: Queue, holds: Sequence[Hold], pair: Pair, borrows: bool) -> tuple[float, float]:
        """What these hold for the queue's own work, and for its lenders, which bears only on borrowing."""
        queues, own, lent = self._catalog.forest.queues, 0.0, 0.0
        for hold in holds:
            owner = queues.get(hold.standing.lane) if hold.standing else None
            if owner is queue:
                own += hold.quota.get(pair, 0)
            elif borrows and owner and owner.root is queue.root:
                lent += hold.quota.get(pair, 0)
        return own, lent

    def would_free_in_vain(self, queue: Queue, unit: Unit, request: Usage) -> bool:
        """Whether quota that it took from other queues would only be kept for earlier work."""
        holds = self._cluster.timeline.against(unit)
        return any(
            amount > queue.available(pair)
            and any(self.kept(queue, holds, pair, not queue.within_quota({pair: amount})))
            for pair, amount in (request.items() if holds else ())
        )

    def _withheld(
        self, queue: Queue, unit: Unit, holds: Sequence[Hold], request: Usage, demand: Hashable
    ) -> Rejection | None:
        """Why quota that is unused is not to be had.

        The subject is that of a plain shortage, or a backlog would change class whenever quota is freed.
        """
        for pair, amount in request.items():
            own, lent = self.kept(queue, holds, pair, not queue.within_quota({pair: amount}))
            if (own or lent) and amount + own + lent > queue.available(pair):
                message = "its queue's quota is kept for earlier work"
                if not own:
                    message = f"it would borrow {pair[1]} in flavor {pair[0]}"
                    message += " that its lender has long been waiting for"
                subject = Shortage(queue.name, ((pair, amount),), demand, self._shortages.exempt(unit))
                return Rejection(message, reason=HELD, subject=subject)
        return None

    def _may_withhold(self, queue: Queue, unit: Unit) -> bool:
        """Whether the unit's flavors may have been cut short, for a remedy to try preemption first."""
        fungibility = queue.spec.flavor_fungibility
        return (
            (
                fungibility.when_can_preempt == MAY_STOP_SEARCH
                or fungibility.preference == "PreemptionOverBorrowing"
            )
            and queue.spec.preemption.enabled
            and self._waits(unit)
            and unit.key not in self.resigned
            and any(len(group.flavors) > 1 for group in queue.spec.resource_groups)
        )

    def _would_rather_preempt(
        self, queue: Queue, unit: Unit, sets: Sequence[Alike], need: int, fitting: Assignment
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
        self, queue: Queue, unit: Unit, option: Option, sets: Sequence[Alike], assignment: Assignment
    ) -> Option:
        members: list[Member] = []
        for pod_set, choices, count in zip(sets, assignment.choices, assignment.counts, strict=True):
            usage = {pair: amount for choice in choices for pair, amount in choice.usage.items()}
            members += self._flavors.stamped(
                pod_set.members[:count],
                _timed(self._flavors.stamp(queue, unit.standing, usage), queue, unit),
            )
        if len(sets) > 1:
            position = {member.pod.uid: index for index, member in enumerate(option.members)}
            members.sort(key=lambda member: position[member.pod.uid])
        note = "Nominal" if queue.within_quota(assignment.request) else "Borrowing"
        return Option(
            tuple(members),
            option.need,
            {**option.notes, self._name: note, FLAVOR_LABELS: self._flavors.node_labels},
        )

    def _is_gang(self, key: str) -> bool:
        group = self._cluster.objects(POD_GROUP).get(key.removeprefix(_GANG))
        return group is not None and group.spec.scheduling_policy.gang is not None

    def _as_admitted(self, pod: Pod, offered: FlavorOptions) -> FlavorOptions:
        admission = self._cluster.admission(pod)
        flavors = admission.flavors.values() if admission else ()
        return (offered.groups and offered.only(lambda choice: choice.flavor in flavors)) or offered

    def _like_siblings(self, queue: Queue, unit: Unit, offered: FlavorOptions) -> FlavorOptions:
        """A late or replaced member of a gang gets the flavors that its pod set has."""
        if all(len(group) == 1 for group in offered.groups):
            return offered
        placements = filter(None, map(self._cluster.placement, self._cluster.members(unit.group)))
        for placement in islice(placements, _SIBLINGS_ASKED):
            shape = placement.pod.shape
            stamp = stamp_of(shape)
            if stamp and stamp.cluster_queue == queue.name and not placement.pod.deleting:
                usage = stamp.usage(shape).items()
                if alike := offered.only(lambda choice: choice.usage.items() <= usage):  # noqa: B023
                    return alike
        return offered


def own_room(queue: Queue, pair: Pair) -> float:
    """What the queue could take now without borrowing."""
    return min(queue.available(pair), queue.quota[pair] - queue.usage.get(pair, 0))


def _timed(stamp: Stamp, queue: Queue, unit: Unit) -> Stamp:
    """Running work keeps the default that it started with."""
    seconds = queue.spec.limits.undeclared_run_seconds if queue.limited else None
    return replace(stamp, run_seconds=seconds) if seconds and unit.standing.run_seconds == seconds else stamp


def _precedes(sets: Sequence[Alike], one: Assignment, other: Assignment) -> bool:
    groups = [[choice.flavor for choice in group] for pod_set in sets for group in pod_set.offered.groups]
    return list(map(list.index, groups, one.flavors)) < list(map(list.index, groups, other.flavors))


def _refusal(problem: Problem, subject: Setup) -> Rejection:
    reason = problem.reason if problem.reason in (NOT_FOUND, CLOSED) else "QueueInactive"
    return Rejection(problem.message, reason=reason, subject=subject)
