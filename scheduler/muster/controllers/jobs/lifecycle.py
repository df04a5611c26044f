"""All that muster does to a Job: admit it, reveal it, suspend it, and keep its record true."""

from collections.abc import Callable

from prometheus_client import Counter

from muster.controllers.jobs.job import CHARGE, MAX_EXEC_TIME, Job
from muster.controllers.jobs.ladder import MIN_RESOURCES, Rung
from muster.controllers.jobs.offer import SIZE, CannotWait, Offer, make_offer, read_ladder
from muster.controllers.jobs.report import resumed
from muster.controllers.jobs.seats import Seats
from muster.controllers.jobs.size import Size, current_size, original_size
from muster.controllers.jobs.template import Missing, Templates
from muster.controllers.jobs.tracked import Phase, Tracked
from muster.controllers.jobs.writer import Writer
from muster.framework import Cause, Cluster, Failure, Plan, Reply, Retry, Unit
from muster.framework.units import UNSCHEDULABLE

_UNSUPPORTED = "this API server cannot change a suspended Job's resources (that needs Kubernetes 1.36)"
_REFUSALS = (400, 403, 422)
_REPEAT_SECONDS = 30


class Lifecycle:
    def __init__(
        self,
        cluster: Cluster,
        jobs: dict[str, Tracked],
        seen: Callable[[Job], None],
        regroup: Callable[[Tracked], None],
        reveal_after: float | None,
    ) -> None:
        self._cluster = cluster
        self._jobs = jobs
        self._regroup = regroup
        self._reveal_after = reveal_after
        self._writer = Writer(cluster, seen)
        self._committing: set[str] = set()
        # The outcome of the last dry run, which stands in for a Job's own until that is known.
        self._server_resizes: bool | None = None
        self.templates = Templates(cluster)
        self.seats = Seats(cluster, self.templates)
        self.work = cluster.reconciler(self._reconcile)
        self._actions = Counter(
            "muster_job_actions_total", "What muster did to Jobs.", ["action"], registry=cluster.metrics
        )

    def offer(self, tracked: Tracked) -> Offer | None:
        """None while the Job's last pods are leaving, or it is not known which sizes it can have."""
        job = tracked.job
        if not tracked.queued or not self._at_rest(tracked):
            return None
        resizable = self._server_resizes if tracked.resize_refusal is None else not tracked.resize_refusal
        if tracked.phase is Phase.REVEALED and tracked.admission is not None:
            resizable = tracked.admission.resizable
        if resizable is None and self._other_resources(job) is not None:
            return None
        max_pods = self._cluster.config.gangs.max_size
        try:
            return make_offer(job, self.templates, resizable=bool(resizable), max_pods=max_pods)
        except (CannotWait, Missing) as error:
            self.tried(tracked, Failure(str(error), "CannotStart"))
            return None

    def tried(self, tracked: Tracked, failure: Failure) -> None:
        if not _short_of_nodes(failure):
            tracked.short_of_nodes_since = None
        elif tracked.short_of_nodes_since is None:
            tracked.short_of_nodes_since = self._cluster.now()
        last, tracked.failure = tracked.failure, failure
        if last is None or last.reason != failure.reason:
            tracked.said.pop("Waiting", None)
        if tracked.phase is Phase.REVEALED and (last is None or last.message != failure.message):
            self._regroup(tracked)
        self.work.mark(tracked.uid)

    async def start(self) -> None:
        for tracked in self._jobs.values():
            self._seat(tracked)
        for tracked in list(self._jobs.values()):
            if self._needs_dry_run(tracked):
                await self._dry_run(tracked)
                break

    async def commit(self, tracked: Tracked, plan: Plan) -> str | None:
        self._committing.add(tracked.uid)
        try:
            return await self._commit(tracked, plan)
        finally:
            self._committing.discard(tracked.uid)
            self.work.mark(tracked.uid)

    async def preempt(self, tracked: Tracked, cause: Cause) -> str | None:
        if not tracked.running:
            return None
        reply = await self._writer.suspend(tracked)
        if reply.ok:
            self._did(tracked, "preempted", "Preempted", f"Suspended ({cause.reason}): {cause.message}")
        elif tracked.running and reply.status != 404:
            return f"cannot suspend Job {tracked.job.metadata.key}: {reply.message}"
        return None

    async def _commit(self, tracked: Tracked, plan: Plan) -> str | None:
        job, size = tracked.job, plan.option.notes[SIZE]
        now = current_size(job)
        if tracked.phase is Phase.REVEALED and (not size.same(now) or tracked.run_seconds is not None):
            # Only a suspension takes away the pods of the other size, and starts its clock afresh.
            reply = await self._writer.suspend(tracked)
            if reply.ok:
                self.seats.keep_for_unit(tracked, plan)
            return _problem("suspend", reply)
        charge = plan.placements[0].pod.shape.annotations.get(CHARGE, "")
        reply = await self._writer.resume(tracked, size, len(plan.placements), charge)
        if reply.ok and tracked.phase is Phase.ADMITTED and tracked.admission:
            tracked.seated = tracked.admission.generation
            self.seats.take(tracked, plan.placements)
            shrunk = not size.same(original_size(tracked.job))
            note = resumed(tracked.job, len(plan.placements))
            self._did(tracked, "shrunk" if shrunk else "resumed", "Admitted", note[0].upper() + note[1:])
        elif reply.status in _REFUSALS and not size.same_resources(now):
            self._refused(tracked, reply)
        return _problem("resume", reply)

    async def _reconcile(self, uid: str) -> None:
        tracked = self._jobs.get(uid)
        if tracked is None or uid in self._committing:
            return
        self._seat(tracked)
        await self._keep_record(tracked)
        if tracked.running:
            await self._enforce_time(tracked)
        elif tracked.queued:
            if self._needs_dry_run(tracked) and not await self._dry_run(tracked):
                raise Retry
            self._explain(tracked)
            await (self._reveal(tracked) if tracked.phase is Phase.WAITING else self._conceal(tracked))

    def _seat(self, tracked: Tracked) -> None:
        admission = tracked.admission
        if tracked.phase is Phase.ADMITTED and admission and tracked.seated != admission.generation:
            tracked.seated = admission.generation
            self.seats.rebuild(tracked)
        self.seats.trim(tracked)

    async def _keep_record(self, tracked: Tracked) -> None:
        job, admission = tracked.job, tracked.admission
        state = admission.state if admission else None
        if tracked.phase is Phase.PAUSED:
            # With a record, it stays paused even once its status no longer shows that it ran.
            unrecorded = state is None and bool(job.queue) and not job.answers_to_another
            if unrecorded or state not in (None, "Manual") or (state and tracked.started is not None):
                reply = await self._writer.cede(tracked)
                _check(reply)
                tracked.started = None
                note = "muster did not suspend this Job, and will not resume it"
                self._writer.say(tracked, "LeftSuspended", note)
        elif tracked.phase is Phase.UNMANAGED and state == "Suspended":
            _check(await self._writer.cede(tracked))
        elif tracked.parked and admission and admission.generation != job.metadata.generation:
            # It was edited while suspended. The record keeps up, so that a second edit is no resumption.
            _check(await self._writer.suspend(tracked))

    async def _enforce_time(self, tracked: Tracked) -> None:
        if tracked.started is None or tracked.seconds_left is None:
            return
        left = tracked.started + tracked.seconds_left - self._cluster.now()
        if left > 0:
            self.work.mark(tracked.uid, left)
            return
        _check(await self._writer.suspend(tracked))
        note = f"Suspended after {tracked.ran_seconds} s of running. Raise {MAX_EXEC_TIME} to let it go on"
        self._did(tracked, "timed_out", "OutOfTime", note, warning=True)

    def _needs_dry_run(self, tracked: Tracked) -> bool:
        return (
            tracked.phase is Phase.WAITING
            and tracked.resize_refusal is None
            and self._at_rest(tracked)
            and self._other_resources(tracked.job) is not None
        )

    def _other_resources(self, job: Job) -> Size | None:
        """A size that the Job may be given, with resources that it does not have now."""
        sizes, _ = read_ladder(job, self.templates, resizable=True)
        now = current_size(job)
        candidates = (sizes.size(Rung(sizes.pods, rung.amounts)) for rung in (sizes.bottom, sizes.top))
        return next((size for size in candidates if not size.same_resources(now)), None)

    async def _dry_run(self, tracked: Tracked) -> bool:
        job = tracked.job
        size = self._other_resources(job)
        assert size is not None
        reply = await self._writer.try_resizing(job, size)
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
        self._writer.say(tracked, "ResizeUnsupported", note, warning=True)
        self._regroup(tracked)

    def _explain(self, tracked: Tracked) -> None:
        if not tracked.queued or tracked.failure is None:
            return
        sizes = self._warn(tracked)
        note = tracked.failure.message
        if tracked.resize_refusal:
            note = f"At full size, since {tracked.resize_refusal}: {note}"
        elif sizes:
            note = f"Even at its smallest size: {note}"
        said, at = tracked.said.get("Waiting", ("", -_REPEAT_SECONDS))
        if said != note and (wait := at + _REPEAT_SECONDS - self._cluster.now()) > 0:
            self.work.mark(tracked.uid, wait)
        else:
            self._writer.say(tracked, "Waiting", note, warning=True)

    def _warn(self, tracked: Tracked) -> bool:
        """Point out what will not work as its author may expect. True if the Job has several sizes."""
        job = tracked.job
        sizes, problems = read_ladder(job, self.templates, resizable=True)
        if problems:
            self._writer.say(tracked, "InvalidAnnotation", ". ".join(problems), warning=True)
        if sizes.knobs and job.spec.pod_replacement_policy != "Failed":
            note = (
                "Set podReplacementPolicy to Failed: otherwise a pod is replaced while it still terminates, "
                "and the Job needs more room than it was sized for"
            )
            self._writer.say(tracked, "ReplacementPolicy", note, warning=True)
        return sizes.bottom != sizes.top

    async def _reveal(self, tracked: Tracked) -> None:
        since, cluster = tracked.short_of_nodes_since, self._cluster
        if since is None or self._reveal_after is None or tracked.uid in self._committing:
            return
        wait = since + self._reveal_after - cluster.now()
        hold = cluster.holds.get(tracked.key)
        if wait > 0 or (hold is not None and hold.purpose in ("preemption", "job")):
            self.work.mark(tracked.uid, wait if wait > 0 else _REPEAT_SECONDS)
            return
        offer = self.offer(tracked)
        if offer is None:
            return

        def has_quota(rung: Rung) -> bool:
            pods = offer.pods(rung)
            outcome = cluster.place(Unit(tracked.key, pods, len(pods), cluster.standing(pods[0])))
            return isinstance(outcome, Plan) or _short_of_nodes(outcome)

        rung = offer.ladder.largest(has_quota)
        if rung is None:
            # Its quota has been taken since the last try.
            cluster.wake(tracked.key)
            return
        _check(await self._writer.resume(tracked, offer.ladder.size(rung), rung.pods, None))
        note = "It has quota but no nodes. Its pods are created for autoscalers to see, and wait together"
        self._did(tracked, "revealed", "Revealed", note)

    async def _conceal(self, tracked: Tracked) -> None:
        """A revealed Job's deadline is running, and must not end a Job that has only waited."""
        deadline, now = tracked.job.spec.active_deadline_seconds, self._cluster.now()
        if deadline is None or tracked.phase is not Phase.REVEALED:
            return
        if tracked.revealed_at is None:
            start = tracked.job.status.start_time if tracked.job.suspended_at is None else None
            tracked.revealed_at = start.timestamp() if start else now
        if (wait := tracked.revealed_at + deadline / 2 - now) > 0:
            self.work.mark(tracked.uid, wait)
            return
        _check(await self._writer.suspend(tracked))
        if tracked.short_of_nodes_since is not None:
            tracked.short_of_nodes_since = now

    def _at_rest(self, tracked: Tracked) -> bool:
        job = tracked.job
        if tracked.phase is Phase.REVEALED:
            return True
        stopped = job.suspended_at is not None or job.status.start_time is None
        return stopped and not job.status.active and not tracked.placed

    def _did(self, tracked: Tracked, action: str, reason: str, note: str, *, warning: bool = False) -> None:
        self._actions.labels(action).inc()
        if action in ("resumed", "shrunk"):
            self._warn(tracked)
        tracked.said.pop(reason, None)
        self._writer.say(tracked, reason, note, warning=warning)


def _short_of_nodes(failure: Failure) -> bool:
    """Whether every `admit` hook let it through, so that more nodes might help."""
    return failure.reason == UNSCHEDULABLE and failure.pod is not None


def _problem(verb: str, reply: Reply) -> str | None:
    return None if reply.ok else f"cannot {verb} the Job: {reply.message}"


def _check(reply: Reply) -> None:
    if not reply.ok:
        raise Retry(reply.message)
