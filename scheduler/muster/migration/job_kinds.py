"""What a cluster needs for operators' kinds of job: muster's rights, a guard, and the routing policy."""

import json
from collections.abc import Iterator, Sequence

from muster.migration import Json
from muster.model import labels
from muster.model.job_kind import JobKind

_ADMISSION = "admissionregistration.k8s.io"
_RBAC = "rbac.authorization.k8s.io"
_KIND = "request.kind.group + '/' + request.kind.kind"
_HAS_QUEUE = (
    f"{[labels.QUEUE, labels.KUEUE_QUEUE]}.exists(key, object.metadata.?labels[?key].orValue('') != '')"
)


def rights(kinds: Sequence[JobKind]) -> Iterator[tuple[str, str, str]]:
    """Each as verb, API group and resource."""
    for each in kinds:
        yield from (
            (verb, each.watched.group, each.watched.plural) for verb in ("get", "list", "watch", "patch")
        )
        for other in each.reads:
            yield from ((verb, other.watched.group, other.watched.plural) for verb in ("list", "watch"))


def role(kinds: Sequence[JobKind], name: str, namespace: str) -> list[Json]:
    verbs: dict[tuple[str, str], list[str]] = {}
    for verb, group, resource in dict.fromkeys(rights(kinds)):
        verbs.setdefault((group, resource), []).append(verb)
    rules = [
        {"apiGroups": [group], "resources": [plural], "verbs": each}
        for (group, plural), each in verbs.items()
    ]
    binding = {
        "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": "muster", "namespace": namespace}],
    }
    return [
        _object(f"{_RBAC}/v1", "ClusterRole", name) | {"rules": rules},
        _object(f"{_RBAC}/v1", "ClusterRoleBinding", name) | binding,
    ]


def guard(kinds: Sequence[JobKind], name: str, namespace: str) -> list[Json]:
    """Only muster may admit a job. The mark is the job's own UID, so operators may copy it to its parts."""

    def kept(of: str, key: str) -> str:
        return f"object.metadata.?{of}[?'{key}'] == oldObject.metadata.?{of}[?'{key}']"

    def marked(which: str) -> str:
        return f"{which}.metadata.?annotations[?'{labels.ADMITTED}'].orValue('') == object.metadata.uid"

    queue = f"o.metadata.?labels[?'{labels.QUEUE}'].or(o.metadata.?labels[?'{labels.KUEUE_QUEUE}'])"
    same_class = kept("labels", labels.PRIORITY_CLASS)
    spec = {
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": _rules(kinds, "UPDATE")},
        "matchConditions": [
            {"name": "is-admitted", "expression": marked("object")},
            {
                "name": "not-muster",
                "expression": f"request.userInfo.username != 'system:serviceaccount:{namespace}:muster'",
            },
        ],
        "variables": [{"name": "queues", "expression": f"[object, oldObject].map(o, {queue}.orValue(''))"}],
        "validations": [
            {
                "expression": f"{marked('oldObject')} && {kept('annotations', labels.ADMISSION)}",
                "message": f"only muster may set the annotations {labels.ADMITTED} and {labels.ADMISSION}",
                "reason": "Forbidden",
            },
            {
                "expression": f"variables.queues[0] == variables.queues[1] && {same_class}",
                "message": "a job that is admitted cannot change its queue or priority class",
                "reason": "Forbidden",
            },
        ],
    }
    version, kind = f"{_ADMISSION}/v1", "ValidatingAdmissionPolicy"
    binding = {"policyName": name, "validationActions": ["Deny"]}
    return [
        _object(version, kind, name) | {"spec": spec},
        _object(version, f"{kind}Binding", name) | {"spec": binding},
    ]


def routing(
    kinds: Sequence[JobKind], in_force: Sequence[JobKind], name: str, namespace: str, api_version: str = "v1"
) -> list[Json]:
    """Suspends a new job that has a queue label. Its pods are routed as they are created."""
    selector = [
        {"key": labels.MANAGED, "operator": "In", "values": ["true"]},
        {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system", namespace]},
    ]
    alike: dict[str, list[JobKind]] = {}
    for each in kinds:
        alike.setdefault(_suspension(each), []).append(each)
    patch = "".join(
        f"{_KIND} in {_cel(['/'.join(kind.identity) for kind in each])} ?\n  ({text}) :\n"
        for text, each in alike.items()
    )
    larger = _cel(sorted({each.kind for each in in_force}))
    spec = {
        "failurePolicy": "Fail",
        "reinvocationPolicy": "IfNeeded",
        "matchConstraints": {
            "namespaceSelector": {"matchExpressions": selector},
            "resourceRules": _rules(kinds, "CREATE"),
        },
        "matchConditions": [
            {"name": "names-a-queue", "expression": _HAS_QUEUE},
            {"name": "is-no-part-of-a-larger-job", "expression": f"!{_controlled_by(larger)}"},
        ],
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": f"{patch}[]"}}],
    }
    version, kind = f"{_ADMISSION}/{api_version}", "MutatingAdmissionPolicy"
    return [
        _object(version, kind, name) | {"spec": spec},
        _object(version, f"{kind}Binding", name) | {"spec": {"policyName": name}},
    ]


def _suspension(kind: JobKind) -> str:
    """As CEL, the patches that set `suspend`, after making each object on the way to it that is absent."""
    parts = kind.suspend.split(".")
    steps = [
        f"({_field('.'.join(parts[:depth]))}.hasValue() ? [] : [{_add(parts[:depth], '{}')}])"
        for depth in range(1, len(parts))
    ]
    patches = " +\n    ".join([*steps, f"[{_add(parts, 'true')}]"])
    conditions = [f"{_field(path)}.orValue(false) == true" for path in kind.requires]
    conditions += [f"!{_field(path)}.hasValue()" for path in kind.unless]
    conditions += [f"!{_controlled_by(_cel(kind.managed_by))}"] if kind.managed_by else []
    return f"{' && '.join(conditions)} ?\n    {patches} : []" if conditions else patches


def _add(parts: Sequence[str], value: str) -> str:
    return f"JSONPatch{{op: 'add', path: '/{'/'.join(parts)}', value: {value}}}"


def _field(path: str) -> str:
    return "object" + "".join(f"[?'{part}']" for part in path.split("."))


def _controlled_by(kinds: str) -> str:
    owners = "object.metadata.?ownerReferences.orValue([])"
    return f"{owners}.exists(o, o.?controller.orValue(false) && o.kind in {kinds})"


def _cel(names: Sequence[str]) -> str:
    return json.dumps(list(names)).replace('"', "'")


def _rules(kinds: Sequence[JobKind], operation: str) -> list[Json]:
    plurals: dict[str, list[str]] = {}
    for each in kinds:
        plurals.setdefault(each.api_version, []).append(each.watched.plural)
    return [
        {"apiGroups": [group], "apiVersions": [version], "operations": [operation], "resources": resources}
        for api_version, resources in plurals.items()
        for group, _, version in [api_version.partition("/")]
    ]


def _object(api_version: str, kind: str, name: str) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}
