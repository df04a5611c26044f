"""All that muster does to a Job: admit it, reveal it, suspend it, and keep its record true."""

from collections import Counter as Amounts
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from muster.controllers.jobs import adapter
from muster.controllers.jobs.held_room import PURPOSE, HeldRoom
from muster.controllers.jobs.namespaces import Namespaces
from muster.controllers.jobs.offer import SIZE, CannotStart, Offer, Offers
from muster.controllers.jobs.record import Record, State
from muster.controllers.jobs.report import Events
from muster.controllers.jobs.size import Size, current_size, original_size
from muster.controllers.jobs.size_range import MIN_RESOURCES, SizeStep
from muster.controllers.jobs.template import Template, Templates, bearing
from muster.controllers.jobs.tracked import OBSERVED_SECONDS, Phase, Tracked
from muster.framework import (
    UNSCHEDULABLE,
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
    Unit,
    backoff,
    labels,
)

_UNSUPPORTED = "this API server cannot change a suspended Job's resources (that needs Kubernetes 1.36)"
_REFUSALS = (400, 403, 422)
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
        """`seen` is given each version that the server returns, which the watch may not have shown yet."""
        super().__init__(cluster)
        self._jobs = jobs
        self._namespaces = namespaces
        self._seen = seen
        self._regroup = regroup
        self._reveal_after = reveal_after
        self._committing: set[str] = set()
        # The outcome of the last dry run, which stands in for a Job's own until that is known.
        self._server_resizes: bool | None = None
        self.templates = Templates(cluster, namespaces)
        self.offers = Offers(cluster, namespaces, self.templates, regroup)
        self.room = HeldRoom(cluster)
        self._events = Events(cluster, self.offers)

    def keys(self) -> Iterable[str]:
        return list(self._jobs)

    def offer(self, tracked: Tracked) -> Offer | None:
        """None while its last pods are leaving, or its sizes are not known. Raises `CannotStart`."""
        tracked.dry_run_version = tracked.dry_run.version if tracked.dry_run else 0
        if not tracked.queued or not self._at_rest(tracked):
            return None
        if self.cluster.now() < tracked.not_before:
            raise CannotStart("none of its pods started when it was last resumed, so it is backing off")
        if not tracked.job.pods_at(original_size(tracked.job).parallelism):
            raise CannotStart("it has no pod to run")
        resizable = self._server_resizes if tracked.resize_refusal is None else not tracked.resize_refusal
        if tracked.phase is Phase.REVEALED and tracked.record is not None:
            resizable = tracked.record.resizable
        if resizable is None and self._other_resources(tracked.job) is not None:
            return None
        return self.offers.make(tracked, resizable=bool(resizable))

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
        if not _short_of_nodes(failure):
            tracked.short_of_nodes_since = None
        elif tracked.short_of_nodes_since is None:
            tracked.short_of_nodes_since = self.cluster.now()
        last, tracked.failure = tracked.failure, failure
        if tracked.doubted_at(self.cluster.now()):
            # It does not fit without the excess either, so it goes on waiting with it.
            tracked.observed_until = self.cluster.now() + OBSERVED_SECONDS
            self._regroup(tracked)
        if last is None or last.reason != failure.reason:
            tracked.said.pop("Waiting", None)
        if tracked.phase is Phase.REVEALED and (last is None or last.message != failure.message):
            self._regroup(tracked)
        self.mark(tracked.uid)

    async def start(self) -> None:
        if first := next(filter(self._may_resize, self._jobs.values()), None):
            await self._try_resizing(first)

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
            for pod in self._live(tracked)[:1]:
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
        reply = await self._suspend(tracked)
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
            reply = await self._suspend(tracked)
            if reply.ok:
                self.room.keep_for_unit(tracked, plan)
            return _problem("suspend", reply)
        offer: Offer = plan.unit.detail
        nodes, key = (
            (self.cluster.nodes.get(each.node) for each in plan.placements),
            offer.pod_set.topology.key,
        )
        domain, *others = {node.labels.get(key) if node else None for node in nodes}
        record = self._record(
            tracked, "Admitted", pods=len(plan.placements), domain=None if others else domain
        )
        charge = first.pod.shape.annotations.get(labels.CHARGE, "")
        reply = await self._write(tracked, adapter.resume(tracked.job, record, size, charge))
        if reply.ok and tracked.phase is Phase.ADMITTED:
            tracked.held_for = record.generation
            tracked.planned = self.templates.resized(offer.template, size)
            self.room.take(tracked, plan.placements)
            self._events.admitted(tracked, size)
            # The watch may have been quicker than the reply.
            for pod in list(self.cluster.pods_of(tracked.uid)):
                if not (pod.finished or pod.deleting):
                    self.pod_created(tracked, pod)
        elif reply.status in _REFUSALS and not size.same_resources(now):
            self._refused(tracked, reply)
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
            if self._may_resize(tracked) and not await self._try_resizing(tracked):
                raise Retry
            await self._keep_waiting(tracked)
            await (self._reveal(tracked) if tracked.phase is Phase.WAITING else self._conceal(tracked))

    async def _keep_waiting(self, tracked: Tracked) -> None:
        job, now = tracked.job, self.cluster.now()
        if tracked.phase is Phase.WAITING and job.spec.parallelism and not job.pods_at(job.spec.parallelism):
            # It has nothing left to run, and only a Job that is not suspended can end.
            record = self._record(tracked, "Admitted")
            _check(await self._write(tracked, adapter.resume(job, record, current_size(job), "")))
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
        if tracked.queued and (again := self._events.waiting(tracked)):
            self.mark(tracked.uid, again)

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
                _check(await self._cede(tracked))
                tracked.started = None
                self._events.say(
                    tracked, "LeftSuspended", "muster did not suspend this Job, and will not resume it"
                )
        elif tracked.phase is Phase.UNMANAGED and state == "Suspended":
            _check(await self._cede(tracked))
        elif tracked.parked and record and record.generation != job.metadata.generation:
            # It was edited while suspended. The record keeps up, so that a second edit is no resumption.
            _check(await self._suspend(tracked))
        elif tracked.phase is Phase.ADMITTED and record and record.pods != tracked.pods_granted:
            _check(await self._write(tracked, adapter.note(replace(record, pods=tracked.pods_granted))))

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
            live = self._live(tracked)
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
            _check(await self._suspend(tracked))
            self._events.did(
                tracked, "requeued", "Requeued", f"Suspended to wait as a whole: {why}", warning=True
            )

    def _deadlock(self, tracked: Tracked) -> str:
        """Gangs that each have some of their pods may use up a ResourceQuota between them for ever."""
        job, now, live = tracked.job, self.cluster.now(), self._live(tracked)
        refusal = None
        if live and len(live) < job.pods_at(job.spec.parallelism) and not job.answers_to_another:
            pod_set = self.cluster.pod_set(PodSet(adapter.POD_SET, live[0], len(live)))
            if isinstance(pod_set, PodSet) and len(self.cluster.members(pod_set.group)) < pod_set.min_count:
                refusal = self._namespaces.refusal(job.metadata.namespace, live[0].shape.spec, 1)
                self.mark(tracked.uid, _REPEAT_SECONDS / 2)
        tracked.stalled_since = (tracked.stalled_since or now) if refusal else None
        return refusal.message if refusal and now >= (tracked.stalled_since or now) + _REPEAT_SECONDS else ""

    def _live(self, tracked: Tracked) -> list[Pod]:
        return [pod for pod in self.cluster.pods_of(tracked.uid) if not (pod.finished or pod.deleting)]

    def _record(self, tracked: Tracked, state: State, **fields: Any) -> Record:
        job = tracked.job
        changes_spec = state != "Suspended" or not job.spec.suspend
        generation = job.metadata.generation + changes_spec
        return replace(Record(tracked.uid, state, generation, ran_seconds=tracked.ran_seconds), **fields)

    def _ran(self, tracked: Tracked) -> int:
        if tracked.started is None:
            return tracked.ran_seconds
        until = tracked.job.suspended_at or self.cluster.now()
        return tracked.ran_seconds + max(0, int(until - tracked.started))

    async def _suspend(self, tracked: Tracked) -> Reply:
        record = self._record(
            tracked, "Suspended", ran_seconds=self._ran(tracked), excess=tracked.misfit or {}
        )
        return await self._write(tracked, adapter.suspend(record))

    async def _cede(self, tracked: Tracked) -> Reply:
        """Note that a person has had the last word."""
        ran = self._ran(tracked) if tracked.job.spec.suspend else tracked.ran_seconds
        return await self._write(tracked, adapter.note(Record(tracked.uid, "Manual", 0, 0, ran)))

    async def _write(self, tracked: Tracked, patch: adapter.Json) -> Reply:
        result = await adapter.write(self.cluster, tracked.job, patch)
        if isinstance(result, Reply):
            return result
        self._seen(result)
        return Reply(200)

    async def _enforce_time(self, tracked: Tracked) -> None:
        if tracked.started is None or tracked.seconds_left is None:
            return
        left = tracked.started + tracked.seconds_left - self.cluster.now()
        if left > 0:
            self.mark(tracked.uid, left)
            return
        _check(await self._suspend(tracked))
        note = f"Suspended after {tracked.ran_seconds} s of running."
        note += f" Raise {labels.MAX_EXEC_TIME} to let it go on"
        self._events.did(tracked, "timed_out", "OutOfTime", note, warning=True)

    def _may_resize(self, tracked: Tracked) -> bool:
        return (
            tracked.phase is Phase.WAITING
            and tracked.resize_refusal is None
            and self._at_rest(tracked)
            and self._other_resources(tracked.job) is not None
        )

    def _other_resources(self, job: Job) -> Size | None:
        """A size that the Job may be given, with resources that it does not have now."""
        sizes, _ = self.offers.sizes(job, resizable=True)
        now = current_size(job)
        candidates = (sizes.size(SizeStep(sizes.pods, step.amounts)) for step in (sizes.bottom, sizes.top))
        return next((size for size in candidates if not size.same_resources(now)), None)

    async def _try_resizing(self, tracked: Tracked) -> bool:
        job = tracked.job
        size = self._other_resources(job)
        assert size is not None
        reply = await adapter.try_resizing(self.cluster, job, size)
        # A Job that has been resumed meanwhile is refused on any server.
        if tracked.job.metadata.generation != job.metadata.generation:
            return True
        if reply.ok:
            tracked.resize_refusal, self._server_resizes = "", True
            self._regroup(tracked)
        elif reply.status in _REFUSALS:
            self._refused(tracked, reply)
        return tracked.resize_refusal is not None

    def _refused(self, tracked: Tracked, reply: Reply) -> None:
        if reply.status == 422 and "field is immutable" in reply.message:
            tracked.resize_refusal, self._server_resizes = _UNSUPPORTED, False
        else:
            tracked.resize_refusal = f"the API server refused to change its resources: {reply.message[:300]}"
        note = f"{MIN_RESOURCES} has no effect: {tracked.resize_refusal}. The Job keeps its requests"
        self._events.say(tracked, "ResizeUnsupported", note, warning=True)
        self._regroup(tracked)

    async def _reveal(self, tracked: Tracked) -> None:
        since, cluster = tracked.short_of_nodes_since, self.cluster
        if since is None or self._reveal_after is None or tracked.uid in self._committing:
            return
        wait = since + self._reveal_after - cluster.now()
        hold = cluster.holds.get(tracked.key)
        if wait > 0 or (hold is not None and hold.purpose in ("preemption", PURPOSE)):
            self.mark(tracked.uid, wait if wait > 0 else _REPEAT_SECONDS)
            return
        offer = None
        with suppress(CannotStart):
            offer = self.offer(tracked)
        if offer is None:
            return

        def has_quota(step: SizeStep) -> bool:
            pods = offer.pods(step)
            outcome = cluster.place(Unit(tracked.key, pods, len(pods), cluster.standing(pods[0])))
            return isinstance(outcome, Plan) or _short_of_nodes(outcome)

        step = offer.sizes.largest(has_quota)
        if step is None:
            # Its quota has been taken since the last try.
            cluster.wake(tracked.key)
            return
        record = self._record(tracked, "Revealed", pods=step.pods, resizable=tracked.resize_refusal == "")
        _check(await self._write(tracked, adapter.resume(tracked.job, record, offer.sizes.size(step), None)))
        note = "It has quota but no nodes. Its pods are created for autoscalers to see, and wait together"
        self._events.did(tracked, "revealed", "Revealed", note)

    async def _conceal(self, tracked: Tracked) -> None:
        """A revealed Job's deadline is running, and must not end a Job that has only waited."""
        deadline, now = tracked.job.spec.active_deadline_seconds, self.cluster.now()
        if deadline is None or tracked.phase is not Phase.REVEALED:
            return
        if tracked.revealed_at is None:
            start = tracked.job.status.start_time if tracked.job.suspended_at is None else None
            tracked.revealed_at = start.timestamp() if start else now
        if (wait := tracked.revealed_at + deadline / 2 - now) > 0:
            self.mark(tracked.uid, wait)
            return
        _check(await self._suspend(tracked))
        if tracked.short_of_nodes_since is not None:
            tracked.short_of_nodes_since = now

    def _at_rest(self, tracked: Tracked) -> bool:
        job = tracked.job
        if tracked.phase is Phase.REVEALED:
            return True
        stopped = job.suspended_at is not None or job.status.start_time is None
        return stopped and not job.status.active and not tracked.placed


def _short_of_nodes(failure: Failure) -> bool:
    """Whether every `admit` hook let it through, so that more nodes might help."""
    return failure.reason == UNSCHEDULABLE and failure.pod is not None


def _problem(verb: str, reply: Reply) -> str | None:
    return None if reply.ok else f"cannot {verb} the Job: {reply.message}"


def _check(reply: Reply) -> None:
    if not reply.ok:
        raise Retry(reply.message)
