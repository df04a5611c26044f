"""Debian file systems, made once and cached: the machine's disk, and a base for muster's image."""

import hashlib
import shutil
import subprocess
import tempfile
from pathlib import Path

import filelock

from muster.sandbox import SandboxError
from muster.sandbox.binaries import binary, cache_directory

_SUITE = "trixie"
_ROOT = Path(__file__).with_name("root")
_NODE = (
    "linux-image-cloud-amd64,initramfs-tools,containerd,runc,containernetworking-plugins,iptables,iproute2,"
    "procps,mount,busybox,qemu-guest-agent"
)
_BASE = "python3-venv,python-is-python3,libstdc++6,ca-certificates,busybox-static"


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SandboxError(f"{' '.join(map(str, command))} failed:\n{done.stderr[-4000:]}")
    return done.stdout


def base():
    """A tar file with Python and a static BusyBox."""
    return _file_system(_BASE)


def machine():
    """A folder with `kernel`, `initrd` and `disk`."""
    packages, kubelet = _file_system(_NODE), binary("kubelet")

    def make(folder):
        root = folder / "root"
        root.mkdir(parents=True)
        run("tar", "-xpf", packages, "-C", root, "--exclude=./dev/*")
        shutil.copytree(_ROOT, root, dirs_exist_ok=True)
        shutil.copy(kubelet, root / "usr/bin")
        shutil.copy(root / "vmlinuz", folder / "kernel")
        shutil.copy(root / "initrd.img", folder / "initrd")
        run("/sbin/mkfs.ext4", "-q", "-m0", "-d", root, folder / "disk", "4G")
        shutil.rmtree(root)

    files = [path.read_bytes() for path in sorted(_ROOT.rglob("*")) if path.is_file()]
    return _cached("machine", [packages, kubelet, files], make)


def _file_system(packages):
    def make(path):
        # Under emulation, unpacking an image is the slowest step.
        lean = (f"--dpkgopt=path-exclude=/usr/share/{each}/*" for each in ("doc", "locale", "man"))
        run("mmdebstrap", "--variant=essential", "--format=tar", f"--include={packages}", *lean, _SUITE, path)

    return _cached("debian", [_SUITE, packages], make)


def _cached(name, inputs, make):
    folder = cache_directory() / "real-node"
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}"
    with filelock.FileLock(folder / ".lock"):
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                make(Path(scratch, name))
                Path(scratch, name).rename(path)
    return path
