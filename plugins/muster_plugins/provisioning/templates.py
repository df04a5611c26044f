"""The pods that an autoscaler is to imagine for a unit: its own, with their flavors and topology."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from muster.framework import (
    FLAVOR_LABELS,
    RANKED,
    Cluster,
    Option,
    Pod,
    PodSpec,
    RankedPod,
    TopologyRequest,
    format_amount,
    labels,
)
from muster_plugins.provisioning.manifests import GANG_PREFIX, MAX_POD_SETS, Json, digest

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
# With a number, the label that imagined pods share if they belong in one domain.
_TOGETHER = "muster.dev/domain-"
# These say nothing about nodes, or are not valid without fields that muster does not read. The API server
# has merged a pod's matchLabelKeys into its selectors.
_LEFT_OUT = frozenset(
    {
        "active_deadline_seconds",
        "match_label_keys",
        "mismatch_label_keys",
        "resource_claims",
        "restart_policy_rules",
        "scheduling_gates",
        "scheduling_group",
        "volume_mounts",
        "workload_ref",
    }
)


class Unrequestable(Exception):
    """Its text says why no request can stand for these pods."""


class Together(NamedTuple):
    """Pods with the same `name` share the value of the node label `key`."""

    key: str
    name: str
    required: bool = True


class Wanted(NamedTuple):
    pod: Pod
    # The labels that its node must have, beside those that it names itself.
    selector: Mapping[str, str]
    domains: tuple[Together, ...]
    slices: tuple[Together, ...]


class PodSet(NamedTuple):
    template: Json
    uids: list[str]


def wanted_by(cluster: Cluster, option: Option) -> list[Wanted]:
    """The members that must fit."""
    pods = [member.pod for member in option.members[: option.need]]
    flavors = option.notes.get(FLAVOR_LABELS)
    of_shape: dict[object, Mapping[str, str]] = {
        shape: flavors(pod)[0] if flavors else {} for shape, pod in {p.shape: p for p in pods}.items()
    }
    uids = {pod.uid for pod in pods}
    ranked: list[RankedPod] = [r for r in option.notes.get(RANKED, ()) if r.node or r.pod.uid in uids]
    domains, slices = _domains(ranked), _slices(ranked)
    # Where siblings have nodes, or a job was admitted, the domain is settled.
    settled = {
        Together(request.topology.required, request.key): request.domain
        for each in ranked
        for request in each.requests
        if request.domain
    }
    for each in ranked:
        if node := each.node and cluster.nodes.get(each.node):
            own = domains[each.pod.uid] + slices[each.pod.uid]
            settled |= {term: node.labels[term.key] for term in own if term.key in node.labels}
    found = []
    for pod in pods:
        both = domains.get(pod.uid, ()), slices.get(pod.uid, ())
        fixed = {
            term.key: settled[term] for terms in both for term in terms if term.required and term in settled
        }
        selector = {**of_shape[pod.shape], **fixed}
        selector = {k: v for k, v in selector.items() if pod.shape.spec.node_selector.get(k) != v}
        found.append(Wanted(pod, selector, *(tuple(t for t in terms if t not in settled) for terms in both)))
    return found


def pod_sets(name: str, wanted: Sequence[Wanted]) -> dict[str, PodSet]:
    """By the name of their template. Raises `Unrequestable`."""
    sets = _pod_sets(name, wanted)
    if len(sets) > MAX_POD_SETS and any(each.slices for each in wanted):
        # Each slice is a pod set of its own. Without them, the wider domains still hold.
        sets = _pod_sets(name, [each._replace(slices=()) for each in wanted])
    if len(sets) > MAX_POD_SETS:
        claims = any(each.pod.shape.spec.resource_claims for each in wanted)
        why = ", since each has claims of its own" if claims else ""
        raise Unrequestable(f"its pods are of {len(sets)} kinds{why}, and a request takes {MAX_POD_SETS}")
    return sets


def _pod_sets(name: str, wanted: Sequence[Wanted]) -> dict[str, PodSet]:
    alike: dict[object, list[Wanted]] = {}
    for each in wanted:
        pod = each.pod
        own = pod.uid if pod.shape.spec.resource_claims else None
        alike.setdefault(
            (id(pod.shape.spec), own, *each.selector.items(), each.domains, each.slices), []
        ).append(each)
    # Room for minResources is imagined pods. They go where the group's first real pod may.
    first = next((each.pod.shape.spec for each in wanted if not _is_room(each.pod)), None)
    sets: dict[str, PodSet] = {}
    for members in alike.values():
        pod, selector, domains, slices = members[0]
        spec = _room(pod, first) if _is_room(pod) else _spec(pod)
        if selector:
            spec["nodeSelector"] = {**spec.get("nodeSelector", {}), **selector}
        # Their own affinity and spread may select them by these.
        marks = dict(pod.shape.labels)
        for other in members:
            marks = {key: value for key, value in marks.items() if other.pod.shape.labels.get(key) == value}
        for index, term in enumerate(domains + slices):
            mark = {f"{_TOGETHER}{index}": digest(name + term.name)}
            marks |= mark
            rule = {"labelSelector": {"matchLabels": mark}, "topologyKey": term.key}
            affinity = spec.setdefault("affinity", {}).setdefault("podAffinity", {})
            rules = affinity.setdefault(_REQUIRED if term.required else _PREFERRED, [])
            rules.append(rule if term.required else {"weight": 100, "podAffinityTerm": rule})
        key = f"{name}-{digest(msgspec.json.encode(spec, order='sorted').decode())}"
        pod_set = sets.setdefault(key, PodSet({"metadata": {"labels": marks}, "spec": spec}, []))
        pod_set.uids.extend(each.pod.uid for each in members)
    return dict(sorted(sets.items()))


def _domains(ranked: Sequence[RankedPod]) -> dict[str, tuple[Together, ...]]:
    def of(requests: Sequence[TopologyRequest]) -> Iterator[Together]:
        for key, topology, *_ in requests:
            if _is_label(topology.key):
                yield Together(topology.key, key, bool(topology.required))

    return {each.pod.uid: tuple(of(each.requests)) for each in ranked}


def _slices(ranked: Sequence[RankedPod]) -> dict[str, tuple[Together, ...]]:
    found: dict[str, tuple[Together, ...]] = {each.pod.uid: () for each in ranked}
    roles, positions = Counter(each.role for each in ranked), Counter[str]()
    # A leader comes last, where it is left over.
    for each in sorted(ranked, key=lambda each: (-roles[each.role], each.role, each.rank or 0)):
        for key, topology, *_ in each.requests:
            found[each.pod.uid] += tuple(
                Together(layer.required, f"{key}/{layer.size}/{positions[key] // layer.size}")
                for layer in topology.layers
                if _is_label(layer.required)
            )
            positions[key] += 1
    return found


def _is_label(level: str) -> bool:
    """Volcano's tiers are not on the nodes."""
    return bool(level) and not level.startswith(labels.VOLCANO_TIER_NAME)


