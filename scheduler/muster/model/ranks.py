"""A pod's rank in its gang, by the labels that its controller gives it."""

from muster.model import labels
from muster.model.pod import Shape

COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
INDEX_OFFSET = "kueue.x-k8s.io/pod-index-offset"
_INDEX_LABEL = "kueue.x-k8s.io/pod-group-pod-index-label"

_INDEXES = (
    "kueue.x-k8s.io/pod-group-pod-index",
    COMPLETION_INDEX,
    "training.kubeflow.org/replica-index",
    "leaderworkerset.sigs.k8s.io/worker-index",
    "volcano.sh/task-index",
    "apps.kubernetes.io/pod-index",
)
_POD_SETS = (
    labels.ROLE,
    labels.VOLCANO_TASK,
    "training.kubeflow.org/replica-type",
    "jobset.sigs.k8s.io/replicatedjob-name",
)
# An index begins anew for each value of these.
_ROLES = *_POD_SETS, "jobset.sigs.k8s.io/job-index", "batch.kubernetes.io/job-name"


def whole_number(text: str | None) -> int | None:
    return 0 if text == "0" else labels.positive(text)


def pod_set_of(shape: Shape) -> str:
    return "/".join(shape.labels[key] for key in _POD_SETS if key in shape.labels)


def rank_of(shape: Shape) -> tuple[str, int | None]:
    """Its role, and its rank there. Roles sort in the order of their ranks."""
    found: tuple[str, int | None] | None = shape.derived.get(rank_of)
    if found is None:
        marks, notes = shape.labels, shape.annotations
        rank = whole_number(marks.get(labels.RANK))
        if rank is None:
            indexes = (whole_number(marks.get(key)) for key in (notes.get(_INDEX_LABEL, ""), *_INDEXES))
            index = next((each for each in indexes if each is not None), None)
            offset = whole_number(notes.get(INDEX_OFFSET)) or 0
            rank = None if index is None or index < offset else index - offset
        values = (marks[key] for key in _ROLES if key in marks)
        role = "/".join(value.zfill(10) if value.isdigit() else value for value in values)
        found = shape.derived[rank_of] = role, rank
    return found
