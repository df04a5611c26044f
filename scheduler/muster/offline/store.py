"""Where objects are kept: versions, identities, owners and the stream of changes."""

import hashlib
import heapq
import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from typing import NamedTuple

from muster.offline.values import Json, key_of, kind_of

START = 1_767_225_600.0  # 2026-01-01T00:00:00Z
_NAME_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_REASONS = {
    400: "BadRequest",
    403: "Forbidden",
    404: "NotFound",
    405: "MethodNotAllowed",
    409: "Conflict",
    415: "UnsupportedMediaType",
    422: "Invalid",
    429: "TooManyRequests",
}


class ApiError(Exception):
    """A refusal, as the API server would give it."""

    def __init__(self, code: int, message: str, reason: str = "", details: Json | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.status = {
            "apiVersion": "v1",
            "kind": "Status",
            "status": "Failure",
            "code": code,
            "reason": reason or _REASONS.get(code, "InternalError"),
            "message": message,
            "details": details or {},
        }


class Clock:
    """Call it for the time in seconds since the epoch. It moves only when told, and keeps timers."""

    def __init__(self, now: float = START) -> None:
        self.now = now
        self._timers: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()

    def __call__(self) -> float:
        return self.now

    def after(self, seconds: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._timers, (self.now + seconds, next(self._order), action))

    def next_timer(self) -> float | None:
        return self._timers[0][0] if self._timers else None

    def fire_one(self) -> bool:
        if not self._timers or self._timers[0][0] > self.now:
            return False
        heapq.heappop(self._timers)[2]()
        return True


class Change(NamedTuple):
    """`old` is None for an addition, and `new` for a removal."""

    kind: str
    old: Json | None
    new: Json | None

    @property
    def last(self) -> Json:
        return self.new or self.old or {}


class Store:
    """Stored objects are never changed in place, so that old versions stay valid without copying."""

    def __init__(self) -> None:
        self.objects: defaultdict[str, dict[str, Json]] = defaultdict(dict)
        self.by_uid: dict[str, Json] = {}
        self.changes: deque[Change] = deque()
        self.version = 0
        self.uid_series = 0
        self._dependents: dict[str, dict[str, None]] = {}
        self._by_namespace: defaultdict[tuple[str, str], dict[str, Json]] = defaultdict(dict)
        self._serial = itertools.count(1)

    def find(self, kind: str, key: str) -> Json | None:
        return self.objects[kind].get(key)

    def in_namespace(self, kind: str, namespace: str) -> Mapping[str, Json]:
        return self._by_namespace.get((kind, namespace), {})

    def dependents(self, uid: str) -> list[Json]:
        return [self.by_uid[dependent] for dependent in self._dependents.get(uid, ())]

    def new_uid(self) -> str:
        while (uid := f"{self.uid_series:08x}-0000-4000-8000-{next(self._serial):012x}") in self.by_uid:
            pass
        return uid

    def new_suffix(self) -> str:
        return letters(str(next(self._serial)).encode(), 5)

    def save(self, obj: Json) -> Json:
        """Store a new version, unless nothing differs."""
        kind, key = kind_of(obj), key_of(obj)
        old = self.objects[kind].get(key)
        if obj == old:
            return obj
        self.version += 1
        metadata = {**obj["metadata"], "resourceVersion": str(self.version)}
        obj = self.objects[kind][key] = self.by_uid[metadata["uid"]] = {**obj, "metadata": metadata}
        self._by_namespace[kind, metadata.get("namespace", "")][key] = obj
        owners = metadata.get("ownerReferences")
        if owners != (old and old["metadata"].get("ownerReferences")):
            if old:
                self._unlink(old)
            for owner in owners or ():
                self._dependents.setdefault(owner.get("uid", ""), {})[metadata["uid"]] = None
        self.changes.append(Change(kind, old, obj))
        return obj

    def erase(self, obj: Json) -> Json:
        kind = kind_of(obj)
        stored = self.objects[kind].pop(key_of(obj))
        del self._by_namespace[kind, stored["metadata"].get("namespace", "")][key_of(obj)]
        del self.by_uid[stored["metadata"]["uid"]]
        self._unlink(stored)
        self.version += 1
        last = {**obj, "metadata": {**obj["metadata"], "resourceVersion": str(self.version)}}
        self.changes.append(Change(kind, last, None))
        return last

    def _unlink(self, obj: Json) -> None:
        for owner in obj["metadata"].get("ownerReferences", ()):
            siblings = self._dependents.get(owner.get("uid", ""), {})
            siblings.pop(obj["metadata"]["uid"], None)
            if not siblings:
                self._dependents.pop(owner.get("uid", ""), None)


def letters(seed: bytes, count: int) -> str:
    """Random-looking letters for a generated name, the same on every run."""
    digest = hashlib.blake2b(seed, digest_size=count).digest()
    return "".join(_NAME_LETTERS[byte % len(_NAME_LETTERS)] for byte in digest)
