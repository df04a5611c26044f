"""muster's own manifests, wherever this copy of muster keeps them."""

from collections.abc import Iterable
from pathlib import Path

import yaml

from muster.sandbox import Manifest

_PACKAGE = Path(__file__).resolve().parents[1]


def bundled(folder: str) -> list[Manifest]:
    """The objects of manifests/FOLDER: inside the package in a wheel, at the root in a checkout."""
    for root in (_PACKAGE / "_manifests", _PACKAGE.parents[1] / "manifests"):
        if (root / folder).is_dir():
            return read_manifests(sorted((root / folder).glob("*.yaml")))
    return []


def read_manifests(paths: Iterable[Path]) -> list[Manifest]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return [
        document
        for path in paths
        if path.name != "kustomization.yaml"
        for document in yaml.load_all(path.read_bytes(), loader)
        if document
    ]
