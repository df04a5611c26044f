"""Gives waiting pods their flavors' tolerations, without which no autoscaler adds such nodes for them.

They are the one rule of placement that can be added to a pod once it exists.
"""

from collections.abc import Iterable, Sequence

import msgspec

from muster.framework import (
    MERGE_PATCH,
    POD,
    Call,
    Cluster,
    Controller,
    Option,
    Pod,
    Retry,
    Toleration,
    Unit,
    labels,
    tolerations_in,
)
from muster_plugins.provisioning.manifests import JOB_PREFIX

# A pod that is bound by then needs no write of its own, and the one that says why it waits has landed.
_PAUSE_SECONDS = 1
_WATCH_LAG_SECONDS = 5

# By the pods' requests, since a revealed job's pods are not the placeholders that were tried.
_Given = dict[object, dict[Toleration, None]]


class Tolerations(Controller[str]):
    """A key is a pod's UID."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._wanted: dict[str, list[Toleration]] = {}
        self.of_jobs: dict[str, _Given] = {}

    def keys(self) -> Iterable[str]:
        return ()

    def tried(self, unit: Unit, options: Sequence[Option]) -> None:
        """The options are those that its queue has quota for."""
        given: _Given = {}
        own = None
        for option in options:
            for pod in {member.pod.shape: member.pod for member in option.members}.values():
                if labels.CHARGE not in pod.shape.annotations or not pod.shape.spec.tolerations:
                    continue
                own = own or {each.uid: each.shape.spec.tolerations for each in unit.pods}
                before = own.get(pod.uid, unit.pods[0].shape.spec.tolerations)
                if added := [each for each in pod.shape.spec.tolerations if each not in before]:
                    given.setdefault(_kind(pod), {}).update(dict.fromkeys(added))
        self.of_jobs.pop(unit.key, None)
        if given and unit.key.startswith(JOB_PREFIX):
            self.of_jobs[unit.key] = given
            self._give(self.cluster.members(unit.key).values(), given)
        elif given:
            self._give(unit.pods, given)

    def unit_changed(self, old: Unit | None, new: Unit | None) -> None:
        """A revealed job is not tried again for each pod that its controller makes."""
        if new is None and old:
            self.of_jobs.pop(old.key, None)
        elif new and new.key != new.group and new.group in self.of_jobs:
            self._give(new.pods, self.of_jobs[new.group])

    def _give(self, pods: Iterable[Pod], given: _Given) -> None:
        for pod in pods:
            if missing := self._missing(pod, given.get(_kind(pod), ())):
                self._wanted[pod.uid] = missing
                self.mark(pod.uid, _PAUSE_SECONDS)

    async def reconcile(self, key: str) -> None:
        cluster = self.cluster
        pod = cluster.pods.get(key)
        if pod and (missing := self._missing(pod, self._wanted.get(key, ()))):
            reply = await cluster.send(_patch(pod, missing))
            if reply.ok or reply.status == 409:
                await cluster.until(
                    lambda: cluster.pods.get(key) is not pod, POD, pod.key, timeout=_WATCH_LAG_SECONDS
                )
            if reply.transient or reply.status == 409:
                raise Retry
            if not reply.ok and reply.status != 404:
                note = (
                    f"its flavors' tolerations could not be added, so autoscalers miss them: {reply.message}"
                )
                cluster.record(POD, pod, "ScaleUpRefused", note, warning=True)
                pod.shape.derived[_Refused] = True
        self._wanted.pop(key, None)

    def _missing(self, pod: Pod, wanted: Iterable[Toleration]) -> list[Toleration]:
        if pod.node or pod.deleting or self.cluster.placement(pod.uid) or _Refused in pod.shape.derived:
            return []
        present = pod.shape.spec.tolerations + tolerations_in(pod.shape.annotations)
        return [each for each in wanted if each not in present]


class _Refused:
    """In `Shape.derived`: the server would not have it, and pods that are alike need not ask again."""


def _kind(pod: Pod) -> object:
    return tuple(pod.shape.requests.items())


def _patch(pod: Pod, missing: Sequence[Toleration]) -> Call:
    """A toleration cannot be taken back, so the annotation has muster place the pod as if it lacked these."""
    added = [*tolerations_in(pod.shape.annotations), *missing]
    note = {labels.FLAVOR_TOLERATIONS: msgspec.json.encode(added).decode()}
    body = {
        "metadata": {"resourceVersion": pod.resource_version, "annotations": note},
        "spec": {"tolerations": msgspec.to_builtins([*pod.shape.spec.tolerations, *added])},
    }
    return Call("PATCH", POD, pod.namespace, pod.name, body=body, content_type=MERGE_PATCH)
