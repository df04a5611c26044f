"""The quota objects as a tree, and which queue a unit may enter."""

from collections.abc import Mapping
from typing import NamedTuple

from muster.framework import NAMESPACE, Cluster, Object, Selector, object_key
from muster_plugins.quota.ledger import QuotaLedger
from muster_plugins.quota.limits import NO_LIMITS, InvalidSpec, Limits, read_limits
from muster_plugins.quota.objects import (
    DRAIN,
    NOT_LIMITED,
    ClusterQueue,
    ClusterQueueSpec,
    Cohort,
    CohortSpec,
    Kinds,
)
from muster_plugins.quota.tree import Tenant

MAX_DEPTH = 32
DEFAULT_QUEUE = "default"
STOPPED = "Stopped"
NOT_FOUND = "QueueNotFound"
CLOSED = "NamespaceNotAllowed"


class Problem(NamedTuple):
    """Why nothing is admitted."""

    reason: str
    message: str


class Queue(Tenant):
    """A ClusterQueue."""

    def __init__(self, name: str, spec: ClusterQueueSpec, limits: Limits) -> None:
        super().__init__(name, limits)
        self.spec = spec
        self.problem: Problem | None = None
        self.selector = None if spec.namespace_selector is None else spec.namespace_selector.compile()
        self.strict = spec.queueing_strategy == "StrictFIFO"
        self.limited = spec.limits != NOT_LIMITED


class Forest(NamedTuple):
    queues: dict[str, Queue]
    cohorts: dict[str, Tenant]
    # By cohort name. It halts every queue below.
    problems: dict[str, Problem]


