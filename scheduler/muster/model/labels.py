"""The keys of labels and annotations that several parts of muster read."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec

QUEUE = "muster.dev/queue"
KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"
PRIORITY_CLASS = "kueue.x-k8s.io/priority-class"
MAX_EXEC_TIME = "kueue.x-k8s.io/max-exec-time-seconds"
MANAGED = "muster.dev/managed"
IMAGE_HOLDER = "muster.dev/image-holder"
ROLE = "muster.dev/role"
RANK = "muster.dev/rank"
SCAVENGER = "muster.dev/scavenger"

# Annotations.
ADMISSION = "muster.dev/admission"
# On an operator's job, in place of a charge: its own UID.
ADMITTED = "muster.dev/admitted"
CHARGE = "muster.dev/charge"
# On a pod: the tolerations, as JSON, that muster added while it waited, for autoscalers to see.
FLAVOR_TOLERATIONS = "muster.dev/flavor-tolerations"
MIN_COUNT = "muster.dev/min-count"
MOVABLE = "muster.dev/movable"
NOTES = "muster.dev/notes"
# Which of several installs looks after an object.
SCHEDULER = "muster.dev/scheduler"
USER = "muster.dev/user"
VOLCANO_QUEUE = "scheduling.volcano.sh/queue-name"
# A label too.
VOLCANO_TASK = "volcano.sh/task-spec"

# The levels of Volcano's HyperNodes are these prefixes with a tier's name, or its number.
VOLCANO_TIER_NAME = "topology.volcano.sh/"
VOLCANO_TIER = f"{VOLCANO_TIER_NAME}tier-"

# On a node: each keeps one autoscaler from removing it.
SCALE_DOWN_GUARDS = ("cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt")
# On a node: `SCHEDULER=KEY,KEY`, the install that has set some of those, and which.
GUARDED = "muster.dev/scale-down-guard"

# Every annotation that the core or a built-in plugin reads, on any kind, begins with one of these.
_READ = (
    "muster.dev/",
    "kueue.x-k8s.io/",
    "scheduling.k8s.io/",
    "scheduling.volcano.sh/",
    VOLCANO_TASK,
    "volcano.sh/network-topology-",
    "leaderworkerset.sigs.k8s.io/",
    "autoscaling.x-k8s.io/",
    "resource.kubernetes.io/extended-resource-claim",
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/",
    "storageclass.kubernetes.io/",
    "storageclass.beta.kubernetes.io/",
)


def only_read(annotations: Mapping[str, str]) -> dict[str, str]:
    """Those that muster itself may read. Unless a third party's plugin is enabled, no others are kept."""
    return {key: value for key, value in annotations.items() if key.startswith(_READ)}


def queue_in(labels: Mapping[str, str]) -> str:
    return labels.get(QUEUE) or labels.get(KUEUE_QUEUE, "")


class _Charge(msgspec.Struct):
    flavors: dict[str, str] = {}


@lru_cache(maxsize=1024)
def flavors_in(charge: str) -> dict[str, str]:
    """By resource, from the text of a `CHARGE`. Do not change the result."""
    try:
        return msgspec.json.decode(charge, type=_Charge).flavors
    except (msgspec.DecodeError, RecursionError):
        return {}


def is_managed(namespace: Any) -> bool:
    """For a Namespace object, or None."""
    return namespace is not None and namespace.metadata.labels.get(MANAGED) == "true"


def positive(text: str | None) -> int | None:
    """The value of a label or annotation that must be a whole number above zero."""
    if text and len(text) <= 10 and text.isascii() and text.isdigit():
        return int(text) or None
    return None
