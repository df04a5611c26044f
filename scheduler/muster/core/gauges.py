"""Metrics that are read off the core's state when they are scraped."""

from collections import Counter

from muster.core.holds.timeline import Timeline
from muster.core.queue.entry import State
from muster.core.queue.queue import Queue
from muster.core.runtime.metrics import Metrics
from muster.core.runtime.outbox import Outbox
from muster.core.state.placements import Placements


def export_gauges(metrics: Metrics, queue: Queue, cache: Placements, holds: Timeline, outbox: Outbox) -> None:
    gauge, entries = metrics.gauge, queue.entries

    def pending() -> dict[tuple[str, ...], float]:
        counts = queue.pods_by_state()
        counts[State.ACTIVE] += counts[State.IN_FLIGHT]
        return {
            (s.value,): counts[s] for s in (State.ACTIVE, State.BACKOFF, State.UNSCHEDULABLE, State.GATED)
        }

    def gated() -> Counter[tuple[str, ...]]:
        return Counter((e.unit.waits.reason,) for e in entries.values() if e.unit.waits for _ in e.unit.pods)

    def unschedulable() -> Counter[tuple[str, ...]]:
        counts: Counter[tuple[str, ...]] = Counter()
        for cause, alike in queue.pool.classes.items():
            pods = Counter(
                p.shape.spec.scheduler_name for rank in alike.entries for p in rank.entry.unit.pods
            )
            for plugin in {ask.slot.name for ask in cause.blockers}:
                counts.update({(plugin, profile): count for profile, count in pods.items()})
        return counts

    def cached() -> dict[tuple[str, ...], float]:
        return {
            ("nodes",): len(cache.nodes),
            ("pods",): len(cache.by_uid),
            ("assumed_pods",): len(cache.assumed),
        }

    gauge("scheduler_pending_pods", "Pods that wait, by queue.", ["queue"], pending)
    gauge("muster_gated_pods", "Pods kept out of the queue, by reason.", ["reason"], gated)
    gauge(
        "scheduler_unschedulable_pods",
        "Pods in the pool, by what they wait on.",
        ["plugin", "profile"],
        unschedulable,
    )
    gauge(
        "scheduler_inflight_events",
        "Events kept for the unit in flight.",
        [],
        lambda: {(): len(queue.log or ())},
    )
    gauge("scheduler_cache_size", "Nodes and placed pods in the view.", ["type"], cached)
    gauge(
        "muster_holds",
        "Holds on room.",
        ["purpose"],
        lambda: Counter((h.purpose,) for h in (holds.by_owner | holds.quota_holds).values()),
    )
    gauge("muster_queued_calls", "API calls that wait to be sent.", ["rank"], outbox.backlog)
