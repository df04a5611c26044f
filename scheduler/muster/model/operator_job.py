"""An operator's job, read by the description of its kind."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec
from jmespath.exceptions import JMESPathError

from muster.model.job import Job
from muster.model.job_kind import CustomObject, JobKind, PodSetPaths, compiled, factors
from muster.model.labels import queue_in
from muster.model.objects import Condition, Fields, epoch
from muster.model.pod_template import PodTemplate

Json = dict[str, Any]
# Gives the object in which a description's paths are looked up. It raises ValueError to say why it cannot.
Expand = Callable[[Json], Json]

MAX_POD_SETS = 64


class _TemplateMetadata(Fields, frozen=True):
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _TemplateSpec(Fields, frozen=True):
    containers: list[dict[str, Any]]
    scheduler_name: str = ""
    tolerations: list[Any] | None = None


class _Template(Fields, frozen=True):
    spec: _TemplateSpec
    metadata: _TemplateMetadata | None = None


class OperatorJob:
    """It answers what `Job` answers for the queue. If it cannot be read, `problem` says why."""

    def __init__(self, described: JobKind, stored: CustomObject, expand: Expand | None = None) -> None:
        self.described, self.stored, self._expand = described, stored, expand
        self.metadata = metadata = stored.metadata
        named = {"name": metadata.name, "namespace": metadata.namespace, "labels": metadata.labels}
        document = {"metadata": named, "spec": stored.spec, "status": stored.status}
        self.suspended = compiled(described.suspend).search(document) is True
        # Whether its operator lets it be suspended.
        self.suspendable = all(
            compiled(path).search(document) is True for path in described.requires
        ) and all(compiled(path).search(document) is None for path in described.unless)
        conditions = [each for each in _conditions(stored) if each.status == "True"]
        self.ended = metadata.deleting or any(each.type in described.end_conditions for each in conditions)
        times = (epoch(each.last_transition_time) for each in conditions if each.type.endswith("Suspended"))
        self.suspended_at = next(times, None)
        self.stopped, self.problem = True, ""
        self.run_seconds: int | None = None
        self.deadline_seconds: int | None = None
        self.templates: tuple[PodTemplate, ...] = ()
        try:
            self._read(document)
        except ValueError as error:
            self.problem = f"muster cannot read this {described.kind}: {error}"

    def _read(self, document: Json) -> None:
        described = self.described
        self.ended |= _holds(described.ended, document)
        self.stopped = not _holds(described.stopping, document)
        self.run_seconds = _number(described.run_seconds, document) or None
        self.deadline_seconds = _number(described.deadline_seconds, document) or self.run_seconds
        if self.ended:
            return
        document = self._expand(document) if self._expand else document
        found: dict[str, PodTemplate] = {}
        for paths in described.pod_sets:
            for name, scope in _scopes(paths, document):
                if name in found or len(found) == MAX_POD_SETS:
                    cause = f"two are named {name!r}" if name in found else f"the limit is {MAX_POD_SETS}"
                    raise ValueError(f"of its pod sets, {cause}")
                found[name] = self._template(paths, name, scope)
        self.templates = tuple(found.values())

    def _template(self, paths: PodSetPaths, name: str, scope: Json) -> PodTemplate:
        manifest = _search(paths.template, scope)
        try:
            msgspec.convert(manifest, _Template)
        except msgspec.ValidationError as error:
            cause = "there is nothing" if manifest is None else str(error)
            raise ValueError(f"{paths.template} is no pod template: {cause}") from None
        if paths.added_containers:
            added = [each for each in _listed(paths.added_containers, scope) if isinstance(each, dict)]
            containers = [*manifest["spec"]["containers"], *({"image": "added", **each} for each in added)]
            manifest = {**manifest, "spec": {**manifest["spec"], "containers": containers}}
        sizes = [_number(each, scope) for each in factors(paths.count)]
        if None in sizes:
            raise ValueError(f"there is no count at {factors(paths.count)[sizes.index(None)]}")
        counts = [size or 0 for size in sizes]
        count = math.prod(counts)
        fewest, completions = (_product(each, scope, count) for each in (paths.min_count, paths.completions))
        described = self.described
        added_labels = {described.name_label: self.metadata.name} if described.name_label else {}
        if name != described.default_role:
            added_labels[described.role_label] = name
        return PodTemplate(
            name,
            manifest,
            count,
            min(fewest, count),
            math.inf if paths.replaced else completions,
            paths.late if isinstance(paths.late, bool) else _holds(paths.late, scope),
            added_labels,
            tuple(zip(paths.rank_labels, counts, strict=False)),
            paths.child_jobs,
            _number(paths.first_rank, scope) or 0,
        )

    def updated(self, stored: CustomObject) -> "OperatorJob":
        return OperatorJob(self.described, stored, self._expand)

    @property
    def queue(self) -> str:
        marks = (self.metadata.labels, *(each.labels for each in self.templates))
        return next(filter(None, map(queue_in, marks)), "")

    def pods_wanted(self, template: PodTemplate, succeeded: int) -> int:
        return int(max(0, min(template.count, template.completions - succeeded)))

    def role_of(self, labels: Mapping[str, str]) -> str | None:
        """The name of a pod's pod set, if its labels tell. Trainer writes `Worker` there as `worker`."""
        if len(self.templates) == 1:
            return self.templates[0].name
        given = labels.get(self.described.role_label, "")
        names = [each.name for each in self.templates]
        alike = (name for name in names if name.lower() == given.lower())
        return given if given in names else next(alike, self.described.default_role or None)

    def suspension(self, suspend: bool) -> Json:
        """The merge patch that suspends or resumes it."""
        patch: Any = suspend
        for key in reversed(self.described.suspend.split(".")):
            patch = {key: patch}
        return dict(patch)


