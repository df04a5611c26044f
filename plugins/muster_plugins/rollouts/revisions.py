"""A Deployment with its ReplicaSets, and how far its update has come."""

from collections.abc import Iterable

from muster.framework import Cluster, Placement
from muster_plugins.rollouts.objects import Deployment, ReplicaSet

# Until the Deployment is seen, and once it has gone.
ABSENT = Deployment()


class Revisions:
    __slots__ = ("_cluster", "deployment", "moved_at", "newest", "sets", "uid")

    def __init__(self, cluster: Cluster, uid: str) -> None:
        self._cluster = cluster
        self.uid = uid
        self.deployment = ABSENT
        # By UID.
        self.sets: dict[str, ReplicaSet] = {}
        self.newest = ""
        # When its controller last made headway.
        self.moved_at = 0.0

    @property
    def replicas(self) -> int:
        return 0 if self.deployment is ABSENT else self.deployment.replicas

    @property
    def older(self) -> list[str]:
        return [uid for uid in self.sets if uid != self.newest]

    @property
    def rolling(self) -> bool:
        return any(self.sets[uid].spec.replicas for uid in self.older)

    def put(self, uid: str, new: ReplicaSet | None) -> None:
        before = self._headway()
        if new is None:
            del self.sets[uid]
        else:
            self.sets[uid] = new
        self.newest = max(self.sets, key=lambda each: self.sets[each].revision, default="")
        if self._headway() != before:
            self.moved_at = self._cluster.now()

    def placed(self, sets: Iterable[str]) -> list[Placement]:
        cluster = self._cluster
        found = (cluster.placement(pod.uid) for uid in sets for pod in cluster.pods_of(uid))
        return [each for each in found if each]

    def staying(self, sets: Iterable[str]) -> list[Placement]:
        leaving = self._cluster.disruption.leaving
        return [each for each in self.placed(sets) if not (each.pod.deleting or leaving(each.pod))]

    def lacks(self, uid: str) -> int:
        """How many of the pods that a ReplicaSet asks for have no node."""
        return max(self.sets[uid].spec.replicas - len(self.staying([uid])), 0)

    def _headway(self) -> object:
        available = self.sets[self.newest].status.available_replicas if self.newest else 0
        return self.newest, available, [each.spec.replicas for each in self.sets.values()]
