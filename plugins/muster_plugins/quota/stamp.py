"""The annotation that says which quota a pod is charged to."""

from functools import lru_cache

import msgspec

from muster.framework import Fields, Pod, Shape, labels
from muster_plugins.quota.limits import Usage

PODS = "pods"


class Stamp(Fields, frozen=True, omit_defaults=True):
    cluster_queue: str
    local_queue: str = ""
    # By resource.
    flavors: dict[str, str] = {}
    # What the pod's resource claims ask for, by quota resource. Claims may be gone before the pod is.
    devices: dict[str, int] = {}
    priority_class: str = ""
    # The flavors whose tolerations the pod is given.
    tolerates: tuple[str, ...] = ()
    # On another scheduler's pod, the install that charged it.
    scheduler: str = ""
    # The run time that its queue gave it, as it declared none.
    run_seconds: int = 0

    def text(self) -> str:
        return msgspec.json.encode(self, order="deterministic").decode()

    def usage(self, shape: Shape) -> Usage:
        """The amounts follow the pod's requests, so that a resize in place is charged too."""
        requests, devices = shape.requests, self.devices
        return {
            (flavor, resource): 1 if resource == PODS else requests.get(resource) or devices.get(resource, 0)
            for resource, flavor in self.flavors.items()
        }


def stamp_of(shape: Shape) -> Stamp | None:
    text = shape.annotations.get(labels.CHARGE)
    return parse_stamp(text) if text else None


def holds_images(pod: Pod) -> bool:
    """Such a pod is under no queue. Forging the label gains nothing, as the pod must ask for nothing."""
    return labels.IMAGE_HOLDER in pod.shape.labels and not pod.shape.requests


@lru_cache(maxsize=16384)
def parse_stamp(text: str) -> Stamp | None:
    try:
        stamp = msgspec.json.decode(text, type=Stamp)
    except (msgspec.DecodeError, RecursionError):
        return None
    return stamp if stamp.cluster_queue and min(stamp.devices.values(), default=0) >= 0 else None
