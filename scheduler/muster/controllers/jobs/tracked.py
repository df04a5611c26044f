"""One of this scheduler's Jobs, and where it stands."""

from enum import Enum, auto

from muster.controllers.jobs.adapter import KEY_PREFIX
from muster.controllers.jobs.record import Record, flavors_of, record_of
from muster.controllers.jobs.template import DryRun, Template
from muster.framework import Admission, Cluster, Failure, Job, Pace, Pod, epoch, labels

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

    def __init__(self, job: Job) -> None:
        self.uid = job.metadata.uid
        self.key = KEY_PREFIX + self.uid
        self.job = job
        self.record: Record | None = None
        self.phase = Phase.ENDED
        # When its current run began. Newer Job controllers forget that on suspension.
        self.started: float | None = None
        # The UIDs of its pods that take room.
        self.placed: set[str] = set()
        # Its successes, which its status shows only a second or so after the pods do.
        self.succeeded = job.status.succeeded
        # The generation of the admission for which room has been held.
        self.held_for = 0
        # What its pods are granted, while it is admitted; and how many, if it has given some up since.
        self.admission: Admission | None = None
        self.shrunk_to: int | None = None
        # If it has no pod on a node by then, it is suspended again. Each time it waits longer afterwards.
        self.starts_by = self.not_before = 0.0
        self.setbacks = 0
        # A real pod that has shown what its pods are like.
        self.observed: Template | None = None
        self.observed_until = (job.suspended_at or 0) + OBSERVED_SECONDS
        # By how much its real pods exceed the plan, if they do not fit and it is to be suspended.
        self.misfit: dict[str, int] | None = None
        # The pod that it was admitted with.
        self.planned: Pod | None = None
        self.dry_run: DryRun | None = None
        self.dry_run_version = 0
        # Its remedies were put off until a dry run has been made.
        self.awaits_dry_run = False
        self.composed_at = 0.0
        # The key of the gang that its pods belong to.
        self.gang = ""
        # Its CronJob names a queue.
        self.inherits_queue = False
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
    def queued(self) -> bool:
        return self.phase is Phase.WAITING or self.phase is Phase.REVEALED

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
        limits = self.seconds_left, self.job.spec.active_deadline_seconds
        return min((limit for limit in limits if limit is not None), default=None)

    @property
    def pods_granted(self) -> int:
        if self.admission is None or self.record is None:
            return 0
        return self.record.pods if self.shrunk_to is None else min(self.record.pods, self.shrunk_to)

    @property
    def pods_missing(self) -> int:
        """Of the pods that it has been admitted for and still needs, how many have no node."""
        wanted = min(self.pods_granted, self.job.pods_at(self.job.spec.parallelism, self.succeeded))
        return max(0, wanted - len(self.placed))

    @property
    def grows(self) -> bool:
        """Whether it runs more pods than it has been admitted for. The others queue as new work."""
        return self.pods_granted < self.job.pods_at(self.job.spec.parallelism, self.succeeded)

    @property
    def may_be_queued(self) -> bool:
        """Whether it was created suspended, and `suspend` is nobody else's to set."""
        job, status = self.job, self.job.status
        # Newer Job controllers clear the start time on suspension.
        late = (job.suspended_at or 0) > job.metadata.created + _NOTICED_WITHIN_SECONDS
        has_run = status.start_time or status.active or status.succeeded or status.failed
        return not (
            self._seen_running or has_run or (late and job.metadata.generation > 1) or job.answers_to_another
        )

    @property
    def at_rest(self) -> bool:
        """Whether the pods of its last run have gone."""
        status = self.job.status
        stopped = self.job.suspended_at is not None or status.start_time is None
        return self.phase is Phase.REVEALED or (stopped and not status.active and not self.placed)

    def live_pods(self, cluster: Cluster) -> list[Pod]:
        return [pod for pod in cluster.pods_of(self.uid) if not (pod.finished or pod.deleting)]

    def doubted_at(self, now: float) -> bool:
        """Whether it is due a try without what its real pods once asked for beyond the plan."""
        return bool(self.record and self.record.excess) and now >= self.observed_until

    def update(self, job: Job) -> None:
        self.job, self.record = job, record_of(job)
        self.phase = self._phase(job, self.record)
        if self.phase is Phase.ADMITTED and self.record:
            self.admission = Admission(self.key, flavors_of(job), self.record.domain)
        else:
            self.admission = self.shrunk_to = self.misfit = self.planned = None
        if not job.spec.suspend:
            self._seen_running = True
            # Until the Job controller has noticed the resumption, the start time is the last run's.
            noticed = job.suspended_at is None and self.running
            self.started = epoch(job.status.start_time) if noticed else None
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

    def _phase(self, job: Job, record: Record | None) -> Phase:
        if job.ended:
            return Phase.ENDED
        state = record.state if record else None
        if not job.spec.suspend:
            if state == "Admitted" and labels.CHARGE in job.metadata.annotations:
                return Phase.ADMITTED
            return Phase.REVEALED if state == "Revealed" else Phase.UNMANAGED
        if record is None:
            ours = self.may_be_queued and (bool(job.queue) or self.inherits_queue)
        else:
            generation = job.metadata.generation
            ours = state == "Suspended" and generation <= max(record.generation, self._suspended_through) + 1
            if ours:
                self._suspended_through = generation
        if not ours:
            return Phase.PAUSED
        return Phase.OUT_OF_TIME if self.seconds_left == 0 else Phase.WAITING
