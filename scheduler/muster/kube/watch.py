"""Keeps the core's view of each kind in step with the server, and tells it truthfully when it is not."""

import asyncio
import contextlib
import logging
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable

import msgspec

from muster.core.runtime.port import Core
from muster.kube.backoff import Backoff
from muster.kube.client import Client
from muster.kube.discovery import Discovery
from muster.kube.listing import ReadFailed, list_into, read_page
from muster.kube.stream import Stream
from muster.model.objects import AnyKind

log = logging.getLogger(__name__)

ABSENCE_SECONDS = 10.0
"""How long a 404 must last to be believed when the kind had objects, or the server says otherwise."""
FORBIDDEN_SECONDS = 10.0
"""How often an optional kind is asked for again, in case the right has been granted."""

_QUIET_SECONDS = 0.25
_CHEAP_LIST = 5000
_HEALTHY_SECONDS = 3.0


class Watcher:
    """One kind. It is `current` after a list, and after a break only once its resumed watch is proven."""

    def __init__(self, kind: AnyKind, watches: "Watches") -> None:
        self.kind = kind
        self.current = False
        self.unserved = False
        self.problem = ""
        self.counts: Counter[str] = Counter()
        self.objects = 0
        self._all = watches
        self._core = watches.core
        self._stream = Stream(watches.client, kind, self._apply, self._advanced, self.doubt)
        self._backoff = Backoff(0.1, 2)
        self._version = ""  # Empty: list next.
        self._target: int | None = None  # A version that the server had after the view fell behind.
        self._must_prove = self._was_served = self._forbidden = False
        self._current_since = 0.0
        self._missing_since: float | None = None
        self._refused_since: float | None = None
        self._scope: asyncio.Timeout | None = None

    async def run(self) -> None:
        if self.kind.group:
            await self._interruptible(self._skip_if_absent)
        while True:
            await self._interruptible(self._turn)

    def doubt(self) -> None:
        """This watch is slow to answer, or another broke. It may be dead without having noticed."""
        if self.current and not self.unserved:
            self._fall_behind()
            self._interrupt()

    def catch_up(self) -> None:
        """Stop being current until the view provably holds every write stored before now."""
        if not self.unserved or self._all.discovery.serves(self.kind):
            self.unserved = False
            self._fall_behind()
            self._must_prove = True
            self._interrupt()

    def discovery_changed(self) -> None:
        served = self._all.discovery.serves(self.kind)
        if self.unserved and served is not False:
            self._interrupt()
        elif served is False:
            self.doubt()

    async def _interruptible(self, work: Callable[[], Awaitable[None]]) -> None:
        with contextlib.suppress(TimeoutError):
            try:
                async with asyncio.timeout(None) as self._scope:
                    await work()
            finally:
                self._scope = None

    def _interrupt(self) -> None:
        scope, self._scope = self._scope, None
        if scope:
            scope.reschedule(0)

    async def _skip_if_absent(self) -> None:
        if await self._all.discovery.check() and self._all.discovery.serves(self.kind) is False:
            self._set_unserved()

    async def _turn(self) -> None:
        try:
            if self.unserved and self._all.discovery.serves(self.kind) is False:
                await asyncio.Future()  # Until discovery changes.
            elif not self._version:
                await self._list()
            elif self._must_prove:
                await self._prove()
            elif not self.current:
                await self._resume()
            else:
                await self._stream.follow(self._version, self._all.timeout)
        except ReadFailed as failure:
            await self._recover(failure)

    async def _list(self) -> None:
        self._must_prove = False
        self.counts["lists"] += 1
        version, objects = await list_into(self._core, self._all.client, self.kind)
        if self._must_prove:  # The list began too early to count.
            return
        self._version, self.objects, self._was_served = version, objects, True
        self._core.end_list(self.kind)
        if self.unserved:
            log.info("the server now has a kind that it lacked", extra={"kind": str(self.kind)})
        self.unserved = False
        self._set_current()

    async def _resume(self) -> None:
        """A 200 proves nothing, since a 410 can follow it. A short watch that runs to its end does."""
        silent_for = await self._stream.follow(self._version, 1)
        if silent_for >= _QUIET_SECONDS:
            self._set_current()
        elif not self.current and self._target is None:
            # It may have ended inside its backlog, and a busy kind is never silent.
            await self._aim()

    async def _prove(self) -> None:
        """Lists again, unless the kind is large and its watch soon reaches the server's version."""
        if self.objects > _CHEAP_LIST:
            self._must_prove = False
            try:
                await self._aim()
                # The server sends a bookmark 2 s before the end of a watch.
                async with asyncio.timeout(1.5):
                    if not self.current:
                        await self._stream.follow(self._version, 3)
            except TimeoutError:
                pass
            finally:
                self._must_prove |= not self.current
        if not self.current:
            self._version = ""

    async def _aim(self) -> None:
        page = await read_page(self._all.client, self.kind, {"limit": "1"})
        if page.metadata.resource_version.isdecimal():
            self._target = int(page.metadata.resource_version)
            self._advanced(self._version)
        else:
            self._version = ""

    async def _recover(self, failure: ReadFailed) -> None:
        status = failure.status
        if not status:
            self._all.unreachable_at = time.monotonic()
        if self.kind.optional and await self._is_forbidden(status):
            await self._do_without(failure)
            return
        was_current = self.current and not self.unserved
        if not (self.unserved and status == 404):
            self._fall_behind()
        if was_current:
            self.counts["breaks"] += 1
            if time.monotonic() - self._current_since > _HEALTHY_SECONDS:
                self._backoff.reset()
            self._all.doubt()
        if status in (404, 410) or (status == 504 and "resource version" in str(failure).lower()):
            self._version = ""
        if status in (403, 404) and self.kind.group and await self._is_absent(status):
            self._set_unserved()
            if self._all.discovery.serves(self.kind) is not False:
                await asyncio.sleep(self._backoff.pause())
            return
        if status not in (403, 404):
            self._missing_since = None
        self.unserved = False
        if str(failure) != self.problem:
            level = (
                logging.ERROR if status in (401, 403) else logging.INFO if status == 410 else logging.WARNING
            )
            log.log(level, "the view is out of date", extra={"kind": str(self.kind), "cause": str(failure)})
        self.problem = str(failure)
        await asyncio.sleep(self._backoff.pause(failure.retry_after))

    async def _is_forbidden(self, status: int) -> bool:
        """A server that has just started refuses everything, until it has loaded its roles."""
        if status != 403:
            self._refused_since = None
            return False
        self._refused_since = self._refused_since or time.monotonic()
        started = await self._all.discovery.check()
        lasting = time.monotonic() - self._refused_since >= ABSENCE_SECONDS
        return self.unserved or lasting or (started and not self._was_served)

    async def _do_without(self, failure: ReadFailed) -> None:
        if self._all.discovery.serves(self.kind) is not False and not self._forbidden:
            self._forbidden = True
            extra = {"kind": str(self.kind), "cause": str(failure)}
            log.error("going on without a kind that muster may not list and watch", extra=extra)
        self._set_unserved()
        await asyncio.sleep(FORBIDDEN_SECONDS if self._forbidden else self._backoff.pause())

    async def _is_absent(self, status: int) -> bool:
        """A server that has just started answers 404 for custom kinds; their objects must survive that."""
        if self.unserved and status == 404:
            return True
        started = await self._all.discovery.check()
        served = self._all.discovery.serves(self.kind)
        if status == 403 and served is not False:
            self._missing_since = None
            return False
        if self._missing_since is None:
            self._missing_since = time.monotonic()
        # Deleting a CRD deletes its objects first, so one that goes with objects left is suspect.
        # So is one that goes just after a restart: a ready server may still be loading its CRDs.
        restarted = self._was_served and time.monotonic() - self._all.unreachable_at < ABSENCE_SECONDS
        if started and not served and self.objects <= 0 and not restarted:
            return True
        return time.monotonic() - self._missing_since >= ABSENCE_SECONDS * (1 if started else 3)

    def _apply(self, change: str, raw: msgspec.Raw) -> None:
        self.counts["events"] += 1
        if change == "DELETED":
            self.objects -= 1
            self._core.drop(self.kind, raw)
        else:
            self.objects += change == "ADDED"
            self._core.put(self.kind, raw)

    def _advanced(self, version: str) -> None:
        self._version = version
        if self._target is not None and version.isdecimal() and int(version) >= self._target:
            self._set_current()
        self._all.changed()

    def _fall_behind(self) -> None:
        self._target = None
        if self.current:
            self.current = False
            self._core.set_current(self.kind, False)

    def _set_current(self) -> None:
        if self._must_prove or self.current:
            self._all.changed()
            return
        if self.problem:
            log.info("the view is current again", extra={"kind": str(self.kind)})
        self.current, self.problem, self._target, self._missing_since = True, "", None, None
        self._current_since, self._refused_since = time.monotonic(), None
        self._core.set_current(self.kind, True)
        self._all.changed()

    def _set_unserved(self) -> None:
        if not self.unserved:
            level = logging.INFO if self._was_served else logging.DEBUG
            log.log(level, "the server does not have this kind", extra={"kind": str(self.kind)})
        self.current = self.unserved = True
        self._version, self.problem, self.objects = "", "", 0
        self._must_prove, self._missing_since, self._was_served = False, None, False
        self._core.set_unserved(self.kind)
        self._all.changed()


class Watches:
    """A watcher for every kind of the core. `changed` is called after the core has been given anything."""

    def __init__(self, core: Core, client: Client, timeout: int, changed: Callable[[], None]) -> None:
        self.core = core
        self.client = client
        self.timeout = timeout
        self.changed = changed
        self.discovery = Discovery(client)
        self.unreachable_at = -math.inf
        self.watchers = [Watcher(kind, self) for kind in core.kinds]

    @property
    def current(self) -> bool:
        return all(watcher.current for watcher in self.watchers)

    def problems(self) -> list[str]:
        return [w.problem or f"reading {w.kind}" for w in self.watchers if not w.current]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for watcher in self.watchers:
                tasks.create_task(watcher.run())
            await self.discovery.follow(self._discovery_changed)

    def doubt(self) -> None:
        for watcher in self.watchers:
            watcher.doubt()

    async def catch_up(self) -> None:
        """Returns once every kind provably shows all that was stored before the call."""
        await self.discovery.check()
        for watcher in self.watchers:
            watcher.catch_up()
        await self.wait_until_current()

    async def wait_until_current(self) -> None:
        while not self.current:  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    def _discovery_changed(self) -> None:
        for watcher in self.watchers:
            watcher.discovery_changed()
