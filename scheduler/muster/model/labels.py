"""The keys of labels and annotations that several parts of muster read."""

from collections.abc import Mapping

QUEUE = "muster.dev/queue"
KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"
PRIORITY_CLASS = "kueue.x-k8s.io/priority-class"
MAX_EXEC_TIME = "kueue.x-k8s.io/max-exec-time-seconds"
MANAGED = "muster.dev/managed"
IMAGE_HOLDER = "muster.dev/image-holder"

# Annotations.
CHARGE = "muster.dev/charge"
MIN_COUNT = "muster.dev/min-count"
MOVABLE = "muster.dev/movable"
NOTES = "muster.dev/notes"
# Which of several installs looks after an object.
SCHEDULER = "muster.dev/scheduler"
VOLCANO_QUEUE = "scheduling.volcano.sh/queue-name"


def queue_in(labels: Mapping[str, str]) -> str:
    return labels.get(QUEUE) or labels.get(KUEUE_QUEUE, "")


def positive(text: str | None) -> int | None:
    """The value of a label or annotation that must be a whole number above zero."""
    if text and len(text) <= 10 and text.isascii() and text.isdigit():
        return int(text) or None
    return None
