"""`muster usage`: the stored account, summed over a period."""

from collections.abc import Callable, Iterable
from operator import attrgetter

from muster.diagnosis.lookup import Json
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.listing import ReadFailed
from muster.kube.reading import list_objects
from muster_plugins.quota.usage.records import (
    ACCOUNT,
    CLUSTER_RECORD,
    MONTH,
    RECORD,
    Payer,
    Record,
    Totals,
    add,
    day_of,
    months,
    rows_of,
)

GROUPINGS: dict[str, Callable[[Payer], str]] = {
    "queue": attrgetter("cluster_queue"),
    "namespace": attrgetter("namespace"),
    "localqueue": lambda payer: f"{payer.namespace}/{payer.local_queue}",
    "user": attrgetter("user"),
}
# A record may have a megabyte.
_PAGE = "20"


async def read_usage(
    client: Client, namespace: str | None, own: str, since: float, now: float, by: str
) -> Json:
    """Who may not read the whole account gets the copy in the namespace, or else in their `own`."""
    query = {"labelSelector": f"{MONTH} in ({','.join(months(since, now))})", "limit": _PAGE}
    warnings = []
    try:
        # The account is read first, since a day is on record before it leaves the account.
        current = await list_objects(client, ACCOUNT)
        records = [*await list_objects(client, CLUSTER_RECORD, "", query), *current]
    except ReadFailed as failure:
        if failure.status == 404:
            raise KubeError("the cluster keeps no usage account: install muster's CRDs") from None
        if failure.status != 403:
            raise
        if namespace is None:
            warnings.append(f"you may not read the whole account, so this is only the namespace {own}")
        namespace = own
        records = await list_objects(client, RECORD, namespace, query)
    first = day_of(since)
    report = {"since": first, "by": by, "namespace": namespace, "warnings": warnings}
    return {"usage": summed(records, first, by, namespace), **report}


def summed(records: Iterable[Record], first_day: str, by: str, namespace: str | None = None) -> list[Json]:
    """Where two records have the same day of one install, the later counts."""
    days = {
        (each.scheduler, each.metadata.namespace, day): entries
        for each in records
        for day, entries in each.days.items()
    }
    totals: dict[str, Totals] = {}
    for (*_, day), entries in days.items():
        for payer, used in rows_of(entries).items() if day >= first_day else ():
            if namespace in (None, payer.namespace):
                add(totals.setdefault(GROUPINGS[by](payer), {}), used, 1 / 3600)
    return [
        {"name": name, "resourceHours": {resource: round(used[resource], 6) for resource in sorted(used)}}
        for name, used in sorted(totals.items())
    ]
