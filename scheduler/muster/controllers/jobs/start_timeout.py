"""Tells when an admitted job has had its nodes for `gangs.startTimeoutSeconds` and still does not run."""

from collections import Counter
from collections.abc import Callable
from weakref import WeakKeyDictionary

from muster.controllers.jobs.tracked import Phase, Tracked
from muster.framework import POD_GROUP, Cluster, Pod

_GANG = "podgroup/"


class StartTimeout:
    def __init__(self, cluster: Cluster, mark: Callable[[str, float], None]) -> None:
        self._cluster = cluster
        self._mark = mark
        self._timeout = cluster.config.gangs.start_timeout_seconds
        # By job, and by the UID of each pod that has a node and is Pending: since when.
        self._since: WeakKeyDictionary[Tracked, dict[str, float]] = WeakKeyDictionary()

    def starting(self, tracked: Tracked) -> bool:
        """Whether it had pods that were yet to start when `overdue` was last asked."""
        return tracked in self._since

    def overdue(self, tracked: Tracked) -> str:
        """Why the job is to be suspended, if it is."""
        if self._timeout is None:
            return ""
        cluster, known = self._cluster, self._since.pop(tracked, {})
        placed = tracked.placed if tracked.phase is Phase.ADMITTED else ()
        pods = [pod for pod in map(cluster.pods.get, sorted(placed)) if pod and not pod.deleting]
        pending = [pod for pod in pods if pod.phase == "Pending"]
        if not pending:
            return ""
        now = cluster.now()
        since = self._since[tracked] = {pod.uid: known.get(pod.uid, pod.started or now) for pod in pending}
        running = Counter(tracked.set_of(pod) for pod in pods if pod.phase == "Running")
        for pod in pending:
            if pod.node and now >= since[pod.uid] + self._timeout:
                pod_set = tracked.set_of(pod)
                needed = not tracked.batch and pod_set is not None and running[pod_set] < pod_set.fewest
                if needed or self._holds_up_its_gang(pod):
                    text = f"pod {pod.name} did not start on node {pod.node}"
                    return f"{text} within {self._timeout:g} s (gangs.startTimeoutSeconds)"
        waits = (began + self._timeout - now for began in since.values())
        self._mark(tracked.uid, min((wait for wait in waits if wait > 0), default=self._timeout))
        return ""

    def _holds_up_its_gang(self, pod: Pod) -> bool:
        group = self._cluster.objects(POD_GROUP).get(self._cluster.group_of(pod.uid).removeprefix(_GANG))
        return bool(group and group.spec.scheduling_policy.gang and group.status.phase == "Bound")
