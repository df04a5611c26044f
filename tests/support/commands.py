"""Runs a `muster` command that reads a cluster."""

import asyncio
import sys

from click.testing import CliRunner

from muster.cli import main


async def run(kubeconfig, *arguments, input=None):
    """In a thread, since the command starts an event loop of its own."""
    arguments = [*arguments, f"--kubeconfig={kubeconfig}"]
    return await asyncio.to_thread(CliRunner().invoke, main, arguments, input=input)


async def spawn(*arguments):
    """In a process of its own. Returns its exit code, its output and its errors."""
    pipe = asyncio.subprocess.PIPE
    command = sys.executable, "-m", "muster", *map(str, arguments)
    process = await asyncio.create_subprocess_exec(*command, stdout=pipe, stderr=pipe)
    out, err = await process.communicate()
    return process.returncode, out.decode(), err.decode()


async def as_tenant(cluster):
    """The kubeconfig of someone who has only Kubernetes' role `view`, in the namespace default."""
    await cluster.kubectl("create", "serviceaccount", "tenant")
    await cluster.kubectl(
        "create", "rolebinding", "tenant", "--clusterrole=view", "--serviceaccount=default:tenant"
    )
    return cluster.plane.write_kubeconfig(token=cluster.plane.service_account_token("tenant", "default"))
