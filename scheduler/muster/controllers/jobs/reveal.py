"""Resumes a Job that lacks only nodes, so that autoscalers see its pods."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from muster.controllers.jobs import adapter
from muster.controllers.jobs.held_room import PURPOSE
from muster.controllers.jobs.offer import CannotStart, Offer
from muster.controllers.jobs.report import Events
from muster.controllers.jobs.size_range import SizeStep
from muster.controllers.jobs.tracked import Phase, Tracked
from muster.controllers.jobs.writer import Writer, check
from muster.framework import (
    FLAVOR_LABELS,
    UNSCHEDULABLE,
    Cluster,
    Failure,
    Job,
    Option,
    Plan,
    Unit,
)

_REPEAT_SECONDS = 30
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class Revealer:
    """Its methods return the seconds until they are due again."""

    def __init__(
        self,
        cluster: Cluster,
        writer: Writer,
        events: Events,
        offer: Callable[[Tracked], Offer | None],
        after: float | None,
    ) -> None:
        self._cluster = cluster
        self._writer = writer
        self._events = events
        self._offer = offer
        self._after = after

    async def reveal(self, tracked: Tracked) -> float | None:
        since, cluster = tracked.short_of_nodes_since, self._cluster
        if since is None or self._after is None or (tracked.failure and tracked.failure.requested):
            return None
        wait = since + self._after - cluster.now()
        hold = cluster.holds.get(tracked.key)
        if wait > 0 or (hold is not None and hold.purpose in ("preemption", PURPOSE)):
            return wait if wait > 0 else _REPEAT_SECONDS
        offer = None
        with suppress(CannotStart):
            offer = self._offer(tracked)
        if offer is None:
            return None

        options: list[Option] = []

        def has_quota(step: SizeStep) -> bool:
            pods = offer.pods(step)
            outcome = cluster.place(Unit(tracked.key, pods, len(pods), cluster.standing(pods[0])))
            options.extend([outcome.option] if isinstance(outcome, Plan) else outcome.options)
            return isinstance(outcome, Plan) or short_of_nodes(outcome)

        step = offer.sizes.largest(has_quota)
        if step is None:
            # Its quota has been taken since the last try.
            cluster.wake(tracked.key)
            return None
        record = self._writer.record(
            tracked, "Revealed", pods=step.pods, resizable=tracked.resize_refusal == ""
        )
        body = adapter.resume(tracked.job, record, offer.sizes.size(step), None)
        if tracked.batch and options and (rules := _flavors_nodes(tracked.batch, options[0])):
            body["spec"].setdefault("template", {"spec": {}})["spec"] |= rules
        check(await self._writer.write(tracked, body))
        note = "It has quota but no nodes. Its pods are created for autoscalers to see, and wait together"
        self._events.did(tracked, "revealed", "Revealed", note)
        return None

    async def conceal(self, tracked: Tracked) -> float | None:
        """A revealed Job's deadline is running, and must not end a Job that has only waited."""
        deadline, now = tracked.job.deadline_seconds, self._cluster.now()
        if deadline is None or tracked.phase is not Phase.REVEALED:
            return None
        if tracked.revealed_at is None:
            tracked.revealed_at = tracked.resumed_at or now
        if (wait := tracked.revealed_at + deadline / 2 - now) > 0:
            return wait
        check(await self._writer.suspend(tracked))
        if tracked.short_of_nodes_since is not None:
            tracked.short_of_nodes_since = now
        return None


def _flavors_nodes(job: Job, option: Option) -> dict[str, Any]:
    """What keeps the Job's pods to the nodes of its flavors, as a patch of its template's spec.

    It cannot be taken back once the Job has started, so it allows every flavor that the Job could be given.
    """
    labels_of = option.notes.get(FLAVOR_LABELS)
    choices = labels_of(option.members[0].pod) if labels_of else [{}]
    if job.status.start_time or not all(choices):
        return {}
    if len(choices) == 1:
        return {"nodeSelector": choices[0]}
    affinity = (job.pod_spec.get("affinity") or {}).get("nodeAffinity") or {}
    # An empty term matches no node, and must not begin to.
    own = list(filter(None, affinity[_REQUIRED]["nodeSelectorTerms"])) if affinity.get(_REQUIRED) else [{}]
    rules = [[{"key": k, "operator": "In", "values": [v]} for k, v in each.items()] for each in choices]
    terms = [
        {**term, "matchExpressions": [*(term.get("matchExpressions") or ()), *more]}
        for term in own
        for more in rules
    ]
    return {"affinity": {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": terms}}}} if terms else {}


def short_of_nodes(failure: Failure) -> bool:
    """Whether every `admit` hook let it through, so that more nodes might help."""
    return failure.reason == UNSCHEDULABLE and failure.pod is not None
