"""The base of plugins' accounts of placements."""

from abc import ABC, abstractmethod

from muster.framework.cluster import Cluster
from muster.framework.placement import Placement
from muster.model.pod import Shape


class Ledger(ABC):
    """A plugin's running account of placements. `add` and `remove` must be exact inverses.

    Between the two, the pod's UID, shape and `deleting`, and the node's labels, taints and allocatable,
    stay the same: when any changes, the core removes the placement first and adds it again afterwards.
    The node may be missing (`nodes.at(placement.row)` is None).
    """

    def __init__(self, cluster: Cluster) -> None:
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
