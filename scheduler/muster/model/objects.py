"""What all API objects share: their kind and their metadata."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Generic, TypeVar

import msgspec
from msgspec.structs import force_setattr

from muster.model.labels import only_read


class Fields(msgspec.Struct, rename="camel", frozen=True, gc=False):
    """Base for a part of an API object. Fields are snake_case here and camelCase on the wire."""


class OwnerReference(Fields, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Metadata(Fields, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()
    finalizers: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return object_key(self.namespace, self.name)

    @property
    def created(self) -> float:
        return self.creation_timestamp.timestamp() if self.creation_timestamp else 0.0

    @property
    def deleting(self) -> bool:
        return self.deletion_timestamp is not None

    @property
    def controller(self) -> OwnerReference | None:
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None


def drop_unread(metadata: Metadata) -> None:
    """For a value that has just been decoded, and is not shared yet."""
    if metadata.annotations:
        force_setattr(metadata, "annotations", only_read(metadata.annotations))


class Object(Fields, frozen=True):
    """An API object. Subclass it with the fields that you read; all others are skipped in decoding."""

    metadata: Metadata = Metadata()


class Condition(Fields, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


T_co = TypeVar("T_co", covariant=True)

PAGE_SIZE = 500


class ListMetadata(Fields, frozen=True):
    resource_version: str = ""
    next: str = msgspec.field(default="", name="continue")


class Page(Fields, Generic[T_co], frozen=True):
    """Of a list."""

    metadata: ListMetadata
    items: list[T_co] | None = None


@dataclass(frozen=True, slots=True)
class Kind(Generic[T_co]):
    """A kind of API object, and the type that its objects are decoded into."""

    api_version: str
    name: str
    plural: str
    type: type[T_co]
    namespaced: bool = field(default=True, kw_only=True)
    # Without the right to watch it, the scheduler goes on as if the server lacked it.
    optional: bool = field(default=False, kw_only=True, compare=False)

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def resource(self) -> tuple[str, str]:
        """What is watched. Kinds that differ only in their `type` share one watch."""
        return self.api_version, self.plural

    def __str__(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural


AnyKind = Kind[Any]


def object_key(namespace: str, name: str) -> str:
    """`namespace/name`, or the bare name of an object that has no namespace."""
    return f"{namespace}/{name}" if namespace else name


def plural_of(kind: str) -> str:
    """By the rule that Kubernetes uses when it is not told."""
    name = kind.lower()
    if name.endswith("y") and name[-2:-1] not in "aeiou":
        return f"{name[:-1]}ies"
    return f"{name}es" if name.endswith(("s", "x", "ch", "sh")) else f"{name}s"


def epoch(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None


def timestamp(seconds: float, *, micro: bool = False) -> str:
    """Seconds since the epoch as the API writes them: a Time, or a MicroTime."""
    whole, micros = divmod(round(seconds * 1_000_000), 1_000_000)
    return f"{_to_the_second(whole)}.{micros:06}Z" if micro else f"{_to_the_second(whole)}Z"


@lru_cache(maxsize=8)
def _to_the_second(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().removesuffix("+00:00")
