"""Child processes, ports and a directory that cannot outlive their owner, even after `kill -9`."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from muster.sandbox import SandboxError

# Leads the children's process group. Its stdin closes when the owner ends, however that happens.
# It then forks out of the group, so as to survive the kill and remove the directory.
_GUARD = """
import os, shutil, signal, sys, time
signal.signal(signal.SIGHUP, signal.SIG_IGN)
group = os.getpid()
sys.stdin.buffer.read()
if os.fork():
    os.wait()
else:
    os.setsid()
    os.killpg(group, signal.SIGKILL)
    for _ in range(50):
        shutil.rmtree(sys.argv[1], ignore_errors=True)
        if not os.path.exists(sys.argv[1]):
            break
        time.sleep(0.1)
"""


class Child:
    def __init__(self, name: str, process: "subprocess.Popen[bytes]", log_path: Path) -> None:
        self.name = name
        self.process = process
        self.log_path = log_path

    @property
    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def check_running(self) -> None:
        if (code := self.process.poll()) is not None:
            tail = "\n".join(self.log.splitlines()[-25:])
            raise SandboxError(f"{self.name} exited with code {code}. Its log ends:\n{tail}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Supervisor:
    def __init__(self) -> None:
        if os.name != "posix":
            raise SandboxError("the sandbox needs Linux or macOS: on Windows, run it under WSL")
        self.directory = Path(tempfile.mkdtemp(prefix="muster-sandbox-"))
        self._children: list[Child] = []
        self._ports: list[socket.socket] = []
        self._guard = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _GUARD, self.directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )

    def reserve_port(self) -> int:
        """A loopback port that the kernel gives to nobody else, even while its server restarts."""
        holder = socket.socket()
        # On Linux a server with SO_REUSEADDR may share a port with a socket that does not listen.
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port: int = holder.getsockname()[1]
        self._ports.append(holder)
        if sys.platform != "linux":
            holder.close()
        return port

    def spawn(self, name: str, command: Sequence[str | Path], env: dict[str, str] | None = None) -> Child:
        log_path = self.directory / f"{name}.log"
        with log_path.open("ab") as log:
            try:
                process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env={**os.environ, **(env or {})},
                    process_group=self._guard.pid,
                )
            except OSError as error:
                raise SandboxError(f"cannot run {command[0]}: {error.strerror}") from error
        self._children.append(child := Child(name, process, log_path))
        return child

    def close(self) -> None:
        while self._children:
            self._children.pop().kill()
        while self._ports:
            self._ports.pop().close()
        if self._guard.returncode is None:
            self._guard.communicate()  # its stdout closes once the directory is gone
