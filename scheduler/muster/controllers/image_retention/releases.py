"""Which releases a policy keeps: those that the cluster still shows, joined with those on its status."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from muster.controllers.image_retention.kinds import (
    CONTROLLER_REVISION,
    DEPLOYMENT,
    REPLICA_SET,
    REVISION,
    App,
    ControllerRevision,
    KeptImage,
    Reach,
    Release,
    ReplicaSet,
    Template,
    Workload,
)
from muster.framework import Call, Cluster, Fields, Kind, Pod, epoch

WORKLOADS = "Workload"
_REVISION_OF_POD = "controller-revision-hash"
# A bare "sha256:..." is the runtime's own name for an image, which nothing can pull.
_PULLABLE = re.compile(r"(?:[a-z-]+://)?([^\s@]+@sha(?:256|512):[0-9a-f]{64,128})")
# A tag can move while a release runs, but the status must not grow without end.
_MAX_DIGESTS_PER_IMAGE = 3


class Unreadable(Exception):
    """A source's history could not be read."""


class Seen(NamedTuple):
    """A release whose object still exists."""

    release: Release
    # The controller of its pods, and the name and image of each container.
    owner_uid: str
    containers: tuple[tuple[str, str], ...]


class _ReplicaSets(Fields, frozen=True):
    items: list[ReplicaSet] | None = None


class _Revisions(Fields, frozen=True):
    items: list[ControllerRevision] | None = None


async def read_history(cluster: Cluster, kind: Kind[App], app: App) -> list[Seen]:
    """The ReplicaSets of a Deployment, or the ControllerRevisions of a StatefulSet."""
    metadata, labels = app.metadata, app.spec.selector.match_labels
    history = REPLICA_SET if kind is DEPLOYMENT else CONTROLLER_REVISION
    query = {"labelSelector": ",".join(map("=".join, labels.items()))} if labels else None
    reply = await cluster.send(Call("GET", history, metadata.namespace, query=query))
    if not reply.ok:
        raise Unreadable(f"cannot list {history}: {reply.message}")
    try:
        if kind is DEPLOYMENT:
            found = [
                (each.metadata, _number(each.metadata.annotations), each.metadata.uid, each.spec.template)
                for each in reply.decode(_ReplicaSets).items or ()
            ]
        else:
            found = [
                (each.metadata, each.revision, metadata.uid, each.data.spec.template)
                for each in reply.decode(_Revisions).items or ()
            ]
    except msgspec.DecodeError as error:
        raise Unreadable(f"cannot read {history}: {error}") from None
    source = f"{kind.name}/{metadata.name}"
    return [
        _seen(Release(source, about.name, revision, metadata.uid), owner_uid, [template], labels)
        for about, revision, owner_uid, template in found
        if about.controller and about.controller.uid == metadata.uid
    ]


def of_workload(workload: Workload) -> Seen:
    """A Workload cannot be edited, so each is one release, and a later one succeeds it."""
    metadata = workload.metadata
    release = Release(WORKLOADS, metadata.name, int(epoch(metadata.creation_timestamp) or 0), metadata.uid)
    return _seen(release, metadata.uid, [pod_set.template for pod_set in workload.spec.pod_sets], {})


def retained(
    recorded: Iterable[Release], seen: Iterable[Seen], previous: int, cluster: Cluster
) -> list[Release]:
    """The newest releases of each source, newest first, with every digest that is known of them."""
    releases = {(release.source_uid, release.name): release for release in recorded}
    for each in seen:
        key = each.release.source_uid, each.release.name
        releases[key] = _with_digests(each, releases.get(key), cluster.pods_of(each.owner_uid))
    by_source: dict[str, list[Release]] = {}
    for release in sorted(releases.values(), key=lambda r: (r.revision, r.name), reverse=True):
        by_source.setdefault(release.source, []).append(release)
    return [
        replace(release, current=age == 0)
        for source in sorted(by_source)
        for age, release in enumerate(by_source[source][: previous + 1])
    ]


def _number(annotations: Mapping[str, str]) -> int:
    text = annotations.get(REVISION, "")
    return int(text) if text.isdecimal() and len(text) < 19 else 0


def _seen(release: Release, owner_uid: str, templates: Sequence[Template], labels: dict[str, str]) -> Seen:
    images: list[KeptImage] = []
    containers = []
    for template in templates:
        reach = _reach(template, labels)
        for container in (*template.spec.init_containers, *template.spec.containers):
            containers.append((container.name, container.image))
            if container.image and (image := KeptImage(container.image, reach=reach)) not in images:
                images.append(image)
        for reference in (volume.image.reference for volume in template.spec.volumes if volume.image):
            if reference and not any((each.image, each.reach) == (reference, reach) for each in images):
                images.append(KeptImage(reference, reach=reach, volume=True))
    return Seen(replace(release, images=tuple(images)), owner_uid, tuple(containers))


def _reach(template: Template, pod_labels: dict[str, str]) -> Reach:
    spec = template.spec
    resources = (container.resources for container in (*spec.init_containers, *spec.containers))
    extended = {name for each in resources for name in (*each.requests, *each.limits) if "/" in name}
    return Reach(
        scheduler_name=spec.scheduler_name,
        service_account_name=spec.service_account_name,
        priority_class_name=spec.priority_class_name,
        image_pull_secrets=tuple(secret.name for secret in spec.image_pull_secrets if secret.name),
        node_selector=spec.node_selector,
        node_affinity=spec.affinity.node_affinity.required,
        tolerations=spec.tolerations,
        extended_resources=tuple(sorted(extended)),
        pod_labels=pod_labels,
    )


def _with_digests(seen: Seen, recorded: Release | None, pods: Iterable[Pod]) -> Release:
    release = seen.release
    digests: dict[str, dict[str, None]] = {image.image: {} for image in release.images}
    for image in recorded.images if recorded else ():
        if image.digest and image.image in digests:
            digests[image.image][image.digest] = None
    # All revisions of a StatefulSet have one controller.
    shared_owner = release.source.startswith("StatefulSet/")
    ran = {
        (pod.shape, pod.image_ids): None
        for pod in pods
        if not shared_owner or pod.shape.labels.get(_REVISION_OF_POD) == release.name
    }
    for shape, image_ids in ran:
        running = {each.name: each.image for each in (*shape.spec.init_containers, *shape.spec.containers)}
        for name, image_id in image_ids:
            # Go by the container's name if it can tell, since admission may have rewritten the image.
            namesakes = {image for container, image in seen.containers if container == name}
            asked = namesakes.pop() if len(namesakes) == 1 else running.get(name, "")
            if asked in digests and "@" not in asked and (match := _PULLABLE.fullmatch(image_id)):
                digests[asked][match[1]] = None
    images = (
        replace(image, digest=digest)
        for image in release.images
        for digest in list(digests[image.image])[:_MAX_DIGESTS_PER_IMAGE] or [""]
    )
    return replace(release, images=tuple(images))
