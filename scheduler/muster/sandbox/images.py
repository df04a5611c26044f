"""A registry, and a node's image store with the kubelet's rules for pulling and collecting. No I/O."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, field

from muster.sandbox import Manifest

GIB = 1 << 30
_REPORTED_IMAGES = 50
_REPORTED_NAMES = 5


class PullError(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def canonical(reference: str) -> str:
    """As a runtime spells it: "nginx" is "docker.io/library/nginx:latest", and a digest displaces a tag."""
    name, _, digest = reference.partition("@")
    host, slash, _ = name.partition("/")
    if not slash or not ("." in host or ":" in host or host == "localhost"):
        name = f"docker.io/{name}"
    if name.startswith("docker.io/") and name.count("/") == 1:
        name = name.replace("/", "/library/")
    if digest:
        return f"{_repository(name)}@{digest}"
    return name if name != _repository(name) else f"{name}:latest"


def _repository(name: str) -> str:
    head, colon, tag = name.rpartition(":")
    return head if colon and "/" not in tag else name


class Registry:
    """Has every image that is asked for, of the default size unless it was pushed."""

    def __init__(self, default_size: int = GIB) -> None:
        self.reachable = True
        self._default_size = default_size
        self._ids: dict[str, str] = {}
        self._sizes: dict[str, int] = {}

    def push(self, tag: str, size: int | None = None) -> str:
        """Points the tag at new content, and gives its id: "repository@sha256:..."."""
        tag = canonical(tag)
        digest = hashlib.sha256(f"{tag} {self._ids.get(tag, '')}".encode()).hexdigest()
        image_id = self._ids[tag] = f"{_repository(tag)}@sha256:{digest}"
        self._sizes[image_id] = self._default_size if size is None else size
        return image_id

    def resolve(self, reference: str) -> tuple[str, int]:
        """An image's id and size."""
        name = canonical(reference)
        image_id = name if "@" in name else self._ids.get(name) or self.push(name)
        return image_id, self._sizes.get(image_id, self._default_size)


@dataclass(slots=True)
class Image:
    id: str
    size: int
    first_seen: float
    last_used: float
    tags: set[str] = field(default_factory=set)
    pinned: bool = False


@dataclass(slots=True)
class ImageStore:
    """The defaults are the kubelet's. `in_use` holds the image ids of containers, running or exited."""

    capacity: int = 100 * GIB
    other_usage: int = 0  # bytes of the disk that are not images
    high_percent: int = 85
    low_percent: int = 80
    minimum_age: float = 120
    maximum_age: float = 0  # off
    images: dict[str, Image] = field(default_factory=dict)
    downloads: list[str] = field(default_factory=list)

    @property
    def usage(self) -> int:
        return self.other_usage + sum(image.size for image in self.images.values())

    def find(self, reference: str) -> Image | None:
        name = canonical(reference)
        return self.images.get(name) or next((i for i in self.images.values() if name in i.tags), None)

    def add(self, reference: str, image_id: str, size: int, now: float) -> Image:
        image = self.images.setdefault(image_id, Image(image_id, size, now, now))
        if "@" not in reference:
            if previous := self.find(reference):
                previous.tags.discard(canonical(reference))
            image.tags.add(canonical(reference))
        return image

    def pull(self, reference: str, policy: str, registry: Registry, now: float) -> Image:
        image = self.find(reference)
        if image is None and policy == "Never":
            raise PullError("ErrImageNeverPull", f'image "{reference}" is absent and may not be pulled')
        if image is None or policy == "Always":
            if not registry.reachable:
                raise PullError("ErrImagePull", f'failed to pull "{reference}": the registry is unreachable')
            image_id, size = registry.resolve(reference)
            if image_id not in self.images:
                self.downloads.append(reference)
            image = self.add(reference, image_id, size, now)
        image.last_used = now
        return image

    def collect(self, in_use: Collection[str], now: float) -> list[Image]:
        """The periodic collection. Gives what it removed."""
        unused = self._unused(in_use, now)
        removed = [image for image in unused if 0 < self.maximum_age < now - image.last_used]
        for image in removed:
            del self.images[image.id]
        if self.usage * 100 >= self.capacity * self.high_percent:
            for image in self._removable(in_use, now):
                if self.usage * 100 <= self.capacity * self.low_percent:
                    break
                removed.append(self.images.pop(image.id))
        return removed

    def reclaim(self, in_use: Collection[str], now: float) -> list[Image]:
        """Under disk pressure, every unused image goes that is old enough."""
        return [self.images.pop(image.id) for image in self._removable(in_use, now)]

    def age(self, seconds: float) -> None:
        for image in self.images.values():
            image.first_seen -= seconds
            image.last_used -= seconds

    def status(self) -> list[Manifest]:
        """For `node.status.images`, which lists only the largest."""
        largest = sorted(self.images.values(), key=lambda image: (-image.size, image.id))[:_REPORTED_IMAGES]
        return [{"names": [i.id, *sorted(i.tags)][:_REPORTED_NAMES], "sizeBytes": i.size} for i in largest]

    def _removable(self, in_use: Collection[str], now: float) -> list[Image]:
        return [image for image in self._unused(in_use, now) if now - image.first_seen >= self.minimum_age]

    def _unused(self, in_use: Collection[str], now: float) -> list[Image]:
        """Least recently used first."""
        for image in self.images.values():
            if image.id in in_use:
                image.last_used = now
        unused = (image for image in self.images.values() if image.id not in in_use and not image.pinned)
        return sorted(unused, key=lambda image: (image.last_used, image.first_seen))
