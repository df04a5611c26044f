"""Whether the devices of an allocation may be used: their binding conditions, and taints that evict."""

from muster.framework import untolerated
from muster_plugins.devices.api import Claim
from muster_plugins.devices.results import Grant, Result
from muster_plugins.devices.supply import Supply


def awaited(claim: Claim, grant: Grant) -> str:
    """A binding condition that is not true yet, if any."""
    for result in grant.results:
        for condition in result.binding_conditions:
            if not _is_true(claim, result, condition):
                return f"{condition} of device {'/'.join(result.id)}"
    return ""


def failure(claim: Claim, grant: Grant) -> str:
    """What the driver has reported to have gone wrong, if anything."""
    for result in grant.results:
        for condition in result.binding_failure_conditions:
            if _is_true(claim, result, condition):
                return f"device {'/'.join(result.id)} reports {condition}"
    return ""


def tainted(supply: Supply, grant: Grant, *effects: str) -> str:
    """A taint with one of these effects that the allocation does not tolerate, if any."""
    for result in grant.results:
        device = supply.devices.get(result.id)
        for taint in untolerated(device.taints, result.tolerations) if device and device.taints else ():
            if taint.effect in effects:
                return f"device {'/'.join(result.id)} has the untolerated taint {taint.key}"
    return ""


def _is_true(claim: Claim, result: Result, condition: str) -> bool:
    return any(
        each.type == condition and each.status == "True"
        for status in claim.status.devices
        if (status.driver, status.pool, status.device) == result.id
        and status.share_id in (None, result.share_id)
        for each in status.conditions or ()
    )
