"""What a refused unit waits for, and whether an event may have brought it."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from typing import Any

from muster.framework import (
    NAMESPACE,
    Demands,
    Event,
    HoldChanged,
    Object,
    ObjectChanged,
    Placement,
    PlacementChanged,
)
from muster_plugins.quota.catalog import Catalog, Queue
from muster_plugins.quota.devices import CLAIM, TEMPLATE
from muster_plugins.quota.limits import Pair
from muster_plugins.quota.objects import NEVER
from muster_plugins.quota.stamp import stamp_of


@dataclass(frozen=True, slots=True)
class Setup:
    """A change to the quota objects or the namespace."""

    namespace: str
    local_queue: str
    # Tells apart units that one change need not help alike.
    demand: Hashable = None


@dataclass(frozen=True, slots=True)
class Claims:
    namespace: str
    unit: str


@dataclass(frozen=True, slots=True)
class Shortage:
    """Any one of these amounts of unused quota."""

    queue: str
    amounts: tuple[tuple[Pair, int], ...]
    demand: Hashable


@dataclass(frozen=True, slots=True)
class Kept:
    """The end of a hold on quota that it wants, or so much unused quota that there is enough for both."""

    queue: str
    pair: Pair
    amount: int
    held: int


@dataclass(frozen=True, slots=True)
class Victims:
    """A better chance to preempt."""

    queue: str
    # There were candidates, but too few: room that comes free anywhere may make up the difference.
    had_candidates: bool
    demand: Hashable


Subject = Setup | Claims | Shortage | Kept | Victims

_QUEUE_AND_CHANCE = attrgetter("queue", "had_candidates")


def matters(event: ObjectChanged[Any]) -> bool:
    """False for a write to a status."""
    return event.old is None or event.new is None or _meaning(event.old) != _meaning(event.new)


def helped(catalog: Catalog, subjects: Demands[Any], event: Event) -> list[Subject]:
    if isinstance(event, ObjectChanged):
        return _helped_by_object(catalog, subjects, event) if matters(event) else []
    if isinstance(event, PlacementChanged):
        return _helped_by_placement(catalog, subjects, event)
    if isinstance(event, HoldChanged):
        old, new = event.old, event.new
        if old is None or not old.quota or (new and (new.quota, new.lends_to) == (old.quota, old.lends_to)):
            return []
        return [kept for kept in subjects.by(type).get(Kept, ()) if kept.pair in old.quota]
    return [subject for subject in subjects if type(subject) is Victims and subject.had_candidates]


def _helped_by_object(
    catalog: Catalog, subjects: Collection[object], event: ObjectChanged[Any]
) -> list[Subject]:
    changed: Any = event.new or event.old
    metadata = changed.metadata
    if event.kind in (CLAIM, TEMPLATE):
        return [s for s in subjects if type(s) is Claims and s.namespace == metadata.namespace]
    if event.kind is NAMESPACE:
        return [s for s in subjects if type(s) is Setup and s.namespace == metadata.name]
    if event.kind == catalog.kinds.local_queue:
        return [s for s in subjects if type(s) is Setup and s.namespace == metadata.namespace]
    return [subject for subject in subjects if isinstance(subject, Subject)]


def _helped_by_placement(catalog: Catalog, subjects: Demands[Any], event: PlacementChanged) -> list[Subject]:
    freed, taker = _queue_of(catalog, event.old), _queue_of(catalog, event.new)
    queues, by_type = catalog.forest.queues, subjects.by(type)
    found: list[Subject] = []
    if freed and Shortage in by_type:
        for (name, pairs), alike in by_type[Shortage].by(_queue_and_pairs).items():
            if (queue := queues.get(name)) and queue.root is freed.root:
                # Some of the holds may be open to the waiter, so all are taken to be.
                for index, pair in enumerate(pairs):
                    room = {"amount": queue.available(pair) + queue.root.held.get(pair, 0)}
                    found += alike.fitting(_amount_at(index), room.__getitem__)
    for kept in by_type.get(Kept, ()) if freed else ():
        if (queue := queues.get(kept.queue)) and freed and queue.root is freed.root:
            unused = queue.available(kept.pair) + queue.root.held.get(kept.pair, 0)
            if queue is freed or unused >= kept.amount + kept.held:
                found.append(kept)
    if Victims in by_type:
        for (name, had_candidates), alike in by_type[Victims].by(_QUEUE_AND_CHANCE).items():
            if queue := queues.get(name):
                # Held room cannot be taken back, but the pod that has moved into it can.
                eased = event.old and (had_candidates or freed is queue or event.old.held_for)
                if eased or _offers_victims(queue, taker, freed):
                    found += alike
    return found


def _queue_and_pairs(shortage: Shortage) -> tuple[str, tuple[Pair, ...]]:
    return shortage.queue, tuple(pair for pair, _ in shortage.amounts)


@cache
def _amount_at(index: int) -> Callable[[Shortage], tuple[tuple[str, int]]]:
    return lambda shortage: (("amount", shortage.amounts[index][1]),)


def _offers_victims(queue: Queue, taker: Queue | None, freed: Queue | None) -> bool:
    """A newcomer only takes what was free, but it may make its queue's older pods into borrowers."""
    if queue.spec.preemption.reclaim_within_cohort == NEVER:
        return False
    if freed is not None and len(queue.path) > 2 and freed.path[-2:] == queue.path[-2:]:
        return True  # the share of a cohort above the waiter has fallen
    return (
        taker is not None and taker is not queue and taker.root is queue.root and taker.borrows(taker.usage)
    )


def _queue_of(catalog: Catalog, placement: Placement | None) -> Queue | None:
    stamp = stamp_of(placement.pod.shape) if placement else None
    return catalog.forest.queues.get(stamp.cluster_queue) if stamp else None


def _meaning(value: Object) -> object:
    metadata = value.metadata
    return getattr(value, "spec", None), getattr(value, "value", None), metadata.labels, metadata.deleting
