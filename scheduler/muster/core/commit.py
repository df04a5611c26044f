"""Binding several pods as one, on an API that has no multi-pod bind and no unbind.

No pod is bound before room for all is taken and the intent is journalled. By its deadline a commit is
whole or being undone. It is undone only when it is certain that it never was whole, and room is given
back only when no bind for it can still land.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from muster.core.faults import PluginFault
from muster.core.room import Room
from muster.core.store import Store
from muster.core.tasks import Tasks
from muster.core.timers import Clock
from muster.framework.binding import BindResult, Ending, Fate, Intent, Journal
from muster.framework.placement import NO_CHOICES, Placement
from muster.model.kinds import POD
from muster.model.pod import Pod

if TYPE_CHECKING:
    from muster.core.binder import PodBinder

# The reason of the DisruptionTarget condition. It also tells a new leader that a rollback has begun.
ROLLED_BACK = "GangRolledBack"
# A deadline allows for an API server that is this slow.
_SLOWEST_BINDS_PER_SECOND = 50
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 2
_LATE = "the bind was not answered by the commit's deadline"


class Commit:
    def __init__(
        self,
        binder: "PodBinder",
        store: Store,
        room: Room,
        tasks: Tasks,
        now: Clock,
        journal: Journal,
        need: int,
        timeout: float,
    ) -> None:
        self._binder = binder
        self._pods = store.pods
        self._room = room
        self._tasks = tasks
        self._now = now
        self._journal = journal
        self._need = need
        self._timeout = timeout
        self._deadline = 0.0
        self._journalled: set[str] = set()
        # The room that is taken for pods which are not bound yet.
        self._seats: dict[str, Placement] = {}
        self._prepared: set[Placement] = set()
        self._bound: dict[str, Pod] = {}
        # How many pods are gone that may have been bound.
        self._vanished = 0
        self._problem = self._culprit = ""

    async def run(self, placements: Sequence[Placement]) -> str | None:
        self._seats = {placement.pod.uid: placement for placement in placements}
        await self._from_the_start()
        return await self._end()

    async def fence(self, intent: Intent) -> None:
        """Void the binds of a commit that another process left open, and find out where it stands."""
        self._deadline, self._journalled = intent.deadline, set(intent.uids)
        self._problem = "the scheduler stopped during the commit"
        await self._catch_up()
        known = [self._pods[uid] for uid in intent.uids if uid in self._pods]
        self._vanished = len(intent.uids) - len(known)
        for pod in await self._tasks.gather(self._binder.fence(pod, self._problem) for pod in known):
            if pod is None:
                self._vanished += 1
            elif pod.node:
                self._found_bound(pod, pod.node)

    async def resume(self) -> None:
        """Finish a fenced commit. It has its room again before it first awaits anything."""
        if any(pod.disruption == ROLLED_BACK for pod in self._bound.values()):
            self._need = len(self._journalled) + 1
        elif not self._whole:
            self._discount_dead()
            self._fill_seats()
            if self._bound:
                # The last leader's rollback may be on its way to the journal. Storing another entry first
                # voids that write, so no member counts as journalled, and the deadline must differ.
                self._journalled, self._deadline = set(), max(self._deadline, self._now()) + 1
                await self._reseat()
                # However late it is, there is one try.
                await self._roll_forward(max(self._deadline, self._now() + self._span()))
            else:
                # The deadline counts from the first bind, and there has been none.
                await self._from_the_start()
        await self._end()

    @property
    def has_bound(self) -> bool:
        return bool(self._bound)

    async def _from_the_start(self) -> None:
        revision = self._room.nodes.revision
        if await self._rehearse() and await self._open():
            if self._room.nodes.revision != revision:
                await self._reseat()
            if self._seated:
                await self._roll_forward(self._deadline)

    @property
    def _whole(self) -> bool:
        return len(self._bound) + self._vanished >= self._need

    @property
    def _seated(self) -> bool:
        return len(self._bound) + len(self._seats) >= self._need

    def _span(self) -> float:
        return max(self._timeout, (len(self._seats) + self._binder.backlog) / _SLOWEST_BINDS_PER_SECOND)

    async def _catch_up(self) -> None:
        """A journalled pod that is not in the store is gone, or the watch has yet to show it."""
        while missing := self._journalled - self._pods.keys():
            stored = await self._binder.stored(self._journal.namespace)
            if stored is not None and not any(pod.uid in missing for pod in stored):
                return
            await self._tasks.sleep(1)

    async def _rehearse(self) -> bool:
        seats = list(self._seats.values())
        await self._drop_failed(seats, await self._tasks.gather(map(self._binder.rehearse, seats)))
        return self._seated

    async def _open(self) -> bool:
        span = self._span()
        self._deadline = self._now() + span
        if not (await self._write() and await self._prepare()):
            return False
        # The deadline counts from the first bind, not from a slow volume's first request.
        if self._deadline - self._now() < 0.75 * span:
            self._deadline = self._now() + span
            return await self._write()
        return True

    async def _write(self) -> bool:
        uids = (*self._bound, *self._seats)
        problem = await self._journal.write(Intent(uids, self._need, self._deadline))
        if problem:
            self._problem = problem
        else:
            self._journalled = set(uids)
        return not problem

    async def _prepare(self) -> bool:
        seats = [s for s in self._seats.values() if s not in self._prepared and self._binder.prepares(s)]
        self._prepared.update(seats)
        await self._drop_failed(seats, await self._tasks.gather(map(self._binder.prepare, seats)))
        return self._seated

    async def _roll_forward(self, limit: float) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while True:
            if self._seated:
                await self._bind_all(limit)
            # While nothing is bound, giving up costs nothing.
            if self._whole or not self._discount_dead():
                return
            limit = self._deadline
            await self._tasks.sleep(min(pause, limit - self._now()))
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            if self._now() >= limit or not self._discount_dead():
                return
            await self._reseat()

    def _discount_dead(self) -> bool:
        """The gang has never been whole, so only the living can make it so. True if any is bound."""
        self._vanished = 0
        for uid in list(self._bound):
            pod = self._pods.get(uid)
            if pod is None or pod.phase == "Failed" or (pod.deleting and not pod.finished):
                self._problem = f"{self._bound.pop(uid).name} ended before all members were bound"
        return bool(self._bound)

    async def _bind_all(self, limit: float) -> None:
        name = self._journal.bind_first
        first = [seat for seat in self._seats.values() if seat.pod.name == name]
        if first:
            await self._bind(first, limit)
            if first[0].pod.uid not in self._bound:
                await self._drop(first)
        if self._seated and self._now() < limit:
            await self._bind(list(self._seats.values()), limit)

    async def _bind(self, seats: Sequence[Placement], limit: float) -> None:
        results: dict[Placement, BindResult] = {}
        # No pod has this key, so only the last bind ends the wait.
        signal = f"commit {id(results)}"

        async def bind(seat: Placement) -> None:
            results[seat] = await self._binder.bind(seat, limit)
            if len(results) == len(seats):
                self._tasks.changed(POD, signal)

        for seat in seats:
            self._tasks.spawn(bind(seat))
        await self._tasks.until(lambda: len(results) == len(seats), POD, signal, timeout=limit - self._now())
        late = [seat for seat in seats if seat not in results]
        fenced = await self._tasks.gather(self._binder.fence(seat.pod, _LATE) for seat in late)
        for seat, pod in zip(late, fenced, strict=True):
            if pod is None:
                results[seat] = BindResult(Fate.VANISHED, _LATE)
            elif pod.node or seat not in results:
                results[seat] = BindResult(Fate.REFUSED, _LATE, pod.node)
        for seat in seats:
            fate, message, elsewhere = results[seat]
            if fate is Fate.BOUND or elsewhere:
                self._found_bound(seat.pod, elsewhere or seat.node)
            else:
                self._vanished += fate is Fate.VANISHED
                self._blame(seat, message)

    def _found_bound(self, pod: Pod, node: str) -> None:
        """Count it, and keep its room taken until the watch shows it there."""
        room, uid = self._room, pod.uid
        self._bound[uid] = pod
        seat = self._seats.pop(uid, None)
        if seat is not None and seat.node != node:
            room.give_back([uid])
        cached = self._pods.get(uid)
        if uid not in room.by_uid and cached is not None and not cached.node and not cached.finished:
            room.assume([Placement(pod, node, -1, NO_CHOICES)])
        if uid in room.assumed:
            room.assumed[uid] = True

    async def _reseat(self) -> None:
        """Place again the members whose place has gone, and take in others for those that are gone."""
        await self._drop([seat for seat in self._seats.values() if not self._still_good(seat)])
        self._fill_seats()
        if self._seats.keys() - self._journalled and not await self._write():
            await self._drop([seat for uid, seat in self._seats.items() if uid not in self._journalled])
        await self._prepare()

    def _still_good(self, seat: Placement) -> bool:
        pod = self._pods.get(seat.pod.uid)
        if pod is not None and pod.node:
            return True
        if pod is None or pod.deleting or not self._room.has(seat):
            self._blame(seat, "the pod was deleted")
            return False
        with suppress(PluginFault), self._room.what_if() as what_if:
            what_if.remove(seat)
            if self._journal.suits(seat):
                return True
        self._blame(seat, f"node {seat.node} can no longer take it")
        return False

    def _fill_seats(self) -> None:
        if not self._seated:
            pods = [pod for pod in self._journal.unplaced() if pod.uid not in self._bound]
            found = self._journal.place(pods, self._need - len(self._bound) - len(self._seats))
            self._room.assume(found)
            self._seats.update((placement.pod.uid, placement) for placement in found)

    def _blame(self, seat: Placement, problem: str) -> None:
        self._problem, self._culprit = f"{seat.pod.name}: {problem}", seat.pod.name

    async def _drop_failed(self, seats: Sequence[Placement], problems: Sequence[str | None]) -> None:
        failed = [(seat, problem) for seat, problem in zip(seats, problems, strict=True) if problem]
        if failed:
            self._blame(*failed[0])
            await self._drop([seat for seat, _ in failed])

    async def _drop(self, seats: Sequence[Placement]) -> None:
        await self._tasks.gather(self._binder.unprepare(seat) for seat in seats if seat in self._prepared)
        for seat in seats:
            del self._seats[seat.pod.uid]
        self._room.give_back(seat.pod.uid for seat in seats)

    async def _end(self) -> str | None:
        ending = Ending(None if self._whole else self._problem, list(self._bound.values()), self._culprit)
        if ending.problem and ending.bound:
            await self._journal.undoing(ending)
            await self._binder.revoke(ending.bound, ROLLED_BACK, ending.problem)
        await self._drop(list(self._seats.values()))
        await self._journal.close(ending)
        return ending.problem
