"""One of this scheduler's Jobs, and where it stands."""

from enum import Enum, auto

from muster.controllers.jobs.job import CHARGE, MAX_EXEC_TIME, Admission, Job, positive
from muster.controllers.jobs.template import KEY_PREFIX
from muster.framework import Failure, epoch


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
        self.admission: Admission | None = None
        self.phase = Phase.ENDED
        # When its current run began. Newer Job controllers forget that on suspension.
        self.started: float | None = None
        # The UIDs of its pods that take room.
        self.placed: set[str] = set()
        # Its successes, which its status shows only a second or so after the pods do.
        self.succeeded = job.status.succeeded
        # The generation of the admission for which room has been held.
        self.seated = 0
        # Why its resources cannot be changed: empty if they can, None until that has been tried.
        self.resize_refusal: str | None = None
        # The outcome of its last try, and since when only nodes have been lacking.
        self.failure: Failure | None = None
        self.short_of_nodes_since: float | None = None
        self.revealed_at: float | None = None
        # By event reason, what was said last and when.
        self.said: dict[str, tuple[str, float]] = {}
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
        return max(0, self.admission.ran_seconds) if self.admission else 0

    @property
    def seconds_left(self) -> int | None:
        """What remained of its maximum execution time when the current run began."""
        limit = positive(self.job.metadata.labels.get(MAX_EXEC_TIME))
        return None if limit is None else max(0, limit - self.ran_seconds)

    @property
    def run_seconds(self) -> int | None:
        limits = self.seconds_left, self.job.spec.active_deadline_seconds
        return min((limit for limit in limits if limit is not None), default=None)

    @property
    def pods_wanted(self) -> int:
        """How many pods at a time it has been admitted for, and still needs."""
        if self.phase is not Phase.ADMITTED or self.admission is None:
            return 0
        return min(self.admission.pods, self.job.pods_at(self.job.spec.parallelism, self.succeeded))

    def update(self, job: Job) -> None:
        self.job, self.admission = job, job.admission
        self.phase = self._phase(job, self.admission)
        if not job.spec.suspend:
            self._seen_running = True
            # Until the Job controller has noticed the resumption, the start time is the last run's.
            noticed = job.suspended_at is None and self.running
            self.started = epoch(job.status.start_time) if noticed else None
        elif self.phase is not Phase.PAUSED:
            self.started = None
        if not self.queued:
            self.failure = self.short_of_nodes_since = None
        if self.phase is not Phase.REVEALED:
            self.revealed_at = None

    def _phase(self, job: Job, admission: Admission | None) -> Phase:
        if job.ended:
            return Phase.ENDED
        state = admission.state if admission else None
        if not job.spec.suspend:
            if state == "Admitted" and CHARGE in job.metadata.annotations:
                return Phase.ADMITTED
            return Phase.REVEALED if state == "Revealed" else Phase.UNMANAGED
        if admission is None:
            fresh = not (self._seen_running or job.may_have_run)
            ours = fresh and bool(job.queue) and not job.answers_to_another
        else:
            generation = job.metadata.generation
            ours = (
                state == "Suspended" and generation <= max(admission.generation, self._suspended_through) + 1
            )
            if ours:
                self._suspended_through = generation
        if not ours:
            return Phase.PAUSED
        return Phase.OUT_OF_TIME if self.seconds_left == 0 else Phase.WAITING
