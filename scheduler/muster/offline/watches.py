"""Watches, as the core sees them: lists, changes, lag and gaps."""

from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial

import msgspec

from muster.core.runtime.port import Core
from muster.model.objects import AnyKind
from muster.offline.server import MemoryServer
from muster.offline.store import Change, Clock
from muster.offline.values import Json, id_of


class Watches:
    """Feeds a core the server's objects and changes, each kind in order."""

    def __init__(self, core: Core, server: MemoryServer, clock: Clock) -> None:
        self._core, self._server, self._clock = core, server, clock
        self._kinds: defaultdict[str, list[AnyKind]] = defaultdict(list)
        for kind in core.kinds:
            self._kinds[id_of(kind)].append(kind)
            if not kind.namespaced:
                server.cluster_scoped.add(id_of(kind))
        self._listed_at: dict[str, int] = {}  # absent while the watch is cut
        self._late: defaultdict[str, deque[Change]] = defaultdict(deque)
        for name in list(self._kinds):
            self.relist(name)

    def _kind_for(self, name: str, obj: Json) -> AnyKind:
        kinds = self._kinds[name]
        return next((kind for kind in kinds if kind.api_version == obj["apiVersion"]), kinds[0])

    def cut(self, name: str) -> None:
        self._listed_at.pop(name, None)
        for kind in self._kinds[name]:
            self._core.set_current(kind, False)

    def close(self) -> None:
        self._listed_at.clear()

    def relist(self, name: str) -> None:
        objects = self._server.store.objects[name]
        for kind in self._kinds[name]:
            if not self._server.serves(name):
                self._core.set_unserved(kind)
                continue
            self._core.begin_list(kind)
            for key in sorted(objects):
                if self._kind_for(name, objects[key]) is kind:
                    self._core.put(kind, msgspec.json.encode(objects[key]))
            self._core.end_list(kind)
            self._listed_at[name] = self._server.store.version

    def send(self, change: Change, lag: Callable[[str], float] | None) -> None:
        name = change.kind
        if name not in self._listed_at:
            return
        seconds = lag(name) if lag else 0
        if seconds or self._late[name]:
            self._late[name].append(change)
            self._clock.after(seconds, partial(self._deliver_oldest, name))
        else:
            self._deliver(change)

    def _deliver_oldest(self, name: str) -> None:
        self._deliver(self._late[name].popleft())

    def _deliver(self, change: Change) -> None:
        listed_at, obj = self._listed_at.get(change.kind), change.last
        if listed_at is not None and int(obj["metadata"]["resourceVersion"]) > listed_at:
            deliver = self._core.put if change.new else self._core.drop
            deliver(self._kind_for(change.kind, obj), msgspec.json.encode(obj))
