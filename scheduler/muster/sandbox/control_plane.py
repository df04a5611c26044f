"""etcd, kube-apiserver and kube-controller-manager on loopback."""

import base64
import http.client
import itertools
import json
import re
import secrets
import shutil
import ssl
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from muster.sandbox import Manifest, SandboxError
from muster.sandbox.binaries import binary, chosen_version, require_extra
from muster.sandbox.bundled import bundled
from muster.sandbox.processes import Child, Supervisor

SYSTEM_NAMESPACE = "muster-system"

_CONTROLLERS = (
    "clusterrole-aggregation",
    "cronjob",
    "daemonset",
    "deployment",
    "disruption",
    "ephemeral-volume",
    "garbage-collector",
    "job",
    "namespace",
    "persistentvolume-binder",
    "persistentvolume-protection",
    "persistentvolumeclaim-protection",
    "replicaset",
    "resourceclaim",
    "resourcequota",
    "serviceaccount",
    "statefulset",
    "ttl-after-finished",
)
# Simulated nodes do without these. They send no heartbeat, and would be tainted for it, and the pods of a
# missing node would be deleted on a timer that no test controls.
_FOR_REAL_NODES = (
    "node-lifecycle",
    "pod-garbage-collector",
    "root-ca-certificate-publisher",
    "taint-eviction",
)
_START_SECONDS = 180
_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


