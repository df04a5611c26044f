"""Runs a `muster` command that reads a cluster."""

import asyncio

from click.testing import CliRunner

from muster.cli import main


async def run(kubeconfig, *arguments, input=None):
    """In a thread, since the command starts an event loop of its own."""
    arguments = [*arguments, f"--kubeconfig={kubeconfig}"]
    return await asyncio.to_thread(CliRunner().invoke, main, arguments, input=input)
