"""One node: its pods and their tenants, and who holds room on it."""

from collections.abc import Mapping

from muster.core.engine import Engine
from muster.framework import Placement, Pod
from muster.web.details import declared_end, hold_row, pod_row
from muster.web.jobs import Jobs, reference
from muster.web.nodes import Place, Surroundings
from muster.web.query import Json, NotFound, Query
from muster.web.reservations import reservations
from muster.web.turns import Steps
from muster_plugins.defrag.movable import is_resident
from muster_plugins.quota.stamp import stamp_of

# Stands for the GPUs of DRA drivers, among a node's resources.
_CLAIMED = "dra/gpu"


def node_detail(engine: Engine, jobs: Mapping[str, Jobs], query: Query) -> Steps[Json]:
    """`jobs` is by namespace. Pods of any other are shown without their jobs."""
    around = yield from Surroundings(engine).read()
    reserved = yield from reservations(engine)
    cluster = engine.cluster
    node = cluster.nodes.get(query["name"])
    if node is None:
        raise NotFound(f"There is no node {query['name']}.")
    pods, by_owner = [], dict[str, list[Placement]]()
    for placement in cluster.placements(node.name):
        if placement.held_for:
            by_owner.setdefault(placement.held_for, []).append(placement)
        else:
            pods.append(placement.pod)
    shown, page = query.page(sorted(pods, key=lambda pod: (is_resident(pod.shape), pod.key)))
    used, held, _ = around.taken(node)
    notes, row = list(around.notes(node)), cluster.nodes.row(node.name)
    claimed, published = around.claimed_gpus(node)
    devices = (
        [{"resource": _CLAIMED, "used": claimed, "held": 0, "allocatable": published}] if published else []
    )
    return {
        "name": node.name,
        "state": notes[0].state if notes else "Ready",
        "notes": [note._asdict() for note in notes],
        "place": " / ".join(filter(None, around.places.get(node.name, Place()))),
        "resources": devices
        + [
            {"resource": name, "used": used.get(name, 0), "held": held.get(name, 0), "allocatable": amount}
            for name, amount in node.allocatable.items()
            if amount and (name in ("cpu", "memory", "pods") or "/" in name or used.get(name))
        ],
        "pods": {"rows": [_pod(engine, jobs.get(pod.namespace), pod) for pod in shown], **page},
        "holds": [_hold(engine, jobs, owner, placements) for owner, placements in by_owner.items()],
        "reservations": [each.described(engine) for each in reserved if each.nodes(engine)[row]],
        "taints": [f"{each.key}{each.value and '='}{each.value}:{each.effect}" for each in node.taints],
        "labels": sorted(f"{key}={value}" for key, value in node.labels.items()),
    }


def _pod(engine: Engine, jobs: Jobs | None, pod: Pod) -> Json:
    job, standing = jobs.by_key.get(pod.uid) if jobs else None, engine.cluster.standing(pod)
    scheduler = pod.shape.spec.scheduler_name
    return pod_row(pod) | {
        "job": reference(job),
        "scheduler": "" if scheduler in engine.config.scheduler_names else scheduler,
        "clusterQueue": standing.lane,
        "user": job.row.user if job else standing.user,
        "scavenger": standing.scavenger,
        "ends": declared_end(engine, [pod]),
    }


def _hold(engine: Engine, jobs: Mapping[str, Jobs], owner: str, placements: list[Placement]) -> Json:
    hold, pod = engine.holds.by_owner[owner], placements[0].pod
    job, controller = jobs[pod.namespace].holder(hold) if pod.namespace in jobs else None, pod.shape.owner
    return hold_row(hold, placements) | {
        "job": reference(job),
        # For work that has no row, such as a Deployment in its rollout.
        "owner": f"{controller.kind} {pod.namespace}/{controller.name}" if controller else pod.key,
        "clusterQueue": charge.cluster_queue if (charge := stamp_of(pod.shape)) else "",
    }
