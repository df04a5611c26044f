"""What demos and tests do with a cluster, on top of the plain API."""

import asyncio
import itertools
import json
import re
import subprocess
from collections import defaultdict
from functools import partial
from pathlib import Path

from muster.sandbox import Manifest, SandboxError, builders
from muster.sandbox.api import Api, ApiError, Target, ignoring
from muster.sandbox.fit import is_finished, pod_requests, shortages
from muster.sandbox.waiting import PATIENCE_SECONDS, eventually

_BUILT_PRIORITY = re.compile(r'"priorityClassName": "(priority-(-?\d+)(-never)?)"')
# Admission reads priority classes and CRDs' schemas from caches, which lag behind.
_ADMISSION_LAGS = "no PriorityClass with name", "delay between when CustomResourceDefinitions are created"
_namespace_numbers = itertools.count(1)


class Cluster(Api):
    """Wherever a pod is wanted, "name" and "namespace/name" will do too."""

    async def create(self, manifest: Manifest, *, dry_run: bool = False) -> Manifest:
        classes = set(_BUILT_PRIORITY.findall(json.dumps(manifest)))
        for name, value, never in classes:
            policy = "Never" if never else "PreemptLowerPriority"
            await self.apply(builders.priority_class(name, int(value), preemptionPolicy=policy))
        for _ in range(400):
            try:
                return await super().create(manifest, dry_run=dry_run)
            except ApiError as error:
                if not any(lag in error.message for lag in _ADMISSION_LAGS):
                    raise
                await asyncio.sleep(0.05)
        return await super().create(manifest, dry_run=dry_run)

    async def add(self, *manifests: Manifest) -> list[Manifest]:
        """Creates each, in order."""
        return [await self.create(manifest) for manifest in manifests]

    async def install_crds(self, *crds: Manifest) -> None:
        for crd in crds:
            await self.apply(crd)
        for crd in crds:
            await eventually(partial(self._serves, crd["spec"]), f"{crd['metadata']['name']} to be served")

    async def _serves(self, spec: Manifest) -> bool:
        with ignoring(404):
            await self.list(f"{spec['names']['kind']}.{spec['group']}")
            return True
        return False

    async def namespace(self, name: str = "", labels: dict[str, str] | None = None) -> str:
        """Creates a namespace, under a new name unless given one."""
        name = name or f"space-{next(_namespace_numbers)}"
        await self.create(builders.namespace(name, labels))
        return name

    async def label(self, target: Target, labels: dict[str, str | None]) -> Manifest:
        return await self.patch(target, {"metadata": {"labels": labels}})

    async def finish(self, pod: Target, phase: str = "Succeeded") -> Manifest:
        return await self.patch_status(_pod(pod), {"phase": phase})

    async def node_of(self, pod: Target) -> str | None:
        node: str | None = (await self.get(_pod(pod)))["spec"].get("nodeName")
        return node

    async def placements(self, namespace: str | None = None, *, labels: str = "") -> dict[str, str]:
        """The node of each bound pod, by the pod's name."""
        pods = await self.list("Pod", namespace, labels=labels, fields="spec.nodeName!=")
        return {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in pods}

    async def wait_bound(self, pod: Target, timeout: float = PATIENCE_SECONDS) -> str:
        """Gives the node's name."""

        async def bound() -> str:
            found = await self.find(_pod(pod))
            assert found, "no such pod"
            assert found["spec"].get("nodeName"), condition(found, "PodScheduled") or "no condition"
            return str(found["spec"]["nodeName"])

        return str(await eventually(bound, f"{_name(pod)} to be bound", timeout))

    async def wait_unschedulable(
        self, pod: Target, saying: str = "", *, reason: str | None = None, timeout: float = PATIENCE_SECONDS
    ) -> str:
        """Waits for `PodScheduled=False` with `saying` in its message, and gives the message."""

        async def refused() -> Manifest:
            found = await self.find(_pod(pod))
            assert found, "no such pod"
            if node := found["spec"].get("nodeName"):
                raise SandboxError(f"{_name(pod)} should wait, but is bound to {node}")
            scheduled = condition(found, "PodScheduled")
            assert scheduled.get("status") == "False", "no condition"
            assert saying in scheduled.get("message", ""), scheduled
            assert reason in (None, scheduled.get("reason")), scheduled
            return scheduled

        return str((await eventually(refused, f"{_name(pod)} to be refused", timeout)).get("message", ""))

    async def wait_phase(self, target: Target, phase: str, timeout: float = PATIENCE_SECONDS) -> Manifest:
        """For a pod, or any other object with a `status.phase`."""

        async def reached() -> Manifest:
            found = await self.find(_pod(target))
            assert found, "no such object"
            assert found.get("status", {}).get("phase") == phase, found.get("status")
            return found

        found: Manifest = await eventually(reached, f"{_name(target)} to be {phase}", timeout)
        return found

    async def wait_gone(self, target: Target, timeout: float = PATIENCE_SECONDS) -> None:
        async def gone() -> bool:
            return await self.find(_pod(target)) is None

        await eventually(gone, f"{_name(target)} to go", timeout)

    async def events(self, about: Target | None = None, reason: str = "") -> list[Manifest]:
        """In their core/v1 form (`reason`, `message`, `involvedObject`), whichever API wrote them."""
        fields = [f"reason={reason}"] if reason else []
        namespace = None
        if about is not None:
            resource, namespace, name = await self.locate(_pod(about))
            namespace = namespace if resource.namespaced else None
            fields += [f"involvedObject.kind={resource.kind}", f"involvedObject.name={name}"]
        return await self.list("Event", namespace, fields=",".join(fields))

    async def kubectl(
        self, *arguments: str | Path, stdin: str = "", check: bool = True
    ) -> "subprocess.CompletedProcess[str]":
        plane = self.plane
        flags = [f"--kubeconfig={plane.kubeconfig}", f"--cache-dir={plane.directory / 'kubectl'}"]
        command = [plane.binary("kubectl"), *flags, *arguments]
        done = await asyncio.to_thread(subprocess.run, command, input=stdin, capture_output=True, text=True)
        if check and done.returncode:
            raise SandboxError(f"kubectl {' '.join(map(str, arguments))}: {done.stderr.strip()}")
        return done

    async def assert_no_node_overfilled(self) -> None:
        requests = defaultdict(list)
        for pod in await self.list("Pod", fields="spec.nodeName!="):
            if not is_finished(pod):
                requests[pod["spec"]["nodeName"]].append(pod_requests(pod))
        overfilled = {
            node["metadata"]["name"]: short
            for node in await self.list("Node")
            if (short := shortages(node, requests[node["metadata"]["name"]]))
        }
        if overfilled:
            raise AssertionError(f"overfilled nodes, as (asked, allocatable): {overfilled}")


def condition(of: Manifest, type: str) -> Manifest:
    """That condition of the object's status, or an empty dict."""
    return next((each for each in of.get("status", {}).get("conditions", ()) if each["type"] == type), {})


def _pod(target: Target) -> Target:
    return f"Pod/{target}" if isinstance(target, str) and not target[0].isupper() else target


def _name(target: Target) -> str:
    return target if isinstance(target, str) else f"{target['kind']}/{target['metadata']['name']}"
