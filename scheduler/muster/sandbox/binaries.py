"""Finds the Kubernetes programs, and fetches them from conda-forge on first use."""

import asyncio
import importlib.util
import os
import platform
import re
import shutil
import sys
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from muster.sandbox import SandboxError

DEFAULT_VERSION = "1.34"

_PACKAGES = {
    "etcd": "etcd",
    "helm": "kubernetes-helm",
    "kubectl": "kubernetes-client",
    "kubelet": "kubernetes-node",
    "kube-apiserver": "kubernetes-server",
    "kube-controller-manager": "kubernetes-server",
    "kube-scheduler": "kubernetes-server",
}
_VERSIONED = {"kubernetes-client", "kubernetes-node", "kubernetes-server"}
_COMPLETE = ".complete"


def require_extra() -> None:
    needed = ("cryptography", "filelock", "platformdirs", "rattler", "trustme")
    if missing := [name for name in needed if importlib.util.find_spec(name) is None]:
        raise SandboxError(
            f"the sandbox needs {', '.join(missing)}: install muster with its `sandbox` extra, "
            "as in `pip install '.[sandbox]'`"
        )


def chosen_version(version: str | None = None) -> str:
    version = version or os.environ.get("MUSTER_SANDBOX_VERSION") or DEFAULT_VERSION
    if not re.fullmatch(r"v?1\.[0-9]{1,3}(\.[0-9]{1,3})?", version):
        raise SandboxError(f"{version!r} is not a Kubernetes version: write it as in {DEFAULT_VERSION}")
    return version.removeprefix("v")


def binary(name: str, version: str | None = None) -> Path:
    """The path of etcd, helm, kubectl, the kubelet or a kube-* server. One in KUBEBUILDER_ASSETS wins."""
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        if not Path(assets).is_dir():
            raise SandboxError(f"KUBEBUILDER_ASSETS is {assets}, which is not a directory")
        if (path := Path(assets, name)).is_file():
            return path.absolute()
    package = _PACKAGES[name]
    return _installed(package, chosen_version(version) if package in _VERSIONED else "") / "bin" / name


def cache_directory() -> Path:
    require_extra()
    import platformdirs

    return platformdirs.user_cache_path("muster")


def _installed(package: str, version: str) -> Path:
    prefix = cache_directory() / f"{package}-{version or 'any'}"
    if (prefix / _COMPLETE).exists():
        return prefix
    import filelock

    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(f"{prefix}.lock"):
            if not (prefix / _COMPLETE).exists():
                shutil.rmtree(prefix, ignore_errors=True)
                _download(package, version, prefix)
                (prefix / _COMPLETE).touch()
    except OSError as error:
        raise SandboxError(f"cannot write to {prefix.parent}: {error.strerror or error}") from error
    return prefix


def _download(package: str, version: str, prefix: Path) -> None:
    import rattler

    spec = f"{package} {version}.*" if version else package

    async def fetch() -> None:
        records = await rattler.solve(
            ["conda-forge"], [spec], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, show_progress=True)

    print(f"Fetching {package} {version}".rstrip(), f"from conda-forge into {prefix.parent}", file=sys.stderr)
    try:
        _run(fetch())
    except Exception as error:  # rattler's errors have no common base
        raise SandboxError(
            f"cannot get {spec} for {platform.system()} {platform.machine()} from conda-forge: "
            f"{' '.join(str(error).split())}\n"
            "Try another version, or set KUBEBUILDER_ASSETS to a directory with etcd, kubectl, "
            "kube-apiserver and kube-controller-manager. Where there are no such binaries, use a Linux "
            "container, point `muster run` at a kind cluster, or use `muster simulate`, which needs none."
        ) from error


def _run(work: Coroutine[Any, Any, None]) -> None:
    """On this thread, where Ctrl-C can stop it, unless an event loop is running here already."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        asyncio.run(work)
    else:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(asyncio.run, work).result()
