"""Whose turn it is, among the heads of the tenants' lanes."""

from muster.framework import Cluster, Member, Rejection, Shape, Share, Tier, Unit
from muster_plugins.quota.admission import Admission
from muster_plugins.quota.catalog import Catalog, Queue
from muster_plugins.quota.flavors import Flavors
from muster_plugins.quota.limits import Usage
from muster_plugins.quota.tree import Tenant

_NOMINAL = Share(Tier.NOMINAL)
_NO_QUEUE = Share(Tier.NO_QUEUE)


class Order:
    def __init__(self, cluster: Cluster, catalog: Catalog, flavors: Flavors, admission: Admission) -> None:
        self._cluster = cluster
        self._catalog = catalog
        self._flavors = flavors
        self._admission = admission
        self._fair = cluster.config.quotas.fair_sharing

    def of(self, unit: Unit) -> Share:
        queue = self._catalog.forest.queues.get(unit.standing.lane)
        if queue is None or queue.problem:
            return _NO_QUEUE
        request = self._request(queue, unit)
        return _NOMINAL if request is None else self._borrowing(queue, request)

    def share_of(self, queue: Queue, request: Usage) -> Share:
        return _NOMINAL if queue.within_quota(request) else self._borrowing(queue, request)

    def _borrowing(self, queue: Queue, request: Usage) -> Share:
        if not self._fair:
            return Share(
                Tier.BORROWING, (queue.path[min(queue.height_of(request), len(queue.path) - 1)].height,)
            )
        shares = []
        for tenant in queue.path[:-1]:
            shares.append(tenant.share_after(request) + tenant.past)
            request = tenant.passed_up(request)
        return Share(Tier.BORROWING, tuple(reversed(shares)), tuple(map(_name, queue.path[-2:0:-1])))

    def refunded(self, lane: str) -> None:
        self._cluster.reorder(lane)
        queue = self._catalog.forest.queues.get(lane)
        for cohort in queue.path[1:-1] if queue else ():
            # Under the classic rules any queue below may now borrow from nearer by.
            queues = (tenant.name for tenant in cohort.below() if isinstance(tenant, Queue))
            for name in [_name(cohort)] if self._fair else queues:
                self._cluster.reorder(name)

    def _has_own_room(self, queue: Queue, shape: Shape) -> bool:
        """A short cut for the usual case: a lone pod whose first choice is within nominal quota."""
        if shape.spec.resource_claims:
            return False
        groups = self._flavors.options(queue, shape).groups
        return len(groups) == 1 and queue.within_quota(groups[0][0].usage)

    def _is_charged(self, unit: Unit) -> bool:
        """Whether a hold has charged its queue already. While the unit is planned, that is set aside."""
        own = self._cluster.holds.get(unit.key)
        first = own.placements[0] if own and own.placements else None
        return first is not None and first in self._cluster.placements(first.node)

    def _request(self, queue: Queue, unit: Unit) -> Usage | None:
        """What the unit would be charged, or None if its queue's nominal quota has room for it."""
        if unit.need == 1 and not unit.group and self._has_own_room(queue, unit.pods[0].shape):
            return None
        members = [Member(pod) for pod in unit.pods[: unit.need]]
        sets = self._admission.pod_sets(queue, unit, members, len(members))
        if isinstance(sets, Rejection):
            return {}
        if self._is_charged(unit):
            nothing: Usage = dict.fromkeys(queue.usage, 0)
            return None if queue.within_quota(nothing) else nothing
        request: Usage = {}
        nominal = True
        for offered, alike in sets:
            for choices in offered.groups:
                for choice in choices:
                    more = {p: request.get(p, 0) + n for p, n in choice.request(len(alike)).items()}
                    if queue.within_quota(more):
                        break
                else:
                    nominal = False
                    more = {p: request.get(p, 0) + n for p, n in choices[0].request(len(alike)).items()}
                request.update(more)
        return None if nominal else request


def _name(cohort: Tenant) -> str:
    return f"cohort/{cohort.name}"
