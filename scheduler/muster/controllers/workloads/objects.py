"""The Workload, and what its controller reads of a PodGroup."""

from collections.abc import Iterable
from datetime import datetime
from itertools import groupby
from typing import Any

from muster.framework import Fields, Kind, Object

API_VERSION = "muster.dev/v1alpha1"
ENDED = ("Succeeded", "Failed", "Cancelled")


class PodSet(Fields, frozen=True):
    name: str = ""
    count: int = 1
    template: dict[str, Any] = {}


class WorkloadSpec(Fields, frozen=True):
    pod_sets: tuple[PodSet, ...] = ()
    group: dict[str, Any] = {}
    max_retries: int = 3
    success_pod_set: str = ""

    @property
    def size(self) -> int:
        return sum(pod_set.count for pod_set in self.pod_sets)


class WorkloadStatus(Fields, frozen=True):
    phase: str = ""
    reason: str = ""
    message: str = ""
    attempt: int = 0
    retries: int = 0
    pod_group: str = ""
    last_transition_time: datetime | None = None
    observed_generation: int = 0
    start_time: datetime | None = None
    retry_time: datetime | None = None
    # The failed pod that a retry was last spent on, so that it is not spent twice.
    replacing: str = ""
    # A pod that succeeded is not run again, even if it is deleted.
    succeeded_indexes: str = ""


class Workload(Object, frozen=True):
    spec: WorkloadSpec = WorkloadSpec()
    status: WorkloadStatus = WorkloadStatus()


WORKLOAD = Kind(API_VERSION, "Workload", "workloads", Workload)


def to_ranges(numbers: Iterable[int]) -> str:
    """As a Job's `completedIndexes`: "0-3,5"."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(sorted(numbers)), lambda x: x[1] - x[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def from_ranges(text: str, size: int) -> set[int]:
    numbers: set[int] = set()
    for part in text.split(","):
        first, _, last = part.partition("-")
        if first.isdecimal() and (not last or last.isdecimal()):
            numbers.update(range(int(first), min(int(last or first) + 1, size)))
    return numbers
