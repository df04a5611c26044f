"""Waits for what becomes of the work that `scenarios.work` makes, on a real API server."""

from collections import Counter

from tests.support import ApiError, eventually


async def bound(cluster):
    """How many pods have a node and have not ended, by the first word of their names."""
    pods = await cluster.list("Pod", fields="spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed")
    staying = (each["metadata"] for each in pods if "deletionTimestamp" not in each["metadata"])
    return dict(Counter(each["name"].partition("-")[0] for each in staying))


async def becomes(cluster, **counts):
    async def reached():
        assert (found := await bound(cluster)) == counts, found
        return True

    await eventually(reached, f"{counts} to be bound")


async def stays_suspended(cluster, name):
    """Waits for muster's verdict on the Job."""

    async def suspended():
        return (await cluster.get(f"Job/{name}"))["spec"]["suspend"]

    async def judged():
        return await cluster.events(f"Job/{name}", reason="Waiting") or not await suspended()

    await eventually(judged, f"a verdict on {name}")
    assert await suspended(), f"{name} was resumed"


async def is_refused(cluster, manifest):
    try:
        await cluster.create(manifest, dry_run=True)
    except ApiError:
        return True
    return False
