"""Fixtures for tests on a real API server. Nothing starts until a test asks for it."""

import gc
import signal
from contextlib import AsyncExitStack

import pytest
from hypothesis import HealthCheck, configuration, settings

from muster.cli.run import tune_garbage_collector
from muster.sandbox.bundled import bundled
from muster.sandbox.cluster import Cluster
from muster.sandbox.control_plane import SYSTEM_NAMESPACE, ControlPlane
from muster.sandbox.kubelets import Kubelets
from muster.sandbox.reset import Baseline
from muster.sandbox.scheduler import Scheduler
from tests.support import REPOSITORY
from tests.support.offline import make_sim, sim  # noqa: F401
from tests.support.proxy import Proxy

_SCHEDULERS = pytest.StashKey[list]()

# The same examples on every run, however busy the machine is.
settings.register_profile(
    "repeatable", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.register_profile("explore", settings.get_profile("repeatable"), derandomize=False, max_examples=3000)
settings.load_profile("repeatable")
configuration.set_hypothesis_home_dir(REPOSITORY / ".hypothesis_cache")

# A shell's background job ignores Ctrl-C, and so would the commands that tests start and interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "start_muster" in item.fixturenames:
            item.add_marker("end_to_end")


def pytest_collection_finish():
    """Otherwise each collection of garbage walks through all the tests."""
    tune_garbage_collector()
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for scheduler in item.stash.get(_SCHEDULERS, ()):
            if scheduler.child.log_path.exists():
                report.sections.append((f"log of {scheduler.name}", scheduler.log[-20_000:]))
    return report


@pytest.fixture(scope="session")
def control_plane():
    """One for each pytest process."""
    with ControlPlane() as plane:
        yield plane


@pytest.fixture(scope="session")
def rbac():
    manifests = bundled("rbac")
    for manifest in manifests:
        if manifest["kind"] in ("ServiceAccount", "Role", "RoleBinding"):
            manifest["metadata"].setdefault("namespace", SYSTEM_NAMESPACE)
    return manifests


@pytest.fixture(scope="session")
def baseline(control_plane, rbac):
    return Baseline([*control_plane.crds, *rbac])


@pytest.fixture
async def cluster(control_plane, baseline):
    """An administrator's client for a cluster that holds only muster's CRDs and roles."""
    if control_plane.api_server_stopped:  # by a test that failed halfway
        control_plane.restart_api_server()
    async with Cluster(control_plane) as cluster:
        await baseline.restore(cluster)
        yield cluster


@pytest.fixture
async def kubelets(cluster):
    """Runs, finishes and removes the pods of every Ready node."""
    async with Kubelets(cluster) as kubelets:
        yield kubelets


@pytest.fixture
async def start_proxy(cluster):
    async with AsyncExitStack() as stack:

        async def start(plane=cluster.plane):
            proxy = Proxy(plane)
            await proxy.start()
            stack.push_async_callback(proxy.close)
            return proxy

        yield start


@pytest.fixture
async def proxy(start_proxy):
    return await start_proxy()


@pytest.fixture
async def start_muster(request, cluster, rbac, start_proxy):  # start_proxy, so that proxies outlive muster
    """Starts `muster run`, with only the rights that its manifests give it unless `admin` is set.

    Unless `check` is off, the test fails if muster logs a traceback or its periodic flush rescues a pod.
    """
    started = request.node.stash[_SCHEDULERS] = []
    checked = []

    async def start(
        config=None, *, proxy=None, kubeconfig=None, admin=False, wait=True, check=True, **options
    ):
        plane = cluster.plane
        if kubeconfig is None:
            token = plane.service_account_token("muster") if rbac and not admin else None
            kubeconfig = plane.write_kubeconfig(server=proxy and proxy.url, token=token)
        scheduler = Scheduler(plane, config, kubeconfig=kubeconfig, **options)
        await scheduler.start(wait=False)
        started.append(scheduler)
        if check:
            checked.append(scheduler)
        if wait:
            await scheduler.wait_ready()
        return scheduler

    yield start
    try:
        for scheduler in checked:
            scheduler.resume()
            if scheduler.running and (await scheduler.get("/metrics"))[0] == 200:
                assert await scheduler.metric("muster_flush_rescued_pods_total") == 0, "a wake-up was missed"
            assert "Traceback (most recent call last)" not in scheduler.log
    finally:
        for scheduler in started:
            scheduler.kill()
