"""The operators' kinds that are in force, and the reading of their objects."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib.metadata import entry_points
from typing import Any, overload

from muster.framework import AnyKind, Job, Metadata, object_key
from muster.model.job_kind import CustomObject, JobKind, in_force
from muster.model.operator_job import GenericJob, Json, OperatorJob

ENTRY_POINT_GROUP = "muster.job_kinds"

# From a kind and a key, an object that a kind's code reads.
Find = Callable[[AnyKind, str], CustomObject | None]


class Kinds:
    def __init__(self, configured: Sequence[JobKind], find: Find) -> None:
        """Raises ValueError if a description names code that is not installed."""
        self._find = find
        self.described = {each.watched: each for each in in_force(configured)}
        self.names = frozenset(each.kind for each in self.described.values())
        # By each kind that is only read, the kinds of job whose code reads it.
        self.readers: dict[AnyKind, list[AnyKind]] = {}
        for kind, each in self.described.items():
            for other in each.reads:
                self.readers.setdefault(other.watched, []).append(kind)
        for each in configured:
            if each.expand and not entry_points(group=ENTRY_POINT_GROUP, name=each.expand):
                cause = f"no entry point {each.expand!r} is installed in the group {ENTRY_POINT_GROUP}"
                raise ValueError(f"jobKinds: {each.kind}: expand: {cause}")

    @overload
    def read(self, kind: AnyKind, stored: CustomObject) -> OperatorJob: ...
    @overload
    def read(self, kind: AnyKind, stored: Job) -> Job: ...
    def read(self, kind: AnyKind, stored: CustomObject | Job) -> GenericJob:
        if isinstance(stored, Job):
            return stored
        described = self.described[kind]
        return OperatorJob(described, stored, partial(self._expand, described) if described.expand else None)

    def is_part(self, kind: AnyKind, metadata: Metadata) -> bool:
        """Whether it is part of a larger job, whose operator sets its `suspend`."""
        owner, described = metadata.controller, self.described.get(kind)
        others = described.managed_by if described else ()
        return owner is not None and (owner.kind in self.names or owner.kind in others)

    def _expand(self, described: JobKind, job: Json) -> Json:
        def get(name: str, called: str) -> Json | None:
            for each in described.reads:
                key = object_key(job["metadata"]["namespace"] if each.namespaced else "", called)
                if each.kind == name and (found := self._find(each.watched, key)):
                    return {"spec": found.spec, "status": found.status}
            return None

        try:
            return dict(_code(described.expand)(job, get))
        except ValueError:
            raise
        except Exception as error:
            raise ValueError(f"{described.expand} failed on it: {type(error).__name__}: {error}") from error


@cache
def _code(name: str) -> Any:
    return entry_points(group=ENTRY_POINT_GROUP)[name].load()
