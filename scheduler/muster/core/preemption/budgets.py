"""PodDisruptionBudgets as the Eviction API will judge them, with the evictions that they do not show yet."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from muster.core.runtime.timers import Timers
from muster.model.objects import Fields, Kind, Object
from muster.model.pod import Pod
from muster.model.selectors import LabelSelector, Selector

# If a budget's status has not shown an eviction by then, the API server is left to be the judge.
_UNSHOWN_SECONDS = 60


class _Spec(Fields, frozen=True):
    selector: LabelSelector | None = None
    unhealthy_pod_eviction_policy: str = ""


class _Status(Fields, frozen=True):
    observed_generation: int = 0
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    disrupted_pods: dict[str, Any] | None = None


class Budget(Object, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()

    @property
    def lets_unready_go(self) -> bool:
        status = self.status
        always = self.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
        return always or status.current_healthy >= status.desired_healthy > 0


BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", Budget)


class Allowance(NamedTuple):
    """What a budget allowed when it stood in a unit's way."""

    key: str
    generation: int
    left: int
    lets_unready_go: bool


class Budgets:
    def __init__(self, pods: Mapping[str, Pod], timers: Timers, reopened: Callable[[Budget], None]) -> None:
        self._pods = pods
        self._timers = timers
        self._reopened = reopened
        self._by_key: dict[str, Budget] = {}
        self._selectors: dict[str, dict[str, Selector]] = {}
        self._unshown: dict[str, dict[str, Pod]] = {}

    def changed(self, old: Budget | None, new: Budget | None) -> None:
        if old is not None and old.metadata.key in self._by_key:
            del self._by_key[old.metadata.key]
            selectors = self._selectors[old.metadata.namespace]
            del selectors[old.metadata.key]
            if not selectors:
                del self._selectors[old.metadata.namespace]
        if new is not None and new.spec.selector is not None:
            key = new.metadata.key
            self._by_key[key] = new
            self._selectors.setdefault(new.metadata.namespace, {})[key] = new.spec.selector.compile()
            for pod in list(self._unshown.get(key, {}).values()):
                now = self._pods.get(pod.uid)
                if pod.name in (new.status.disrupted_pods or ()) or now is None or now.deleting:
                    self._forget(key, pod)

    def charged_for(self, pod: Pod) -> list[Budget]:
        """The budgets that evicting this pod would draw on. The API server refuses if there are several."""
        selectors = self._selectors.get(pod.namespace)
        if not selectors or pod.deleting or pod.finished or pod.phase == "Pending":
            return []
        budgets = [
            self._by_key[key] for key, selector in selectors.items() if selector.matches(pod.shape.labels)
        ]
        return [] if len(budgets) == 1 and not pod.ready and budgets[0].lets_unready_go else budgets

    def allowance(self, budget: Budget) -> Allowance:
        metadata, status = budget.metadata, budget.status
        allowed = status.disruptions_allowed if status.observed_generation >= metadata.generation else 0
        left = max(allowed - len(self._unshown.get(metadata.key, ())), 0)
        return Allowance(metadata.key, metadata.generation, left, budget.lets_unready_go)

    def eased(self, before: Allowance) -> bool:
        budget = self._by_key.get(before.key)
        if budget is None:
            return True
        now = self.allowance(budget)
        return (
            now.generation != before.generation
            or now.left > before.left
            or now.lets_unready_go > before.lets_unready_go
        )

    def covers(self, key: str, pod: Pod) -> bool:
        selector = self._selectors.get(pod.namespace, {}).get(key)
        return selector is not None and selector.matches(pod.shape.labels)

    def spend(self, pod: Pod) -> None:
        for budget in self.charged_for(pod):
            self._unshown.setdefault(budget.metadata.key, {})[pod.uid] = pod
            self._timers.at(self._timers.now() + _UNSHOWN_SECONDS, lambda: self.give_back(pod))

    def give_back(self, pod: Pod) -> None:
        for key in [key for key, pods in self._unshown.items() if pods.get(pod.uid) is pod]:
            self._forget(key, pod)
            if key in self._by_key:
                self._reopened(self._by_key[key])

    def _forget(self, key: str, pod: Pod) -> None:
        del self._unshown[key][pod.uid]
        if not self._unshown[key]:
            del self._unshown[key]
