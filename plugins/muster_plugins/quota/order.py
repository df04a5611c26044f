"""Whose turn it is, among the heads of the tenants' lanes."""

from muster.framework import Cluster, Member, Rejection, Shape, Unit
from muster_plugins.quota.admission import Admission
from muster_plugins.quota.catalog import Catalog, Queue
from muster_plugins.quota.flavors import Flavors
from muster_plugins.quota.limits import Usage
from muster_plugins.quota.tree import Tenant

_NOMINAL = (0.0,)
_NO_QUEUE = (2.0,)
# A cohort's share ranks every lane below it, so it is brought up to date only in steps of this size.
_STEP = 0.01


class Order:
    def __init__(self, cluster: Cluster, catalog: Catalog, flavors: Flavors, admission: Admission) -> None:
        self._cluster = cluster
        self._catalog = catalog
        self._flavors = flavors
        self._admission = admission
        self._fair = cluster.config.quotas.fair_sharing
        self._seen: dict[Tenant, Usage] = {}

    def outdate(self) -> None:
        self._seen.clear()
        self._cluster.reorder()

    def of(self, unit: Unit) -> tuple[float, ...]:
        queue = self._catalog.forest.queues.get(unit.standing.lane)
        if queue is None or queue.problem:
            return _NO_QUEUE
        request = self._request(queue, unit)
        if request is None:
            return _NOMINAL
        ranks: list[float] = []
        for tenant in queue.path:
            if not self._fair and (tenant.parent is None or tenant.within_quota(request)):
                return 1, tenant.height
            if self._fair and tenant.parent:
                ranks.append(tenant.share_after(request, None if tenant is queue else self._usage(tenant)))
            request = tenant.passed_up(request)
        return 1, *reversed(ranks)

    def charged(self, lane: str, *, fell: bool) -> None:
        if fell:
            self._cluster.reorder(lane)
        queue = self._catalog.forest.queues.get(lane)
        for cohort in queue.path[1:-1] if queue else ():
            seen = self._seen.get(cohort)
            if not self._fair:
                outdated = fell
            else:
                outdated = seen is not None and any(
                    abs(amount - seen.get(pair, 0)) > _STEP * cohort.root.quota.get(pair, 0)
                    for pair, amount in cohort.usage.items()
                )
            if outdated:
                self._seen.pop(cohort, None)
                for tenant in cohort.below():
                    if isinstance(tenant, Queue):
                        self._cluster.reorder(tenant.name)

    def _usage(self, cohort: Tenant) -> Usage:
        if cohort not in self._seen:
            self._seen[cohort] = dict(cohort.usage)
        return self._seen[cohort]

    def _has_own_room(self, queue: Queue, shape: Shape) -> bool:
        """A short cut for the usual case: a lone pod whose first choice is within nominal quota."""
        if shape.spec.resource_claims:
            return False
        groups = self._flavors.menu(queue, shape).groups
        return len(groups) == 1 and queue.within_quota(groups[0][0].usage)

    def _is_charged(self, unit: Unit) -> bool:
        """Whether a hold has charged its queue already. While the unit is planned, that is set aside."""
        own = self._cluster.holds.get(unit.key)
        seat = own.placements[0] if own and own.placements else None
        return seat is not None and seat in self._cluster.placements(seat.node)

    def _request(self, queue: Queue, unit: Unit) -> Usage | None:
        """What the unit would be charged, or None if its queue's nominal quota has room for it."""
        if unit.need == 1 and not unit.group and self._has_own_room(queue, unit.pods[0].shape):
            return None
        members = [Member(pod) for pod in unit.pods[: unit.need]]
        sets = self._admission.pod_sets(queue, unit, members, len(members))
        if isinstance(sets, Rejection):
            return {}
        if self._is_charged(unit) and queue.within_quota(dict.fromkeys(queue.usage, 0)):
            return None
        request: Usage = {}
        nominal = True
        for menu, alike in sets:
            for choices in menu.groups:
                for choice in choices:
                    more = {p: request.get(p, 0) + len(alike) * amount for p, amount in choice.usage.items()}
                    if queue.within_quota(more):
                        break
                else:
                    nominal = False
                    more = {p: request.get(p, 0) + len(alike) * a for p, a in choices[0].usage.items()}
                request.update(more)
        return None if nominal else request
