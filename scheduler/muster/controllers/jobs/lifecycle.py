"""A Job's way through the queue: admit it, suspend it, and keep its record true."""

from collections import Counter as Amounts
from collections.abc import Callable, Iterable
from contextlib import suppress

from msgspec.structs import replace

from muster.controllers.jobs import adapter
from muster.controllers.jobs.held_room import HeldRoom
from muster.controllers.jobs.namespaces import Namespaces
from muster.controllers.jobs.offer import SIZE, CannotStart, Offer, Offers
from muster.controllers.jobs.report import Events
from muster.controllers.jobs.resizing import REFUSALS, Resizing
from muster.controllers.jobs.reveal import Revealer, short_of_nodes
from muster.controllers.jobs.size import current_size, original_size
from muster.controllers.jobs.template import Template, Templates, bearing
from muster.controllers.jobs.tracked import OBSERVED_SECONDS, Phase, Tracked
from muster.controllers.jobs.writer import Writer, check
from muster.framework import (
    Cause,
    Cluster,
    Controller,
    Failure,
    Job,
    Plan,
    Pod,
    PodSet,
    Reply,
    Retry,
    backoff,
    labels,
)

_REPEAT_SECONDS = 30
# Pods that differ from the plan later than this are no reason to stop those that run.
_STARTING_SECONDS = 120
_FIRST_SETBACK_SECONDS, _LONGEST_SETBACK_SECONDS = 60, 3600