class Catalog:
    def __init__(self, cluster: Cluster, kinds: Kinds, ledger: QuotaLedger, owned: Selector) -> None:
        self._cluster = cluster
        self._ledger = ledger
        self._owned = owned
        self.kinds = kinds
        self.flavors = cluster.objects(kinds.flavor)
        self.cluster_queues = cluster.objects(kinds.cluster_queue)
        self.cohorts = cluster.objects(kinds.cohort)
        self.local_queues = cluster.objects(kinds.local_queue)
        self.priority_classes = cluster.objects(kinds.priority_class)
        self._namespaces = cluster.objects(NAMESPACE)
        self._forest: Forest | None = None
        # `Tenant.past` by `past_key`, which outlasts a tree.
        self.borrowed: dict[str, float] = {}
        # Kept from one build to the next, as a change to one object is the usual case.
        self._read: dict[tuple[type, str], tuple[object, Limits | Problem]] = {}

    def outdate(self) -> None:
        self._forest = None
        self._ledger.follow({})

    def restore_borrowed(self, borrowed: Mapping[str, float]) -> None:
        if borrowed != self.borrowed:
            self.borrowed = dict(borrowed)
            self.outdate()

    @property
    def forest(self) -> Forest:
        if self._forest is None:
            self._forest = self._build()
            self._ledger.follow(self._forest.queues)
        return self._forest

    def owns(self, tenant: Object) -> bool:
        return self._owned.matches(tenant.metadata.labels)

    def route(self, namespace: str, name: str) -> Queue | Problem:
        """Where a LocalQueue leads, whether or not that is active."""
        local = self.local_queues.get(object_key(namespace, name))
        if local is None:
            message = f"LocalQueue {name} does not exist in namespace {namespace}"
            if not self._cluster.serves(self.kinds.local_queue):
                message += f" (the cluster does not serve {self.kinds.local_queue})"
            return Problem(NOT_FOUND, message)
        target = local.spec.cluster_queue
        queue = self.forest.queues.get(target)
        if queue is None:
            fault = "is outside this scheduler's queueSelector" if target in self.cluster_queues else ""
            return Problem(
                NOT_FOUND, f"ClusterQueue {target} of LocalQueue {name} {fault or 'does not exist'}"
            )
        if queue.selector is None:
            return Problem(
                CLOSED, f"ClusterQueue {target} has no namespaceSelector, so it admits no namespace"
            )
        if queue.selector.requirements and not queue.selector.matches(self._labels(namespace)):
            return Problem(
                CLOSED, f"namespace {namespace} does not match the namespaceSelector of ClusterQueue {target}"
            )
        return queue

    def stop(self, queue: Queue, namespace: str, name: str) -> Problem | None:
        """Why a LocalQueue that leads to this queue admits nothing."""
        policy = self.local_queues[object_key(namespace, name)].spec.stop_policy
        if queue.problem is None and policy not in ("None", ""):
            return Problem(STOPPED, f"LocalQueue {name} is stopped (stopPolicy {policy})")
        return queue.problem

    def drains(self, cluster_queue: str, namespace: str, local_queue: str) -> bool:
        queues = (
            self.cluster_queues.get(cluster_queue),
            self.local_queues.get(object_key(namespace, local_queue)),
        )
        return any(queue and queue.spec.stop_policy == DRAIN for queue in queues)

    def _labels(self, namespace: str) -> Mapping[str, str]:
        found = self._namespaces.get(namespace)
        return {"kubernetes.io/metadata.name": namespace, **(found.metadata.labels if found else {})}

    def _build(self) -> Forest:
        earlier, self._read = self._read, {}

        def limits_of(tenant: ClusterQueue | Cohort) -> Limits | Problem:
            key = type(tenant), tenant.metadata.name
            spec, limits = earlier.get(key, (None, NO_LIMITS))
            if spec != tenant.spec:
                limits = _limits_or_problem(tenant)
            self._read[key] = tenant.spec, limits
            return limits

        forest = Forest({}, {}, {})
        parents: dict[str, str] = {}
        # What is invalid stays out of its parent, so that it cannot harm its neighbours.
        for name, cohort in self.cohorts.items():
            if self.owns(cohort):
                limits = limits_of(cohort)
                if isinstance(limits, Problem):
                    forest.problems[name], limits = limits, NO_LIMITS
                elif cohort.spec.parent_name:
                    parents[name] = cohort.spec.parent_name
                forest.cohorts[name] = Tenant(name, limits)
        _cut_unsound_links(parents, forest.problems)
        for name, parent in parents.items():
            _cohort(forest, parent).adopt(forest.cohorts[name])
        for name, source in self.cluster_queues.items():
            if self.owns(source):
                limits = limits_of(source)
                if isinstance(limits, Problem):
                    forest.queues[name] = Queue(name, source.spec, NO_LIMITS)
                    forest.queues[name].problem = limits
                else:
                    forest.queues[name] = Queue(name, source.spec, limits)
                    if source.spec.cohort_name:
                        _cohort(forest, source.spec.cohort_name).adopt(forest.queues[name])
        for tenant in (*forest.cohorts.values(), *forest.queues.values()):
            if tenant.parent is None:
                tenant.settle()
            elif tenant.parent.limits.by_past_usage:
                tenant.past = self.borrowed.get(past_key(tenant), 0)
        for queue in forest.queues.values():
            inherited = forest.problems.get(queue.root.name) if queue.parent else None
            queue.problem = queue.problem or inherited or self._own_problem(queue)
        return forest

    def _own_problem(self, queue: Queue) -> Problem | None:
        spec, title = queue.spec, f"ClusterQueue {queue.name}"
        if self.cluster_queues[queue.name].metadata.deleting:
            return Problem("Terminating", f"{title} is being deleted")
        names = [flavor.name for group in spec.resource_groups for flavor in group.flavors]
        if missing := [name for name in names if name not in self.flavors]:
            return Problem("FlavorNotFound", f"{title} names a missing ResourceFlavor: {', '.join(missing)}")
        if spec.admission_checks_strategy.admission_checks:
            return Problem("Unsupported", f"{title} requires admission checks, which muster does not run")
        if spec.stop_policy not in ("None", ""):
            return Problem(STOPPED, f"{title} is stopped (stopPolicy {spec.stop_policy})")
        return None


def past_key(tenant: Tenant) -> str:
    return f"{'ClusterQueue' if isinstance(tenant, Queue) else 'Cohort'}/{tenant.name}"


def _limits_or_problem(tenant: ClusterQueue | Cohort) -> Limits | Problem:
    try:
        return read_limits(tenant.spec)
    except InvalidSpec as error:
        kind = "Cohort" if isinstance(tenant.spec, CohortSpec) else "ClusterQueue"
        return Problem("InvalidSpec", f"{kind} {tenant.metadata.name} is invalid: {error}")


def _cohort(forest: Forest, name: str) -> Tenant:
    """A cohort needs no object."""
    if name not in forest.cohorts:
        forest.cohorts[name] = Tenant(name)
    return forest.cohorts[name]


def _cut_unsound_links(parents: dict[str, str], problems: dict[str, Problem]) -> None:
    unsound: dict[str, Problem] = {}
    for name in parents:
        chain = [name]
        while chain[-1] in parents and name not in unsound:
            parent = parents[chain[-1]]
            if parent in chain:
                cycle = chain[chain.index(parent) :]
                first = cycle.index(min(cycle))
                shown = " -> ".join([*cycle[first:], *cycle[: first + 1]])
                unsound[name] = Problem("CohortCycle", f"the cohorts form a cycle: {shown}")
            elif len(chain) >= MAX_DEPTH:
                unsound[name] = Problem("InvalidSpec", f"Cohort {name} is more than {MAX_DEPTH} levels deep")
            chain.append(parent)
    for name in unsound:
        del parents[name]
    problems.update(unsound)
