"""Gathers what `muster import` prints, from files or from a cluster."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from muster.inputs import Document, InputError, read_documents, read_objects
from muster.inputs.documents import objects_in
from muster.migration import PLURALS, Json, kueue
from muster.migration.tree import convert_tree
from muster.model.kueue import GROUP
from muster.model.objects import Kind, object_key

if TYPE_CHECKING:
    from muster.kube.client import Client

# kubectl takes these for booleans or numbers, though PyYAML would not.
_NEEDS_QUOTES = re.compile(r"[yYnN]|[-+.]?[0-9][0-9a-fA-FxXoO_.+-]*")
_REFERENCES = {
    "clusterQueue": "ClusterQueue",
    "cohortName": "Cohort",
    "parentName": "Cohort",
    "topologyName": "Topology",
}


class Import:
    def __init__(self) -> None:
        self.warnings: list[str] = []
        self._objects: dict[tuple[str, str], Json] = {}

    def add_files(self, paths: Iterable[Path]) -> None:
        """Raises `InputError`."""
        for path in paths:
            for document in read_objects([path]) if path.is_dir() else read_documents(path):
                value = document.value
                if isinstance(value, dict) and value and not value.keys() & {"apiVersion", "kind"}:
                    self._add(document, convert_tree(document, self.warnings))
                else:
                    for each in objects_in(document):
                        self._add(each, [kueue.convert_object(each, self.warnings)])

    async def add_cluster(self, client: "Client") -> None:
        """Raises `KubeError`, also if Kueue is not installed."""
        from muster.kube.errors import KubeError
        from muster.kube.listing import ReadFailed
        from muster.kube.reading import list_objects

        served = False
        for name, plural in PLURALS.items():
            for version in kueue.VERSIONS:
                kind = Kind(f"{GROUP}/{version}", name, plural, dict, namespaced=name == "LocalQueue")
                try:
                    items = await list_objects(client, kind)
                except ReadFailed as failure:
                    if failure.status == 404:
                        continue
                    raise
                served = True
                for item in items:
                    value = {**item, "apiVersion": kind.api_version, "kind": name}
                    document = Document(value, f"{name} {_key(item)}")
                    self._add(document, [kueue.convert_object(document, self.warnings, strict=False)])
                break
        if not served:
            raise KubeError(f"this cluster has none of Kueue's kinds ({GROUP})")

    def objects(self, namespace: str | None = None) -> list[Json]:
        """With a namespace, only its LocalQueues, what they draw on, and the priority classes."""
        chosen = self._objects
        if namespace is not None:
            chosen = {key: chosen[key] for key in self._needed_by(namespace) if key in chosen}
            if left_out := len(self._objects) - len(chosen):
                self.warnings.append(f"{left_out} object(s) that {namespace} does not use are left out")
        for (kind, key), obj in chosen.items():
            for wanted in _references(obj):
                # A cohort needs no object.
                if wanted not in chosen and wanted[0] != "Cohort":
                    self.warnings.append(f"{kind} {key} names {' '.join(wanted)}, which is not in the input")
        order = list(PLURALS)
        return sorted(chosen.values(), key=lambda obj: order.index(obj["kind"]))

    def _needed_by(self, namespace: str) -> list[tuple[str, str]]:
        needed = [
            key for key in self._objects if key[0] == "LocalQueue" and key[1].startswith(f"{namespace}/")
        ]
        if not needed:
            raise InputError(f"namespace {namespace}", "the input has no LocalQueue there")
        for key in needed:
            needed += [each for each in _references(self._objects.get(key, {})) if each not in needed]
        return needed + [key for key in self._objects if key[0] == "WorkloadPriorityClass"]

    def _add(self, source: Document, objects: Iterable[Json | None]) -> None:
        for obj in filter(None, objects):
            key = obj["kind"], _key(obj)
            if self._objects.get(key, obj) != obj:
                self.warnings.append(str(source.error(f"replaces an earlier {' '.join(key)}")))
            self._objects[key] = obj


def _key(obj: Json) -> str:
    return object_key(obj["metadata"].get("namespace", ""), obj["metadata"]["name"])


def _references(obj: Json) -> Iterator[tuple[str, str]]:
    spec = obj.get("spec", {})
    for field, kind in _REFERENCES.items():
        if spec.get(field):
            yield kind, spec[field]
    for group in spec.get("resourceGroups", ()):
        for flavor in group.get("flavors", ()):
            yield "ResourceFlavor", flavor["name"]


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "'" if _NEEDS_QUOTES.fullmatch(data) else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def to_yaml(objects: Iterable[Json]) -> str:
    return yaml.dump_all(objects, Dumper=_Dumper, sort_keys=False)
