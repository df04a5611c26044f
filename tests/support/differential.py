"""Asks the real kube-scheduler and muster about the same pods on the same API server.

kube-scheduler talks to an extender on loopback, which sees the nodes that passed its filters. The extender
refuses them all, or refuses the bind, so no probe is ever placed and each meets the same cluster.
"""

import asyncio
import json
import re
import time
from collections import Counter, defaultdict
from contextlib import asynccontextmanager
from typing import NamedTuple

import numpy as np
from aiohttp import web

from muster.app import build_engine
from muster.framework import Failure
from muster.kube.reading import connect, load_snapshot
from muster.model.config import Config
from tests.support import condition, eventually

SCHEDULER = "reference"
_PASSED = "passed the filters"
_SCORED = re.compile(r'"Plugin scored node for pod".* pod="(.+?)" plugin="(.+?)" node="(.+?)" score=(\d+)')
# 1.34 names the taint; later versions, and muster, do not.
_NAMED_TAINT = re.compile(r"untolerated taint \{.*?\}")


class Verdict(NamedTuple):
    feasible: frozenset[str]
    # How many nodes were refused with each message. One that rules out all nodes at once counts 0.
    reasons: dict[str, int]


async def create_all(cluster, manifests):
    """Kind by kind, in the order in which the kinds first appear."""
    by_kind = defaultdict(list)
    for manifest in manifests:
        by_kind[manifest["kind"]].append(manifest)
    for same in by_kind.values():
        await asyncio.gather(*map(cluster.create, same))


async def compare(cluster, probes, *flags):
    """Creates the probe pods, and returns kube-scheduler's verdicts and muster's, by `namespace/name`."""
    await create_all(cluster, [_for_reference(probe) for probe in probes])
    theirs = await reference_verdicts(cluster, {_key(probe) for probe in probes}, *flags)
    engine = await snapshot(cluster)
    return theirs, {key: muster_verdict(engine, key) for key in theirs}


async def snapshot(cluster):
    engine = build_engine(Config(), time.time)
    engine.faults.strict = True
    async with connect(str(cluster.plane.kubeconfig)) as client:
        assert not await load_snapshot(client, engine)
    return engine


def muster_verdict(engine, key):
    view = engine.cluster
    pod = view.pod_named(*key.split("/"))
    feasible = view.feasible(pod)
    # Keeping it off the feasible nodes makes muster say why the others fail.
    failure = view.place(view.alone(pod), ~feasible)
    assert isinstance(failure, Failure), f"{key} was placed on a node that is not feasible"
    names = frozenset(view.nodes.at(row).name for row in np.flatnonzero(feasible))
    return Verdict(names, _reasons(failure.message))


async def reference_verdicts(cluster, keys, *flags):
    passed = {}

    async def refuse_all(request):
        asked = await request.json()
        passed[_key(asked["Pod"])] = frozenset(asked["NodeNames"])
        refused = dict.fromkeys(asked["NodeNames"], _PASSED)
        return web.json_response({"NodeNames": [], "FailedAndUnresolvableNodes": refused})

    async def messages():
        child.check_running()
        pods = await cluster.list("Pod", fields=f"spec.schedulerName={SCHEDULER}")
        said = {_key(pod): condition(pod, "PodScheduled").get("message") for pod in pods}
        return all(said.get(key) for key in keys) and said

    async with _kube_scheduler(cluster, "filter", refuse_all, *flags) as child:
        said = await eventually(messages, "kube-scheduler to try every probe", timeout=120)
    return {key: Verdict(passed.get(key, frozenset()), _reasons(said[key])) for key in keys}


async def reference_scores(cluster, probes):
    """Creates the probes. Returns weighted scores by pod, plugin and node, where there was a choice."""

    async def refuse_bind(_):
        return web.json_response({"Error": "only a probe"})

    async def tried(probe):
        child.check_running()
        return condition(await cluster.get(probe), "PodScheduled")

    async with _kube_scheduler(cluster, "bind", refuse_bind, "--vmodule=schedule_one=10") as child:
        # One at a time, since a pod takes room until its bind has failed.
        for probe in map(_for_reference, probes):
            await cluster.create(probe)
            await eventually(lambda probe=probe: tried(probe), "kube-scheduler to try a probe", timeout=120)
    scores = defaultdict(lambda: defaultdict(dict))
    for key, plugin, node, score in _SCORED.findall(child.log):
        scores[key][plugin].setdefault(node, int(score))
    return scores


@asynccontextmanager
async def _kube_scheduler(cluster, verb, handler, *flags):
    """A new process for each state of the cluster, since it decides nothing before its lists are in."""
    plane = cluster.plane
    app = web.Application()
    app.router.add_post(f"/{verb}", handler)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    port = runner.addresses[0][1]
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": 5000, "burst": 5000},
        "leaderElection": {"leaderElect": False},
        "percentageOfNodesToScore": 100,
        "podInitialBackoffSeconds": 3600,
        "podMaxBackoffSeconds": 3600,
        "profiles": [{"schedulerName": SCHEDULER, "plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}],
        "extenders": [
            {"urlPrefix": f"http://127.0.0.1:{port}", f"{verb}Verb": verb, "nodeCacheCapable": True}
        ],
    }
    path = plane.directory / f"kube-scheduler-{port}.json"
    path.write_text(json.dumps(config))
    command = [plane.binary("kube-scheduler"), f"--config={path}", "--secure-port=0", *flags]
    child = plane.supervisor.spawn(path.stem, command)
    try:
        yield child
    finally:
        child.kill()
        await runner.cleanup()


def _reasons(message):
    listed = _NAMED_TAINT.sub("untolerated taint(s)", message).partition(" nodes are available: ")[2]
    reasons = Counter()
    for reason in filter(None, listed.partition(". ")[0].removesuffix(".").split(", ")):
        count, _, text = reason.partition(" ")
        reasons.update({text: int(count)} if count.isdigit() else {reason: 0})
    del reasons[_PASSED]
    return dict(reasons)


def _for_reference(probe):
    return {**probe, "spec": {**probe["spec"], "schedulerName": SCHEDULER}}


def _key(manifest):
    return f"{manifest['metadata']['namespace']}/{manifest['metadata']['name']}"
