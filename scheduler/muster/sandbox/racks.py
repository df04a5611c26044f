"""Nodes in racks and blocks, and the Topology that describes them."""

from muster.sandbox import Manifest
from muster.sandbox.builders import HOSTNAME, manifest

BLOCK = "example.com/block"
RACK = "example.com/rack"


def topology(name: str = "network") -> Manifest:
    levels = [{"nodeLabel": label} for label in (BLOCK, RACK, HOSTNAME)]
    return manifest("muster.dev/v1alpha1", "Topology", name, spec={"levels": levels})


def place_of(index: int, nodes: int, racks: int, blocks: int) -> tuple[int, int]:
    """A node's block and rack, from 0. Neighbours share them, and their sizes differ by one at most."""
    rack = index * racks // nodes
    return rack * blocks // racks, rack


def labels_of(block: int, rack: int) -> dict[str, str]:
    return {BLOCK: f"block-{block + 1}", RACK: f"rack-{rack + 1}"}