def _is_room(pod: Pod) -> bool:
    return pod.uid.startswith(GANG_PREFIX) and not all(each.image for each in pod.shape.spec.containers)


def _spec(pod: Pod) -> Json:
    """An autoscaler makes no claim from a template for the pods that it imagines, of a volume or a device."""
    spec: Json = _as_json(pod.shape.spec)
    for container in spec.get("containers", []) + spec.get("initContainers", []):
        # An operator may fill it in only when it makes the pod.
        container.setdefault("image", "none")
    if volumes := [each for each in spec.pop("volumes", ()) if "ephemeral" not in each]:
        spec["volumes"] = volumes
    generated = dict(pod.shape.claimant.generated_claims) if pod.shape.claimant else {}
    for entry in pod.shape.spec.resource_claims:
        if not entry.resource_claim_name and entry.name not in generated:
            template = entry.resource_claim_template_name
            raise Unrequestable(f"the claims of the template {template} do not exist before its pods do")
        if claim := entry.resource_claim_name or generated[entry.name]:
            spec.setdefault("resourceClaims", []).append({"name": entry.name, "resourceClaimName": claim})
    return spec


def _room(room: Pod, like: PodSpec | None) -> Json:
    """No pod is ever made from it, so the image is only a name."""
    amounts = {key: format_amount(key, n) for key, n in room.shape.requests.items() if key != "pods"}
    container = {"name": "room", "image": "none", "resources": {"requests": amounts, "limits": amounts}}
    rules = _as_json(like or room.shape.spec)
    kept = {key: rules[key] for key in ("nodeSelector", "tolerations") if key in rules}
    if affinity := rules.get("affinity", {}).get("nodeAffinity"):
        kept["affinity"] = {"nodeAffinity": affinity}
    return {**kept, "containers": [container]}


def _as_json(value: Any) -> Any:
    """Without the fields that are unset, some of which the API server would refuse as they are."""
    if isinstance(value, msgspec.Struct):
        found = {}
        for field in msgspec.structs.fields(value):
            own = getattr(value, field.name)
            if own is None or field.name in _LEFT_OUT:
                continue
            # Where the default is None, even an empty value says something.
            if (written := _as_json(own)) or field.default is None:
                found[field.encode_name] = written
        return found
    if isinstance(value, tuple):
        return list(map(_as_json, value))
    return dict(value) if isinstance(value, dict) else value
