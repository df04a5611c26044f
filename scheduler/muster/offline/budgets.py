"""A stand-in for the controller that keeps the status of PodDisruptionBudgets."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from muster.offline import values
from muster.offline.server import MemoryServer
from muster.offline.store import Change
from muster.offline.values import BUDGET, POD, Json, dig

_Label = tuple[str, str]


class _Covered:
    """One budget's pods, kept up as they change, since a recount on every change is quadratic."""

    def __init__(self, budget: Json) -> None:
        self.key = values.key_of(budget)
        self.selector: Json | None = dig(budget, "spec", "selector")
        self.healthy: set[str] = set()
        self.owner_of: dict[str, str] = {}
        self.owners: Counter[str] = Counter()

    def add(self, pod: Json) -> None:
        self.discard(pod)
        uid = pod["metadata"]["uid"]
        owner = self.owner_of[uid] = values.controller_of(pod).get("uid", "")
        self.owners[owner] += 1
        if values.is_active(pod) and values.is_true(pod, "Ready"):
            self.healthy.add(uid)

    def discard(self, pod: Json) -> None:
        uid = pod["metadata"]["uid"]
        self.healthy.discard(uid)
        if (owner := self.owner_of.pop(uid, None)) is not None:
            self.owners[owner] -= 1
            if not self.owners[owner]:
                del self.owners[owner]


class Budgets:
    """A budget with neither `minAvailable` nor `maxUnavailable` keeps the status that it was given."""

    def __init__(self, server: MemoryServer) -> None:
        self._store = server.store
        self._covered: dict[str, _Covered] = {}
        # By namespace, and then by one label that the selector requires, or None.
        self._index: dict[str, defaultdict[_Label | None, list[_Covered]]] = {}
        self._stale: set[str] = set()
        # Namespaces in which a budget's spec has changed, and those in which an owner's scale has.
        self._respecified: set[str] = set()
        self._rescaled: set[str] = set()

    def observe(self, change: Change) -> None:
        kind, old, new = change
        if kind == POD:
            for covered in self._covering(old):
                covered.discard(change.last)
                self._stale.add(covered.key)
            for covered in self._covering(new):
                covered.add(change.last)
                self._stale.add(covered.key)
        elif kind == BUDGET:
            self._stale.add(values.key_of(change.last))
            if not (old and new) or old.get("spec") != new.get("spec"):
                self._respecified.add(change.last["metadata"]["namespace"])
                self._covered.pop(values.key_of(change.last), None)
        elif kind in values.POD_OWNERS and dig(old, "spec", "replicas") != dig(new, "spec", "replicas"):
            self._rescaled.add(change.last["metadata"]["namespace"])

    def reconcile(self) -> None:
        if self._respecified:
            self._recount()
        for namespace in self._rescaled:
            self._stale.update(self._store.in_namespace(BUDGET, namespace))
        self._rescaled.clear()
        stale, self._stale = self._stale, set()
        for key in sorted(stale):
            if (budget := self._store.find(BUDGET, key)) and key in self._covered:
                self._update(budget, self._covered[key])

    def _covering(self, pod: Json | None) -> Iterator[_Covered]:
        if pod and (index := self._index.get(pod["metadata"]["namespace"])):
            for label in (None, *pod["metadata"].get("labels", {}).items()):
                yield from (each for each in index.get(label, ()) if values.selects(each.selector, pod))

    def _recount(self) -> None:
        namespaces, self._respecified = self._respecified, set()
        for namespace in namespaces:
            index = self._index[namespace] = defaultdict(list)
            for key, budget in self._store.in_namespace(BUDGET, namespace).items():
                covered = self._covered[key] = _Covered(budget)
                required = dig(covered.selector, "matchLabels") or {}
                # The label that the fewest share so far: many budgets may require `team`, and one each `app`.
                label = min(required.items(), key=lambda label: len(index[label]), default=None)
                index[label].append(covered)
            for pod in self._store.in_namespace(POD, namespace).values():
                for covered in self._covering(pod):
                    covered.add(pod)

    def _update(self, budget: Json, covered: _Covered) -> None:
        spec = budget.get("spec", {})
        limit = spec.get("maxUnavailable", spec.get("minAvailable"))
        if limit is None:
            return
        by_count = isinstance(limit, int) and "maxUnavailable" not in spec
        before = dig(budget, "status", "expectedPods") or 0
        expected = len(covered.owner_of) if by_count else self._scale(covered, before)
        number = limit if isinstance(limit, int) else math.ceil(int(limit.rstrip("%")) * expected / 100)
        desired = max(0, expected - number) if "maxUnavailable" in spec else number
        healthy = len(covered.healthy)
        status = {
            "observedGeneration": budget["metadata"].get("generation", 1),
            "expectedPods": expected,
            "desiredHealthy": desired,
            "currentHealthy": healthy,
            "disruptionsAllowed": max(0, healthy - desired) if expected else 0,
        }
        self._store.save({**budget, "status": status})

    def _scale(self, covered: _Covered, before: int) -> int:
        sizes = [dig(self._store.by_uid.get(uid), "spec", "replicas") for uid in covered.owners]
        # Without the owners, a pod that is gone must still count as missing.
        return max(before, len(covered.owner_of)) if None in sizes else sum(sizes)
