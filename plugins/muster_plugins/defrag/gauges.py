"""Exports the measure. It is worked out when it is scraped, so it needs no timer."""

import math
from collections.abc import Collection, Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from muster.framework import Cluster
from muster_plugins.defrag.measure import Measure
from muster_plugins.defrag.survey import Survey

# The gauges of a cluster with this many pods are worked out at most once a second.
_PODS_PER_GAUGE_SECOND = 2500


class Gauges(Collector):
    def __init__(self, cluster: Cluster, survey: Survey, movable: Collection[str]) -> None:
        self._cluster = cluster
        self._survey = survey
        self._movable = movable
        self._families: list[GaugeMetricFamily] = []
        self._until = -math.inf

    def describe(self) -> list[GaugeMetricFamily]:
        return []

    def collect(self) -> Iterator[GaugeMetricFamily]:
        cluster, survey = self._cluster, self._survey
        if cluster.now() >= self._until:
            self._until = cluster.now() + len(cluster.pods) // _PODS_PER_GAUGE_SECOND
            survey.refresh()
            measure = Measure(cluster, survey)
            ratios = GaugeMetricFamily(
                "muster_fragmentation_ratio",
                "The share of capacity that is free, but of no use to the mix of pods.",
                labels=["resource"],
            )
            for resource, ratio in {"all": measure.total(), **measure.by_resource()}.items():
                ratios.add_metric([resource], ratio)
            empty = int((survey.open & ~survey.occupied).sum())
            self._families = [
                ratios,
                GaugeMetricFamily("muster_empty_nodes", "Nodes that run no work.", empty),
            ]
        yield from self._families
        yield GaugeMetricFamily("muster_defrag_movable_pods", "Pods that may be moved.", len(self._movable))
