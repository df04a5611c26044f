"""The core with no API server: each call is answered at once, and its effect comes back as by a watch."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any

import msgspec

from benchmarks.scenarios import Manifest
from muster.app import PluginClass, build_engine
from muster.model.calls import MERGE_PATCH, Call, Reply
from muster.model.config import Config
from muster.model.kinds import POD
from muster.model.objects import AnyKind, timestamp

_encode = msgspec.json.Encoder().encode
_CREATED = Reply(201, b"{}")
_IN_FLIGHT = 32


class BareCore:
    """Counts only the time spent inside the core, which includes decoding and making every call's body."""

    def __init__(
        self,
        manifests: Iterable[Manifest],
        config: Config | None = None,
        plugins: Mapping[str, PluginClass] | None = None,
    ) -> None:
        self.now = time.time()
        self._origin = time.perf_counter()
        self.engine = build_engine(
            config or Config(), lambda: self.now + time.perf_counter() - self._origin, plugins
        )
        self.engine.faults.strict = True
        self.seconds = self.longest_turn = 0.0
        self.calls: Counter[str] = Counter()
        self.objects: dict[tuple[str, str, str], Manifest] = {}
        self._kinds = {(kind.api_version, kind.name): kind for kind in self.engine.kinds}
        self._versions = count(1)
        for kind in self.engine.kinds:
            self.engine.begin_list(kind)
        self.create(manifests)
        for kind in self.engine.kinds:
            self.engine.end_list(kind)
        self.engine.lead()
        self.settle()
        self.seconds = 0.0

    def create(self, manifests: Iterable[Manifest]) -> None:
        created = timestamp(self.engine.timers.now())
        for manifest in manifests:
            kind, metadata = self._kinds[manifest["apiVersion"], manifest["kind"]], manifest["metadata"]
            metadata |= {
                "uid": f"uid-{next(self._versions):032}",
                "creationTimestamp": created,
                "generation": 1,
            }
            self.objects[kind.name, metadata.get("namespace", ""), metadata["name"]] = manifest
            self.changed(kind, manifest)

    def delete(self, manifests: Iterable[Manifest]) -> None:
        for manifest in manifests:
            kind, metadata = self._kinds[manifest["apiVersion"], manifest["kind"]], manifest["metadata"]
            if self.objects.pop((kind.name, metadata.get("namespace", ""), metadata["name"]), None):
                self._timed(self.engine.drop, kind, _encode(manifest))

    def changed(self, kind: AnyKind, manifest: Manifest) -> bytes:
        manifest["metadata"]["resourceVersion"] = str(next(self._versions))
        raw = _encode(manifest)
        self._timed(self.engine.put, kind, raw)
        return raw

    def settle(self) -> None:
        engine = self.engine
        while True:
            while self._timed(engine.step):
                pass
            calls = self._timed(self._take_calls)
            if not calls:
                return
            for call in calls:
                self._answer(call)

    def attempts(self) -> float:
        families = self.engine.registry.restricted_registry(["scheduler_schedule_attempts_total"]).collect()
        return sum(sample.value for family in families for sample in family.samples)

    def _take_calls(self) -> list[Call]:
        calls = []
        while len(calls) < _IN_FLIGHT and (call := self.engine.next_call()):
            calls.append(call)
        return calls

    def _answer(self, call: Call) -> None:
        self.calls["dry run" if call.dry_run else call.subresource or call.kind.name] += 1
        stored = self.objects.get((call.kind.name, call.namespace, call.name))
        if call.kind.name == "Event" or call.dry_run:
            self._timed(self.engine.resolve, call, _CREATED)
        elif stored is None:
            self._timed(self.engine.resolve, call, Reply(404))
        elif call.subresource == "binding":
            self._timed(self.engine.resolve, call, _CREATED)
            stored["spec"]["nodeName"] = call.body["target"]["name"]
            stored["metadata"].setdefault("annotations", {}).update(
                call.body["metadata"].get("annotations", {})
            )
            stored["status"] = {
                "phase": "Pending",
                "conditions": [{"type": "PodScheduled", "status": "True"}],
            }
            self.changed(POD, stored)
        elif call.subresource == "status":
            status = call.body["status"]
            stored["status"] = status if call.method == "PUT" else _merged(stored.get("status"), status)
            self._timed(self.engine.resolve, call, Reply(200, self.changed(call.kind, stored)))
        elif call.method == "PATCH" and call.content_type == MERGE_PATCH:
            stored |= _merged(stored, call.body)
            self._timed(self.engine.resolve, call, Reply(200, self.changed(call.kind, stored)))
        elif call.method == "GET":
            self._timed(self.engine.resolve, call, Reply(200, _encode(stored)))
        elif call.method == "DELETE" or call.subresource == "eviction":
            self._timed(self.engine.resolve, call, _CREATED)
            self.delete([stored])
        else:
            raise NotImplementedError(f"{call.method} {call.path}")

    def _timed(self, action: Any, *arguments: object) -> Any:
        started = time.perf_counter()
        result = action(*arguments)
        seconds = time.perf_counter() - started
        self.seconds += seconds
        if seconds > self.longest_turn:
            self.longest_turn = seconds
        return result


def _merged(old: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        patch = msgspec.to_builtins(patch)
        if not isinstance(patch, dict):
            return patch
    merged = {**(old or {}), **{key: _merged((old or {}).get(key), value) for key, value in patch.items()}}
    return {key: value for key, value in merged.items() if value is not None}