class ControlPlane:
    """Use as a context manager. Its methods block, so coroutines use `asyncio.to_thread`."""

    def __init__(
        self,
        version: str | None = None,
        *,
        controllers: bool = True,
        crds: bool = True,
        feature_gates: Mapping[str, bool] | None = None,
        runtime_config: Sequence[str] = (),
        api_server_flags: Sequence[str] = (),
        data: Path | None = None,
        real_nodes: bool = False,
    ) -> None:
        """`data` is a folder from `save_data`, to start from a copy of it.

        `real_nodes` adds the controllers, admission plugins and authorizer that a real kubelet expects.
        """
        require_extra()
        self.version = chosen_version(version)
        self.token = secrets.token_hex(16)
        self.crds = bundled("crds") if crds else []
        self._controllers = controllers
        self._gates = dict(feature_gates or {})
        self._runtime_config = list(runtime_config)
        self._data = data
        self._real_nodes = real_nodes
        self._flags = list(api_server_flags)
        self._serial = itertools.count(1)
        self._servers: dict[str, Child] = {}

    def __enter__(self) -> Self:
        for name in ("etcd", "kube-apiserver", *["kube-controller-manager"] * self._controllers):
            self.binary(name)
        self.supervisor = Supervisor()
        try:
            self._start()
        except BaseException:
            self.supervisor.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.supervisor.close()

    @property
    def directory(self) -> Path:
        return self.supervisor.directory

    def binary(self, name: str) -> Path:
        """kubectl, kube-scheduler, helm and so on, to go with this version."""
        return binary(name, self.version)

    def check_running(self) -> None:
        for server in self._servers.values():
            server.check_running()

    @property
    def api_server_stopped(self) -> bool:
        return "kube-apiserver" not in self._servers

    def stop_api_server(self) -> None:
        if server := self._servers.pop("kube-apiserver", None):
            server.kill()

    def restart_api_server(self) -> None:
        """Kills the API server if it is up, and starts it on the same port with the same data."""
        self.stop_api_server()
        self._start_api_server()

    def save_data(self, folder: Path) -> None:
        """Stops the servers and keeps what they stored."""
        self.stop_api_server()
        etcd = self._servers.pop("etcd").process
        etcd.terminate()
        etcd.wait()
        shutil.copytree(self.directory / "etcd", folder)

    def service_account_token(
        self, name: str, namespace: str = SYSTEM_NAMESPACE, seconds: int = 86400
    ) -> str:
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        token: str = self._call("POST", path, {"spec": {"expirationSeconds": seconds}})["status"]["token"]
        return token

    def write_kubeconfig(
        self, *, server: str | None = None, token: str | None = None, user: Manifest | None = None
    ) -> Path:
        """A new kubeconfig: the administrator's, unless given a token or a whole `user` entry."""
        authority = base64.b64encode((self.directory / "ca.crt").read_bytes()).decode()
        cluster = {"server": server or self.url, "certificate-authority-data": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": user or {"token": token or self.token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "current-context": "sandbox",
        }
        path = self.directory / f"kubeconfig-{next(self._serial)}"
        path.touch(mode=0o600)
        path.write_text(json.dumps(config, indent=2))
        return path

    def _start(self) -> None:
        from muster.sandbox.credentials import write_credentials

        write_credentials(self.directory)
        (self.directory / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        self.ssl = ssl.create_default_context(cafile=self.directory / "ca.crt")
        self.port = self.supervisor.reserve_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.kubeconfig = self.write_kubeconfig()
        if self._data:
            shutil.copytree(self._data, self.directory / "etcd")
        self._start_etcd()
        # Asked of the binaries, since those from KUBEBUILDER_ASSETS may be of any version.
        found = re.search(r"v1\.(\d+)", self._version_of("kube-apiserver"))
        self.minor = int(found[1] if found else self.version.split(".")[1])
        if "Version: 3.4." in self._version_of("etcd"):
            # It cannot report its progress on demand. With this gate, a watch that names no
            # resourceVersion waits for that, and fails.
            self._gates.setdefault("WatchList", False)
        if self.minor in (34, 35):  # beta, and off by default
            self._gates.setdefault("MutatingAdmissionPolicy", True)
            self._runtime_config.insert(0, "admissionregistration.k8s.io/v1beta1=true")
        self._start_api_server()
        if not self._data:
            self._call("POST", "/api/v1/namespaces", {"metadata": {"name": SYSTEM_NAMESPACE}})
            # Before the controllers, whose garbage collector looks for new kinds only every 30 s.
            self._install_crds()
        if self._controllers:
            self._start_controllers()

    def _version_of(self, name: str) -> str:
        command = [str(self.binary(name)), "--version"]
        try:
            return subprocess.run(command, capture_output=True, text=True).stdout
        except OSError as error:
            raise SandboxError(f"cannot run {command[0]}: {error.strerror}") from error

    def _start_etcd(self) -> None:
        self._etcd, peer = (f"http://127.0.0.1:{self.supervisor.reserve_port()}" for _ in range(2))
        self._spawn(
            "etcd",
            f"--data-dir={self.directory / 'etcd'}",
            f"--listen-client-urls={self._etcd}",
            f"--advertise-client-urls={self._etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--heartbeat-interval=20",
            "--election-timeout=200",
            "--unsafe-no-fsync",
        )

    def _start_api_server(self) -> None:
        files = self.directory
        for_nodes = (
            ("--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction")
            if self._real_nodes
            else (
                "--authorization-mode=RBAC",
                "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            )
        )
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers={self._etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            f"--cert-dir={files}",
            f"--tls-cert-file={files / 'server.crt'}",
            f"--tls-private-key-file={files / 'server.key'}",
            f"--token-auth-file={files / 'tokens.csv'}",
            f"--service-account-key-file={files / 'accounts.key'}",
            f"--service-account-signing-key-file={files / 'accounts.key'}",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.0.0.0/24",
            *for_nodes,
            "--allow-privileged",
            "--delete-collection-workers=8",
            f"--runtime-config={','.join(self._runtime_config)}",
            self._gates_flag(),
            *self._flags,
        )
        self._wait(
            "kube-apiserver", lambda: self._exists("/readyz") and self._exists("/api/v1/namespaces/default")
        )

    def _install_crds(self) -> None:
        for crd in self.crds:
            self._call("POST", _CRDS, crd)

        def established(crd: Manifest) -> bool:
            conditions = crd["status"].get("conditions") or ()
            return any(each["type"] == "Established" and each["status"] == "True" for each in conditions)

        self._wait("the CRDs", lambda: all(map(established, self._call("GET", _CRDS)["items"])))

    def _start_controllers(self) -> None:
        names = _CONTROLLERS + _FOR_REAL_NODES * self._real_nodes
        self._spawn(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(f'{name}-controller' for name in names)}",
            f"--root-ca-file={self.directory / 'ca.crt'}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=1000",
            "--kube-api-burst=2000",
            "--pvclaimbinder-sync-period=1s",
            f"--flex-volume-plugin-dir={self.directory / 'flex'}",
            self._gates_flag(),
        )
        made_by_a_controller = "/api/v1/namespaces/default/serviceaccounts/default"
        self._wait("kube-controller-manager", lambda: self._exists(made_by_a_controller))

    def _gates_flag(self) -> str:
        return "--feature-gates=" + ",".join(f"{gate}={str(on).lower()}" for gate, on in self._gates.items())

    def _spawn(self, name: str, *flags: str) -> None:
        self._servers[name] = self.supervisor.spawn(name, [self.binary(name), *flags])

    def _wait(self, what: str, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not ready():
            self.check_running()
            if time.monotonic() > deadline:
                raise SandboxError(f"gave up waiting for {what} after {_START_SECONDS} s")
            time.sleep(0.1)

    def _exists(self, path: str) -> bool:
        try:
            return self._request("GET", path)[0] == 200
        except (OSError, http.client.HTTPException):
            return False

    def _call(self, method: str, path: str, body: Manifest | None = None) -> Any:
        status, answer = self._request(method, path, body)
        if status >= 300:
            raise SandboxError(f"{method} {path}: HTTP {status}: {answer.decode(errors='replace')[:2000]}")
        return json.loads(answer)

    def _request(self, method: str, path: str, body: Manifest | None = None) -> tuple[int, bytes]:
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=self.ssl, timeout=60)
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        try:
            connection.request(method, path, (body and json.dumps(body).encode()) or None, headers)
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()
