"""The annotation that says which quota a pod is charged to."""

from collections import Counter
from functools import lru_cache

import msgspec

from muster.framework import Fields, Pod, Shape, labels
from muster_plugins.quota.devices import GRAINS
from muster_plugins.quota.limits import Usage

PODS = "pods"
# A stamp with more is not muster's, and sums with it would not be exact.
_MOST_DEVICES = 2**24


class Stamp(Fields, frozen=True, omit_defaults=True):
    cluster_queue: str
    local_queue: str = ""
    # By resource.
    flavors: dict[str, str] = {}
    # What the pod's resource claims ask for, by quota resource. Claims may be gone before the pod is.
    devices: dict[str, int | float] = {}
    priority_class: str = ""
    # The flavors whose tolerations the pod is given.
    tolerates: tuple[str, ...] = ()
    # On another scheduler's pod, the install that charged it.
    scheduler: str = ""
    # The run time that its queue gave it, as it declared none.
    run_seconds: int = 0
    # The part of `devices` that is in claims which other pods may use too, by their names.
    claims: dict[str, dict[str, int | float]] = {}

    def text(self) -> str:
        return msgspec.json.encode(self, order="deterministic").decode()

    def usage(self, shape: Shape) -> Usage:
        """The amounts follow the pod's requests, so that a resize in place is charged too."""
        requests, devices = shape.requests, self.devices
        return {
            (flavor, resource): 1
            if resource == PODS
            else requests.get(resource, 0) + devices.get(resource, 0)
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
    shared: Counter[str] = Counter()
    for amounts in stamp.claims.values():
        shared.update(amounts)
    every = (amount for amounts in (stamp.devices, *stamp.claims.values()) for amount in amounts.values())
    exact = all(0 <= amount < _MOST_DEVICES and not amount * GRAINS % 1 for amount in every)
    within = all(amount <= stamp.devices.get(resource, 0) for resource, amount in shared.items())
    return stamp if stamp.cluster_queue and exact and within and PODS not in shared else None
