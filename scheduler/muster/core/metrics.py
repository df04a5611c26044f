"""The core's metrics. Names follow kube-scheduler's where the meaning is the same."""

from collections.abc import Callable, Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

Readings = Callable[[], Mapping[tuple[str, ...], float]]


def _buckets(first: float, factor: float, count: int) -> list[float]:
    return [first * factor**index for index in range(count)]


class _ReadOnScrape(Collector):
    def __init__(self, name: str, help_text: str, labels: list[str], read: Readings) -> None:
        self._family: Callable[[], GaugeMetricFamily] = lambda: GaugeMetricFamily(
            name, help_text, labels=labels
        )
        self._read = read

    def describe(self) -> Iterator[GaugeMetricFamily]:
        yield self._family()

    def collect(self) -> Iterator[GaugeMetricFamily]:
        family = self._family()
        for labels, value in self._read().items():
            family.add_metric(labels, value)
        yield family


class Metrics:
    def __init__(self, profiles: tuple[str, ...]) -> None:
        registry = self.registry = CollectorRegistry()
        attempts = Counter(
            "scheduler_schedule_attempts",
            "Attempts to schedule a unit.",
            ["result", "profile"],
            registry=registry,
        )
        durations = Histogram(
            "scheduler_scheduling_attempt_duration_seconds",
            "Time from taking a unit to its last bind, or to its rejection.",
            ["result", "profile"],
            buckets=_buckets(0.001, 2, 15),
            registry=registry,
        )
        self._by_outcome = {
            (result, profile): (attempts.labels(result, profile), durations.labels(result, profile))
            for result in ("scheduled", "unschedulable", "error")
            for profile in profiles
        }
        self._default_profile = profiles[0]
        waits = Histogram(
            "scheduler_pod_scheduling_sli_duration_seconds",
            "Time from a unit's entering the queue to its last bind.",
            ["attempts"],
            buckets=_buckets(0.01, 2, 20),
            registry=registry,
        )
        self._waits = waits
        self._first_try_waits = waits.labels("1")
        self.planning = Histogram(
            "scheduler_scheduling_algorithm_duration_seconds",
            "Time taken to plan a unit, without remedies.",
            buckets=_buckets(0.001, 2, 15),
            registry=registry,
        )
        self.woken = Counter(
            "scheduler_queue_incoming_pods",
            "Pods that left the unschedulable pool, by destination and cause.",
            ["queue", "event"],
            registry=registry,
        )
        self.rescued = Counter(
            "muster_flush_rescued_pods",
            "Pods placed only thanks to the periodic flush. Each one is a hint that missed.",
            registry=registry,
        )
        self.plugin_errors = Counter(
            "muster_plugin_errors", "Exceptions raised by plugins.", ["plugin"], registry=registry
        )
        self.unreadable = Counter(
            "muster_unreadable_objects",
            "Versions of objects that could not be decoded.",
            ["kind"],
            registry=registry,
        )
        self.events_dropped = Counter(
            "muster_events_dropped", "Kubernetes events that could not be written.", registry=registry
        )

    def attempt(self, result: str, profile: str, seconds: float) -> None:
        series = self._by_outcome.get((result, profile)) or self._by_outcome[result, self._default_profile]
        series[0].inc()
        series[1].observe(seconds)

    def waited(self, attempts: int, seconds: float) -> None:
        if attempts == 1:
            self._first_try_waits.observe(seconds)
        else:
            self._waits.labels(str(attempts) if attempts < 15 else "15+").observe(seconds)

    def gauge(self, name: str, help_text: str, labels: list[str], read: Readings) -> None:
        self.registry.register(_ReadOnScrape(name, help_text, labels, read))