class Lifecycle(Controller[str]):
    def __init__(
        self,
        cluster: Cluster,
        jobs: dict[str, Tracked],
        namespaces: Namespaces,
        seen: Callable[[Job], None],
        regroup: Callable[[Tracked], None],
        reveal_after: float | None,
    ) -> None:
        super().__init__(cluster)
        self._jobs = jobs
        self._namespaces = namespaces
        self._seen = seen
        self._regroup = regroup
        self._committing: set[str] = set()
        self.templates = Templates(cluster, namespaces)
        self.offers = Offers(cluster, namespaces, self.templates, regroup)
        self.room = HeldRoom(cluster)
        self._events = Events(cluster, self.offers)
        self._writer = Writer(cluster, seen)
        self._resizing = Resizing(cluster, self.offers, self._events, regroup)
        self._revealer = Revealer(cluster, self._writer, self._events, self.offer, reveal_after)

    def keys(self) -> Iterable[str]:
        return list(self._jobs)

    def offer(self, tracked: Tracked) -> Offer | None:
        """None while its last pods are leaving, or its sizes are not known. Raises `CannotStart`."""
        tracked.dry_run_version = tracked.dry_run.version if tracked.dry_run else 0
        if not tracked.queued or not tracked.at_rest:
            return None
        if self.cluster.now() < tracked.not_before:
            raise CannotStart("none of its pods started when it was last resumed, so it is backing off")
        if not tracked.job.pods_at(original_size(tracked.job).parallelism):
            raise CannotStart("it has no pod to run")
        resizable = self._resizing.possible(tracked)
        return None if resizable is None else self.offers.make(tracked, resizable=resizable)

    def verified(self, tracked: Tracked) -> bool:
        """Whether the unit is made of pods that the API server is known to accept."""
        dry_run, now = tracked.dry_run, self.cluster.now()
        if (
            dry_run is None
            or tracked.phase is Phase.REVEALED
            or (tracked.observed and now < tracked.observed_until)
        ):
            return True
        return now < dry_run.good_until and dry_run.version == tracked.dry_run_version

    async def verify(self, tracked: Tracked) -> str | None:
        """Returns what went wrong, or None."""
        dry_run = tracked.dry_run
        if dry_run is None or self.verified(tracked):
            return None
        problem = await self.templates.ask(dry_run)
        if dry_run.version != tracked.dry_run_version:
            self._regroup(tracked)
        return problem

    def pod_created(self, tracked: Tracked, pod: Pod) -> None:
        """Plan on a real pod, where it is not what was planned."""
        planned, now = tracked.planned, self.cluster.now()
        revealed = tracked.phase is Phase.REVEALED and not (tracked.observed and now < tracked.observed_until)
        if not revealed and (planned is None or bearing(planned) == bearing(pod)):
            return
        like_it = self.cluster.imagine({"metadata": adapter.pod_metadata(tracked.job)})
        placeholder = replace(self.cluster.vary(like_it, spec=pod.shape.spec), node=pod.node)
        tracked.observed = Template(placeholder, current_size(tracked.job))
        tracked.observed_until = now + OBSERVED_SECONDS
        if planned is None:
            self._regroup(tracked)
            return
        tracked.planned = placeholder
        starting = now < (tracked.started or now) + _STARTING_SECONDS
        if not self.room.plan_again(tracked, placeholder) and starting:
            tracked.misfit = dict(Amounts(pod.shape.requests) - Amounts(planned.shape.requests))
            self.cluster.refresh(self.cluster.pods_of(tracked.uid))
            self.mark(tracked.uid)

    def shrink(self, tracked: Tracked, pods: int) -> None:
        tracked.shrunk_to = min(pods, tracked.pods_granted)
        self.room.trim(tracked)
        self.mark(tracked.uid)

    def tried(self, tracked: Tracked, failure: Failure) -> None:
        if not short_of_nodes(failure):
            tracked.short_of_nodes_since = None
        elif tracked.short_of_nodes_since is None:
            tracked.short_of_nodes_since = self.cluster.now()
        last, tracked.failure = tracked.failure, failure
        if tracked.doubted_at(self.cluster.now()):
            # It does not fit without the excess either, so it goes on waiting with it.
            tracked.observed_until = self.cluster.now() + OBSERVED_SECONDS
            self._regroup(tracked)
        if tracked.phase is Phase.REVEALED and (last is None or last.message != failure.message):
            self._regroup(tracked)
        self.mark(tracked.uid)

    async def start(self) -> None:
        if first := next(filter(self._resizing.is_due, self._jobs.values()), None):
            await self._resizing.try_out(first)

    def hold_room(self, tracked: Tracked) -> None:
        """For a Job that another process admitted. It gets as much as quota and nodes still have."""
        record = tracked.record
        if tracked.phase is Phase.ADMITTED and record and tracked.held_for != record.generation:
            tracked.held_for = record.generation
            with suppress(CannotStart):
                tracked.planned = self.offers.template(tracked, current_size(tracked.job)).pod
                self.room.plan_again(tracked, tracked.planned)
            for pod in list(self.cluster.pods_of(tracked.uid)) if tracked.pods_missing else ():
                if not (pod.node or pod.finished or pod.deleting):
                    self.pod_created(tracked, pod)
        elif tracked.phase is Phase.REVEALED:
            for pod in tracked.live_pods(self.cluster)[:1]:
                self.pod_created(tracked, pod)
        self.room.trim(tracked)

    async def commit(self, tracked: Tracked, plan: Plan) -> str | None:
        self._committing.add(tracked.uid)
        try:
            # With another answer the Job is composed again, and keeps its place.
            if (problem := await self.verify(tracked)) or not self._still_planned(tracked, plan):
                return problem
            return await self._commit(tracked, plan)
        finally:
            self._committing.discard(tracked.uid)
            self.mark(tracked.uid)

    async def preempt(self, tracked: Tracked, cause: Cause) -> str | None:
        if not tracked.running:
            return None
        reply = await self._writer.suspend(tracked)
        if reply.ok:
            self._events.did(
                tracked, "preempted", "Preempted", f"Suspended ({cause.reason}): {cause.message}"
            )
        elif tracked.running and reply.status != 404:
            return f"cannot suspend Job {tracked.job.metadata.key}: {reply.message}"
        return None

    def _still_planned(self, tracked: Tracked, plan: Plan) -> bool:
        try:
            offer = self.offer(tracked)
        except CannotStart:
            return False
        planned: Offer = plan.unit.detail
        return offer == planned and bearing(offer.template.pod) == bearing(planned.template.pod)

    async def _commit(self, tracked: Tracked, plan: Plan) -> str | None:
        size, now, first = plan.option.notes[SIZE], current_size(tracked.job), plan.placements[0]
        if tracked.phase is Phase.REVEALED and (not size.same(now) or tracked.run_seconds is not None):
            # Only a suspension takes away the pods of the other size, and starts its clock afresh.
            reply = await self._writer.suspend(tracked)
            if reply.ok:
                self.room.keep_for_unit(tracked, plan)
            return _problem("suspend", reply)
        offer: Offer = plan.unit.detail
        nodes, key = (
            (self.cluster.nodes.get(each.node) for each in plan.placements),
            offer.pod_set.topology.key,
        )
        domain, *others = {node.labels.get(key) if node else None for node in nodes}
        record = self._writer.record(
            tracked, "Admitted", pods=len(plan.placements), domain=None if others else domain
        )
        charge = first.pod.shape.annotations.get(labels.CHARGE, "")
        reply = await self._writer.write(tracked, adapter.resume(tracked.job, record, size, charge))
        if reply.ok and tracked.phase is Phase.ADMITTED:
            tracked.held_for = record.generation
            tracked.planned = self.templates.resized(offer.template, size)
            self.room.take(tracked, plan.placements)
            self._events.admitted(tracked, size)
            # The watch may have been quicker than the reply.
            for pod in tracked.live_pods(self.cluster):
                self.pod_created(tracked, pod)
        elif reply.status in REFUSALS and not size.same_resources(now):
            self._resizing.refused(tracked, reply)
        return _problem("resume", reply)

    async def reconcile(self, key: str) -> None:
        tracked = self._jobs.get(key)
        if tracked is None or key in self._committing:
            return
        self.hold_room(tracked)
        await self._keep_record(tracked)
        if tracked.running:
            await self._enforce_time(tracked)
            await self._enforce_start(tracked)
        elif tracked.queued:
            if self._resizing.is_due(tracked) and not await self._resizing.try_out(tracked):
                raise Retry
            await self._keep_waiting(tracked)
            act = self._revealer.reveal if tracked.phase is Phase.WAITING else self._revealer.conceal
            if key not in self._committing and (again := await act(tracked)):
                self.mark(key, again)

    async def _keep_waiting(self, tracked: Tracked) -> None:
        job, now = tracked.job, self.cluster.now()
        if tracked.phase is Phase.WAITING and job.spec.parallelism and not job.pods_at(job.spec.parallelism):
            # It has nothing left to run, and only a Job that is not suspended can end.
            record = self._writer.record(tracked, "Admitted")
            check(await self._writer.write(tracked, adapter.resume(job, record, current_size(job), "")))
            return
        if tracked.failure is not None:
            unverified = not self.verified(tracked)
            if await self.verify(tracked):
                raise Retry
            if unverified and tracked.awaits_dry_run:
                self.cluster.wake(tracked.key)
            tracked.awaits_dry_run = False
        # These end with no event.
        dry_run, observed = tracked.dry_run, tracked.observed or (tracked.record and tracked.record.excess)
        if dry_run and dry_run.refusal:
            self.mark(tracked.uid, max(dry_run.good_until - now, 1))
        for until in (tracked.not_before, tracked.observed_until if observed else 0):
            if until > now:
                self.mark(tracked.uid, until - now)
            elif until > tracked.composed_at:
                self._regroup(tracked)
        if tracked.queued:
            self._events.waiting(tracked, lambda: self.mark(tracked.uid))

    async def _keep_record(self, tracked: Tracked) -> None:
        job, record = tracked.job, tracked.record
        state = record.state if record else None
        if (
            tracked.phase is Phase.PAUSED
            and state is None
            and tracked.may_be_queued
            and job.metadata.controller
        ):
            placeholder = self.cluster.imagine({"metadata": adapter.pod_metadata(job)})
            if not await self.cluster.read_owners(placeholder):
                raise Retry
            if self.cluster.requested(placeholder)[0]:
                tracked.inherits_queue = True
                self._seen(tracked.job)
        elif tracked.phase is Phase.PAUSED:
            # With a record, it stays paused even once its status no longer shows that it ran.
            unrecorded = state is None and bool(job.queue) and not job.answers_to_another
            if unrecorded or state not in (None, "Manual") or (state and tracked.started is not None):
                check(await self._writer.cede(tracked))
                tracked.started = None
                self._events.say(
                    tracked, "LeftSuspended", "muster did not suspend this Job, and will not resume it"
                )
        elif tracked.phase is Phase.UNMANAGED and state == "Suspended":
            check(await self._writer.cede(tracked))
        elif tracked.parked and record and record.generation != job.metadata.generation:
            # It was edited while suspended. The record keeps up, so that a second edit is no resumption.
            check(await self._writer.suspend(tracked))
        elif tracked.phase is Phase.ADMITTED and record and record.pods != tracked.pods_granted:
            check(await self._writer.write(tracked, adapter.note(replace(record, pods=tracked.pods_granted))))

    async def _enforce_start(self, tracked: Tracked) -> None:
        """Send a Job back to the queue if it cannot start as it is."""
        now, why = self.cluster.now(), ""
        if tracked.misfit is not None:
            why = "its pods differ from those that it was admitted with, and do not all fit"
        elif tracked.placed or not tracked.running:
            tracked.setbacks, tracked.stalled_since = 0 if tracked.placed else tracked.setbacks, None
        elif tracked.phase is Phase.UNMANAGED:
            why = self._deadlock(tracked)
        elif tracked.pods_missing and now < tracked.starts_by:
            self.mark(tracked.uid, tracked.starts_by - now)
        elif tracked.pods_missing:
            live = tracked.live_pods(self.cluster)
            # It may wait for someone's gates, for victims to go, or for the Job controller's backoff.
            if any(pod.shape.spec.scheduling_gates or pod.nominated_node for pod in live):
                self.mark(tracked.uid, _FIRST_SETBACK_SECONDS)
            elif live or not tracked.job.status.failed:
                why = "none of its pods has started" if live else "none of its pods was created"
                tracked.setbacks += 1
                pause = backoff(tracked.setbacks, _FIRST_SETBACK_SECONDS, _LONGEST_SETBACK_SECONDS)
                # Once may be bad luck, such as a node that was lost.
                tracked.not_before = 0 if live and tracked.setbacks == 1 else now + pause
        if why:
            check(await self._writer.suspend(tracked))
            self._events.did(
                tracked, "requeued", "Requeued", f"Suspended to wait as a whole: {why}", warning=True
            )

    def _deadlock(self, tracked: Tracked) -> str:
        """Gangs that each have some of their pods may use up a ResourceQuota between them for ever."""
        job, now, live = tracked.job, self.cluster.now(), tracked.live_pods(self.cluster)
        refusal = None
        if live and len(live) < job.pods_at(job.spec.parallelism) and not job.answers_to_another:
            pod_set = self.cluster.pod_set(PodSet(adapter.POD_SET, live[0], len(live)))
            if isinstance(pod_set, PodSet) and len(self.cluster.members(pod_set.group)) < pod_set.min_count:
                refusal = self._namespaces.refusal(job.metadata.namespace, live[0].shape.spec, 1)
                self.mark(tracked.uid, _REPEAT_SECONDS / 2)
        tracked.stalled_since = (tracked.stalled_since or now) if refusal else None
        return refusal.message if refusal and now >= (tracked.stalled_since or now) + _REPEAT_SECONDS else ""

    async def _enforce_time(self, tracked: Tracked) -> None:
        if tracked.started is None or tracked.seconds_left is None:
            return
        left = tracked.started + tracked.seconds_left - self.cluster.now()
        if left > 0:
            self.mark(tracked.uid, left)
            return
        check(await self._writer.suspend(tracked))
        note = f"Suspended after {tracked.ran_seconds} s of running."
        note += f" Raise {labels.MAX_EXEC_TIME} to let it go on"
        self._events.did(tracked, "timed_out", "OutOfTime", note, warning=True)


def _problem(verb: str, reply: Reply) -> str | None:
    return None if reply.ok else f"cannot {verb} the Job: {reply.message}"
