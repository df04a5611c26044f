"""A stand-in for the controller that keeps the status of PodDisruptionBudgets."""

import math

from muster.offline import values
from muster.offline.server import MemoryServer
from muster.offline.store import Change
from muster.offline.values import BUDGET, POD, Json, dig


class Budgets:
    """A budget with neither `minAvailable` nor `maxUnavailable` keeps the status that it was given."""

    def __init__(self, server: MemoryServer) -> None:
        self._store = server.store
        self._stale: set[str] = set()

    def observe(self, change: Change) -> None:
        if change.kind in (POD, BUDGET, *values.POD_OWNERS):
            self._stale.add(change.last["metadata"]["namespace"])

    def reconcile(self) -> None:
        stale, self._stale = self._stale, set()
        budgets = [b for b in self._store.objects[BUDGET].values() if b["metadata"]["namespace"] in stale]
        if budgets:
            pods: dict[str, list[Json]] = {namespace: [] for namespace in stale}
            for pod in self._store.objects[POD].values():
                pods.get(pod["metadata"]["namespace"], []).append(pod)
            for budget in budgets:
                self._update(budget, pods[budget["metadata"]["namespace"]])

    def _update(self, budget: Json, neighbours: list[Json]) -> None:
        spec = budget.get("spec", {})
        limit = spec.get("maxUnavailable", spec.get("minAvailable"))
        if limit is None:
            return
        pods = [pod for pod in neighbours if values.selects(spec.get("selector"), pod)]
        by_count = isinstance(limit, int) and "maxUnavailable" not in spec
        expected = len(pods) if by_count else self._scale(pods, dig(budget, "status", "expectedPods") or 0)
        number = limit if isinstance(limit, int) else math.ceil(int(limit.rstrip("%")) * expected / 100)
        desired = max(0, expected - number) if "maxUnavailable" in spec else number
        healthy = sum(values.is_active(pod) and values.is_true(pod, "Ready") for pod in pods)
        status = {
            "observedGeneration": budget["metadata"].get("generation", 1),
            "expectedPods": expected,
            "desiredHealthy": desired,
            "currentHealthy": healthy,
            "disruptionsAllowed": max(0, healthy - desired) if expected else 0,
        }
        self._store.save({**budget, "status": status})

    def _scale(self, pods: list[Json], before: int) -> int:
        uids = {values.controller_of(pod).get("uid", "") for pod in pods}
        sizes = [dig(self._store.by_uid.get(uid), "spec", "replicas") for uid in uids]
        # Without the owners, a pod that is gone must still count as missing.
        return max(before, len(pods)) if None in sizes else sum(sizes)
