"""A pod's scheduler cannot change, so the waiting pods of a release are made anew by their owners."""

import asyncio
from collections.abc import Collection, Mapping

from muster.controllers.jobs.record import ROUTED_FROM
from muster.kube.client import Client
from muster.kube.reading import list_objects
from muster.migration import Json
from muster.migration.steps import Step, StepLog
from muster.model.calls import MERGE_PATCH, Call
from muster.model.objects import Fields, Kind, Object, OwnerReference

_RETURN_POLICY = "muster-return-pods"
_JOB_FINALIZER = "batch.kubernetes.io/job-tracking"


class _PodSpec(Fields, frozen=True):
    scheduler_name: str = ""
    node_name: str = ""


class _PodStatus(Fields, frozen=True):
    phase: str = ""


class _Pod(Object, frozen=True):
    spec: _PodSpec = _PodSpec()
    status: _PodStatus = _PodStatus()


class _OwnerSpec(Fields, frozen=True):
    template: _Pod = _Pod()


class _Owner(Object, frozen=True):
    spec: _OwnerSpec = _OwnerSpec()


_POD = Kind("v1", "Pod", "pods", _Pod)
# Those that are known to replace a deleted pod at no cost.
_OWNERS = {
    (version, name): Kind(version, name, f"{name.lower()}s", _Owner)
    for version, name in (
        ("apps/v1", "ReplicaSet"),
        ("apps/v1", "StatefulSet"),
        ("v1", "ReplicationController"),
        ("batch/v1", "Job"),
    )
}


class Pods:
    def __init__(self, client: Client, namespace: str, schedulers: Collection[str], log: StepLog) -> None:
        self._client = client
        self._namespace = namespace
        self._schedulers = schedulers
        self._log = log
        self._pods_return = True
        self._waiting: dict[OwnerReference | None, list[_Pod]] = {}
        # For each pod that muster has placed, its controller.
        self.running: list[OwnerReference | None] = []

    async def read_policy(self) -> None:
        self._pods_return = await self._has_return_policy()

    async def read(self) -> None:
        pods = await list_objects(self._client, _POD, self._namespace)
        self._waiting, self.running = {}, []
        for pod in pods:
            ended = pod.metadata.deleting or pod.status.phase in ("Succeeded", "Failed")
            if ended or pod.spec.scheduler_name not in self._schedulers:
                continue
            if pod.spec.node_name:
                self.running.append(pod.metadata.controller)
            else:
                self._waiting.setdefault(pod.metadata.controller, []).append(pod)

    async def recreate(self, but: Collection[str]) -> None:
        """Those that waited at the last reading, but for the pods of the owners with these UIDs."""
        owners = (owner for owner in self._waiting if not (owner and owner.uid in but))
        await asyncio.gather(*(self._of_owner(owner, self._waiting[owner]) for owner in owners))

    async def _has_return_policy(self) -> bool:
        for version in ("v1", "v1beta1"):
            name, plural = "MutatingAdmissionPolicyBinding", "mutatingadmissionpolicybindings"
            kind = Kind(f"admissionregistration.k8s.io/{version}", name, plural, Object, namespaced=False)
            if (await self._client.send(Call("GET", kind, name=_RETURN_POLICY))).status != 404:
                return True
        return False

    async def _of_owner(self, owner: OwnerReference | None, pods: list[_Pod]) -> None:
        titles = [f"Pod/{pod.metadata.name}" for pod in pods]
        if owner is None:
            self._log.standing += (
                Step(title, "resubmit", "it waits, and has no controller") for title in titles
            )
            return
        title, kind = f"{owner.kind}/{owner.name}", _OWNERS.get((owner.api_version, owner.kind))
        if kind is None:
            detail = f"{len(pods)} pod(s) wait, and deleting them might fail this {owner.kind}"
            self._log.standing.append(Step(title, "resubmit", detail))
            return
        reply = await self._log.send(Call("GET", kind, self._namespace, owner.name))
        if reply.status == 404 or not self._log.succeeded(title, reply):
            return
        template = reply.decode(_Owner).spec.template
        if template.spec.scheduler_name in self._schedulers and (
            why := self.obstacle(template.metadata.labels)
        ):
            self._log.standing.append(Step(title, "resubmit", why))
            return
        await asyncio.gather(*(self._recreate(pod, title) for pod in pods))

    async def _recreate(self, pod: _Pod, owner: str) -> None:
        metadata = pod.metadata
        title, unchanged = f"Pod/{metadata.name}", {"resourceVersion": metadata.resource_version}
        if _JOB_FINALIZER in metadata.finalizers:
            # The Job controller counts a deleted pod against backoffLimit only if it has this finalizer.
            others = [name for name in metadata.finalizers if name != _JOB_FINALIZER]
            body: Json = {"metadata": {**unchanged, "finalizers": others}}
            call = Call("PATCH", _POD, self._namespace, metadata.name, "", body, MERGE_PATCH)
            if not self._log.succeeded(title, await self._log.write(call)):
                return
            # Its Job would not count its success either, so it must go even if it is bound meanwhile.
            unchanged = {}
        body = {"preconditions": {"uid": metadata.uid, **unchanged}}
        call = Call("DELETE", _POD, self._namespace, metadata.name, body=body)
        if self._log.succeeded(title, await self._log.write(call)):
            self._log.done.append(Step(title, "recreated", f"by {owner}"))

    def obstacle(self, template_labels: Mapping[str, str]) -> str:
        """Why the pods of a template that names muster would come to muster again."""
        if ROUTED_FROM not in template_labels:
            return "its template names muster as its scheduler"
        return "" if self._pods_return else f"it was routed, and the policy {_RETURN_POLICY} is not installed"
