"""A pod on a node."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from muster.model.pod import Pod

NO_CHOICES: Mapping[str, Any] = {}


@dataclass(slots=True, eq=False)
class Placement:
    """A pod that takes room on a node: bound, being bound, imagined in a what-if, or held for later."""

    pod: Pod
    node: str
    row: int
    # What each plugin's `assign` chose, by plugin name. Empty for a pod that this process did not place.
    choices: Mapping[str, Any]
    # The owner of the hold that this is part of. Such a pod is not there, and may never be.
    held_for: str = ""

    def vacant(self, uid: str) -> "Placement":
        """The same room, to hold for a like pod that does not exist yet."""
        return Placement(replace(self.pod, uid=uid, node="", deleting=False, started=None), self.node, -1, {})
