"""The holds that were there before a reservation, which must not take from them what they were promised.

A reservation counts on running work that has yet to end, so it overfills nodes and quotas. A preemptor, a
moved pod or a resumed Job would find no room on its own seats, and others would have stopped for nothing.
"""

from muster.framework import Cluster, Hold, Unit


class Promises:
    def __init__(self, cluster: Cluster, purpose: str) -> None:
        self._cluster = cluster
        self._purpose = purpose
        # By a unit's key, group or controller, the owners of the holds that it may claim.
        self._owners: dict[str, set[str]] = {}

    def begin(self) -> None:
        self._owners.clear()
        self._gather()

    def extend(self) -> None:
        """The reservation has moved. Those to whom it now lends may fit."""
        cluster = self._cluster
        for key in self._gather():
            cluster.wake(key)
            for pod in (*cluster.pods_of(key), *cluster.members(key).values()):
                cluster.wake(pod.uid)

    def cover(self, unit: Unit) -> bool:
        if not self._owners:
            return False
        keys = {unit.key, unit.group, *(pod.shape.owner.uid for pod in unit.pods if pod.shape.owner)}
        return any(key in self._owners for key in keys)

    def ended(self, hold: Hold) -> None:
        key = hold.claim_key or hold.owner
        if key in self._owners:
            self._owners[key].discard(hold.owner)
            if not self._owners[key]:
                del self._owners[key]

    def _gather(self) -> list[str]:
        """Returns the keys that are new."""
        added = []
        for hold in self._cluster.holds.values():
            if hold.purpose != self._purpose:
                key = hold.claim_key or hold.owner
                if key not in self._owners:
                    added.append(key)
                self._owners.setdefault(key, set()).add(hold.owner)
        return added
