"""From a LeaderWorkerSet to the PodGroup of one of its groups."""

from collections import Counter
from typing import Any

import msgspec

from muster.framework import Cluster, Fields, Object, OwnerReference, format_amount
from muster_plugins.gang.dialects.kinds import LEADER_WORKER_SET, Plain
from muster_plugins.gang.dialects.markers import (
    LWS_EXCLUSIVE,
    LWS_NAME,
    LWS_WORKER_INDEX,
    Dialect,
    parse_count,
)
from muster_plugins.gang.dialects.members import Members
from muster_plugins.gang.dialects.translation import DesiredGroup, Untranslatable, heed_annotations

LEADER, WORKERS = "leader", "workers"
_COPIED = (
    "containers",
    "initContainers",
    "resources",
    "hostNetwork",
    "nodeSelector",
    "tolerations",
    "resourceClaims",
)
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class _Template(Object, frozen=True):
    spec: dict[str, Any] = {}


class _Templates(Fields, frozen=True):
    size: int = 1
    leader_template: _Template | None = None
    worker_template: _Template = _Template()
    volume_claim_templates: tuple[Object, ...] = ()


class _Spec(Fields, frozen=True):
    leader_worker_template: _Templates = _Templates()
    startup_policy: str = "LeaderCreated"


def from_leader_worker_set(cluster: Cluster, source: Plain, members: Members) -> DesiredGroup:
    kind, metadata, spec = LEADER_WORKER_SET, source.metadata, _read(source)
    owner = OwnerReference(kind.api_version, kind.name, metadata.name, metadata.uid, controller=True)
    desired = DesiredGroup(Dialect.LEADER_WORKER_SET, {}, [owner], subject=(kind, metadata))
    if members.theirs:
        desired.spec["schedulingPolicy"] = {"basic": {}}
        return desired
    # During a rolling update a group may still be of the last revision's size.
    newest = max(members.live, key=members.first_created.__getitem__, default=None)
    size = (newest and parse_count(newest.size)) or spec.leader_worker_template.size
    late = size > 1 and (spec.startup_policy == "LeaderReady" or LWS_EXCLUSIVE in metadata.annotations)
    desired.spec["schedulingPolicy"] = {"gang": {"minCount": 1 if late else max(size, 1)}}
    desired.spec["roles"] = roles = [_role(LEADER, 1, "In")]
    if late:
        roles.append(_role(WORKERS, 0, "NotIn") | {"subGroupSize": size - 1})
        if total := _total(cluster, spec.leader_worker_template, size):
            desired.spec["minResources"] = total
    heed_annotations(desired, members.live)
    return desired


def worker_template(source: Plain) -> dict[str, Any]:
    """A worker, without the terms that may depend on claims and labels which it gets only when it is made."""
    templates = _read(source).leader_worker_template
    given, spec = templates.worker_template.spec, _copied(templates.worker_template)
    claimed = {each.metadata.name for each in templates.volume_claim_templates}
    spec["volumes"] = [each for each in given.get("volumes", ()) if each.get("name") not in claimed]
    spec["topologySpreadConstraints"] = _unkeyed(given.get("topologySpreadConstraints", []))
    affinity = given.get("affinity", {})
    spec["affinity"] = {key: affinity[key] for key in affinity.keys() & {"nodeAffinity"}}
    if apart := _unkeyed(affinity.get("podAntiAffinity", {}).get(_REQUIRED, [])):
        spec["affinity"]["podAntiAffinity"] = {_REQUIRED: apart}
    marks = templates.worker_template.metadata.labels | {LWS_NAME: source.metadata.name}
    return {
        "metadata": {"labels": marks, "annotations": templates.worker_template.metadata.annotations},
        "spec": spec,
    }


def _read(source: Plain) -> _Spec:
    try:
        return msgspec.convert(source.spec, _Spec)
    except ValueError as error:
        raise Untranslatable(f"LeaderWorkerSet {source.metadata.name!r}: {error}") from error


def _role(name: str, min_count: int, operator: str) -> dict[str, Any]:
    selector = {"matchExpressions": [{"key": LWS_WORKER_INDEX, "operator": operator, "values": ["0"]}]}
    return {"name": name, "minCount": min_count, "labelSelector": selector}


def _copied(template: _Template) -> dict[str, Any]:
    return {key: template.spec[key] for key in _COPIED if key in template.spec}


def _unkeyed(terms: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [term for term in terms if not (term.get("matchLabelKeys") or term.get("mismatchLabelKeys"))]


def _total(cluster: Cluster, templates: _Templates, size: int) -> dict[str, str]:
    total: Counter[str] = Counter()
    worker = templates.worker_template
    for template, count in ((templates.leader_template or worker, 1), (worker, size - 1)):
        requests = cluster.imagine({"spec": _copied(template)}).shape.requests
        total.update({resource: count * amount for resource, amount in requests.items()})
    return {resource: format_amount(resource, amount) for resource, amount in total.items()}
