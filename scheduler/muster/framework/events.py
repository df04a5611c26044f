"""Changes that plugins can observe and give hints on. `old` is None for an addition, `new` for a removal."""

from typing import Any, Generic, TypeVar

from msgspec import Struct

from muster.framework.holds import Hold
from muster.framework.placement import Placement
from muster.framework.units import Failure, Plan, Unit
from muster.model.node import Node
from muster.model.objects import AnyKind, Kind
from muster.model.pod import Pod

T = TypeVar("T")


class NodeChanged(Struct):
    """Heartbeats are not changes."""

    old: Node | None
    new: Node | None


class PlacementChanged(Struct):
    """Room was taken or freed, or a placed pod changed its shape or began to terminate.

    With both `old` and `new`, they are on the same node.
    """

    old: Placement | None
    new: Placement | None


class PodChanged(Struct):
    """Any write to any pod. Hints almost always want `PlacementChanged`."""

    old: Pod | None
    new: Pod | None


class ObjectChanged(Struct, Generic[T]):
    """To hear of these, name the `Kind`. An object replaced under its name is a removal and an addition."""

    kind: Kind[T]
    old: T | None
    new: T | None


class HoldChanged(Struct):
    old: Hold | None
    new: Hold | None


class UnitChanged(Struct):
    """A unit began to wait, was composed anew, or left the queue because it was placed or is gone."""

    old: Unit | None
    new: Unit | None


class UnitTried(Struct):
    unit: Unit
    outcome: Plan | Failure


Event = (
    NodeChanged | PlacementChanged | PodChanged | ObjectChanged[Any] | HoldChanged | UnitChanged | UnitTried
)
Topic = type[Event] | AnyKind
