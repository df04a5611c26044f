"""Users' work, and what the API server has of the usage account."""

import msgspec

from muster.diagnosis.usage import summed
from muster.offline import values
from muster_plugins.quota.usage.records import Record
from tests.support.quotas import queued

USER = "muster.dev/user"
BY_USAGE = {"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}}
ACCOUNT_KINDS = "ClusterUsageRecord", "UsageAccount", "UsageRecord"
HOUR, DAY = 3600, 24 * 3600


def by(user, name, queue="a", cpu=1, annotations=None, **options):
    options = {"restartPolicy": "Never", **options}
    return queued(name, queue, cpu, annotations={USER: user, **(annotations or {})}, **options)


def several(user, count, queue="a", cpu=1, first=0, **options):
    return [by(user, f"{user}-{index}", queue, cpu, **options) for index in range(first, first + count)]


def stored_seconds(sim, group="queue", resource="cpu", *, since="", kinds=ACCOUNT_KINDS[:2], namespace=None):
    """As `muster usage` would sum it, but in seconds."""
    records = msgspec.convert([each for kind in kinds for each in sim.list(kind, namespace)], list[Record])
    rows = summed(records, since, group)
    return {row["name"]: round(row["resourceHours"].get(resource, 0) * HOUR) for row in rows}


def is_bookkeeping(sent):
    return sent.call.kind.name in ACCOUNT_KINDS


def reason(sim, name):
    return values.condition(sim.get(name), "PodScheduled").get("reason")
