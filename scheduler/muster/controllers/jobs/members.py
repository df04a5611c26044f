"""Which operator's job each pod belongs to, through whatever lies between them."""

from collections.abc import Callable, Collection

from muster.framework import JOB, Cluster, Pod


class Members:
    """A pod stays its job's when the Job or RayCluster between them is deleted."""

    def __init__(self, cluster: Cluster, moved: Callable[[Pod, str, str], None]) -> None:
        """`moved` is given a pod with the UIDs of the job that it had and has. Either may be empty."""
        self._cluster = cluster
        self._moved = moved
        # By pod UID, and the reverse.
        self.job_of: dict[str, str] = {}
        self._pods: dict[str, dict[str, None]] = {}

    def of(self, job_uid: str) -> Collection[Pod]:
        pods = self._cluster.pods
        return [pods[uid] for uid in self._pods.get(job_uid, ()) if uid in pods]

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is None:
            assert old is not None
            self._put(old, "")
        elif new.shape.owner != (old.shape.owner if old else None):
            self._find(new)
            if new.uid in self.job_of:
                self.owner_arrived(new.uid)

    def owner_arrived(self, uid: str) -> None:
        """Each kind has a watch of its own, so pods may be seen before what links them to their job."""
        for pod in (*self._cluster.pods_of(uid), *self.of(uid)):
            self._find(pod)

    def _find(self, pod: Pod) -> None:
        job = self._cluster.job_of(pod)
        self._put(pod, job.uid if job and job.api_version != JOB.api_version else "")

    def _put(self, pod: Pod, job: str) -> None:
        former = self.job_of.get(pod.uid, "")
        if former == job:
            return
        if former:
            del self.job_of[pod.uid], self._pods[former][pod.uid]
            if not self._pods[former]:
                del self._pods[former]
        if job:
            self.job_of[pod.uid] = job
            self._pods.setdefault(job, {})[pod.uid] = None
        self._moved(pod, former, job)
