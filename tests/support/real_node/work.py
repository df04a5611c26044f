"""Pods that really run a shell script, and ways to read what they did."""

from datetime import datetime

from tests.support import eventually
from tests.support.builders import pod
from tests.support.real_node.images import SHELL
from tests.support.real_node.machine import PATIENCE

# As process 1, a shell ignores SIGTERM unless it sets a trap.
IDLE = "trap 'exit 0' TERM; sleep 9999 & wait"
# Whatever a container writes here is shown in its status.
MESSAGE = "/dev/termination-log"


def script(name, text=IDLE, cpu="100m", *, image=SHELL, **options):
    made = pod(name, cpu, image=image, **{"restartPolicy": "Never", **options})
    made["spec"]["containers"][0]["command"] = ["sh", "-ec", text]
    return made


def state(of):
    (container,) = of["status"]["containerStatuses"]
    return container["state"]


def seconds(stamp):
    return datetime.fromisoformat(stamp).timestamp()


async def until(condition, what=""):
    return await eventually(condition, what, PATIENCE)


async def in_phase(cluster, name, phase="Running"):
    return await cluster.wait_phase(name, phase, PATIENCE)


async def resize(cluster, name, cpu):
    spec = {"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]}
    await cluster.patch(f"Pod/{name}", {"spec": spec}, subresource="resize", type="strategic")
