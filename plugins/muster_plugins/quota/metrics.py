"""Metrics that are read off the tree and the meter when they are scraped."""

from collections.abc import Iterable

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from muster_plugins.quota.catalog import Queue
from muster_plugins.quota.report import Report, kind_of, pairs_of, weighted_share
from muster_plugins.quota.usage.meter import Meter


class QuotaMetrics(Collector):
    def __init__(self, report: Report, meter: Meter) -> None:
        self._meter = meter
        self._report = report

    def describe(self) -> Iterable[Metric]:
        return ()

    def collect(self) -> Iterable[Metric]:
        def gauge(name: str, text: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"muster_queue_{name}", text, labels=["kind", "name", *labels])

        by_pair = "flavor", "resource"
        nominal = gauge("nominal_quota", "The guarantee; for a cohort, all that it can lend.", *by_pair)
        usage = gauge("usage", "What running pods and held room are charged.", *by_pair)
        borrowed = gauge("borrowed", "Usage above the guarantee.", *by_pair)
        share = gauge("weighted_share", "The fair-sharing share, in thousandths.")
        active = gauge("active", "1 if it admits work.")
        pending = gauge("pending_workloads", "Pods, gangs and Jobs that wait in a ClusterQueue.")
        for tenant in self._report.tenants():
            labels = [kind_of(tenant), tenant.name]
            share.add_metric(labels, weighted_share(tenant))
            active.add_metric(labels, self._report.problem(tenant) is None)
            if isinstance(tenant, Queue):
                pending.add_metric(labels, sum(self._report.pending(tenant.name).values()))
            for pair in pairs_of(tenant, tenant.usage):
                unit = 1000 if pair[1] == "cpu" else 1
                nominal.add_metric([*labels, *pair], tenant.quota.get(pair, 0) / unit)
                usage.add_metric([*labels, *pair], tenant.usage.get(pair, 0) / unit)
                borrowed.add_metric([*labels, *pair], tenant.borrowed(pair) / unit)
        text = "What running pods were charged, times seconds. CPU is in cores."
        used = CounterMetricFamily("muster_usage_resource_seconds", text, labels=["queue", "resource"])
        for queue, totals in self._meter.since_start():
            for resource, seconds in totals.items():
                used.add_metric([queue, resource], seconds)
        return nominal, usage, borrowed, share, active, pending, used
