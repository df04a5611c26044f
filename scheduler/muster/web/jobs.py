"""Every job's row, in a list that can be searched; and whose each pod and hold is."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import get_args

from msgspec.structs import astuple

from muster.controllers.jobs.adapter import KEY_PREFIX
from muster.core.engine import Engine
from muster.diagnosis.job_rows import Listed, job_rows, namespaces
from muster.framework import Hold
from muster.model.job_report import JobRow, State
from muster.web.query import Json, Query
from muster.web.turns import Steps, collect

# Before a PodGroup's own key, in that of its gang.
GANG = "podgroup/"

_STATES: tuple[str, ...] = get_args(State)
_ORDERS: dict[str, Callable[[JobRow], float]] = {
    "newest": lambda row: -row.created,
    "oldest": lambda row: row.created,
    "gpus": lambda row: -row.gpus,
}


@dataclass(slots=True)
class Jobs:
    # When it was read.
    time: float
    # The heads of all lines come first, and then what has started, newest first.
    listed: list[Listed] = field(default_factory=list)
    by_name: dict[tuple[str, str, str], Listed] = field(default_factory=dict)
    # By the UID of the job or of one of its pods, and by the key of its gang or of a unit.
    by_key: dict[str, Listed] = field(default_factory=dict)
    with_start: list[Listed] = field(default_factory=list)
    # By ClusterQueue and state.
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    # By state.
    gpus: dict[str, float] = field(default_factory=lambda: dict.fromkeys(_STATES, 0))
    pods: Counter[str] = field(default_factory=Counter)
    # Of the jobs that wait.
    reasons: Counter[str] = field(default_factory=Counter)

    @classmethod
    def read(cls, engine: Engine, namespace: str = "") -> Steps["Jobs"]:
        jobs = cls(engine.timers.now())
        rows = chain.from_iterable(
            job_rows(engine, each) for each in ([namespace] if namespace else namespaces(engine))
        )
        jobs.listed = yield from collect(rows, jobs._add)
        jobs.listed.sort(key=lambda each: _place(each.row))
        jobs.with_start.sort(key=lambda each: each.row.projected_start or 0)
        return jobs

    def _add(self, each: Listed) -> Listed:
        row = each.row
        self.by_name[row.namespace, row.kind, row.name] = each
        self.by_key.update(dict.fromkeys(keys_of(each), each))
        self.counts[row.cluster_queue, row.state] += 1
        self.gpus[row.state] += row.gpus
        self.pods[row.state] += row.running + row.waiting
        if row.state == "Waiting":
            self.reasons[row.reason] += 1
        if row.projected_start:
            self.with_start.append(each)
        return each

    def holder(self, hold: Hold) -> Listed | None:
        # The owner of a hold on quota is a unit's key with one more part.
        keys = hold.owner, hold.claim_key.removeprefix(KEY_PREFIX), hold.owner.rpartition("/")[0]
        return next(filter(None, map(self.by_key.get, keys)), None)

    def summary(self) -> Json:
        jobs = Counter[str]()
        for (_, state), count in self.counts.items():
            jobs[state] += count
        states = {
            each: {"jobs": jobs[each], "gpus": self.gpus[each], "pods": self.pods[each]} for each in _STATES
        }
        return {"states": states, "reasons": self.reasons.most_common()}

    def search(self, query: Query) -> Steps[Json]:
        state, order = query.choice("state", _STATES), query.choice("sort", _ORDERS)
        filters = {"cluster_queue": query["queue"]} | {
            key: query[key] for key in ("namespace", "user", "reason")
        }
        wanted = [(name, value) for name, value in filters.items() if value]
        states = Counter({"Waiting": 0, "Running": 0} | ({state: 0} if state else {}))

        def chosen(each: Listed) -> JobRow | None:
            row = each.row
            if (wanted and any(getattr(row, name) != value for name, value in wanted)) or not mentions(
                each, query
            ):
                return None
            states[row.state] += 1
            return row if state in ("", row.state) else None

        rows = yield from collect(self.listed, chosen)
        if order:
            rows.sort(key=_ORDERS[order])
        shown, page = query.page(rows)
        queues = sorted({queue for queue, _ in self.counts if queue})
        return {"jobs": list(map(described, shown)), "states": states, "queues": queues, **page}


def keys_of(each: Listed) -> Iterator[str]:
    yield each.uid
    if each.group:
        yield GANG + each.group.metadata.key
    for unit in each.units:
        yield unit.key
        yield from (pod_set.group for pod_set in unit.pod_sets if pod_set.group)
    for pod in each.pods:
        yield pod.uid


def mentions(each: Listed, query: Query) -> bool:
    if not query.words:
        return True
    row = each.row
    about = row.kind, row.cluster_queue, row.queue, row.user, row.state, row.reason, row.message
    return query.matches(f"{row.namespace}/{row.name}", *about, *[pod.key for pod in each.pods])


def described(row: JobRow) -> Json:
    """With every field: a row as it is stored leaves out those that have their defaults."""
    return dict(zip(row.__struct_encode_fields__, astuple(row), strict=True))


def reference(each: Listed | None) -> Json | None:
    return {"namespace": each.row.namespace, "kind": each.row.kind, "name": each.row.name} if each else None


def _place(row: JobRow) -> tuple[int, int, float]:
    if row.state == "Waiting":
        return not row.position, row.position or 0, row.created
    return 2, 0, -row.created
