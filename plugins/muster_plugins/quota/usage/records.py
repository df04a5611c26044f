"""The account as the API server stores it."""

from collections.abc import Callable, Iterable, Mapping
from datetime import date, timedelta
from typing import NamedTuple

import msgspec

from muster.framework import Fields, Kind, Object

DAY_SECONDS = 24 * 3600
# On records, so that a period can be listed.
MONTH = "muster.dev/month"
# Stands for those that a record has no room to name.
OTHERS = "(others)"

_API = "muster.dev/v1alpha1"
_FIRST_DAY = date(1970, 1, 1)

# By resource: an amount, or an amount times seconds. CPU is in cores.
Totals = dict[str, float]


class Payer(NamedTuple):
    cluster_queue: str
    namespace: str = ""
    local_queue: str = ""
    user: str = ""


Rows = dict[Payer, Totals]


class Entry(Fields, frozen=True):
    cluster_queue: str = ""
    namespace: str = ""
    local_queue: str = ""
    resources: tuple[str, ...] = ()
    # A figure for each of the resources.
    users: dict[str, tuple[float, ...]] = {}


class Spent(Fields, frozen=True):
    cluster_queue: str = ""
    first_day: str = ""
    last_day: str = ""
    resource_seconds: Totals = {}


class Record(Object, frozen=True):
    scheduler: str = ""
    # By date.
    days: dict[str, tuple[Entry, ...]] = {}


class StoredAccount(Record, frozen=True):
    """manifests/crds/usage.yaml explains each field."""

    through: float = 0
    writer_since: float = 0
    recent: tuple[Entry, ...] = ()
    borrowed: dict[str, float] = {}
    budgets: tuple[Spent, ...] = ()


ACCOUNT = Kind(_API, "UsageAccount", "usageaccounts", StoredAccount, namespaced=False, optional=True)
CLUSTER_RECORD = Kind(_API, "ClusterUsageRecord", "clusterusagerecords", Record, namespaced=False)
RECORD = Kind(_API, "UsageRecord", "usagerecords", Record)


def day_of(seconds: float, plus: int = 0) -> str:
    return (_FIRST_DAY + timedelta(seconds // DAY_SECONDS + plus)).isoformat()


def months(first: float, last: float) -> list[str]:
    days = range(int(last // DAY_SECONDS - first // DAY_SECONDS) + 1)
    return sorted({day_of(first, plus)[:7] for plus in days})


def record_name(scheduler: str, period: str) -> str:
    return f"{scheduler[:240].rstrip('.-')}-{period}"


def add(total: Totals, more: Mapping[str, float], times: float = 1) -> None:
    for resource, amount in more.items():
        total[resource] = total.get(resource, 0) + times * amount


def by_queue(rows: Rows) -> dict[str, Totals]:
    totals: dict[str, Totals] = {}
    for payer, used in rows.items():
        add(totals.setdefault(payer.cluster_queue, {}), used)
    return totals


def rows_of(entries: Iterable[Entry]) -> Rows:
    return {
        Payer(entry.cluster_queue, entry.namespace, entry.local_queue, user): {
            resource: figure for resource, figure in zip(entry.resources, figures, strict=False) if figure > 0
        }
        for entry in entries
        for user, figures in entry.users.items()
    }


_COARSER: tuple[Callable[[Payer], Payer], ...] = (
    lambda payer: payer._replace(user=OTHERS),
    lambda payer: Payer(payer.cluster_queue, OTHERS, OTHERS, OTHERS),
    lambda payer: Payer(OTHERS, OTHERS, OTHERS, OTHERS),
)


def entries_of(rows: Rows, max_bytes: int) -> list[Entry]:
    """Until they fit, the smallest rows are merged, in place: users first, and ClusterQueues last."""
    entries = _entries(rows)
    for coarser in _COARSER:
        while len(msgspec.json.encode(entries)) > max_bytes:
            named = sorted((payer for payer in rows if coarser(payer) != payer), key=_size_in(rows))
            if not named:
                break
            for payer in named[: len(named) // 4 + 1]:
                add(rows.setdefault(coarser(payer), {}), rows.pop(payer))
            entries = _entries(rows)
        else:
            break
    return entries


def _size_in(rows: Rows) -> Callable[[Payer], float]:
    whole: Totals = {}
    for used in rows.values():
        add(whole, used)
    return lambda payer: max((n / whole[resource] for resource, n in rows[payer].items() if n), default=0)


def _entries(rows: Rows) -> list[Entry]:
    local_queues: dict[tuple[str, str, str], dict[str, Totals]] = {}
    for payer, used in rows.items():
        local_queues.setdefault(payer[:3], {})[payer.user] = used
    entries = []
    for where, users in local_queues.items():
        resources = tuple(sorted({resource for used in users.values() for resource in used}))
        figures = {user: tuple(round(used.get(r, 0), 2) for r in resources) for user, used in users.items()}
        entries.append(Entry(*where, resources, figures))
    return entries
