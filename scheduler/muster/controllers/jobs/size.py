"""A Job's size, the patch that changes it, and the record from which it is restored."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from muster.controllers.jobs.record import ORIGINAL_SIZE
from muster.framework import Fields, Job, Quantity, Resources, to_amounts

_CONTAINER_LISTS = ("containers", "initContainers")


class Size(Fields, frozen=True, omit_defaults=True):
    parallelism: int
    completions: int | None = None
    # By container name.
    resources: dict[str, Resources] = {}

    def same_resources(self, other: "Size") -> bool:
        return not any(self.changed_in(other))

    def changed_in(self, other: "Size") -> Iterator[str]:
        for name, resources in self.resources.items():
            if not _equal(resources, other.resources.get(name, resources)):
                yield name

    def same(self, other: "Size") -> bool:
        counts = self.parallelism == other.parallelism and self.completions == other.completions
        return counts and self.same_resources(other)


class _Record(Fields, frozen=True):
    original: Size
    # What muster made of it. Whatever differs from this was edited since, and the edit stands.
    applied: Size


def asked(resources: Resources) -> Mapping[str, Quantity]:
    return {**resources.limits, **resources.requests}


def current_size(job: Job) -> Size:
    resources = {
        container.get("name", ""): msgspec.convert(container.get("resources") or {}, Resources)
        for key in _CONTAINER_LISTS
        for container in job.pod_spec.get(key) or ()
    }
    return Size(job.spec.parallelism, job.spec.completions, resources)


def original_size(job: Job) -> Size:
    """The size that the Job's author asked for."""
    now = current_size(job)
    try:
        record = msgspec.json.decode(job.metadata.annotations.get(ORIGINAL_SIZE, ""), type=_Record)
        edited = set(record.applied.changed_in(now))
        resources = {
            name: resources if name in edited else record.original.resources.get(name, resources)
            for name, resources in now.resources.items()
        }
        untouched = (now.parallelism, now.completions) == (
            record.applied.parallelism,
            record.applied.completions,
        )
        counts = record.original if untouched else now
        original = Size(counts.parallelism, counts.completions, resources)
        original.same_resources(now)  # raises for a quantity that is not one
    except ValueError:
        return now
    return original


def resize_patch(job: Job, size: Size) -> dict[str, Any]:
    """A strategic merge patch that gives the Job this size. Resource claims are not part of a size."""
    now, original = current_size(job), original_size(job)
    spec: dict[str, Any] = {}
    if size.parallelism != now.parallelism:
        spec["parallelism"] = size.parallelism
    if size.completions != now.completions:
        spec["completions"] = size.completions
    changed = set(now.changed_in(size))
    for key in _CONTAINER_LISTS:
        names = [container["name"] for container in job.pod_spec.get(key) or ()]
        if changes := [{"name": n, "resources": _fields(size.resources[n])} for n in names if n in changed]:
            spec.setdefault("template", {"spec": {}})["spec"][key] = changes
    record = None
    if not original.same(size):
        shrunk = list(original.changed_in(size))
        record = msgspec.json.encode(_Record(_only(original, shrunk), _only(size, shrunk))).decode()
    return {"metadata": {"annotations": {ORIGINAL_SIZE: record}}, "spec": spec}


def resized_spec(job: Job, size: Size) -> dict[str, Any]:
    """The spec of the Job's pods at this size."""
    spec, changed = dict(job.pod_spec), set(current_size(job).changed_in(size))
    for key in filter(spec.get, _CONTAINER_LISTS) if changed else ():
        spec[key] = [
            {**each, "resources": each["resources"] | _fields(size.resources[each["name"]])}
            if each["name"] in changed
            else each
            for each in spec[key]
        ]
    return spec


def describe_change(original: Size, size: Size) -> str:
    """Such as "parallelism 4 -> 2; train: cpu 8 -> 4". Empty if they are the same."""
    parts = []
    if size.parallelism != original.parallelism:
        parts.append(f"parallelism {original.parallelism} -> {size.parallelism}")
    for name in original.changed_in(size):
        before, after = asked(original.resources[name]), asked(size.resources[name])
        old, new = to_amounts(before), to_amounts(after)
        changes = [
            f"{key} {before[key]} -> {after.get(key, 0)}"
            for key in sorted(before)
            if old[key] != new.get(key)
        ]
        parts.append(f"{name}: {', '.join(changes) or 'limits'}")
    return "; ".join(parts)


def _equal(one: Resources, other: Resources) -> bool:
    """The API server rewrites quantities, so 0.5 comes back as 500m."""
    return one == other or (
        to_amounts(one.requests) == to_amounts(other.requests)
        and to_amounts(one.limits) == to_amounts(other.limits)
    )


def _fields(resources: Resources) -> dict[str, Any]:
    both = {"requests": resources.requests, "limits": resources.limits}
    return {key: quantities for key, quantities in both.items() if quantities}


def _only(size: Size, containers: list[str]) -> Size:
    return Size(size.parallelism, size.completions, {name: size.resources[name] for name in containers})
