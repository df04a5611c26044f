"""A job's way through the queue: admit it, suspend it, and keep its record true."""

from collections import Counter as Amounts
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from operator import attrgetter

from msgspec.structs import replace

from muster.controllers.jobs import adapter
from muster.controllers.jobs.held_room import HeldRoom
from muster.controllers.jobs.namespaces import Namespaces
from muster.controllers.jobs.offer import SIZE, CannotStart, Offer, Offers
from muster.controllers.jobs.pod_sets import TrackedSet
from muster.controllers.jobs.record import PodSetRecord
from muster.controllers.jobs.report import Events
from muster.controllers.jobs.requeue import Requeuer
from muster.controllers.jobs.resizing import REFUSALS, Resizing
from muster.controllers.jobs.reveal import Revealer, short_of_nodes
from muster.controllers.jobs.size import Size, current_size, original_size
from muster.controllers.jobs.template import Template, Templates, bearing, with_requests_of
from muster.controllers.jobs.tracked import OBSERVED_SECONDS, Phase, Tracked
from muster.controllers.jobs.writer import Writer, check
from muster.framework import (
    Cause,
    Cluster,
    Controller,
    Failure,
    Plan,
    Pod,
    PodSet,
    Reply,
    Retry,
    labels,
)
from muster.model.operator_job import GenericJob, OperatorJob

# Pods that differ from the plan later than this are no reason to stop those that run.
_STARTING_SECONDS = 120


