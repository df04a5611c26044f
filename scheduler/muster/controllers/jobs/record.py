"""What muster keeps on a Job."""

from typing import Literal

import msgspec
from msgspec.structs import replace

from muster.framework import Fields, Job, labels
from muster.model.operator_job import GenericJob

ADMISSION = labels.ADMISSION
ORIGINAL_SIZE = "muster.dev/original-size"
ROUTED_FROM = "muster.dev/routed-from"

State = Literal["Admitted", "Revealed", "Suspended", "Manual"]


class PodSetRecord(Fields, frozen=True, omit_defaults=True):
    pods: int = 0
    # By resource.
    flavors: dict[str, str] = {}
    # The topology domain that it was admitted in.
    domain: str | None = None
    excess: dict[str, int] = {}


class Record(Fields, frozen=True, omit_defaults=True):
    """The last thing that muster did to a Job. It is written in the same patch as the deed."""

    # The Job's UID, since a copy of its manifest has no history.
    job: str
    # Admitted: resumed with room. Revealed: resumed to show its demand. Suspended: muster will resume it.
    # Manual: a person has suspended or resumed it.
    state: State
    # The Job's generation after the patch. To resume a Job and suspend it again takes two more.
    generation: int = 0
    pods: int = 0
    # Time spent running before the current admission.
    ran_seconds: int = 0
    # What the dry run found, since none can be made while the Job is revealed.
    resizable: bool = False
    # The topology domain that it was admitted in.
    domain: str | None = None
    # By how much its real pods' requests exceeded the plan's, if it was suspended for that.
    excess: dict[str, int] = {}
    # Only for an operator's job: by pod set, what a Job has above and in its charge; and when it was resumed.
    pod_sets: dict[str, PodSetRecord] = {}
    resumed_at: int | None = None
    # Who took its room and why, until it is admitted again. Events last only an hour.
    preempted: str = ""

    def of(self, job: GenericJob, name: str) -> PodSetRecord:
        if isinstance(job, Job):
            flavors = labels.flavors_in(job.metadata.annotations.get(labels.CHARGE, ""))
            return PodSetRecord(self.pods, flavors, self.domain, self.excess)
        return self.pod_sets.get(name) or PodSetRecord()

    def with_sets(self, job: GenericJob, sets: dict[str, PodSetRecord]) -> "Record":
        pods = sum(each.pods for each in sets.values())
        if isinstance(job, Job):
            (only,) = sets.values()
            return replace(self, pods=pods, domain=only.domain, excess=only.excess)
        return replace(self, pods=pods, pod_sets={k: v for k, v in sets.items() if v != PodSetRecord()})

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


def record_of(job: GenericJob) -> Record | None:
    try:
        record = msgspec.json.decode(job.metadata.annotations.get(ADMISSION, ""), type=Record)
    except msgspec.DecodeError:
        return None
    return record if record.job == job.metadata.uid else None