GenericJob = Job | OperatorJob


def _conditions(stored: CustomObject) -> tuple[Condition, ...]:
    try:
        return msgspec.convert(stored.status.get("conditions") or (), tuple[Condition, ...])
    except msgspec.ValidationError:
        return ()


def _scopes(paths: PodSetPaths, document: Json) -> Iterator[tuple[str, Json]]:
    """Each pod set's name, and the object with that pod set's `item` and `key`."""
    scopes = [document]
    if paths.each:
        found = _search(paths.each, document)
        if not isinstance(found, dict | list):
            raise ValueError(f"there is no list or map at {paths.each}")
        items = found.items() if isinstance(found, dict) else enumerate(found)
        scopes = [{**document, "key": str(key), "item": item} for key, item in items if item is not None]
    for scope in scopes:
        name = _search(paths.name or "key", scope) if paths.each else paths.name
        if not (name and isinstance(name, str)) or "/" in name:
            raise ValueError(f"there is no name at {paths.name or paths.each}")
        if not paths.when or _holds(paths.when, scope):
            yield name, scope


def _search(expression: str, scope: Json) -> Any:
    try:
        return compiled(expression).search(scope)
    except (JMESPathError, TypeError) as error:
        raise ValueError(f"{expression}: {str(error)[:200]}") from None


def _holds(expression: str | None, scope: Json) -> bool:
    return bool(expression and _search(expression, scope))


def _listed(expression: str, scope: Json) -> list[Any]:
    found = _search(expression, scope)
    return found if isinstance(found, list) else [found]


def _number(expression: str | int | None, scope: Json) -> int | None:
    found = _search(expression, scope) if isinstance(expression, str) else expression
    if found is None or found is False:
        return None
    if type(found) is not int or found < 0:
        raise ValueError(f"{expression} must be a whole number, and is {str(found)[:40]!r}")
    return found


def _product(expressions: Any, scope: Json, otherwise: int) -> int:
    numbers = [_number(each, scope) for each in factors(expressions)]
    return otherwise if None in numbers else math.prod(number or 0 for number in numbers)
