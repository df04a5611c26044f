"""What a refused unit waits for, and whether an event may have brought it."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import Any

from muster.framework import (
    NAMESPACE,
    Object,
    ObjectChanged,
)
from muster_plugins.quota.catalog import Catalog
from muster_plugins.quota.devices import CLAIM, TEMPLATE
from muster_plugins.quota.limits import Pair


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
    amounts: tuple[tuple[Pair, float], ...]
    demand: Hashable
    # It is admitted or has a hold, so it may borrow what is kept for lenders.
    exempt: bool


@dataclass(frozen=True, slots=True)
class Victims:
    """A better chance to preempt."""

    queue: str
    # There were candidates, but too few: room that comes free anywhere may make up the difference.
    had_candidates: bool
    demand: Hashable
    # Its request in each choice of flavors, if only fair sharing between queues could give it victims.
    requests: tuple[tuple[tuple[Pair, float], ...], ...]


@dataclass(frozen=True, slots=True)
class UserShortage:
    """Room for all of these amounts under a user's limit."""

    queue: str
    user: str
    amounts: tuple[tuple[str, float], ...]


@dataclass(frozen=True, slots=True)
class Budget:
    """A day's usage to leave the queue's period."""

    queue: str


Subject = Setup | Claims | Shortage | Victims | UserShortage | Budget


def matters(event: ObjectChanged[Any]) -> bool:
    """False for a write to a status."""
    return event.old is None or event.new is None or _meaning(event.old) != _meaning(event.new)


def helped(catalog: Catalog, subjects: Collection[object], event: ObjectChanged[Any]) -> list[Subject]:
    changed: Any = event.new or event.old
    metadata = changed.metadata
    if event.kind in (CLAIM, TEMPLATE):
        return [s for s in subjects if type(s) is Claims and s.namespace == metadata.namespace]
    if event.kind is NAMESPACE:
        return [s for s in subjects if type(s) is Setup and s.namespace == metadata.name]
    if event.kind == catalog.kinds.local_queue:
        return [s for s in subjects if type(s) is Setup and s.namespace == metadata.namespace]
    return [subject for subject in subjects if isinstance(subject, Subject)]


def _meaning(value: Object) -> object:
    metadata = value.metadata
    return getattr(value, "spec", None), getattr(value, "value", None), metadata.labels, metadata.deleting
