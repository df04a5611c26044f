"""A pod on a node, and the ledgers that keep account of such pairs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from muster.model.pod import Pod, Shape

if TYPE_CHECKING:
    from muster.framework.cluster import Cluster

NO_CHOICES: Mapping[str, Any] = {}


@dataclass(slots=True, eq=False)
class Placement:
    """A pod that takes room on a node: bound, being bound, imagined in a what-if, or held for later."""

    pod: Pod
    node: str
    row: int
    # What each plugin's `assign` chose, by plugin name. Empty for a pod that this process did not place.
    choices: Mapping[str, Any]
    # The owner of the hold that this is part of. Such a pod is not there, and may never be.
    held_for: str = ""


class Ledger(ABC):
    """A plugin's running account of placements. `add` and `remove` must be exact inverses.

    Between the two, the pod's UID, shape and `deleting`, and the node's labels, taints and allocatable,
    stay the same: when any changes, the core removes the placement first and adds it again afterwards.
    The node may be missing (`nodes.at(placement.row)` is None).
    """

    def __init__(self, cluster: "Cluster") -> None:
        self.cluster = cluster

    def counts(self, shape: Shape) -> bool:
        """Whether placements of such pods concern this ledger. Asked once for each shape."""
        return True

    @abstractmethod
    def add(self, placement: Placement) -> None: ...

    @abstractmethod
    def remove(self, placement: Placement) -> None: ...

    @abstractmethod
    def totals(self) -> object:
        """A copy of the account that can be compared with `==`."""

    def blank(self) -> "Ledger":
        """A ledger like this one with no placements."""
        return type(self)(self.cluster)

    def validate(self) -> None:
        """Raise AssertionError if the account differs from one rebuilt from the placements."""
        rebuilt = self.blank()
        for placement in self.cluster.placements():
            if rebuilt.counts(placement.pod.shape):
                rebuilt.add(placement)
        if self.totals() != rebuilt.totals():
            raise AssertionError(
                f"{type(self).__name__} has {self.totals()}; a recount gives {rebuilt.totals()}"
            )
