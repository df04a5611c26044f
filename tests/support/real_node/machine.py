"""The virtual machine. The kubelet and containerd run only inside it."""

import base64
import json
import shlex
import socket
from contextlib import suppress
from pathlib import Path

from muster.sandbox import SandboxError
from muster.sandbox.credentials import SERVICE_ADDRESS
from tests.support import eventually
from tests.support.real_node import debian

NODE = "real"
# Under emulation on a busy machine, anything may take minutes.
PATIENCE = 600
_REGISTRY = "10.0.0.4:80"
_BOOT = "root=/dev/vda rw init=/start console=ttyS0 quiet panic=-1 net.ifnames=0 mitigations=off"


class Machine:
    def __init__(self, plane, registry):
        self._plane, self._registry = plane, registry
        self._socket = plane.directory / "agent"

    def boot(self):
        files = debian.machine()
        # `restrict` cuts the machine off from everything but these two.
        reached = {f"{SERVICE_ADDRESS}:443": self._plane.port, _REGISTRY: self._registry.port}
        forwards = (f"guestfwd=tcp:{to}-cmd:busybox nc 127.0.0.1 {port}" for to, port in reached.items())
        # Inside another virtual machine, /dev/kvm may be there with no hardware to run on.
        hardware = {"vmx", "svm"} & set(Path("/proc/cpuinfo").read_text().split())
        options = {
            "-machine": f"q35,accel={'kvm:tcg' if hardware else 'tcg'}",
            # The oldest that runs NumPy's wheels. Wider vectors are slow to emulate.
            "-cpu": "Nehalem",
            "-smp": "2",
            "-m": "4G",
            "-display": "none",
            "-serial": "stdio",
            "-kernel": files / "kernel",
            "-initrd": files / "initrd",
            "-append": _BOOT,
            "-drive": f"file={files / 'disk'},format=raw,if=virtio,snapshot=on",
            "-nic": f"user,model=virtio-net-pci,restrict=on,ipv6=off,net=10.0.0.0/24,{','.join(forwards)}",
            "-chardev": f"socket,id=agent,path={self._socket},server=on,wait=off",
        }
        devices = "virtio-rng-pci", "virtio-serial", "virtserialport,chardev=agent"
        command = ["qemu-system-x86_64", "-nodefaults", "-no-reboot"]
        command += [word for pair in (*options.items(), *(("-device", d) for d in devices)) for word in pair]
        self._qemu = self._plane.supervisor.spawn("qemu", command)

    async def join(self):
        await eventually(self._connect, "qemu")
        user = {
            "token": self._plane.token,
            "as": f"system:node:{NODE}",
            "as-groups": ["system:nodes", "system:authenticated"],
        }
        kubeconfig = self._plane.write_kubeconfig(server=f"https://{SERVICE_ADDRESS}", user=user)
        await self.write("/etc/kubernetes/kubeconfig", kubeconfig.read_text())
        await self.start_kubelet()

    async def start_kubelet(self):
        flags = "--config=kubelet.yaml --kubeconfig=kubeconfig"
        await self.run(
            "until ctr version; do sleep 1; done; cd /etc/kubernetes; mkdir -p manifests;"
            f"setsid -f kubelet {flags} >> /var/log/kubelet.log 2>&1"
        )

    async def stop_kubelet(self):
        await self.run("pkill -KILL -x kubelet; while pgrep -x -r R,S,D kubelet; do sleep 0.2; done")

    async def run(self, script):
        """Runs a shell script as root, and gives its output."""
        call = {"path": "/bin/sh", "arg": ["-ec", script], "capture-output": True}
        started = self._ask("guest-exec", call)

        def ended():
            status = self._ask("guest-exec-status", started)
            return status["exited"] and status

        status = await eventually(ended, script, PATIENCE)
        output, errors = (base64.b64decode(status.get(key, "")).decode() for key in ("out-data", "err-data"))
        if status.get("exitcode") != 0:
            raise SandboxError(f"{script} failed in the machine: {errors}")
        return output

    async def write(self, path, text):
        await self.run(f"printf %s {shlex.quote(text)} > {path}")

    async def images(self):
        """As containerd lists them. The Node's status lags by half a minute."""
        return set((await self.run("ctr --namespace=k8s.io images list --quiet")).split())

    async def log_of(self, pod):
        return await self.run(f"cat /var/log/pods/*_{pod['metadata']['uid']}/*/*.log")

    def _connect(self):
        self._qemu.check_running()
        with suppress(FileNotFoundError, ConnectionRefusedError), socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(PATIENCE)
            connection.connect(str(self._socket))
            self._agent = connection.makefile("rw")
            return True

    def _ask(self, command, arguments=None):
        """Of qemu's guest agent, which reads a line of JSON and answers with one."""
        print(json.dumps({"execute": command, "arguments": arguments or {}}), file=self._agent, flush=True)
        if not (line := self._agent.readline()):
            raise SandboxError(f"the machine has stopped. Its console ends:\n{self._qemu.log[-4000:]}")
        answer = json.loads(line)
        assert "return" in answer, answer
        return answer["return"]
