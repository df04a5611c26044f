import pytest

from benchmarks import race, trace
from muster.sandbox.cluster import Cluster
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.scheduler import Scheduler
from tests.support import eventually, shared


@pytest.mark.timeout(600)
async def test_the_production_trace_is_placed_whole_on_the_real_server():
    nodes, pods = trace.load(shared("traces"))
    # A control plane of its own is quicker to throw away than 8,000 objects are to delete.
    with ControlPlane(controllers=False) as plane:
        async with Cluster(plane) as cluster:
            await race.each([*nodes, *pods], cluster.create)
            muster = Scheduler(plane)
            await muster.start()

            async def all_tried():
                return await muster.metric("scheduler_schedule_attempts_total") >= 6800

            await eventually(all_tried, timeout=400)
            assert await muster.metric("scheduler_schedule_attempts_total", result="scheduled") == 6800
            muster.kill()
            assert await cluster.list("Pod", fields="spec.nodeName=") == []
            await cluster.assert_no_node_overfilled()
