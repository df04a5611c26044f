"""One of this scheduler's jobs, and where it stands."""

from enum import Enum, auto

from muster.controllers.jobs.adapter import KEY_PREFIX, is_admitted, kind_of
from muster.controllers.jobs.pod_sets import TrackedSet
from muster.controllers.jobs.record import Record, record_of
from muster.framework import Cluster, Failure, Job, Pace, Pod, epoch, labels
from muster.model.operator_job import GenericJob

# The Job controller reports a Job that was created suspended well within this time.
_NOTICED_WITHIN_SECONDS = 30
# A webhook may be changed or removed, so what real pods have shown is not believed for ever.
OBSERVED_SECONDS = 3600


class Phase(Enum):
    # Suspended, for muster to resume.
    WAITING = auto()
    # Resumed so that autoscalers see its pods. It still waits as a whole, and they are not bound.
    REVEALED = auto()
    ADMITTED = auto()
    # Running without muster having resumed it. Its pods are scheduled as any others.
    UNMANAGED = auto()
    # Suspended by a person or another controller.
    PAUSED = auto()
    OUT_OF_TIME = auto()
    ENDED = auto()


class Tracked:
    """Only `job` is lasting. The rest is worked out again after a restart, or merely saves writes."""

    def __init__(self, job: GenericJob) -> None:
        self.uid = job.metadata.uid
        self.key = KEY_PREFIX + self.uid
        self.kind = kind_of(job)
        self.job = job
        self.record: Record | None = None
        self.phase = Phase.ENDED
        self.sets: dict[str, TrackedSet] = {}
        # For an operator's job, by UID: the pod set of each of its pods, or None if that cannot be told.
        self.roles: dict[str, TrackedSet | None] = {}
        # When its current run began. Newer Job controllers forget that on suspension.
        self.started: float | None = None
        # The UIDs of its pods that take room.
        self.placed: set[str] = set()
        # The generation of the admission for which room has been held.
        self.held_for = 0
        # It has just been resumed, and the pods that exist have yet to be compared with the plan.
        self.pods_unchecked = False
        # If it has no pod on a node by then, it is suspended again. Each time it waits longer afterwards.
        self.starts_by = self.not_before = 0.0
        self.setbacks = 0
        # Until when the real pods that its pod sets have observed are believed.
        self.observed_until = (job.suspended_at or 0) + OBSERVED_SECONDS
        # By pod set, how much its real pods exceed the plan, if they do not fit and it is to be suspended.
        self.misfit: dict[str, dict[str, int]] | None = None
        # Since when some of its pods have run while others that it needs have waited.
        self.short_since: float | None = None
        # The name of a replacement for which the domain of its slice has no room.
        self.stranded = ""
        # The keys of the pods that it last had to give up.
        self.victims: tuple[str, ...] = ()
        # Its remedies were put off until a dry run has been made.
        self.awaits_dry_run = False
        self.composed_at = 0.0
        # The key of the gang that its pods belong to.
        self.gang = ""
        # Since when a ResourceQuota has kept its gang from being whole.
        self.stalled_since: float | None = None
        # Why its resources cannot be changed: empty if they can, None until that has been tried.
        self.resize_refusal: str | None = None
        # The outcome of its last try, and since when only nodes have been lacking.
        self.failure: Failure | None = None
        self.short_of_nodes_since: float | None = None
        self.revealed_at: float | None = None
        # By event reason, what was said last.
        self.said: dict[str, str] = {}
        # The reason and note of the last `Waiting` event of this wait.
        self.told: tuple[str, str] | None = None
        self.pace: Pace | None = None
        self._seen_running = False
        # The last generation up to which it is known to have stayed suspended since muster did that.
        self._suspended_through = 0
        self.update(job)

    @property
    def batch(self) -> Job | None:
        """The job, if it is a batch/v1 Job."""
        return self.job if isinstance(self.job, Job) else None

    @property
    def queued(self) -> bool:
        return self.phase is Phase.WAITING or self.phase is Phase.REVEALED

    @property
    def idle(self) -> bool:
        """Whether it is suspended, and muster will not resume it as it is."""
        cannot = self.phase is Phase.WAITING and not (isinstance(self.job, Job) or self.job.suspendable)
        return cannot or self.phase is Phase.PAUSED or self.phase is Phase.OUT_OF_TIME

    @property
    def parked(self) -> bool:
        return self.phase is Phase.WAITING or self.phase is Phase.OUT_OF_TIME

    @property
    def running(self) -> bool:
        return self.phase is Phase.ADMITTED or self.phase is Phase.UNMANAGED

    @property
    def ran_seconds(self) -> int:
        return max(0, self.record.ran_seconds) if self.record else 0

    @property
    def seconds_left(self) -> int | None:
        """What remained of its maximum execution time when the current run began."""
        limit = labels.positive(self.job.metadata.labels.get(labels.MAX_EXEC_TIME))
        return None if limit is None else max(0, limit - self.ran_seconds)

    @property
    def run_seconds(self) -> int | None:
        limits = self.seconds_left, self.job.run_seconds
        return min((limit for limit in limits if limit is not None), default=None)

    @property
    def pods_granted(self) -> int:
        return sum(each.granted for each in self.sets.values())

    @property
    def pods_missing(self) -> int:
        return sum(each.missing for each in self.sets.values())

    @property
    def has_late_pods(self) -> bool:
        return any(each.template.late for each in self.sets.values())

    @property
    def answers_to_another(self) -> bool:
        """An operator's job that does is not tracked at all."""
        return isinstance(self.job, Job) and self.job.answers_to_another

    @property
    def may_be_queued(self) -> bool:
        """Whether it was created suspended, and `suspend` is nobody else's to set."""
        job, status = self.job, self.batch and self.batch.status
        # Newer Job controllers clear the start time on suspension.
        late = (job.suspended_at or 0) > job.metadata.created + _NOTICED_WITHIN_SECONDS
        has_run = status and (status.start_time or status.active or status.succeeded or status.failed)
        return not (
            self._seen_running or has_run or (late and job.metadata.generation > 1) or self.answers_to_another
        )

    @property
    def at_rest(self) -> bool:
        """Whether the pods of its last run have gone."""
        return self.phase is Phase.REVEALED or (self.job.stopped and not self.placed)

    @property
    def resumed_at(self) -> float | None:
        job = self.job
        if not isinstance(job, Job):
            return self.record.resumed_at if self.record else None
        # Until the Job controller has noticed the resumption, the start time is the last run's.
        return epoch(job.status.start_time) if job.suspended_at is None else None

    @property
    def has_excess(self) -> bool:
        return any(each.record.excess for each in self.sets.values())

    def pods(self, cluster: Cluster) -> list[Pod]:
        if self.batch:
            return list(cluster.pods_of(self.uid))
        return [cluster.pods[uid] for uid in self.roles if uid in cluster.pods]

    def live_pods(self, cluster: Cluster) -> list[Pod]:
        return [pod for pod in self.pods(cluster) if not (pod.finished or pod.deleting)]

    def set_of(self, pod: Pod) -> TrackedSet | None:
        if self.batch:
            return self.sets["main"]
        if pod.uid.startswith(KEY_PREFIX):
            return self.sets.get(pod.uid.removeprefix(self.key + "/").partition("/")[0])
        return self.roles.get(pod.uid)

    def place(self, pod: Pod) -> None:
        self.placed.add(pod.uid)
        if pod_set := self.set_of(pod):
            pod_set.placed.add(pod.uid)

    def unplace(self, pod: Pod) -> None:
        self.placed.discard(pod.uid)
        if pod_set := self.set_of(pod):
            pod_set.placed.discard(pod.uid)

    def doubted_at(self, now: float) -> bool:
        """Whether it is due a try without what its real pods once asked for beyond the plan."""
        return self.has_excess and now >= self.observed_until

    def update(self, job: GenericJob) -> None:
        self.job, self.record = job, record_of(job)
        self.phase = self._phase(job, self.record)
        admitted = self.phase is Phase.ADMITTED
        # A job that can no longer be read keeps the pod sets that it had.
        templates = job.templates or tuple(each.template for each in self.sets.values())
        # They are planned in this order, so that a spread constraint holds before the late pods come.
        templates = tuple(sorted(templates, key=lambda each: each.late))
        self.sets = {each.name: self.sets.get(each.name) or TrackedSet(job, each) for each in templates}
        for template in templates:
            self.sets[template.name].update(job, template, self.record, admitted=admitted)
        if not admitted:
            self.misfit = self.short_since = None
            self.stranded = ""
        if not job.suspended:
            self._seen_running = True
            self.started = self.resumed_at if self.running else None
        elif self.phase is not Phase.PAUSED:
            self.started = None
        if not self.queued:
            self.end_wait()
        if self.phase is not Phase.REVEALED:
            self.revealed_at = None

    def end_wait(self) -> None:
        self.failure = self.short_of_nodes_since = self.told = None
        if self.pace:
            self.pace.done()

    def _phase(self, job: GenericJob, record: Record | None) -> Phase:
        if job.ended:
            return Phase.ENDED
        state = record.state if record else None
        if not job.suspended:
            if state == "Admitted" and is_admitted(job):
                return Phase.ADMITTED
            return Phase.REVEALED if state == "Revealed" else Phase.UNMANAGED
        if record is None:
            ours = self.may_be_queued and bool(job.queue)
        elif not isinstance(job, Job):
            # Operators write to the spec too, so its generation tells nothing of `suspend`.
            ours = state == "Suspended"
        else:
            generation = job.metadata.generation
            ours = state == "Suspended" and generation <= max(record.generation, self._suspended_through) + 1
            if ours:
                self._suspended_through = generation
        if not ours:
            return Phase.PAUSED
        return Phase.OUT_OF_TIME if self.seconds_left == 0 else Phase.WAITING
