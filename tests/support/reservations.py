"""Reservations and scavengers as plain dicts."""

from muster.framework import timestamp
from muster.sandbox.builders import manifest, pod

SCAVENGER = {"muster.dev/scavenger": "true"}
RACK = {"rack": "r7"}


def reservation(name, start, end, nodes=RACK, **spec):
    """The times are seconds since the epoch, or text, or None."""
    times = {
        key: t if isinstance(t, str) else timestamp(t) for key, t in (("start", start), ("end", end)) if t
    }
    return manifest("muster.dev/v1alpha1", "Reservation", name, spec={"nodeSelector": nodes, **times, **spec})


def scavenger(name, cpu=1, labels=None, **fields):
    return pod(name, cpu, labels=SCAVENGER | (labels or {}), **fields)


def timed(name, seconds, cpu=1, **fields):
    return pod(name, cpu, activeDeadlineSeconds=seconds, restartPolicy="Never", **fields)
