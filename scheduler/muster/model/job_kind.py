"""The description of an operator's kind of job: an entry of the config's `jobKinds`."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files
from typing import Annotated, Any

import jmespath
import msgspec
import yaml
from jmespath.exceptions import JMESPathError
from jmespath.parser import ParsedResult

from muster.model.labels import ROLE
from muster.model.objects import Kind, Object, plural_of

# JMESPath, on the whole object.
Expression = Annotated[str, msgspec.Meta(min_length=1, max_length=2048)]
Number = Annotated[int, msgspec.Meta(ge=0)] | Expression

_FIELD = re.compile(r"(spec|status)(\.[A-Za-z_]\w*)+", re.ASCII)
_API_VERSION = re.compile(r"[a-z0-9][-a-z0-9]*(\.[-a-z0-9]+)+/[a-z0-9][-a-z0-9]*")
_KIND = re.compile(r"[A-Za-z][-A-Za-z0-9]*")


class CustomObject(Object, frozen=True):
    spec: dict[str, Any] = {}
    status: dict[str, Any] = {}


class _Entry(msgspec.Struct, rename="camel", frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class NamedKind(_Entry, frozen=True, kw_only=True):
    api_version: str
    kind: str
    plural: str = ""
    namespaced: bool = True

    def __post_init__(self) -> None:
        if not _API_VERSION.fullmatch(self.api_version):
            raise ValueError(f"{self.kind}: apiVersion must be a custom kind's, such as example.com/v1")
        if not (_KIND.fullmatch(self.kind) and _KIND.fullmatch(self.plural or self.kind)):
            raise ValueError(f"{self.kind!r}: kind and plural must be names, such as Simulation")

    @property
    def identity(self) -> tuple[str, str]:
        return self.api_version.partition("/")[0], self.kind

    @property
    def watched(self) -> Kind[CustomObject]:
        plural = self.plural or plural_of(self.kind)
        return Kind(
            self.api_version, self.kind, plural, CustomObject, namespaced=self.namespaced, optional=True
        )


class PodSetPaths(_Entry, frozen=True, kw_only=True):
    """docs/operators.md explains each field."""

    template: Expression
    name: str = ""
    each: Expression | None = None
    when: Expression | None = None
    count: Number | tuple[Number, ...] = 1
    min_count: Number | tuple[Number, ...] | None = None
    completions: Number | tuple[Number, ...] | None = None
    replaced: bool = False
    child_jobs: bool = False
    late: bool | Expression = False
    added_containers: Expression | None = None
    rank_labels: tuple[str, ...] = ()
    first_rank: Number = 0

    def expressions(self) -> Iterator[tuple[str, str]]:
        """Each with the key that it is under."""
        for field in msgspec.structs.fields(self):
            if field.name != "rank_labels" and (field.name != "name" or self.each):
                for value in factors(getattr(self, field.name)):
                    if value and isinstance(value, str):
                        yield field.encode_name, value


class JobKind(NamedKind, frozen=True, kw_only=True):
    """docs/operators.md explains each field."""

    disabled: bool = False
    suspend: str = ""
    pod_sets: tuple[PodSetPaths, ...] = ()
    requires: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    managed_by: tuple[str, ...] = ()
    name_label: str = ""
    role_label: str = ROLE
    default_role: str = ""
    end_conditions: tuple[str, ...] = ("Complete", "Completed", "Succeeded", "Failed")
    ended: Expression | None = None
    stopping: Expression | None = None
    run_seconds: Expression | None = None
    deadline_seconds: Expression | None = None
    expand: str = ""
    reads: tuple[NamedKind, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.disabled and (problem := next(self._problems(), None)):
            raise ValueError(f"{self.kind}: {problem}")

    def _problems(self) -> Iterator[str]:
        if not self.namespaced:
            yield "a job must be in a namespace"
        if not (self.suspend.startswith("spec.") and _FIELD.fullmatch(self.suspend)):
            yield f"suspend must be a field's path, such as spec.suspend, not {self.suspend!r}"
        for path in (*self.requires, *self.unless):
            if not _FIELD.fullmatch(path):
                yield f"requires and unless take fields' paths, such as spec.suspend, not {path!r}"
        yield from (
            f"managedBy takes kinds, not {name!r}" for name in self.managed_by if not _KIND.fullmatch(name)
        )
        if not self.pod_sets:
            yield "it needs podSets"
        names = [each.name for each in self.pod_sets if not each.each]
        if not all(names) or len(set(names)) < len(names):
            yield "each of its podSets needs a name of its own"
        if any(len(each.rank_labels) not in (0, len(factors(each.count))) for each in self.pod_sets):
            yield "rankLabels needs one label for each factor of count"
        for key, text in self.expressions():
            try:
                compiled(text)
            except (JMESPathError, RecursionError):
                yield f"{key} is not a path or JMESPath expression: {text!r}"

    def expressions(self) -> Iterator[tuple[str, str]]:
        for index, pod_set in enumerate(self.pod_sets):
            yield from ((f"podSets[{index}].{key}", text) for key, text in pod_set.expressions())
        others = {
            "ended": self.ended,
            "stopping": self.stopping,
            "runSeconds": self.run_seconds,
            "deadlineSeconds": self.deadline_seconds,
        }
        yield from ((key, text) for key, text in others.items() if text)


def factors(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def is_field(expression: str) -> bool:
    """Whether it is a plain path, such as spec.replicas."""
    return bool(_FIELD.fullmatch(expression))


@cache
def compiled(expression: str) -> ParsedResult:
    return jmespath.compile(expression)


@cache
def built_in() -> tuple[JobKind, ...]:
    text = files("muster.model").joinpath("job_kinds.yaml").read_text()
    return msgspec.convert(yaml.safe_load(text), tuple[JobKind, ...])


def in_force(configured: Sequence[JobKind]) -> tuple[JobKind, ...]:
    """A configured kind takes the place of a built-in one of the same group and name."""
    kinds = {each.identity: each for each in (*built_in(), *configured)}
    return tuple(each for each in kinds.values() if not each.disabled)
