"""Changes that plugins can observe and give hints on. `old` is None for an addition, `new` for a removal."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from muster.framework.placement import Placement
from muster.framework.units import Failure, Hold, Plan, Unit
from muster.model.node import Node
from muster.model.objects import AnyKind, Kind
from muster.model.pod import Pod

T = TypeVar("T")


@dataclass(slots=True)
class NodeChanged:
    """Heartbeats are not changes."""

    old: Node | None
    new: Node | None


@dataclass(slots=True)
class PlacementChanged:
    """Room was taken or freed, or a placed pod changed its shape or began to terminate.

    With both `old` and `new`, they are on the same node.
    """

    old: Placement | None
    new: Placement | None


@dataclass(slots=True)
class PodChanged:
    """Any write to any pod. Hints almost always want `PlacementChanged`."""

    old: Pod | None
    new: Pod | None


@dataclass(slots=True)
class ObjectChanged(Generic[T]):
    """To hear of these, name the `Kind`. An object replaced under its name is a removal and an addition."""

    kind: Kind[T]
    old: T | None
    new: T | None


@dataclass(slots=True)
class HoldChanged:
    old: Hold | None
    new: Hold | None


@dataclass(slots=True)
class UnitChanged:
    """A unit began to wait, was composed anew, or left the queue because it was placed or is gone."""

    old: Unit | None
    new: Unit | None


@dataclass(slots=True)
class UnitTried:
    unit: Unit
    outcome: Plan | Failure


Event = (
    NodeChanged | PlacementChanged | PodChanged | ObjectChanged[Any] | HoldChanged | UnitChanged | UnitTried
)
Topic = type[Event] | AnyKind
