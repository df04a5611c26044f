"""Order by past usage: between LocalQueues, then users; and between the borrowers of a cohort."""

import math
from dataclasses import dataclass

from muster.framework import Cluster, object_key
from muster_plugins.quota.catalog import Catalog, past_key
from muster_plugins.quota.limits import local_weight
from muster_plugins.quota.usage.meter import Meter, in_cores
from muster_plugins.quota.usage.records import Payer

# Work counts from its admission as if it had run this long already, so a burst cannot outrun the account.
_HEAD_START_SECONDS = 300
# A borrower of weight 0 has a share without bound, which must not outlast that weight.
_LARGEST_SHARE = 1e6


class FairShare:
    def __init__(self, cluster: Cluster, catalog: Catalog, meter: Meter) -> None:
        self._catalog = catalog
        self._meter = meter
        self._head_start = min(_HEAD_START_SECONDS, cluster.config.quotas.usage_half_life_seconds)

    def outdate(self) -> None:
        for tally in self._meter.tallies.values():
            tally.score = None

    def score(self, payer: Payer) -> float:
        """For how many seconds it has had all that its ClusterQueue can have of some resource."""
        tally = self._meter.tallies.get(payer)
        if tally is None:
            return 0 if payer.user or self._weight(payer) else math.inf
        if tally.score is None:
            queue, granted = self._catalog.forest.queues.get(payer.cluster_queue), in_cores(tally.granted)
            largest = 0.0
            for name in tally.recent.keys() | granted.keys():
                if queue and (whole := in_cores({name: queue.reachable(name)})[name]):
                    used = tally.recent.get(name, 0) + granted.get(name, 0) * self._head_start
                    largest = max(largest, used / whole)
            weight = 1 if payer.user else self._weight(payer)
            tally.score = largest / weight if weight else math.inf
        return tally.score

    def count_borrowing(self, seconds: float) -> None:
        """Shares are sampled, since they change with every quota and every pod of the tree."""
        catalog, meter = self._catalog, self._meter
        if not (catalog.borrowed or catalog.cohorts):
            return
        left, borrowed = meter.left_after(seconds), {}
        counts_for = meter.faded(min(seconds, meter.interval)) / self._head_start
        for cohort in catalog.forest.cohorts.values():
            for tenant in cohort.children if cohort.limits.by_past_usage else ():
                tenant.past = tenant.past * left + min(tenant.share(), _LARGEST_SHARE) * counts_for
                if rounded := round(tenant.past, 3):
                    borrowed[past_key(tenant)] = rounded
        catalog.borrowed = borrowed

    def _weight(self, payer: Payer) -> float:
        local = self._catalog.local_queues.get(object_key(payer.namespace, payer.local_queue))
        weight = local_weight(local.spec) if local else None
        return 1 if weight is None else weight


@dataclass(frozen=True, slots=True)
class PastUsage:
    """`QueueInfo.past_usage`."""

    fair_share: FairShare
    local_queue: Payer
    user: Payer
    # Where a higher priority would only evict whatever had passed it.
    priority_first: bool

    def __call__(self, priority: int, /) -> tuple[float, ...]:
        score = self.fair_share.score
        return -priority if self.priority_first else 0, score(self.local_queue), score(self.user)
