"""A commit's journal, kept on the PodGroup's status."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import product

from muster.framework import (
    Admission,
    Cluster,
    Ending,
    Intent,
    OpenCommit,
    Placement,
    Plan,
    Pod,
    PodGroupStatus,
    Unit,
)
from muster_plugins.gang.group import Group
from muster_plugins.gang.metrics import GangMetrics
from muster_plugins.gang.status import Writer, backing_off, counts, entering, eviction, moment, starting
from muster_plugins.gang.topology import domain_of

ROLLED_BACK = "RolledBack"
_TRIES = 4
_MAX_NAMES = 20
_REFUSED_SECONDS = 5


class StatusJournal:
    """Implements `muster.framework.Journal`. It has the group to itself from its making until `close`."""

    def __init__(
        self, group: Group, writer: Writer, metrics: GangMetrics, closed: Callable[[Group], None]
    ) -> None:
        self._group = group
        self._cluster = group.cluster
        self._writer = writer
        self._metrics = metrics
        self._closed = closed
        self._attempt = group.attempt
        self._timeout = self._cluster.config.gangs.commit_timeout_seconds
        # The entries that are this commit's. Any other on the status is an earlier leader's.
        self._own: list[object] = []
        self._adopted = False
        # Where the last leader meant the pods to go.
        self._planned: Sequence[str] = ()
        self.namespace = group.namespace
        self.bind_first = group.status.backoff.bind_first if group.status.backoff else ""
        group.committing = True

    async def commit(self, placements: Sequence[Placement], need: int) -> str | None:
        try:
            return await self._cluster.binder.commit_together(placements, need, self, self._timeout)
        finally:
            self._group.committing = False

    def adopt(self, entry: OpenCommit) -> Intent:
        """Any entry is then this commit's: the last leader's rewrite of it may yet land."""
        self._adopted, self._planned = True, entry.nodes
        return Intent(entry.pods, entry.need, entry.deadline.timestamp())

    async def write(self, intent: Intent) -> str | None:
        group = self._group
        nodes = {each.node for each in map(self._cluster.placement, intent.uids) if each}
        entry = OpenCommit(intent.uids, intent.need, moment(intent.deadline), tuple(sorted(nodes)))
        self._own.append(_identity(entry))

        def change() -> PodGroupStatus | str | None:
            status = group.status
            if status.commit and _identity(status.commit) == _identity(entry):
                return None
            if not group.ours:
                return f"pod group {group.name} belongs to the scheduler {status.scheduler}"
            if status.commit and not self._open:
                return "an earlier commit is still open"
            if group.started or group.ended or status.eviction or group.attempt != self._attempt:
                return f"pod group {group.name} changed during the commit"
            message = f"binding {len(intent.uids)} member(s)"
            fields = {"commit": entry, "feasible": len(intent.uids), **counts(group.census())}
            return entering(group, "Feasible", "Committing", message, **fields)

        return await self._writer.update(group, change, _TRIES)

    async def undoing(self, ending: Ending) -> None:
        await self._writer.update(self._group, lambda: self._ended(ending), _TRIES - 1)

    async def close(self, ending: Ending) -> None:
        group, pods = self._group, self._cluster.pods
        group.landed.update(pod.uid for pod in ending.bound if pod.uid in pods and not pods[pod.uid].node)
        if ending.problem is None:
            outcome = "bound"
        else:
            outcome = "rolled_back" if ending.bound else "abandoned"
            group.refused = ending.culprit
        while await self._writer.update(group, lambda: self._ended(ending), math.inf) and not group.deleted:
            await self._cluster.sleep(_REFUSED_SECONDS)
        self._metrics.commits.labels(outcome).inc()
        group.committing = False
        self._closed(group)

    def unplaced(self) -> Sequence[Pod]:
        waiting = self._group.census().waiting
        return [
            p for p in waiting if not p.shape.spec.scheduling_gates and not self._cluster.placement(p.uid)
        ]

    def place(self, pods: Sequence[Pod], need: int) -> Sequence[Placement]:
        if len(pods) < need:
            return ()
        cluster, key = self._cluster, self._group.key
        ways: Sequence[Sequence[Pod]] = [pods]
        if self._group.needs.roles:
            # The commit only counts, so it must be given none that the group could do without.
            census = self._group.census()
            count = census.count_with(census.placed(cluster))
            ways = [way for way in count.ways(pods, at_least=need) if len(way) == need]
        # Other room may be meant for a preemptor or a moved pod, whose hold is not restored yet.
        choices = [cluster.nodes.mask(*self._planned), None] if self._planned else [None]
        for nodes, way in product(choices, ways):
            unit = Unit(key, tuple(way), need, cluster.standing(way[0]), key, admission=Admission(key))
            if isinstance(plan := cluster.place(unit, nodes), Plan):
                return plan.placements
        return ()

    def suits(self, placement: Placement) -> bool:
        return bool(self._cluster.feasible(placement.pod)[placement.row])

    @property
    def _open(self) -> bool:
        entry = self._group.status.commit
        return entry is not None and (self._adopted or _identity(entry) in self._own)

    def _ended(self, ending: Ending) -> PodGroupStatus | None:
        group = self._group
        if not self._open:
            return None
        if ending.problem is None:
            return starting(group, group.census(), domain_of(group))
        if not ending.bound:
            return entering(group, "WaitingCapacity", "CommitFailed", ending.problem, commit=None)
        names = sorted(pod.name for pod in ending.bound)
        more = f" and {len(names) - _MAX_NAMES} more" if len(names) > _MAX_NAMES else ""
        message = f"rolled back {', '.join(names[:_MAX_NAMES])}{more}, because of {ending.problem}"
        return entering(
            group,
            "WaitingCapacity",
            ROLLED_BACK,
            message,
            commit=None,
            eviction=eviction(ending.bound, ROLLED_BACK, ending.problem),
            backoff=backing_off(group, ending.culprit),
        )


def _identity(entry: OpenCommit) -> object:
    """Leaves out the nodes, which an older release's CRD drops."""
    return entry.pods, entry.need, entry.deadline


async def recover(
    cluster: Cluster, groups: Iterable[Group], journal_of: Callable[[Group], StatusJournal]
) -> None:
    """Take over whatever commits these groups have open."""
    journals = [(group.status.commit, journal_of(group)) for group in groups if group.status.commit]
    commits = [(journal.adopt(entry), journal) for entry, journal in journals]
    await cluster.binder.recover(commits, cluster.config.gangs.commit_timeout_seconds)
