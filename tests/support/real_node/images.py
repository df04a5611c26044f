"""Builds images with buildah, and serves them from a registry on loopback."""

import json
import random
import ssl
import urllib.request
from contextlib import suppress
from urllib.error import URLError

from tests.support import REPOSITORY, eventually
from tests.support.real_node import debian

# The registry's name inside the machine.
HOST = "registry.test"
MUSTER, HOLDER, SHELL = (f"{HOST}/{name}:1" for name in ("muster", "holder", "shell"))


class Registry:
    def __init__(self, supervisor):
        self._supervisor, self._server = supervisor, None
        self._folder = supervisor.directory / "images"
        self._folder.mkdir()
        self.port = supervisor.reserve_port()

    async def start(self):
        config = self._folder / "registry.json"
        storage = {"filesystem": {"rootdirectory": str(self._folder / "served")}}
        config.write_text(json.dumps({"version": "0.1", "storage": storage, "http": {"addr": self._address}}))
        self._server = self._supervisor.spawn("registry", ["docker-registry", "serve", config])
        await eventually(self._answers, "the registry")

    def stop(self):
        self._server.kill()

    def build_the_projects_images(self):
        """Their base is made here, so that no other registry is needed."""
        self._buildah("add", scratch := self._buildah("from", "scratch").strip(), debian.base(), "/")
        self._buildah("commit", "--rm", scratch, "debian")
        # pip then trusts whom this machine trusts, which matters behind a proxy.
        authorities = (
            f"--volume={ssl.get_default_verify_paths().cafile}:/etc/ssl/certs/ca-certificates.crt:ro"
        )
        self._build(MUSTER, REPOSITORY, "--build-arg=BASE=debian", authorities)
        self._build(
            HOLDER, REPOSITORY, "--build-arg=BASE=debian", f"--file={REPOSITORY / 'holder.Dockerfile'}"
        )
        self.build(SHELL, f'FROM {HOLDER}\nUSER 0\nRUN ["/bin/busybox", "--install", "-s", "/bin"]')
        self.build(
            f"{HOST}/pause:1", f'FROM {SHELL}\nENTRYPOINT ["sh", "-c", "trap exit TERM; sleep 9999 & wait"]'
        )

    def build(self, name, dockerfile, ballast=0):
        """The Dockerfile may copy `ballast`, a file of that many bytes which no compression shrinks."""
        context = self._folder / "context"
        context.mkdir(exist_ok=True)
        (context / "Dockerfile").write_text(dockerfile)
        (context / "ballast").write_bytes(random.Random(name).randbytes(ballast))
        self._build(name, context)

    @property
    def _address(self):
        return f"127.0.0.1:{self.port}"

    def _answers(self):
        self._server.check_running()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(URLError), direct.open(f"http://{self._address}/v2/"):
            return True

    def _build(self, name, context, *flags):
        self._buildah("build", "--isolation=chroot", "--pull-never", f"--tag={name}", *flags, context)
        self._buildah(
            "push",
            "--tls-verify=false",
            "--compression-format=zstd",
            name,
            f"docker://{name.replace(HOST, self._address)}",
        )

    def _buildah(self, *arguments):
        storage = (
            f"--root={self._folder / 'built'}",
            f"--runroot={self._folder / 'run'}",
            "--storage-driver=vfs",
        )
        return debian.run("buildah", *storage, *arguments)
