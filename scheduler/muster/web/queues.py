"""The tree of cohorts and ClusterQueues, with their quotas as numbers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from muster.core.engine import Engine
from muster.diagnosis.job_rows import Listed
from muster.model.job_report import JobRow, gpus_in
from muster.web.jobs import Jobs, described
from muster.web.query import Json, NotFound, Query, natural
from muster.web.turns import Steps, collect
from muster_plugins.quota import Quota
from muster_plugins.quota.report import Report, kind_of, weighted_share
from muster_plugins.quota.tree import Tenant

_QUEUE = "ClusterQueue"
_NEXT, _USERS = 5, 8


def quota_report(engine: Engine) -> Report | None:
    slot = engine.plugins.by_name.get("quota")
    return slot.plugin.report if slot and isinstance(slot.plugin, Quota) else None


class Queues(NamedTuple):
    # Each cohort comes before its members.
    tenants: list[Json]
    # The scarcest first.
    resources: list[str]

    @classmethod
    def read(cls, engine: Engine) -> Steps["Queues"]:
        report, rows = quota_report(engine), list[Json]()
        if report is None:
            return cls([], [])
        local_queues = report.local_queues()
        for tenant in list(_depth_first(each for each in report.tenants() if each.parent is None)):
            rows.append(_row(report, tenant, local_queues))
            yield
        common = Counter(each["resource"] for row in rows for each in row["resources"])
        return cls(
            rows, sorted(common, key=lambda name: (not gpus_in({name: 1}), name != "cpu", -common[name]))
        )

    def search(self, jobs: Jobs, outline: Callable[[str, str], list[float]], query: Query) -> Steps[Json]:
        """`outline` gives a ClusterQueue's recent usage of a resource."""
        resource = (
            query["resource"] if query["resource"] in self.resources else next(iter(self.resources), "cpu")
        )
        counts = self._counts(jobs)

        def chosen(row: Json) -> Json | None:
            if not query.matches(row["name"], *row["cohorts"], *row["localQueues"]):
                return None
            return row | {key: counts[row["kind"], row["name"], key] for key in ("running", "waiting")}

        rows = yield from collect(self.tenants, chosen)
        if query.choice("sort", ["waiting"]):
            rows = sorted(
                (row for row in rows if row["kind"] == _QUEUE), key=lambda r: (-r["waiting"], -r["running"])
            )
        shown, page = query.page(rows)
        for row in shown:
            row["outline"] = outline(row["name"], resource) if row["kind"] == _QUEUE else []
        return {"rows": shown, "resource": resource, "resources": self.resources, **page}

    def detail(self, jobs: Jobs, name: str) -> Steps[Json]:
        row = next((each for each in self.tenants if (each["kind"], each["name"]) == (_QUEUE, name)), None)
        if row is None:
            raise NotFound(f"There is no ClusterQueue {name}.")
        users = defaultdict[str, defaultdict[str, float]](lambda: defaultdict(float))

        def in_line(each: Listed) -> JobRow | None:
            job = each.row
            if job.cluster_queue != name:
                return None
            users[job.user][job.state.lower()] += 1
            users[job.user]["gpus"] += job.gpus if job.state == "Running" else 0
            return job if job.position else None

        line = yield from collect(jobs.listed, in_line)
        heaviest = sorted(
            users, key=lambda user: [-users[user][key] for key in ("gpus", "running", "waiting")]
        )
        return row | {
            **{state.lower(): jobs.counts[name, state] for state in ("Running", "Waiting")},
            "next": list(map(described, line[:_NEXT])),
            "users": [{"name": user, **users[user]} for user in heaviest[:_USERS]],
            "userCount": len(users),
        }

    def _counts(self, jobs: Jobs) -> Counter[tuple[str, str, str]]:
        """Of the rows that the list of jobs has, so that the two agree. By kind, name and state."""
        counts = Counter[tuple[str, str, str]]()
        for row in (each for each in self.tenants if each["kind"] == _QUEUE):
            for kind, name in ((_QUEUE, row["name"]), *(("Cohort", each) for each in row["cohorts"])):
                for state in ("Running", "Waiting"):
                    counts[kind, name, state.lower()] += jobs.counts[row["name"], state]
        return counts


def _row(report: Report, tenant: Tenant, local_queues: dict[str, list[str]]) -> Json:
    kind, problem = kind_of(tenant), report.problem(tenant)
    return {
        "kind": kind,
        "name": tenant.name,
        "cohorts": [each.name for each in reversed(tenant.path[1:])],
        "problem": problem.message if problem else "",
        "weight": tenant.limits.weight,
        "share": weighted_share(tenant),
        "resources": [
            {"flavor": flavor, "resource": resource, **amounts}
            for (flavor, resource), amounts in report.figures(tenant).items()
        ],
        "localQueues": local_queues.get(tenant.name, []) if kind == _QUEUE else [],
    }


def _depth_first(siblings: Iterable[Tenant]) -> Iterator[Tenant]:
    for tenant in sorted(siblings, key=lambda each: natural(each.name)):
        yield tenant
        yield from _depth_first(tenant.children)
