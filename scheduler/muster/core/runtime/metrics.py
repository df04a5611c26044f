"""The core's metrics. Names follow kube-scheduler's where the meaning is the same."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate

from prometheus_client import CollectorRegistry, Counter, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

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


class Timing:
    __slots__ = ("_bounds", "counts", "seconds")

    def __init__(self, bounds: list[float]) -> None:
        self._bounds = bounds
        self.counts = [0] * (len(bounds) + 1)
        self.seconds = 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(self._bounds, seconds)] += 1
        self.seconds += seconds


class _Timings(Collector):
    """A histogram for the one thread. prometheus_client's locks and scans took a tenth of a pod's time."""

    def __init__(
        self,
        name: str,
        help_text: str,
        labels: list[str],
        bounds: list[float],
        count_as: tuple[str, ...] = (),
    ) -> None:
        self._about = name, help_text
        self._labels = labels
        self._bounds = bounds
        # The name and help text of a counter that repeats each series' count.
        self._count_as = count_as
        self._series: dict[tuple[str, ...], Timing] = {}

    def labels(self, *values: str) -> Timing:
        if values not in self._series:
            self._series[values] = Timing(self._bounds)
        return self._series[values]

    def describe(self) -> Iterator[Metric]:
        return self.collect()

    def collect(self) -> Iterator[Metric]:
        histogram = HistogramMetricFamily(*self._about, labels=self._labels)
        names = [*map(floatToGoString, self._bounds), "+Inf"]
        for values, series in self._series.items():
            buckets = list(zip(names, map(float, accumulate(series.counts)), strict=True))
            histogram.add_metric(values, buckets, series.seconds)
        yield histogram
        if self._count_as:
            counter = CounterMetricFamily(self._count_as[0], self._count_as[1], labels=self._labels)
            for values, series in self._series.items():
                counter.add_metric(values, float(sum(series.counts)))
            yield counter


class Metrics:
    def __init__(self, profiles: tuple[str, ...]) -> None:
        registry = self.registry = CollectorRegistry()
        attempts = _Timings(
            "scheduler_scheduling_attempt_duration_seconds",
            "Time from taking a unit to its last bind, or to its rejection.",
            ["result", "profile"],
            _buckets(0.001, 2, 15),
            count_as=("scheduler_schedule_attempts", "Attempts to schedule a unit."),
        )
        self._by_outcome = {
            (result, profile): attempts.labels(result, profile)
            for result in ("scheduled", "unschedulable", "error")
            for profile in profiles
        }
        self._default_profile = profiles[0]
        self._waits = _Timings(
            "scheduler_pod_scheduling_sli_duration_seconds",
            "Time from a unit's entering the queue to its last bind.",
            ["attempts"],
            _buckets(0.01, 2, 20),
        )
        self._first_try_waits = self._waits.labels("1")
        planning = _Timings(
            "scheduler_scheduling_algorithm_duration_seconds",
            "Time taken to plan a unit, without remedies.",
            [],
            _buckets(0.001, 2, 15),
        )
        self.planning = planning.labels()
        for timings in (attempts, self._waits, planning):
            registry.register(timings)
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
        series.observe(seconds)

    def waited(self, attempts: int, seconds: float) -> None:
        if attempts == 1:
            self._first_try_waits.observe(seconds)
        else:
            self._waits.labels(str(attempts) if attempts < 15 else "15+").observe(seconds)

    def gauge(self, name: str, help_text: str, labels: list[str], read: Readings) -> None:
        self.registry.register(_ReadOnScrape(name, help_text, labels, read))
