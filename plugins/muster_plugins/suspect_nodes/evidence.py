"""Tells from the way in which a member ends whether its node has failed it."""

from collections.abc import Iterable, Iterator

from muster.framework import Cluster, Placement, Pod
from muster_plugins.suspect_nodes.record import LOST, NOT_STARTED, REFUSED, Fault

# A kubelet's reasons for refusing a pod, beside OutOf<resource>, that tell of the node and not of the pod.
_REFUSALS = frozenset(
    {
        "InvalidNodeInfo",
        "NodeAffinity",
        "NodePorts",
        "NodeShutdown",
        "SMTAlignmentError",
        "TopologyAffinityError",
        "UnexpectedAdmissionError",
    }
)


def was_refused(pod: Pod) -> bool:
    if pod.phase != "Failed" or not pod.node:
        return False
    # A node under pressure refuses pods with the reason for which it evicts those that use too much.
    under_pressure = pod.reason == "Evicted" and not pod.disruption and not pod.image_ids
    return under_pressure or pod.reason in _REFUSALS or pod.reason.startswith("OutOf")


class Evidence:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._config = cluster.config.gangs
        # With a start timeout: when each Pending pod got its node, until its job has been judged.
        self._placed_at: dict[str, float] = {}

    def work_of(self, pod: Pod, group: str) -> str:
        """A key that stays the same from one attempt to the next."""
        owner = self._cluster.job_of(pod) or pod.shape.owner
        return owner.uid if owner else group

    def placed(self, placement: Placement) -> None:
        pod = placement.pod
        if pod.phase == "Pending" and not placement.held_for and pod.uid in self._cluster.pods:
            self._placed_at[pod.uid] = (pod.started or pod.created) if pod.node else self._cluster.now()

    def forget(self, uid: str) -> None:
        self._placed_at.pop(uid, None)

    def of_end(self, old: Pod, new: Pod | None) -> list[Fault]:
        """For a pod that had a node, and has now failed or is being deleted."""
        if not self._is_member(old):
            return []
        if new is not None and was_refused(new):
            return self.refused(new, self._cluster.now())
        node = self._cluster.nodes.get(old.node)
        if node is None or node.unready_since is not None:
            return [self._fault(old, LOST)]
        # A rollback stops members that have had no time to start.
        if (new is None or new.deleting) and old.disruption != "GangRolledBack" and self._overdue(old):
            return self._not_started(old)
        return []

    def refused(self, pod: Pod, time: float) -> list[Fault]:
        if not self._is_member(pod):
            return []
        return [self._fault(pod, REFUSED, _spread([pod, *self._fellows(pod)]), time)]

    def _not_started(self, pod: Pod) -> list[Fault]:
        fellows = [pod, *self._fellows(pod)]
        late = list(filter(self._overdue, fellows))
        for each in late:
            self.forget(each.uid)
        # Where an init container runs, it is most likely waiting for a member on which nothing does.
        culprits = [each for each in late if not each.image_ids] or late
        spread = _spread(fellows)
        return [self._fault(each, NOT_STARTED, spread) for each in culprits]

    def _overdue(self, pod: Pod) -> bool:
        since, timeout = self._placed_at.get(pod.uid), self._config.start_timeout_seconds
        if since is None or timeout is None or pod.phase != "Pending":
            return False
        return self._cluster.now() >= min(since, pod.started or since) + timeout

    def _is_member(self, pod: Pod) -> bool:
        """Of a gang, or of a job that was admitted as a whole."""
        cluster = self._cluster
        if pod.shape.spec.scheduler_name not in cluster.config.scheduler_names:
            return False
        job = cluster.job_of(pod) if pod.shape.owner else None
        return bool(cluster.group_of(pod.uid) or (job and cluster.admitted(job.uid)))

    def _fellows(self, pod: Pod) -> Iterator[Pod]:
        cluster, owner = self._cluster, pod.shape.owner
        pods = dict(cluster.members(cluster.group_of(pod.uid)))
        pods.update((each.uid, each) for each in (cluster.pods_of(owner.uid) if owner else ()))
        return (each for each in pods.values() if each.node and not each.finished and each.uid != pod.uid)

    def _fault(self, pod: Pod, reason: str, spread: int = 1, time: float | None = None) -> Fault:
        time = round(self._cluster.now() if time is None else time, 3)
        work = self.work_of(pod, self._cluster.group_of(pod.uid))
        return Fault(pod.node, work, pod.key, reason, time, time + self._config.suspect_node_seconds, spread)


def _spread(pods: Iterable[Pod]) -> int:
    return len({pod.node for pod in pods})
