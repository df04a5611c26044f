"""`muster queues`: the quota tree, counted from the pods as the scheduler counts it."""

import time
from collections import Counter

from muster.app import StartupError, build_engine
from muster.core.engine import Engine
from muster.diagnosis.installs import guess_config, installed_config
from muster.diagnosis.lookup import Json
from muster.diagnosis.quota_tree import quota_tree
from muster.framework import labels
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.reading import load_snapshot
from muster.model.config import Config

_NEEDED = ("pods", "namespaces", "clusterqueues", "cohorts", "localqueues", "resourceflavors")


async def read_queues(client: Client, config: Config | None, namespace: str | None) -> Json:
    """Has the keys apiGroup, roots and warnings."""
    warnings: list[str] = []
    config = config or await installed_config(client, warnings) or await guess_config(client)
    if "quota" in config.plugins.disabled:
        raise StartupError("the config disables the quota plugin")
    engine = build_engine(config, time.time)
    if missing := [str(kind) for kind in await load_snapshot(client, engine) if kind.plural in _NEEDED]:
        raise KubeError(f"usage cannot be counted, as you may not list {', '.join(missing)}")
    engine.fill_queue()
    warnings += (
        f"{count} queued pod(s) of the scheduler {name} are not counted: give its config with --config"
        for name, count in sorted(_of_other_schedulers(engine, namespace).items())
    )
    return {"apiGroup": config.quotas.api_group, "roots": quota_tree(engine, namespace), "warnings": warnings}


def _of_other_schedulers(engine: Engine, namespace: str | None) -> Counter[str]:
    """Pods with muster's marks and a scheduler that the config lacks are the sign of a wrong config."""
    known = {*engine.config.scheduler_names, "default-scheduler"}
    return Counter(
        pod.shape.spec.scheduler_name
        for pod in engine.cluster.pods.values()
        if pod.shape.spec.scheduler_name not in known
        and not pod.finished
        and namespace in (None, pod.namespace)
        and (pod.shape.annotations.get(labels.CHARGE) or labels.QUEUE in pod.shape.labels)
    )
