"""A running summary of one group's pods, so that no change costs a pass over them."""

from collections import Counter
from collections.abc import Iterable
from typing import TypeVar

from muster.framework import Pod
from muster_plugins.gang.dialects.markers import Marker, Origin

T = TypeVar("T")


class Members:
    def __init__(self) -> None:
        self.origins: Counter[Origin] = Counter()
        # Pods that name this scheduler, and pods that name another.
        self.ours = 0
        self.theirs = 0
        # What the pods say that are neither finished nor terminating, and when the first said it.
        self.live: Counter[Marker] = Counter()
        self.first_created: dict[Marker, float] = {}
        self.phases: Counter[str] = Counter()
        self.waiting: Counter[str] = Counter()  # by UID; 2 while one version replaces another

    @classmethod
    def merged(cls, parts: Iterable["Members"]) -> "Members":
        whole = cls()
        for part in parts:
            whole.ours += part.ours
            whole.theirs += part.theirs
            whole.live.update(part.live)
            whole.first_created.update(part.first_created)
            whole.phases.update(part.phases)
            whole.waiting.update(part.waiting)
        return whole

    @property
    def placed(self) -> int:
        """How many have a node or have succeeded."""
        return self.live.total() - self.waiting.total() + self.phases["Succeeded"]

    def add(self, pod: Pod, marker: Marker, *, ours: bool) -> None:
        if not ours:
            self.theirs += 1
            return
        self.ours += 1
        self.phases[pod.phase] += 1
        if marker.origin:
            self.origins[marker.origin] += 1
        if not pod.finished and not pod.deleting:
            self.live[marker] += 1
            self.first_created[marker] = min(pod.created, self.first_created.get(marker, pod.created))
            if not pod.node:
                self.waiting[pod.uid] += 1

    def remove(self, pod: Pod, marker: Marker, *, ours: bool) -> None:
        if not ours:
            self.theirs -= 1
            return
        self.ours -= 1
        self.phases[pod.phase] -= 1
        if marker.origin:
            _discount(self.origins, marker.origin)
        if not pod.finished and not pod.deleting:
            _discount(self.live, marker)
            if marker not in self.live:
                del self.first_created[marker]
            if not pod.node:
                _discount(self.waiting, pod.uid)


def _discount(counter: Counter[T], key: T) -> None:
    counter[key] -= 1
    if not counter[key]:
        del counter[key]
