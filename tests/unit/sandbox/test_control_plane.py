"""Getting the programs, and reserving ports for them."""

import socket

import pytest

from muster.sandbox import SandboxError, binaries
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.processes import Supervisor


@pytest.fixture
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    monkeypatch.setattr(binaries, "cache_directory", lambda: tmp_path)


def test_an_interrupted_download_is_started_again(empty_cache, monkeypatch):
    attempts = []

    def download(package, version, prefix):
        attempts.append(prefix.exists())
        (prefix / "bin").mkdir(parents=True)
        if len(attempts) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(binaries, "_download", download)
    with pytest.raises(KeyboardInterrupt):
        binaries.binary("etcd")
    assert binaries.binary("etcd") == binaries.binary("etcd")
    assert attempts == [False, False]


def test_a_platform_without_binaries_is_told_what_to_do(empty_cache, monkeypatch):
    async def solve(*_, **__):
        raise RuntimeError("no candidates")

    monkeypatch.setattr("rattler.solve", solve)
    with pytest.raises(SandboxError, match=r"(?s)kubernetes-server 1\.34.*no candidates.*KUBEBUILDER_ASSETS"):
        binaries.binary("kube-apiserver", "1.34")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(SandboxError, match=r"needs cryptography.*`sandbox` extra"):
        ControlPlane()


@pytest.mark.parametrize("version", ["latest", "1", "1.34/../x", "1.34 "])
def test_a_bad_version_is_refused(version):
    with pytest.raises(SandboxError, match="not a Kubernetes version"):
        ControlPlane(version)


def test_a_reserved_port_is_for_its_server_alone():
    supervisor = Supervisor()
    try:
        address = ("127.0.0.1", supervisor.reserve_port())
        with socket.socket() as other, pytest.raises(OSError, match="in use"):
            other.bind(address)
        socket.create_server(address).close()
    finally:
        supervisor.close()
