"""Calls that wait to be sent: binds first, then statuses, then events."""

import secrets
from collections import deque
from collections.abc import Callable
from itertools import count

import msgspec

from muster.core.runtime.faults import log
from muster.core.runtime.metrics import Metrics
from muster.core.runtime.pacing import Pacer
from muster.core.runtime.timers import Timers
from muster.model.backoff import backoff
from muster.model.calls import Call, Rank, Reply
from muster.model.kinds import EVENT
from muster.model.objects import AnyKind, Metadata, timestamp
from muster.model.pod import Pod

OnReply = Callable[[Reply], object]
Outgoing = tuple[Call, OnReply]

MAX_QUEUED_EVENTS = 100_000
_MAX_NOTE_BYTES = 1024
_EVENT_TRIES = 5
# A lower rank that has waited this long gets every other turn, so that endless binds cannot starve it.
_STATUS_PATIENCE_SECONDS = 2
_EVENT_PATIENCE_SECONDS = 60
# While so many other calls are in flight, a burst is not over, though nothing is left to send.
_BURST_CALLS = 16


class Note(msgspec.Struct, frozen=True, gc=False):
    """A Kubernetes event, kept small until its turn comes."""

    time: float
    kind: AnyKind
    namespace: str
    name: str
    uid: str
    reason: str
    action: str
    text: str
    warning: bool
    reporter: str


class Outbox:
    def __init__(self, timers: Timers, metrics: Metrics) -> None:
        self._timers = timers
        self._metrics = metrics
        self._calls: dict[Rank, deque[Outgoing]] = {rank: deque() for rank in Rank}
        self.binds = self._calls[Rank.BIND]
        self._statuses = self._calls[Rank.STATUS]
        self._notes: deque[Note] = deque()
        self._in_flight: dict[Call, OnReply] = {}
        # How many of those are not events.
        self._urgent = 0
        # Pod conditions are made at the last moment, so that only the newest is written.
        self.next_condition: Callable[[], Outgoing | None] = lambda: None
        self.pacer = Pacer(timers)
        self._statuses_clear_at = 0.0
        self._turn = 0
        self._instance = secrets.token_hex(4)
        self._serial = count()

    def put(self, call: Call, on_reply: OnReply) -> None:
        self._calls[call.rank].append((call, on_reply))

    def record(self, note: Note) -> None:
        if len(self._notes) >= MAX_QUEUED_EVENTS:
            self._metrics.events_dropped.inc()
        else:
            self._notes.append(note)

    def announce(
        self,
        reporter: str,
        kind: AnyKind,
        about: Metadata | Pod,
        reason: str,
        text: str,
        warning: bool = False,
    ) -> None:
        subject = kind, about.namespace, about.name, about.uid
        self.record(Note(self._timers.now(), *subject, reason, reason, text, warning, reporter))

    def backlog(self) -> dict[tuple[str, ...], float]:
        events = len(self._notes) + len(self._calls[Rank.EVENT])
        calls = {"bind": len(self.binds), "status": len(self._statuses), "event": events}
        return {(rank,): count for rank, count in (*calls.items(), ("rewording", len(self.pacer)))}

    def take(self, lowest: Rank, *, binds_coming: bool) -> Call | None:
        self._turn += 1
        outgoing = self._overdue(lowest) if self._turn % 2 else None
        if outgoing is None and self.binds:
            outgoing = self.binds.popleft()
        if outgoing is None and lowest >= Rank.STATUS:
            outgoing = self._status()
        # An event sent in a gap between binds would take the API server's time from the next ones.
        if outgoing is None and lowest >= Rank.EVENT and not binds_coming and self._urgent < _BURST_CALLS:
            outgoing = self._event()
        if outgoing is None:
            return None
        self._urgent += outgoing[0].rank < Rank.EVENT
        self._in_flight[outgoing[0]] = outgoing[1]
        return outgoing[0]

    def resolve(self, call: Call, reply: Reply) -> None:
        self._urgent -= call.rank < Rank.EVENT
        self._in_flight.pop(call)(reply)

    def _overdue(self, lowest: Rank) -> Outgoing | None:
        # Late statuses get one turn in eight: a flood of unschedulable pods must not halve the bind rate.
        if self._turn % 8 == 1 and lowest >= Rank.STATUS:
            late = self._timers.now() - self._statuses_clear_at > _STATUS_PATIENCE_SECONDS
            if late and (outgoing := self._status()):
                return outgoing
        notes = self._notes
        if notes and lowest >= Rank.EVENT:
            late = self._timers.now() - notes[0].time > _EVENT_PATIENCE_SECONDS
            if late or len(notes) > MAX_QUEUED_EVENTS // 2:
                return self._event()
        return None

    def _status(self) -> Outgoing | None:
        outgoing = self._statuses.popleft() if self._statuses else self.next_condition()
        if outgoing is None:
            self._statuses_clear_at = self._timers.now()
        return outgoing

    def _event(self) -> Outgoing | None:
        if self._calls[Rank.EVENT]:
            return self._calls[Rank.EVENT].popleft()
        if not self._notes:
            return None
        call = self._event_call(self._notes.popleft())
        return call, lambda reply: self._event_answered(call, reply, 1)

    def _event_answered(self, call: Call, reply: Reply, tries: int) -> None:
        # The name is fixed, so a repeat of an event that did land is a conflict, not a duplicate.
        if reply.ok or reply.status == 409:
            return
        if reply.transient and tries < _EVENT_TRIES:
            self._timers.at(
                self._timers.now() + backoff(tries, 2, _EVENT_PATIENCE_SECONDS),
                lambda: self.put(call, lambda again: self._event_answered(call, again, tries + 1)),
            )
        elif reply.status != 404 and "being terminated" not in reply.message:
            self._metrics.events_dropped.inc()
            log.debug("event not written", extra={"cause": reply.message})

    def _event_call(self, note: Note) -> Call:
        namespace = note.namespace or "default"
        text = note.text
        if len(text.encode()) > _MAX_NOTE_BYTES:
            text = text.encode()[: _MAX_NOTE_BYTES - 4].decode(errors="ignore") + " ..."
        body = {
            "apiVersion": EVENT.api_version,
            "kind": "Event",
            "metadata": {"name": f"{note.name[:220].rstrip('.-')}.{self._instance}{next(self._serial):08x}"},
            "eventTime": timestamp(note.time, micro=True),
            "reportingController": note.reporter,
            "reportingInstance": f"{note.reporter[:100]}-{self._instance}",
            "action": note.action,
            "reason": note.reason,
            "note": text,
            "type": "Warning" if note.warning else "Normal",
            "regarding": {
                "apiVersion": note.kind.api_version,
                "kind": note.kind.name,
                "namespace": note.namespace,
                "name": note.name,
                "uid": note.uid,
            },
        }
        return Call("POST", EVENT, namespace, body=body, rank=Rank.EVENT)
