"""LeaderWorkerSets, and a stand-in for their controller and webhook."""

from muster.offline import values
from tests.support.builders import manifest, pod, template

API = "leaderworkerset.x-k8s.io/v1"
LWS = "LeaderWorkerSet.leaderworkerset.x-k8s.io"
KEY = "leaderworkerset.sigs.k8s.io/"
EXCLUSIVE = f"{KEY}exclusive-topology"


def leader_worker_set(name, size, worker=None, leader=None, labels=None, annotations=None, **spec):
    templates = {"size": size, "workerTemplate": template(worker or pod("x"))}
    if leader:
        templates["leaderTemplate"] = template(leader)
    spec = {"replicas": 1, "leaderWorkerTemplate": templates, **spec}
    marks = {"labels": labels, "annotations": annotations}
    return manifest(API, "LeaderWorkerSet", name, namespace="default", spec=spec, **marks)


def leaders(lws):
    """The StatefulSet of its leaders. The webhook adds each one's group index."""
    templates = lws["spec"]["leaderWorkerTemplate"]
    of = templates.get("leaderTemplate") or templates["workerTemplate"]
    return _stateful_set(lws, lws, of, {f"{KEY}worker-index": "0"}, replicas=lws["spec"]["replicas"])


def workers(lws, leader):
    templates = lws["spec"]["leaderWorkerTemplate"]
    marks = {f"{KEY}group-index": leader["metadata"]["name"].rpartition("-")[2], f"{KEY}worker-index": "1"}
    spec = {"replicas": templates["size"] - 1, "ordinals": {"start": 1}}
    return _stateful_set(lws, leader, templates["workerTemplate"], marks, **spec)


def _stateful_set(lws, owner, of, marks, **spec):
    marks = {f"{KEY}name": lws["metadata"]["name"], **marks}
    annotations = {f"{KEY}size": str(lws["spec"]["leaderWorkerTemplate"]["size"])}
    annotations |= {k: v for k, v in lws["metadata"].get("annotations", {}).items() if k == EXCLUSIVE}
    given = of.get("metadata", {})
    metadata = {
        "labels": given.get("labels", {}) | marks,
        "annotations": given.get("annotations", {}) | annotations,
    }
    spec |= {"selector": {"matchLabels": marks}, "podManagementPolicy": "Parallel"}
    spec["template"] = {"metadata": metadata, "spec": dict(of["spec"])}
    made = manifest("apps/v1", "StatefulSet", owner["metadata"]["name"], namespace="default", spec=spec)
    made["metadata"]["ownerReferences"] = [values.reference_to(owner)]
    return made


def add_indexes(new, dry_run=False):
    """The webhook."""
    labels = new["metadata"].get("labels", {})
    if f"{KEY}name" in labels:
        index = "group-index" if labels[f"{KEY}worker-index"] == "0" else "worker-index"
        labels[KEY + index] = new["metadata"]["name"].rpartition("-")[2]


class Controller:
    """For a simulation. Under LeaderReady, workers come `ready_after` seconds after their leader's bind."""

    def __init__(self, sim, ready_after=10):
        self._sim, self._ready_after = sim, ready_after
        sim._observers.append(self._observe)

    def _observe(self, change):
        sim, (kind, old, new) = self._sim, change
        if kind == LWS and new and not (old and old["spec"] == new["spec"]):
            sim.apply(leaders(new))
        labels = change.last["metadata"].get("labels", {})
        if kind != "Pod" or not (lws := sim.find(f"{LWS}/{labels.get(f'{KEY}name')}")):
            return
        if labels[f"{KEY}worker-index"] != "0":
            if old and values.is_active(old) and not (new and values.is_active(new)):
                self._recreate_group(lws, old)
            if new is None and (successor := sim.find(f"StatefulSet/{values.controller_of(old)['name']}")):
                # A real StatefulSet keeps trying while an earlier one's pod has the name that it wants.
                sim.owners._stale[successor["metadata"]["uid"]] = None
        elif new:
            waits = lws["spec"].get("startupPolicy") == "LeaderReady"
            if not waits and EXCLUSIVE not in lws["metadata"].get("annotations", {}):
                if old is None:
                    self._make_workers(lws, new)
            elif new["spec"].get("nodeName") and not (old and old["spec"].get("nodeName")):
                sim.clock.after(self._ready_after * waits, lambda: self._make_workers(lws, new))

    def _alive(self, uid):
        found = self._sim.server.store.by_uid.get(uid)
        return found if found and not values.is_deleting(found) else None

    def _make_workers(self, lws, leader):
        sim = self._sim
        if self._alive(leader["metadata"]["uid"]):
            made = workers(lws, leader)
            key = lws["metadata"].get("annotations", {}).get(EXCLUSIVE)
            if key and (node := sim.find(f"Node/{leader['spec']['nodeName']}")):
                made["spec"]["template"]["spec"]["nodeSelector"] = {key: node["metadata"]["labels"][key]}
            if earlier := sim.find(made):
                sim.remove(earlier)
            sim.apply(made)

    def _recreate_group(self, lws, worker):
        if lws["spec"]["leaderWorkerTemplate"].get("restartPolicy") == "None":
            return
        owner = self._alive(values.controller_of(worker)["uid"])
        if owner and (leader := self._alive(values.controller_of(owner)["uid"])):
            # In the foreground, so that what it owns goes first.
            self._sim.delete(owner)
            self._sim.delete(leader)
