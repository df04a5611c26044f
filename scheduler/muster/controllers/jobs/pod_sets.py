"""One pod set of a job: what it has been granted, and what has become of its pods."""

from collections.abc import Iterable

from muster.controllers.jobs.adapter import KEY_PREFIX, placeholder_uid, pod_metadata
from muster.controllers.jobs.record import PodSetRecord, Record
from muster.controllers.jobs.template import DryRun, Template
from muster.framework import Admission, Cluster, Job, Pod, PodSet, Rejection, TopologyRequest, whole_number
from muster.model.operator_job import GenericJob
from muster.model.pod_template import PodTemplate

_NOTHING = PodSetRecord()


class TrackedSet:
    def __init__(self, job: GenericJob, template: PodTemplate) -> None:
        self.job, self.template, self.name = job, template, template.name
        # Its placeholders' UIDs begin with this.
        self.key = placeholder_uid(job, template)
        self.record = _NOTHING
        # The UIDs of its pods that take room.
        self.placed: set[str] = set()
        # Its successes, which a Job's status shows only a second or so after the pods do.
        self.succeeded = job.status.succeeded if isinstance(job, Job) else 0
        # Of an operator's job's successes: the UIDs of those that are still there, and how many are not.
        self._done: set[str] = set()
        self._deleted = 0
        # What its pods are granted, while it is admitted; and how many, if it has given some up since.
        self.admission: Admission | None = None
        self.shrunk_to: int | None = None
        # A real pod that has shown what its pods are like.
        self.observed: Template | None = None
        # The pod that it was admitted with.
        self.planned: Pod | None = None
        self.dry_run: DryRun | None = None
        self.dry_run_version = 0

    def update(
        self, job: GenericJob, template: PodTemplate, record: Record | None, *, admitted: bool
    ) -> None:
        self.job, self.template = job, template
        self._topologies: tuple[TopologyRequest, ...] | None = None
        self.record = record.of(job, self.name) if record else _NOTHING
        if not admitted:
            self.admission = self.shrunk_to = self.planned = None
            self.forget_deleted()
            return
        self.admission = Admission(KEY_PREFIX + job.metadata.uid, self.record.flavors, self.record.domain)
        if not isinstance(job, Job) and template.count < self.granted:
            # What it gives up by scaling down, it must queue for again.
            self.shrunk_to = template.count

    def as_planned(self, cluster: Cluster, pod: Pod, number: int) -> PodSet | Rejection:
        """So many such pods, with their gang's minimum and topology."""
        pod_set = cluster.pod_set(PodSet(self.name, pod, number))
        if isinstance(pod_set, Rejection) or not (pod_set.group and self.template.child_jobs):
            return pod_set
        # A gang that pods form by their controller will be that of their own Job, not of the whole job.
        metadata, shape = pod_metadata(self.job, self.template), pod.shape
        metadata |= {"labels": shape.labels, "annotations": shape.annotations}
        metadata["ownerReferences"][0] |= {"name": self.name, "uid": self.key}
        child = cluster.vary(cluster.imagine({"metadata": metadata}), spec=shape.spec)
        own = cluster.pod_set(PodSet(self.name, child, number))
        return own if isinstance(own, Rejection) else own._replace(template=pod)

    def topologies(self, cluster: Cluster) -> tuple[TopologyRequest, ...]:
        """Those that it was admitted with."""
        if self._topologies is None and self.planned:
            pod_set = self.as_planned(cluster, self.planned, self.template.count)
            self._topologies = pod_set.topologies if isinstance(pod_set, PodSet) else None
        return self._topologies or ()

    def rank_of(self, pod: Pod) -> int | None:
        """A placeholder's is the end of its UID."""
        if pod.uid.startswith(KEY_PREFIX):
            return whole_number(pod.uid.rpartition("/")[2]) if self.template.ranks else None
        return self.template.rank_of(pod.shape.labels)

    def count(self, pod: Pod) -> None:
        """A pod that exits cleanly because it is being deleted has not done its work."""
        if pod.phase == "Succeeded" and not pod.deleting and pod.uid not in self._done:
            self.succeeded += 1
            if not isinstance(self.job, Job):
                self._done.add(pod.uid)

    def pod_deleted(self, pod: Pod) -> bool:
        """Whether it had succeeded."""
        if done := pod.uid in self._done:
            self._done.remove(pod.uid)
            self._deleted += 1
        return done

    def forget_deleted(self) -> None:
        """An operator that deletes finished pods and then makes new ones is running that work again."""
        self.succeeded, self._deleted = self.succeeded - self._deleted, 0

    @property
    def wanted(self) -> int:
        """How many pods its controller would keep going."""
        return self.job.pods_wanted(self.template, self.succeeded)

    @property
    def fewest(self) -> int:
        return min(self.template.min_count, self.wanted)

    @property
    def granted(self) -> int:
        if self.admission is None:
            return 0
        return self.record.pods if self.shrunk_to is None else min(self.record.pods, self.shrunk_to)

    @property
    def missing(self) -> int:
        """Of the pods that it has been admitted for and still needs, how many have no node."""
        return max(0, min(self.granted, self.wanted) - len(self.placed))

    @property
    def grows(self) -> bool:
        """Whether it may have more pods than it has been admitted for. The others queue as new work."""
        # An autoscaler adds pods to a RayJob without a change to its spec.
        return not isinstance(self.job, Job) or self.granted < self.wanted


def likeliest(sets: Iterable[TrackedSet], pod: Pod, taken: Iterable[TrackedSet | None]) -> TrackedSet | None:
    """The pod set of a pod with no role label: one whose template it is like, and that still lacks pods."""
    containers, others = {each.name: each for each in pod.shape.spec.containers}, list(taken)

    def distance(each: TrackedSet) -> tuple[bool, bool, bool]:
        named = all(one.get("name") in containers for one in each.template.spec["containers"])
        like = named and each.template.labels.items() <= pod.shape.labels.items()
        sized = each.planned is not None and each.planned.shape.requests == pod.shape.requests
        return not like, not sized, others.count(each) >= each.template.count

    return min(sets, key=distance, default=None)
