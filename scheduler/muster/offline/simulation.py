"""A core joined to a cluster in memory, on a clock that jumps."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from muster.core.runtime.port import Core
from muster.inputs.documents import objects_in, parse_documents
from muster.model.calls import JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH, Call, Reply
from muster.model.config import Config
from muster.model.job_report import JOB_REPORT
from muster.offline import values
from muster.offline.admission import Webhook
from muster.offline.budgets import Budgets
from muster.offline.claims import Claims
from muster.offline.defaults import set_defaults
from muster.offline.fates import Fate
from muster.offline.kubelets import Kubelets, Termination, finish
from muster.offline.operators import Operators
from muster.offline.owners import GarbageCollector, Owners
from muster.offline.patches import difference, patched
from muster.offline.server import MemoryServer
from muster.offline.store import START, Clock
from muster.offline.values import POD, Json, clone, dig
from muster.offline.watches import Watches

# A manifest, "Kind/name", "Kind/namespace/name", or a pod's "name" or "namespace/name".
Target = Json | str
Until = Callable[[], object] | None

_STEPS_PER_TURN = 200
_WORK_LIMIT = 20_000
_WORK_LIMIT_PER_OBJECT = 200


class Livelock(AssertionError):
    """The core keeps busy while no time passes."""


@dataclass(slots=True)
class Sent:
    time: float
    call: Call
    status: int | None = None  # the server's answer; None if the call has not reached it


class Simulation:
    """Changes take effect on the server at once; the core and the stand-ins act in `settle` and `advance`.

    Objects that it returns are the stored ones: read them, and change them only through `patch`.
    """

    def __init__(
        self,
        config: Config | Json | None = None,
        *,
        core: Callable[[Clock], Core] | None = None,
        plugins: dict[str, Any] | None = None,
        strict: bool = True,
        kubelets: bool = True,
        termination: Termination = "instant",
        controllers: bool = True,
        claims: bool = True,
        budgets: bool = True,
        resizable_jobs: bool = True,
        job_reports: bool = False,
        unserved: Iterable[str] = (),
        start: float = START,
    ) -> None:
        """With `strict`, a plugin's exception is raised to the caller rather than shown on the pod."""
        self.config = config if isinstance(config, Config) else msgspec.convert(config or {}, Config)
        self.clock = Clock(start)
        self.server = server = MemoryServer(self.clock, resizable_jobs=resizable_jobs)
        server.unserved.update(unserved, () if job_reports else (values.id_of(JOB_REPORT),))
        self.kubelets = Kubelets(server, self.clock, termination)
        self.owners, self.claims = Owners(server), Claims(server)
        self.operators = Operators(server, self.config.job_kinds)
        wanted = (
            (self.owners, controllers),
            (self.operators, controllers),
            (self.claims, claims),
            (Budgets(server), budgets),
        )
        self._controllers = [controller for controller, on in wanted if on]
        self._observers = [GarbageCollector(server).observe, *(c.observe for c in self._controllers)]
        if kubelets:
            self._observers.append(self.kubelets.observe)
        self.calls: list[Sent] = []
        self.fate: Callable[[Call], Fate | None] | None = None
        self.lag: Callable[[str], float] | None = None  # from a kind, such as "Pod", to seconds
        self._make_core = core or partial(_engine, self.config, plugins, strict)
        self._applied: dict[str, Json] = {}
        self._start()

    def _start(self, leading: bool = True) -> None:
        self.core: Any = self._make_core(self.clock)
        self.watches = Watches(self.core, self.server, self.clock)
        if leading:
            self.core.lead()

    def restart(self, *, leading: bool = True) -> None:
        """A new core, as after kill -9. Calls that are on their way still land."""
        self.watches.close()
        self._start(leading)

    @property
    def now(self) -> float:
        return self.clock.now

    def apply(self, *manifests: Json | str) -> None:
        """Create objects, with any status they have, or change them as kubectl would. Text is YAML."""
        objects = [obj for manifest in manifests for obj in _objects(manifest)]
        for obj in sorted(objects, key=values.creation_order):
            if old := self.find(obj):
                given = {**obj, "metadata": {k: v for k, v in obj["metadata"].items() if k != "uid"}}
                last = self._applied.get(old["metadata"]["uid"], {})
                stored = self.patch(old, difference(last, given), strategic=False)
            else:
                given, stored = obj, self.server.add(clone(obj))
            self._applied[stored["metadata"]["uid"]] = {k: v for k, v in given.items() if k != "status"}

    def patch(self, target: Target, patch: Json | list[Json], *, strategic: bool = True) -> Json:
        """Change any field, the status too. A list is a JSON patch."""
        old = self.get(target)
        kind = values.kind_of(old)
        merge = STRATEGIC_PATCH if strategic and values.is_built_in(kind) else MERGE_PATCH
        new = clone(patched(old, patch, JSON_PATCH if isinstance(patch, list) else merge))
        new["metadata"] |= {k: old["metadata"][k] for k in ("uid", "namespace") if k in old["metadata"]}
        set_defaults(kind, new)
        return self.server.write(new)

    def set_webhook(self, webhook: Webhook | None) -> None:
        """It sees every new pod. Owners whose pods were refused try again."""
        self.server.admission.webhook = webhook
        self.owners.retry()
        self.owners.reconcile()

    def delete(self, target: Target, *, orphan: bool = False) -> None:
        """With `orphan`, what it owns stays, as after `kubectl delete --cascade=orphan`."""
        self.server.delete(self.get(target), orphan=orphan)

    def remove(self, target: Target) -> None:
        """Delete with no grace period."""
        self.server.delete(self.get(target), 0)

    def finish(self, pod: Target, *, failed: bool = False) -> None:
        finish(self.server, self.get(pod), failed)

    def _kind(self, name: str) -> str:
        known = [kind for kind, objects in self.server.store.objects.items() if objects]
        if name in known or f"{name}.muster.dev" not in known:
            return next((kind for kind in sorted(known) if name in (kind, kind.partition(".")[0])), name)
        return f"{name}.muster.dev"

    def find(self, target: Target) -> Json | None:
        if not isinstance(target, str):
            return self.server.store.find(values.kind_of(target), self.server.key_for(target))
        kind, key = target.split("/", 1) if target[0].isupper() else (POD, target)
        objects = self.server.store.objects[kind if kind == POD else self._kind(kind)]
        return objects.get(key) or objects.get(f"default/{key}")

    def get(self, target: Target) -> Json:
        if (found := self.find(target)) is None:
            raise KeyError(target if isinstance(target, str) else self.server.key_for(target))
        return found

    def events(self, target: Target | None = None, *, reason: str | None = None) -> list[Json]:
        """Oldest first. They outlive the object that they are about."""
        if isinstance(target, dict):
            target = f"{target['kind']}/{self.server.key_for(target)}"
        kind, _, key = (f"{POD}/{target}" if target and target[0].islower() else target or "").partition("/")
        found = []
        for event in self.server.store.objects[values.EVENT].values():
            about = event.get("regarding") or event.get("involvedObject") or {}
            its_key = values.key_of({"metadata": {"name": "", **about}})
            concerns = about.get("kind") == kind.partition(".")[0] and its_key in (key, f"default/{key}")
            if (target is None or concerns) and reason in (None, event.get("reason")):
                found.append(event)
        return found

    def node_of(self, pod: Target) -> str | None:
        node: str | None = self.get(pod)["spec"].get("nodeName")
        return node

    def placed(self) -> dict[str, str]:
        """The node of each bound pod that has not finished. Keys leave out the namespace `default`."""
        return {
            key.removeprefix("default/"): pod["spec"]["nodeName"]
            for key, pod in self.server.store.objects[POD].items()
            if pod["spec"].get("nodeName") and not values.is_finished(pod)
        }

    def pending(self) -> dict[str, str]:
        """The message on each unbound pod's PodScheduled condition. Keys are as in `placed`."""
        return {
            key.removeprefix("default/"): values.condition(pod, "PodScheduled").get("message", "")
            for key, pod in self.server.store.objects[POD].items()
            if not pod["spec"].get("nodeName") and values.is_active(pod)
        }

    def settle(self, until: Until = None) -> bool:
        """Do all that takes no time. True if `until`, which is asked after every call, stopped it early."""
        objects = self.server.store.objects
        limit = _WORK_LIMIT + _WORK_LIMIT_PER_OBJECT * len(self.server.store.by_uid)
        work = 0
        while True:
            before = work
            self._propagate()
            if until and until():
                return True
            if self.clock.fire_one():
                continue
            while work - before < _STEPS_PER_TURN and self.core.step():
                work += 1
            while work - before < limit and (call := self.core.next_call()):
                work += 1
                self._send(call)
                if until and until():
                    return True
            if work == before:
                return False
            if work > limit + _WORK_LIMIT_PER_OBJECT * min(len(objects[POD]), 200_000):
                last = "; ".join(f"{s.call.method} {s.call.path} -> {s.status}" for s in self.calls[-5:])
                raise Livelock(f"still busy after {work} steps and calls. The last calls: {last or 'none'}")

    def advance(self, seconds: float, until: Until = None) -> bool:
        """Settle, and again at every deadline in the next `seconds`. True if `until` stopped it early."""
        end = self.now + seconds
        while not self.settle(until):
            if self.now >= end:
                return False
            self.clock.now = min(end, self.next_deadline() or end)
        return True

    def next_deadline(self) -> float | None:
        """After `settle`: when the core or a stand-in next has work."""
        deadline: float | None = self.core.next_deadline()
        if deadline is not None and deadline <= self.now:
            raise Livelock(f"the core's deadline passed {self.now - deadline} s ago, yet it has no work")
        return min((time for time in (deadline, self.clock.next_timer()) if time is not None), default=None)

    def _propagate(self) -> None:
        changes = self.server.store.changes
        while changes:
            while changes:
                change = changes.popleft()
                if change.kind != values.EVENT:
                    self.watches.send(change, self.lag)
                    for observe in self._observers:
                        observe(change)
                    if change.new is None:
                        self._applied.pop(dig(change.old, "metadata", "uid"), None)
            for controller in self._controllers:
                controller.reconcile()

    def _send(self, call: Call) -> None:
        sent, core = Sent(self.now, call), self.core
        self.calls.append(sent)
        fate = (self.fate and self.fate(call)) or _PROMPT
        replies: list[Reply] = []

        def land() -> None:
            replies.append(self.server.perform(call))
            sent.status = replies[0].status

        def answer() -> None:
            if core is self.core:
                core.resolve(call, fate.answer or replies[0])

        for seconds, action in ((fate.lands_after, land), (fate.answers_after, answer)):
            if seconds:
                self.clock.after(seconds, action)
            elif seconds is not None:
                action()

    def list(self, kind: str, namespace: str | None = None) -> list[Json]:
        """Oldest first."""
        objects = self.server.store.objects[self._kind(kind)].values()
        return [obj for obj in objects if namespace in (None, obj["metadata"].get("namespace"))]


_PROMPT = Fate()


def _objects(manifest: Json | str) -> list[Json]:
    if isinstance(manifest, str):
        documents = parse_documents(manifest, "<text>")
        return [values.without_nulls(obj.value) for document in documents for obj in objects_in(document)]
    return [values.without_nulls(manifest)]


def _engine(config: Config, plugins: dict[str, Any] | None, strict: bool, clock: Clock) -> Core:
    from muster.app import build_engine

    engine = build_engine(config, clock, plugins=plugins or {})
    engine.faults.strict = strict
    return engine
