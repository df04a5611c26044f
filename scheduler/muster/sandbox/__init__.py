"""A real Kubernetes control plane on loopback, with simulated nodes, for demos and tests."""

from typing import Any

Manifest = dict[str, Any]


class SandboxError(Exception):
    """The sandbox cannot do what was asked. The message is for the user."""
