"""What a shell sees of the core. The live shell and the offline one drive it through this alone."""

from collections.abc import Sequence
from typing import Protocol

import msgspec

from muster.model.calls import Call, Rank, Reply
from muster.model.objects import AnyKind

RawObject = bytes | msgspec.Raw


class Core(Protocol):
    """No method blocks, and none raises because of an object's content or a plugin's fault."""

    @property
    def kinds(self) -> Sequence[AnyKind]:
        """What to watch, one for each resource. The server may lack all but pods, nodes and namespaces."""

    @property
    def ready(self) -> bool:
        """Every kind is listed and current, or known not to be served. Nothing is scheduled otherwise."""

    def begin_list(self, kind: AnyKind) -> None:
        """A list starts, or starts again: a `put` for every object follows, and then `end_list`."""

    def end_list(self, kind: AnyKind) -> None:
        """Objects whose UIDs were not put since `begin_list` are deleted. The kind is now current."""

    def put(self, kind: AnyKind, raw: RawObject) -> None:
        """An object was listed, added or changed. Its buffer is not kept."""

    def drop(self, kind: AnyKind, raw: RawObject) -> None:
        """An object was deleted."""

    def set_current(self, kind: AnyKind, current: bool) -> None:
        """The watch broke, so changes may be missing; or it has resumed."""

    def set_unserved(self, kind: AnyKind) -> None:
        """The server lacks this kind: it has no objects, and nothing waits for it. A list undoes this."""

    def set_namespace(self, namespace: str) -> None:
        """The scheduler's own, where it may keep Leases."""

    def lead(self) -> None:
        """Start deciding and writing. Until then the core only keeps its view warm."""

    def drain(self) -> None:
        """Start nothing new, but finish the commits that are open."""

    @property
    def drained(self) -> bool:
        """After `drain`: no commit is open. Statuses and events may still wait in `next_call`."""

    def step(self) -> bool:
        """Do one short piece of work. False if there was none: wait for input or `next_deadline`."""

    def next_deadline(self) -> float | None:
        """The time on the core's clock at which `step` will have work without any input."""

    def next_call(self, lowest: Rank = Rank.EVENT) -> Call | None:
        """The most urgent call of rank `lowest` or better. Take one only when it can be sent at once."""

    def resolve(self, call: Call, reply: Reply) -> None:
        """The outcome of a call from `next_call`. Every call taken gets exactly one."""
