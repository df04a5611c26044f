"""Whether the devices of an allocation may be used: their binding conditions, and taints that evict."""

from collections.abc import Mapping, Sequence

from muster.framework import Cluster, Pod, epoch, untolerated
from muster_plugins.devices.api import CLAIM, Claim
from muster_plugins.devices.results import Grant, Result
from muster_plugins.devices.supply import Supply

_POLL_SECONDS = 10


async def await_binding(
    cluster: Cluster, pod: Pod, grants: Sequence[Grant], versions: Mapping[str, int], timeout: float
) -> str | None:
    """Wait until the drivers have made the devices ready. The time counts from the allocation.

    `versions` has that of each claim once it was reserved. An earlier one may show an earlier allocation.
    """
    gated = [grant for grant in grants if any(result.binding_conditions for result in grant.results)]
    if not gated:
        return None
    began = cluster.now()

    def standing(grant: Grant) -> tuple[str, float]:
        """What the claim is waiting for, if anything, and until when that may come."""
        claim = cluster.objects(CLAIM).get(grant.key)
        claim = claim if claim and claim.metadata.uid == grant.uid else None
        if claim and claim.status.allocation is not None and claim.version >= versions[grant.key]:
            stored = Grant.of(claim, claim.status.allocation)
            if failed := failure(claim, stored):
                return failed, 0
            awaited = _awaited(claim, stored)
            deadline = (epoch(stored.allocated_at) or began) + timeout
            return awaited and f"timed out waiting for the binding condition {awaited}", deadline
        if claim is None or claim.version >= versions[grant.key]:
            return "its allocation was taken back", 0
        return "timed out waiting to see its allocation", began + timeout

    def pending() -> list[tuple[float, str]]:
        if pod.uid not in cluster.pods:
            return [(0, "the pod was deleted")]
        each = ((grant.key, *standing(grant)) for grant in gated)
        return sorted((deadline, f"resourceclaim {key}: {what}") for key, what, deadline in each if what)

    while waits := pending():
        deadline, problem = waits[0]
        if cluster.now() >= deadline:
            return problem
        # No event of a claim tells that the pod has gone.
        longest = min(deadline - cluster.now(), _POLL_SECONDS)
        key = gated[0].key if len(gated) == 1 else ""
        await cluster.until(lambda: pending() != waits, CLAIM, key, timeout=longest)
    return None


def _awaited(claim: Claim, grant: Grant) -> str:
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
