"""The state of queues and cohorts, for statuses, metrics and `muster queues`."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from muster.framework import Cluster, Placement, format_amount
from muster_plugins.quota.catalog import Catalog, Problem, Queue
from muster_plugins.quota.ledger import Account, QuotaLedger
from muster_plugins.quota.limits import Pair, Usage
from muster_plugins.quota.tree import WEIGHTLESS, Tenant

Json = dict[str, Any]

_LARGEST_SHARE = 2**63 - 1


class Report:
    def __init__(self, catalog: Catalog, ledger: QuotaLedger, cluster: Cluster) -> None:
        self._catalog = catalog
        self._ledger = ledger
        self._cluster = cluster

    def tenants(self) -> Iterator[Tenant]:
        forest = self._catalog.forest
        yield from forest.cohorts.values()
        yield from forest.queues.values()

    def local_queues(self, namespace: str | None = None) -> dict[str, list[str]]:
        """Their keys, by ClusterQueue."""
        found: dict[str, list[str]] = {}
        for key, local in sorted(self._catalog.local_queues.items()):
            if namespace in (None, local.metadata.namespace):
                found.setdefault(local.spec.cluster_queue, []).append(key)
        return found

    def problem(self, tenant: Tenant) -> Problem | None:
        if isinstance(tenant, Queue):
            return tenant.problem
        return self._catalog.forest.problems.get(tenant.root.name)

    def account(self, queue: str) -> Account:
        return self._ledger.accounts.get(queue) or Account()

    def local_accounts(self, queue: str) -> dict[str, Account]:
        return self._ledger.by_local_queue(queue)

    def pending(self, queue: str) -> Mapping[str, int]:
        """By the key of the LocalQueue."""
        return self._cluster.line.counts(queue)

    def workloads(self, placements: Iterable[Placement]) -> tuple[int, int]:
        """How many groups and lone pods run or have room held, and how many run."""
        reserving, running = set(), set()
        for placement in placements:
            uid = placement.pod.uid
            key = self._cluster.group_of(uid) or placement.held_for or uid
            reserving.add(key)
            if not placement.held_for:
                running.add(key)
        return len(reserving), len(running)

    def tree(self, namespace: str | None = None) -> list[Json]:
        """The roots, with all below them. With a namespace, only what leads to its LocalQueues."""
        local_queues = self.local_queues(namespace)
        queues = [self._catalog.forest.queues.get(name) for name in local_queues]
        shown = {tenant for queue in queues if queue for tenant in queue.path}

        def described(tenants: Iterable[Tenant]) -> list[Json]:
            chosen = sorted((t for t in tenants if namespace is None or t in shown), key=lambda t: t.name)
            return [
                self._describe(tenant)
                | ({"localQueues": local_queues.get(tenant.name, [])} if isinstance(tenant, Queue) else {})
                | {"children": described(tenant.children)}
                for tenant in chosen
            ]

        return described(tenant for tenant in self.tenants() if tenant.parent is None)

    def figures(self, tenant: Tenant) -> dict[Pair, dict[str, float]]:
        """Only what runs is used or borrowed. Held room may never be taken up, so it is shown apart."""
        below = list(tenant.below())
        accounts = [self.account(each.name) for each in below if isinstance(each, Queue)]
        running = self._running(tenant) if tenant.parent else {}
        return {
            pair: {
                "nominal": sum(each.limits.nominal.get(pair, 0) for each in below),
                "used": sum(account.running.get(pair, 0) for account in accounts),
                "held": sum(account.held.get(pair, 0) for account in accounts),
                "borrowed": max(0, running.get(pair, 0) - tenant.quota.get(pair, 0)),
                "available": max(0, tenant.available(pair)) if pair in tenant.quota else 0,
            }
            for pair in pairs_of(tenant, tenant.usage)
        }

    def _running(self, tenant: Tenant) -> Usage:
        """Its `usage`, without held room."""
        if isinstance(tenant, Queue):
            return self.account(tenant.name).running
        total: Usage = {}
        for child in tenant.children:
            for pair, amount in self._running(child).items():
                total[pair] = total.get(pair, 0) + max(0, amount - child.kept.get(pair, 0))
        return total

    def _describe(self, tenant: Tenant) -> Json:
        queues = [below for below in tenant.below() if isinstance(below, Queue)]
        accounts = [self.account(queue.name) for queue in queues]
        problem = self.problem(tenant)
        resources = [
            {"flavor": flavor, "resource": resource}
            | {key: format_amount(resource, amount) for key, amount in amounts.items()}
            for (flavor, resource), amounts in self.figures(tenant).items()
        ]
        return {
            "kind": kind_of(tenant),
            "name": tenant.name,
            "active": problem is None,
            "message": problem.message if problem else "",
            "weight": tenant.limits.weight,
            "share": weighted_share(tenant),
            "running": sum(self.workloads(account.placements)[1] for account in accounts),
            "waiting": sum(sum(self.pending(queue.name).values()) for queue in queues),
            "resources": resources,
        }


def kind_of(tenant: Tenant) -> str:
    return "ClusterQueue" if isinstance(tenant, Queue) else "Cohort"


def pairs_of(tenant: Tenant, usage: Usage) -> list[Pair]:
    """Those that it has quota for, and any that it is still charged for."""
    return list(tenant.quota | {pair: amount for pair, amount in usage.items() if amount})


def weighted_share(tenant: Tenant) -> int:
    share = tenant.share()
    return _LARGEST_SHARE if share >= WEIGHTLESS else min(math.ceil(share), _LARGEST_SHARE)
