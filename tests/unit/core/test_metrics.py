from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest

from muster.core.runtime.metrics import Metrics

DURATIONS = "scheduler_scheduling_attempt_duration_seconds"
ATTEMPTS = "scheduler_schedule_attempts"


def lines(registry):
    text = generate_latest(registry).decode()
    return sorted(line for line in text.splitlines() if 'result="error"' in line and "_created" not in line)


def test_timings_are_exposed_as_prometheus_clients_own_would_be():
    metrics, reference = Metrics(("muster",)), CollectorRegistry()
    labels, bounds = ["result", "profile"], [0.001 * 2**power for power in range(15)]
    durations = Histogram(DURATIONS, "", labels, buckets=bounds, registry=reference)
    attempts = Counter(ATTEMPTS, "", labels, registry=reference)
    for seconds in (0, 0.001, 0.0011, 0.5, *bounds, 1000):
        metrics.attempt("error", "muster", seconds)
        durations.labels("error", "muster").observe(seconds)
        attempts.labels("error", "muster").inc()
    assert lines(metrics.registry) == lines(reference)
    assert len(lines(reference)) == len(bounds) + 4
