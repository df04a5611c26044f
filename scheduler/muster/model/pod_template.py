"""One of a job's pod sets, as the job describes it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from muster.model.ranks import INDEX_OFFSET, whole_number


class PodTemplate(NamedTuple):
    name: str
    manifest: Mapping[str, Any]
    # How many run at a time; the fewest with which the job can go on; and how many must succeed in all.
    count: int  # type: ignore[assignment]
    min_count: int
    completions: float
    # Its pods are made only once others of the job run.
    late: bool = False
    # Those that the job's controller gives its pods, beside the template's.
    added_labels: Mapping[str, str] = {}
    # The labels that number a pod, each with how many values it has, the most significant first.
    ranks: tuple[tuple[str, int], ...] = ()
    # Its pods are controlled by Jobs of its own.
    child_jobs: bool = False
    # The number that those labels give its first pod.
    first_rank: int = 0

    @property
    def spec(self) -> Mapping[str, Any]:
        return self.manifest.get("spec") or {}

    @property
    def labels(self) -> Mapping[str, str]:
        return (self.manifest.get("metadata") or {}).get("labels") or {}

    @property
    def annotations(self) -> Mapping[str, str]:
        return (self.manifest.get("metadata") or {}).get("annotations") or {}

    def rank_of(self, labels: Mapping[str, str]) -> int | None:
        digits = [whole_number(labels.get(key)) for key, _ in self.ranks]
        if not any(each is not None for each in digits):
            return None
        rank = 0
        for digit, (_, size) in zip(digits, self.ranks, strict=True):
            rank = rank * size + (digit or 0)
        return max(rank - (whole_number(self.annotations.get(INDEX_OFFSET)) or self.first_rank), 0)

    def rank_labels(self, rank: int) -> dict[str, str]:
        found = {}
        for key, size in reversed(self.ranks):
            rank, digit = divmod(rank, max(size, 1))
            found[key] = str(digit)
        return found
