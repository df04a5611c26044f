"""One machine and one install of muster serve all of these tests. `make test-real-node` runs them."""

import pytest

from muster.sandbox.cluster import Cluster
from tests.support import condition
from tests.support.real_node import install
from tests.support.real_node.work import until

_WORK = "imageretentions,deployments,jobs,podgroups.muster.dev,pods"
_MADE_BY_TESTS = f"{_WORK},localqueues,clusterqueues,resourceflavors,events"


@pytest.fixture(scope="session")
def real():
    with install.real_cluster() as parts:
        yield parts


@pytest.fixture
def registry(real):
    return real[1]


@pytest.fixture
def machine(real):
    return real[2]


@pytest.fixture
async def cluster(real, machine):
    """In place of the usual one. The test fails if muster restarts or logs a traceback."""
    async with Cluster(real[0]) as cluster:

        async def serving():
            ready = [condition(each, "Ready").get("status") for each in await install.replicas(cluster)]
            return ready == ["True", "True"] and await install.leader(cluster)

        await until(serving, "both replicas of muster")
        try:
            yield cluster
            for each in await install.replicas(cluster):
                log = await machine.log_of(each)
                assert "Traceback (most recent call last)" not in log, log[-10_000:]
                assert each["status"]["containerStatuses"][0]["restartCount"] == 0, log[-10_000:]
        finally:
            await cluster.kubectl("delete", "--all", "--cascade=foreground", _MADE_BY_TESTS)
