"""The jobs plugin's row for each job, for `muster explain` and the live page. Empty without the plugin."""

from collections.abc import Iterator

from muster.controllers.jobs import Jobs
from muster.controllers.jobs.rows import Listed, Rows
from muster.core.engine import Engine

__all__ = ["Listed", "job_rows", "namespaces"]


def namespaces(engine: Engine) -> list[str]:
    rows = _rows(engine)
    return rows.namespaces() if rows else []


def job_rows(engine: Engine, namespace: str) -> Iterator[Listed]:
    rows = _rows(engine)
    return rows.of(namespace) if rows else iter(())


def _rows(engine: Engine) -> Rows | None:
    slot = engine.plugins.by_name.get("jobs")
    return slot.plugin.rows if slot and isinstance(slot.plugin, Jobs) else None
