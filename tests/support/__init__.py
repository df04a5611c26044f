"""Builders, fixtures and a fault-injecting proxy. docs/development.md shows how to use them."""

from pathlib import Path

import pytest

from muster.sandbox.api import ApiError
from muster.sandbox.cluster import condition
from muster.sandbox.waiting import eventually

__all__ = ["REPOSITORY", "ApiError", "condition", "eventually", "next_second", "shared"]

REPOSITORY = Path(__file__).resolve().parents[2]


def shared(*parts):
    """A path under the outside data that lies beside the repository. Skips the test if it is absent."""
    path = REPOSITORY.parent.joinpath("shared", *parts)
    if not path.exists():
        pytest.skip(f"needs {path}")
    return path


async def next_second(cluster, made):
    """Waits until a new object would be younger than `made`. Creation times are in whole seconds."""

    async def passed():
        probe = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "probe"}}
        created = await cluster.create(probe, dry_run=True)
        return created["metadata"]["creationTimestamp"] > made["metadata"]["creationTimestamp"]

    await eventually(passed, "the next second")
