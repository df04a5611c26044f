"""What gangs add to /metrics."""

from collections import Counter as Tally
from collections.abc import Iterator, Mapping
from typing import get_args

from prometheus_client import Counter, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from muster.framework import SLICE_FULL, Cluster, Phase
from muster_plugins.gang.group import Group

FAILURES = (
    "RolledBack",
    "MemberFailed",
    "MemberVanished",
    "NodeLost",
    "RecoveryTimedOut",
    "DeadlineExceeded",
    "ScheduleTimeout",
    "StartTimeout",
    "Preempted",
    "Moved",
    SLICE_FULL,
    "Suspended",
    "MemberLost",
)


class GangMetrics(Collector):
    def __init__(self, cluster: Cluster, groups: Mapping[str, Group]) -> None:
        self._groups = groups
        # By group, the number of its pods that are kept out of the queue for each reason.
        self.held_back: dict[str, dict[str, int]] = {}
        registry = cluster.metrics
        self.wait = Histogram(
            "muster_gang_wait_seconds",
            "Time from a group's creation, or its last restart, until it is bound.",
            buckets=[0.25 * 4**power for power in range(11)],
            registry=registry,
        )
        self.commits = Counter(
            "muster_gang_commits_total", "Commits of gangs, by outcome.", ["outcome"], registry=registry
        )
        self.failures = Counter(
            "muster_gang_failures_total", "Setbacks of groups, by reason.", ["reason"], registry=registry
        )
        for outcome in ("bound", "abandoned", "rolled_back"):
            self.commits.labels(outcome)
        for reason in FAILURES:
            self.failures.labels(reason)
        registry.register(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        statuses = [group.status for group in self._groups.values() if group.ours]
        phases = Tally(status.phase or "PendingGroup" for status in statuses)
        groups = GaugeMetricFamily("muster_gang_groups", "Pod groups, by phase.", labels=["phase"])
        for phase in filter(None, get_args(Phase)):
            groups.add_metric([phase], phases[phase])
        yield groups
        waiting = [s for s in statuses if s.phase == "WaitingCapacity" and not s.start_time]
        yield GaugeMetricFamily(
            "muster_gang_feasible_members",
            "Members that fitted at the last try, over the groups that wait for capacity.",
            sum(status.feasible or 0 for status in waiting),
        )
        yield GaugeMetricFamily(
            "muster_gang_required_members",
            "The sum of minCount over the groups that wait for capacity.",
            sum(status.min_count for status in waiting),
        )
        reasons: Tally[str] = Tally()
        for counts in self.held_back.values():
            reasons.update(counts)
        pods = GaugeMetricFamily(
            "muster_gang_waiting_pods", "Pods that their group keeps out of the queue.", labels=["reason"]
        )
        for reason, count in reasons.items():
            pods.add_metric([reason], count)
        yield pods
