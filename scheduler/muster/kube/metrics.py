"""Metrics of the live shell. They are read at scrape time from plain counters, so a call pays nothing."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from muster.kube.client import Client
from muster.kube.pump import Pump
from muster.kube.watch import Watches

_WATCH_COUNTERS = {
    "events": "Changes received from watches.",
    "lists": "Lists begun, the first one included.",
    "breaks": "Watches that ended in any way but their routine timeout.",
}


@dataclass(eq=False)
class ShellMetrics(Collector):
    clients: Sequence[Client]
    watches: Watches
    pump: Pump
    leading: Callable[[], bool]

    def collect(self) -> Iterator[Metric]:
        requests = CounterMetricFamily(
            "muster_api_requests_total",
            "Requests to the API server, retries included. Code 0 means that no answer came.",
            labels=["method", "code"],
        )
        replies: Counter[tuple[str, int]] = sum((client.replies for client in self.clients), Counter())
        for (method, code), count in sorted(replies.items()):
            requests.add_metric([method, str(code)], count)
        yield requests
        yield GaugeMetricFamily("muster_api_calls_in_flight", "Calls being sent.", self.pump.in_flight)
        yield GaugeMetricFamily(
            "muster_leader", "1 if this replica is the one that schedules.", self.leading()
        )

        served = [watcher for watcher in self.watches.watchers if not watcher.unserved]
        current = GaugeMetricFamily(
            "muster_watch_current", "1 if the view of a kind is current.", labels=["kind"]
        )
        for watcher in served:
            current.add_metric([str(watcher.kind)], watcher.current)
        yield current
        for name, meaning in _WATCH_COUNTERS.items():
            counter = CounterMetricFamily(f"muster_watch_{name}_total", meaning, labels=["kind"])
            for watcher in served:
                counter.add_metric([str(watcher.kind)], watcher.counts[name])
            yield counter