class Lifecycle(Controller[str]):
    def __init__(
        self,
        cluster: Cluster,
        jobs: dict[str, Tracked],
        namespaces: Namespaces,
        seen: Callable[[GenericJob], None],
        regroup: Callable[[Tracked], None],
        reveal_after: float | None,
    ) -> None:
        super().__init__(cluster)
        self._jobs = jobs
        self._regroup = regroup
        self._committing: set[str] = set()
        self.templates = Templates(cluster, namespaces)
        self.offers = Offers(cluster, namespaces, self.templates, regroup)
        self.room = HeldRoom(cluster)
        self._events = Events(cluster, self.offers)
        self._writer = Writer(cluster, seen)
        self._resizing = Resizing(cluster, self.offers, self._events, regroup)
        self._requeuer = Requeuer(cluster, namespaces, self._writer, self._events, self.mark)
        self._revealer = Revealer(cluster, self._writer, self._events, self.offer, reveal_after)

    def keys(self) -> Iterable[str]:
        return list(self._jobs)

    def offer(self, tracked: Tracked) -> Offer | None:
        """None while its last pods are leaving, or its sizes are not known. Raises `CannotStart`."""
        for each in tracked.sets.values():
            each.dry_run_version = each.dry_run.version if each.dry_run else 0
        if not tracked.queued or not tracked.at_rest:
            return None
        if self.cluster.now() < tracked.not_before:
            raise CannotStart("its pods did not start when it was last resumed, so it is backing off")
        if isinstance(job := tracked.job, OperatorJob):
            if job.problem:
                raise CannotStart(job.problem)
        elif not job.pods_at(original_size(job).parallelism):
            raise CannotStart("it has no pod to run")
        resizable = self._resizing.possible(tracked)
        return None if resizable is None else self.offers.make(tracked, resizable=resizable)

    def verified(self, tracked: Tracked) -> bool:
        """Whether the unit is made of pods that the API server is known to accept."""
        return not self._unverified(tracked)

    def _unverified(self, tracked: Tracked) -> list[TrackedSet]:
        now = self.cluster.now()
        return [
            each
            for each in tracked.sets.values()
            if each.dry_run
            and each.wanted
            and tracked.phase is not Phase.REVEALED
            and not (each.observed and now < tracked.observed_until)
            and not (now < each.dry_run.good_until and each.dry_run.version == each.dry_run_version)
        ]

    async def verify(self, tracked: Tracked) -> str | None:
        """Returns what went wrong, or None."""
        for each in self._unverified(tracked):
            dry_run = each.dry_run
            assert dry_run is not None
            problem = await self.templates.ask(dry_run)
            if dry_run.version != each.dry_run_version:
                self._regroup(tracked)
            if problem:
                return problem
        return None

    def pod_created(self, tracked: Tracked, pod: Pod) -> None:
        """Plan on a real pod, where it is not what was planned."""
        # Until its commit has closed, the plan's room is taken as well, and pods would seem not to fit.
        if (each := tracked.set_of(pod)) is None or self.committing(tracked):
            return
        cluster, planned, now = self.cluster, each.planned, self.cluster.now()
        revealed = tracked.phase is Phase.REVEALED and not (each.observed and now < tracked.observed_until)
        compared = bearing if tracked.batch else attrgetter("shape.requests")
        if not revealed and (planned is None or compared(planned) == compared(pod)):
            # Room that it gave up as a part finished is needed again after a restart.
            if planned and not tracked.batch and each.missing and not self.room.of(tracked, each):
                self.room.plan_again(tracked)
            return
        placeholder = self._like(tracked, each, pod)
        each.observed = Template(placeholder, _size(tracked))
        tracked.observed_until = now + OBSERVED_SECONDS
        if planned is None:
            self._regroup(tracked)
            return
        each.planned = placeholder
        # A late pod shows what it asks for only when the rest may have run for long.
        starting = now < (tracked.started or now) + _STARTING_SECONDS or (
            each.template.late and not each.placed
        )
        if not self.room.plan_again(tracked) and starting:
            excess = Amounts(pod.shape.requests) - Amounts(planned.shape.requests)
            tracked.misfit = {**(tracked.misfit or {}), each.name: dict(excess)}
            cluster.refresh(tracked.pods(cluster))
            self.mark(tracked.uid)

    def _like(self, tracked: Tracked, each: TrackedSet, pod: Pod) -> Pod:
        cluster, spec = self.cluster, pod.shape.spec
        if not tracked.batch:
            with suppress(CannotStart):
                known = each.planned or self.offers.template(tracked, each, _size(tracked)).pod
                return cluster.vary(known, spec=with_requests_of(known.shape.spec, spec))
        like_it = cluster.imagine({"metadata": adapter.pod_metadata(tracked.job, each.template)})
        # The real pod's node may only be where it was bound, which says nothing of its siblings.
        named = each.planned.node if each.planned else each.template.spec.get("nodeName", "")
        return replace(cluster.vary(like_it, spec=spec), node=named)

    def shrink(self, tracked: Tracked, left: Mapping[TrackedSet, int]) -> None:
        for each, pods in left.items():
            each.shrunk_to = min(pods, each.granted)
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
        """For a job that another process admitted. It gets as much as quota and nodes still have."""
        record = tracked.record
        if tracked.phase is Phase.ADMITTED and record and tracked.held_for != record.generation:
            tracked.held_for = record.generation
            for each in tracked.sets.values():
                with suppress(CannotStart):
                    each.planned = self.offers.template(tracked, each, _size(tracked)).pod
            self.room.plan_again(tracked)
            if tracked.pods_missing:
                self._check_early_pods(tracked)
        elif tracked.phase is Phase.REVEALED:
            for pod in {tracked.set_of(pod): pod for pod in tracked.live_pods(self.cluster)[::-1]}.values():
                self.pod_created(tracked, pod)
        self.room.trim(tracked)

    def _check_early_pods(self, tracked: Tracked) -> None:
        """Those that came before there was a plan to compare them with."""
        for pod in tracked.live_pods(self.cluster):
            if not (pod.node or self.cluster.placement(pod.uid)):
                self.pod_created(tracked, pod)

    def committing(self, tracked: Tracked) -> bool:
        return tracked.uid in self._committing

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
        reply = await self._writer.suspend(tracked, preempted=cause.message)
        if reply.ok:
            reason = "Moved" if cause.reason == "Move" else "Preempted"
            self._events.did(tracked, "preempted", reason, f"Suspended ({cause.reason}): {cause.message}")
        elif tracked.running and reply.status != 404:
            return f"cannot suspend {tracked.kind.name} {tracked.job.metadata.key}: {reply.message}"
        return None

    def _still_planned(self, tracked: Tracked, plan: Plan) -> bool:
        try:
            offer = self.offer(tracked)
        except CannotStart:
            return False
        planned: Offer = plan.unit.detail
        return offer == planned and all(
            bearing(new.template.pod) == bearing(old.template.pod)
            for new, old in zip(offer.sets, planned.sets, strict=True)
        )

    async def _commit(self, tracked: Tracked, plan: Plan) -> str | None:
        size, now = plan.option.notes[SIZE], _size(tracked)
        resized = tracked.batch is not None and not size.same(now)
        timed = tracked.run_seconds is not None or tracked.job.deadline_seconds is not None
        if tracked.phase is Phase.REVEALED and (resized or timed):
            # Only a suspension takes away the pods of the other size, and starts its clock afresh.
            reply = await self._writer.suspend(tracked)
            if reply.ok:
                self.room.keep_for_unit(tracked.key, plan)
            return _problem("suspend", tracked, reply)
        offer: Offer = plan.unit.detail
        prefix = f"{tracked.key}/"
        own_room = [each for each in plan.placements if each.pod.uid.startswith(prefix)]
        granted = {each.pod_set.name: self._granted(each.pod_set, plan) for each in offer.sets}
        record = self._writer.record(tracked, "Admitted").with_sets(tracked.job, granted)
        charge = own_room[0].pod.shape.annotations.get(labels.CHARGE, "")
        reply = await self._writer.write(tracked, adapter.resume(tracked.job, record, size, charge))
        if reply.ok and tracked.phase is Phase.ADMITTED:
            tracked.held_for = record.generation
            for each in offer.sets:
                if own := tracked.sets.get(each.pod_set.name):
                    own.planned = self.templates.resized(each.template, size)
            self.room.take(tracked, own_room)
            if rest := tuple(each for each in plan.placements if not each.pod.uid.startswith(prefix)):
                # The next Job asks for all that are left. After the last, the gang's own pods do.
                heir = offer.fellows[0].template.uid if offer.fellows else tracked.gang
                self.room.keep_for_unit(heir, plan._replace(placements=rest), admitted=True)
            self._events.admitted(tracked, size)
            tracked.pods_unchecked = True
        elif reply.status in REFUSALS and not size.same_resources(now):
            self._resizing.refused(tracked, reply)
        return _problem("resume", tracked, reply)

    def _granted(self, pod_set: PodSet, plan: Plan) -> PodSetRecord:
        own = [each for each in plan.placements if each.pod.uid.startswith(pod_set.template.uid + "/")]
        if not own:
            return PodSetRecord()
        nodes = (self.cluster.nodes.get(each.node) for each in own)
        domain, *others = {node.labels.get(pod_set.topology.key) if node else None for node in nodes}
        flavors = labels.flavors_in(own[0].pod.shape.annotations.get(labels.CHARGE, ""))
        return PodSetRecord(len(own), flavors, None if others else domain)

    async def reconcile(self, key: str) -> None:
        tracked = self._jobs.get(key)
        if tracked is None or key in self._committing:
            return
        if tracked.pods_unchecked:
            # The watch may have been quicker than the reply that resumed it.
            tracked.pods_unchecked = False
            self._check_early_pods(tracked)
        self.hold_room(tracked)
        await self._keep_record(tracked)
        if tracked.running:
            if isinstance(tracked.job, OperatorJob) and tracked.job.problem:
                self._events.say(tracked, "Unreadable", tracked.job.problem, warning=True)
            await self._requeuer.review(tracked)
            if (again := self.room.renew(tracked)) is not None:
                self.mark(key, again)
        elif tracked.queued:
            if self._resizing.is_due(tracked) and not await self._resizing.try_out(tracked):
                raise Retry
            await self._keep_waiting(tracked)
            act = self._revealer.reveal if tracked.phase is Phase.WAITING else self._revealer.conceal
            if key not in self._committing and (again := await act(tracked)):
                self.mark(key, again)

    async def _keep_waiting(self, tracked: Tracked) -> None:
        job, now, sets = tracked.job, self.cluster.now(), tracked.sets.values()
        if tracked.batch:
            done = tracked.batch.spec.parallelism and not tracked.batch.pods_at(
                tracked.batch.spec.parallelism
            )
        else:
            done = any(each.template.count for each in sets) and not any(each.wanted for each in sets)
        if tracked.phase is Phase.WAITING and done:
            # It has nothing left to run, and only a job that is not suspended can end.
            record = self._writer.record(tracked, "Admitted")
            check(await self._writer.write(tracked, adapter.resume(job, record, _size(tracked), "")))
            return
        if tracked.failure is not None:
            unverified = not self.verified(tracked)
            if await self.verify(tracked):
                raise Retry
            if unverified and tracked.awaits_dry_run:
                self.cluster.wake(tracked.key)
            tracked.awaits_dry_run = False
        # These end with no event.
        observed = any(each.observed for each in sets) or tracked.has_excess
        for each in sets:
            if each.dry_run and each.dry_run.refusal:
                self.mark(tracked.uid, max(each.dry_run.good_until - now, 1))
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
                # Only the record tells `muster release` that it waits, since its own labels name no queue.
                check(await self._writer.suspend(tracked))
        elif tracked.phase is Phase.PAUSED:
            # With a record, it stays paused even once its status no longer shows that it ran.
            unrecorded = state is None and bool(job.queue) and not tracked.answers_to_another
            if unrecorded or state not in (None, "Manual") or (state and tracked.started is not None):
                check(await self._writer.cede(tracked))
                tracked.started = None
                note = f"muster did not suspend this {tracked.kind.name}, and will not resume it"
                self._events.say(tracked, "LeftSuspended", note)
        elif tracked.phase is Phase.UNMANAGED and state == "Suspended":
            check(await self._writer.cede(tracked))
        elif tracked.parked and tracked.batch and record and record.generation != job.metadata.generation:
            # It was edited while suspended. The record keeps up, so that a second edit is no resumption.
            check(await self._writer.suspend(tracked))
        elif record and any(
            each.granted < each.record.pods for each in tracked.sets.values() if each.admission
        ):
            granted = {name: replace(each.record, pods=each.granted) for name, each in tracked.sets.items()}
            check(await self._writer.write(tracked, adapter.note(record.with_sets(job, granted))))


def _size(tracked: Tracked) -> Size:
    return current_size(tracked.batch) if tracked.batch else Size(0)


def _problem(verb: str, tracked: Tracked, reply: Reply) -> str | None:
    return None if reply.ok else f"cannot {verb} the {tracked.kind.name}: {reply.message}"
