"""Stand-ins for the controllers' rolling updates. The simulation's own replace all pods at once."""

import copy
import math

from muster.offline import values

BROKEN = "example.com/never-ready:1"
_REVISION = "deployment.kubernetes.io/revision"
_HASH = "pod-template-hash"


def image_of(stored):
    return stored["spec"]["containers"][0]["image"]


def pods_of(sim, owner):
    return [each for each in sim.server.store.dependents(owner["metadata"]["uid"]) if each["kind"] == "Pod"]


def is_available(stored):
    return values.is_active(stored) and values.is_true(stored, "Ready")


def edit(sim, target, spec):
    """The simulation's own controller leaves alone a generation that has been observed."""
    generation = sim.patch(target, {"spec": spec})["metadata"]["generation"]
    return sim.patch(target, {"status": {"observedGeneration": generation}})


def roll_deployment(sim, name, image, **changes):
    """Changes the template, or goes back to an earlier one. The update goes on as time passes."""
    target = f"Deployment/{name}"
    template = copy.deepcopy(sim.get(target)["spec"]["template"])
    template["spec"]["containers"][0]["image"] = image
    template["spec"] |= changes
    deployment = edit(sim, target, {"template": template})
    sets = sim.server.store.dependents(deployment["metadata"]["uid"])
    number = str(max(map(_revision, sets)) + 1)
    if earlier := [each for each in sets if image_of(each["spec"]["template"]) == image]:
        sim.patch(earlier[0], {"metadata": {"annotations": {_REVISION: number}}})
    else:
        template = copy.deepcopy(deployment["spec"]["template"])
        labels = template["metadata"]["labels"] = template["metadata"]["labels"] | {_HASH: f"r{number}"}
        metadata = {
            "name": f"{name}-r{number}",
            "labels": labels,
            "annotations": {_REVISION: number},
            "ownerReferences": [values.reference_to(deployment)],
        }
        spec = {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}
        sim.apply({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": spec})
    _each_second(sim, lambda: _step_deployment(sim, target, number))


def roll_stateful_set(sim, name, image):
    target, marks = f"StatefulSet/{name}", {"controller-revision-hash": image.rpartition(":")[2]}
    spec = {"containers": [{"name": "main", "image": image}]}
    edit(sim, target, {"template": {"metadata": {"labels": marks}, "spec": spec}})
    sim.patch(target, {"status": {"updateRevision": marks["controller-revision-hash"]}})

    def step():
        stateful = sim.get(target)
        pods = sorted(pods_of(sim, stateful), key=lambda each: each["metadata"]["name"])
        outdated = [each for each in pods if image_of(each) != image]
        if len(pods) < stateful["spec"]["replicas"] or not all(map(is_available, pods)):
            return True
        if outdated:
            sim.delete(outdated[-1])
        else:
            sim.patch(target, {"status": {"currentRevision": stateful["status"]["updateRevision"]}})
        return bool(outdated)

    _each_second(sim, step)


def _each_second(sim, step):
    sim.clock.after(1, lambda: step() and _each_second(sim, step))


def _revision(replica_set):
    return int(replica_set["metadata"]["annotations"][_REVISION])


def _limit(deployment, key, rounded):
    value = values.dig(deployment, "spec", "strategy", "rollingUpdate", key)
    return rounded(deployment["spec"]["replicas"] / 4) if value in (None, "25%") else value


def _step_deployment(sim, target, number):
    """False once there is nothing more to do for this revision."""
    if not (deployment := sim.find(target)):
        return False
    *older, newest = sets = sorted(sim.server.store.dependents(deployment["metadata"]["uid"]), key=_revision)
    if _revision(newest) != int(number):
        return False
    size, available = {}, {}
    for each in sets:
        for stored in pods_of(sim, each):
            if image_of(stored) == BROKEN and is_available(stored):
                sim.patch(stored, {"status": {"conditions": [{"type": "Ready", "status": "False"}]}})
        key = each["metadata"]["name"]
        size[key], available[key] = each["spec"]["replicas"], sum(map(is_available, pods_of(sim, each)))
    *old, new = size
    replicas = deployment["spec"]["replicas"]
    if not replicas:
        size = dict.fromkeys(size, 0)
    elif not deployment["spec"].get("paused"):
        floor = replicas - _limit(deployment, "maxUnavailable", math.floor)
        room = replicas + _limit(deployment, "maxSurge", math.ceil) - sum(size.values())
        size[new] = min(size[new] + max(room, 0), replicas)
        spare = sum(size.values()) - floor - (size[new] - available[new])
        healthy = sum(available.values()) - floor if spare > 0 else 0
        for key in old:
            gone = max(min(size[key] - available[key], spare), 0)
            size[key], spare = size[key] - gone, spare - gone
        for key in old:
            gone = max(min(size[key], healthy, spare), 0)
            size[key], healthy, spare = size[key] - gone, healthy - gone, spare - gone
    for each, key in zip(sets, size, strict=True):
        if (each["spec"]["replicas"], values.dig(each, "status", "availableReplicas")) != (
            size[key],
            available[key],
        ):
            sim.patch(
                each, {"spec": {"replicas": size[key]}, "status": {"availableReplicas": available[key]}}
            )
    return any(each["spec"]["replicas"] for each in older) or size[new] != replicas
