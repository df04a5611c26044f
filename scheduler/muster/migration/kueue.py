"""From Kueue's quota objects to muster's."""

import re
from functools import cache
from typing import Any

from muster.inputs import Document
from muster.inputs.mismatch import describe, suggestion
from muster.migration import API_VERSION, PLURALS, Json
from muster.model.kueue import GROUP
from muster.model.objects import Fields, object_key
from muster.model.quantity import QuantityError, thousandths
from muster.sandbox.bundled import bundled

VERSIONS = ("v1beta2", "v1beta1", "v1alpha1")

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_HOSTNAME = "kubernetes.io/hostname"
_MAX_LEVELS = 16
_TYPES = {"object": dict, "array": list, "string": str, "integer": int, "boolean": bool}
_TYPE_WORDS = {"object": "a mapping", "array": "a list", "string": "text", "integer": "a whole number"}
_NOT_ACTED_ON = {
    (
        "ClusterQueue",
        "admissionChecksStrategy",
    ): "muster runs no admission checks, so this queue admits nothing",
    ("ClusterQueue", "concurrentAdmissionPolicy"): "muster does not act on it",
}


class _Metadata(Fields, frozen=True):
    name: str
    namespace: str | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _Named(Fields, frozen=True):
    metadata: _Metadata


def convert_object(document: Document, warnings: list[str], *, strict: bool = True) -> Json | None:
    """None if muster has no such kind. An unknown field raises `InputError`, or unless `strict`, warns."""
    value = document.value
    kind, (group, _, version) = value["kind"], value["apiVersion"].rpartition("/")
    if group not in (GROUP, API_VERSION.partition("/")[0]) or kind not in PLURALS:
        if group == GROUP and (hint := suggestion(kind, PLURALS)) and kind != "Workload":
            raise document.error(f"unknown kind{hint}", "kind")
        warnings.append(str(document.error(f"skipped: {kind} has no counterpart in muster")))
        return None
    if version not in VERSIONS:
        raise document.error(f"expected {' or '.join(VERSIONS[:2])}, found {version!r}", "apiVersion")
    given = document.convert(_Named).metadata
    annotations = {key: text for key, text in (given.annotations or {}).items() if key != _LAST_APPLIED}
    metadata = {
        "name": given.name,
        "namespace": given.namespace if kind == "LocalQueue" else None,
        "labels": given.labels,
        "annotations": annotations,
    }
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?", given.name):
        raise document.error(f"{given.name[:80]!r} is not a valid name", "metadata", "name")

    body = {
        key: part for key, part in value.items() if key not in ("apiVersion", "kind", "metadata", "status")
    }
    if group == GROUP and version != "v1beta2" and isinstance(body.get("spec"), dict):
        body["spec"] = _upgraded(kind, document.part(body["spec"], "spec"))
    if kind != "WorkloadPriorityClass" and body.get("spec") is None:
        body["spec"] = {}
    body = _checked(document.part(body), _schemas()[kind], None if strict else warnings)

    if kind == "Topology":
        _check_levels(document.part(body["spec"]["levels"], "spec", "levels"))

    title = f"{kind} {object_key(given.namespace or '', given.name)}"
    for field, setting in body.get("spec", {}).items():
        if (kind, field) in _NOT_ACTED_ON and setting:
            warnings.append(f"{title}: spec.{field} is kept, but {_NOT_ACTED_ON[kind, field]}")
    if kind == "ClusterQueue" and "namespaceSelector" not in body["spec"]:
        warnings.append(f"{title} has no namespaceSelector, so as in Kueue no namespace may use it")
    return {
        "apiVersion": API_VERSION,
        "kind": kind,
        "metadata": {k: v for k, v in metadata.items() if v},
        **body,
    }


def _check_levels(levels: Document) -> None:
    """The CRD has these rules too, but would refuse the object only once others have been applied."""
    labels = [level["nodeLabel"] for level in levels.value]
    if not 1 <= len(labels) <= _MAX_LEVELS:
        raise levels.error(f"expected 1 to {_MAX_LEVELS} entries, found {len(labels)}")
    if len(set(labels)) < len(labels):
        raise levels.error("each level needs a label of its own")
    if _HOSTNAME in labels[:-1]:
        raise levels.error(f"{_HOSTNAME} can only be the last level")


def _upgraded(kind: str, document: Document) -> Json:
    """An older spec in the terms of v1beta2."""
    spec = dict(document.value)

    def move(old: str, new: str, value: Any) -> None:
        del spec[old]
        if value and spec.setdefault(new, value) != value:
            raise document.error(f"give this or {new}, not both", old)

    if kind == "Cohort" and "parent" in spec:
        move("parent", "parentName", spec["parent"])
    if kind != "ClusterQueue":
        return spec
    if "cohort" in spec:
        move("cohort", "cohortName", spec["cohort"])
    if isinstance(checks := spec.get("admissionChecks"), list):
        rules = [{"name": name} for name in checks]
        move("admissionChecks", "admissionChecksStrategy", rules and {"admissionChecks": rules})
    if isinstance(fungibility := spec.get("flavorFungibility"), dict):
        spec["flavorFungibility"] = {
            key: "MayStopSearch" if choice in ("Borrow", "Preempt") else choice
            for key, choice in fungibility.items()
        }
    return spec


@cache
def _schemas() -> dict[str, Json]:
    return {
        crd["spec"]["names"]["kind"]: crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        for crd in bundled("crds")
    }


def _checked(document: Document, schema: Json, warnings: list[str] | None) -> Any:
    """A copy of the value that the CRD takes whole, where the API server would prune it without a word."""
    value = document.value
    if schema.get("x-kubernetes-int-or-string"):
        try:
            thousandths(value if type(value) in (str, int, float) else describe(value))
        except QuantityError as error:
            raise document.error(str(error)) from None
        return value if type(value) is int else str(value).strip()
    wanted = schema.get("type", "")
    if wanted in _TYPES and type(value) is not _TYPES[wanted]:
        raise document.error(f"expected {_TYPE_WORDS.get(wanted, 'true or false')}, found {describe(value)}")
    if "enum" in schema and value not in schema["enum"]:
        raise document.error(f"expected {' or '.join(filter(None, schema['enum']))}, found {describe(value)}")
    if "pattern" in schema and not re.search(schema["pattern"], value[:1000]):
        raise document.error(f"{value[:80]!r} is not a valid name")
    if wanted == "array":
        return [_checked(document.part(item, i), schema["items"], warnings) for i, item in enumerate(value)]
    if wanted != "object" or schema.get("x-kubernetes-preserve-unknown-fields"):
        return value
    properties, result = schema.get("properties", {}), {}
    for key, part in value.items():
        if inner := properties.get(key) or schema.get("additionalProperties"):
            if part is not None:
                result[key] = _checked(document.part(part, key), inner, warnings)
        elif warnings is None:
            hint = suggestion(key, properties) or ": muster has no such field"
            raise document.error(f"unknown key{hint}", key)
        else:
            warnings.append(str(document.error("left out: muster has no such field", key)))
    for key in schema.get("required", ()):
        if key not in result:
            raise document.error(f"{key} is missing")
    return result
