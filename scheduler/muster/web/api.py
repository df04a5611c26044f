"""What the page's script asks for, under /api/. None of it is promised to other programs."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from muster.core.engine import Engine
from muster.core.queue.entry import State
from muster.diagnosis.job_rows import namespaces
from muster.web.job import job_detail
from muster.web.jobs import Jobs
from muster.web.node import node_detail
from muster.web.nodes import Nodes
from muster.web.query import Json, Query
from muster.web.queues import Queues
from muster.web.timeline import declared_ends, search_preemptions, search_timeline
from muster.web.turns import Shared, Steps, Turns
from muster.web.usage import SAMPLE_SECONDS, Days, Samples, Send


class Api:
    def __init__(self, engine: Engine, send: Send | None) -> None:
        self._engine = engine
        turns = self.turns = Turns(engine.timers.now)
        self.samples, self.days = Samples(engine), Days(engine, send)
        self._jobs = Shared(turns, partial(Jobs.read, engine))
        self._nodes = Shared(turns, partial(Nodes.read, engine))
        self._queues = Shared(turns, partial(Queues.read, engine))
        self._ends = Shared(turns, partial(declared_ends, engine))
        # One namespace is read much sooner than all, so the page of a job or node is fresher than the lists.
        self._namespaces: dict[str, Shared[[], Jobs]] = {}
        self.routes: dict[str, Callable[[Query], Awaitable[Json]]] = {
            "summary": self._summary,
            "jobs": self._search_jobs,
            "job": self._job,
            "nodes": self._search_nodes,
            "node": self._node,
            "queues": self._search_queues,
            "queue": self._queue,
            "timeline": self._timeline,
            "preemptions": self._preemptions,
        }

    async def keep_up(self) -> None:
        """What is done whether or not anyone looks."""
        try:
            while True:
                # Until the watches are current, a sample would show a dip that never was.
                if ready := self._engine.ready:
                    await self.turns.run(self.samples.take())
                for view in (self._jobs, self._nodes, self._queues, self._ends):
                    view.forget_if_stale()
                self._namespaces = {
                    k: view for k, view in self._namespaces.items() if not view.forget_if_stale()
                }
                await asyncio.sleep(SAMPLE_SECONDS if ready else 1)
        finally:
            self.days.close()

    async def _summary(self, _: Query) -> Json:
        jobs = await self._jobs.get()
        stages = Counter(entry.state for entry in self._engine.queue.entries.values())
        stages[State.ACTIVE] += stages.pop(State.IN_FLIGHT, 0)
        return jobs.summary() | {
            "stages": {stage.value: units for stage, units in stages.items()},
            "asOf": jobs.time,
        }

    async def _search_jobs(self, query: Query) -> Json:
        jobs = await self._jobs.get()
        return await self._dated(jobs.search(query), jobs)

    async def _job(self, query: Query) -> Json:
        namespace = query["namespace"]
        jobs = (await self._jobs_in([namespace])).get(namespace) or Jobs(self.turns.now())
        return await self._dated(job_detail(self._engine, jobs, query), jobs)

    async def _search_nodes(self, query: Query) -> Json:
        nodes = await self._nodes.get()
        return await self._dated(nodes.search(query), nodes)

    async def _node(self, query: Query) -> Json:
        jobs = await self._jobs_in(
            each.pod.namespace for each in self._engine.cluster.placements(query["name"])
        )
        return await self.turns.run(node_detail(self._engine, jobs, query))

    async def _search_queues(self, query: Query) -> Json:
        jobs, queues = await self._jobs.get(), await self._queues.get()
        return await self._dated(queues.search(jobs, self.samples.outline, query), jobs)

    async def _queue(self, query: Query) -> Json:
        jobs, queues, name = await self._jobs.get(), await self._queues.get(), query["name"]
        detail = await self._dated(queues.detail(jobs, name), jobs)
        return detail | {"samples": self.samples.of(name), "days": await self.days.of(name, self.turns)}

    async def _timeline(self, query: Query) -> Json:
        jobs = await self._jobs.get()
        ends = [] if query["ends"] == "no" else await self._ends.get(jobs)
        return await self._dated(search_timeline(self._engine, jobs, ends, query), jobs)

    async def _preemptions(self, query: Query) -> Json:
        return search_preemptions(self._engine, await self._jobs.get(), query)

    async def _jobs_in(self, wanted: Iterable[str]) -> dict[str, Jobs]:
        """Of those namespaces that have any work."""
        found = {}
        for name in set(wanted).intersection(namespaces(self._engine)):
            view = self._namespaces.setdefault(
                name, Shared(self.turns, partial(Jobs.read, self._engine, name))
            )
            found[name] = await view.get()
        return found

    async def _dated(self, answer: Steps[Json], source: Jobs | Nodes) -> Json:
        return await self.turns.run(answer) | {"asOf": source.time}
