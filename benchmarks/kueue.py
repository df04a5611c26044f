"""Kueue with kube-scheduler, as a contender. Its manager and its CRDs are given by path."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from benchmarks.race import start_kube_scheduler
from benchmarks.scenarios import Manifest
from muster.sandbox.api import Api
from muster.sandbox.builders import manifest, namespace
from muster.sandbox.bundled import read_manifests
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.processes import Child

_GROUP = "kueue.x-k8s.io"
_NAMESPACE = "kueue-system"
# As many as muster has calls in flight. Kueue ships with 5 to 10.
_WORKERS = 32


@dataclass(frozen=True)
class Kueue:
    manager: Path
    crd_folder: Path

    name: ClassVar[str] = "Kueue"
    api_version: ClassVar[str] = f"{_GROUP}/v1beta2"
    queue_label: ClassVar[str] = f"{_GROUP}/queue-name"

    def crds(self) -> list[Manifest]:
        """Only the stored versions are served, so that neither Kueue nor the server pays for conversions."""
        found = read_manifests(sorted(self.crd_folder.glob("*.yaml")))
        crds = [each for each in found if each.get("kind") == "CustomResourceDefinition"]
        for spec in (crd["spec"] for crd in crds):
            spec["versions"] = [version for version in spec["versions"] if version["storage"]]
            # Never called, but Kueue does not start until it has put its certificate here.
            webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1:1/"}}
            spec["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        return crds

    async def start(self, api: Api, **settings: object) -> list[Child]:
        """Its admission webhooks are left out, which only saves it work: the Jobs are created suspended."""
        plane = api.plane
        await api.create(namespace(_NAMESPACE))
        await api.create(manifest("v1", "Secret", "kueue-webhook-server-cert", namespace=_NAMESPACE))
        path = plane.directory / "kueue.json"
        path.write_text(json.dumps(_config(plane) | settings))
        command = [self.manager, f"--config={path}", f"--kubeconfig={plane.kubeconfig}"]
        kueue = plane.supervisor.spawn("kueue", [*command, "--zap-log-level=error"])
        return [kueue, start_kube_scheduler(plane)]


def _config(plane: ControlPlane) -> Manifest:
    # No kubelet mounts its Secret, and it waits for these files.
    certificates = plane.directory / "kueue-certificates"
    certificates.mkdir()
    for suffix in ("crt", "key"):
        shutil.copy(plane.directory / f"server.{suffix}", certificates / f"tls.{suffix}")
    port = plane.supervisor.reserve_port
    kinds = ["Job.batch", *(f"{kind}.{_GROUP}" for kind in ("Workload", "LocalQueue", "ClusterQueue"))]
    return {
        "apiVersion": f"config.{_GROUP}/v1beta2",
        "kind": "Configuration",
        "namespace": _NAMESPACE,
        "health": {"healthProbeBindAddress": f"127.0.0.1:{port()}"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": port(), "certDir": str(certificates)},
        "leaderElection": {"leaderElect": False},
        "clientConnection": {"qps": -1},
        "controller": {"groupKindConcurrency": dict.fromkeys(kinds, _WORKERS)},
        "integrations": {"frameworks": ["batch/job"]},
        # The first would listen on every address, and the second costs a write for each Job.
        "featureGates": {"VisibilityOnDemand": False, "DisableWaitForPodsReady": True},
    }
