"""A control plane with the real controllers and simulated kubelets, for one run."""

import gc
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from itertools import groupby
from operator import itemgetter

from benchmarks.race import each
from benchmarks.scenarios import Manifest
from muster.sandbox.api import Api
from muster.sandbox.cluster import Cluster
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.kubelets import Kubelets


@asynccontextmanager
async def stage(crds: list[Manifest], setting: Iterable[Manifest]) -> AsyncIterator[Api]:
    plane = ControlPlane(crds=False)
    plane.crds = crds
    # This process is the kubelets and the stopwatch, so its pauses would pass for the scheduler's.
    gc.disable()
    try:
        with plane:
            async with Api(plane) as api, Cluster(plane) as cluster, Kubelets(cluster):
                ordered = sorted(setting, key=lambda one: (one["kind"] != "Namespace", one["kind"]))
                for _, alike in groupby(ordered, itemgetter("kind")):
                    await each(alike, api.create)
                yield api
                await cluster.assert_no_node_overfilled()
    finally:
        gc.enable()
