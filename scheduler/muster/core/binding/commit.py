"""Binding several pods as one, on an API that has no multi-pod bind and no unbind.

No pod is bound before room for all is taken and the intent is journalled. By its deadline a commit is
whole or being undone. It is undone only when it is certain that it never was whole, and room is given
back only when no bind for it can still land.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import Protocol

from muster.core.runtime.faults import PluginFault
from muster.core.runtime.tasks import Tasks
from muster.core.runtime.timers import Clock
from muster.core.state.placements import Placements
from muster.core.state.store import Store
from muster.framework.binding import Binder, BindResult, Ending, Fate, Intent, Journal
from muster.framework.placement import NO_CHOICES, Placement
from muster.model.backoff import backoff
from muster.model.kinds import POD
from muster.model.pod import Pod

# The reason of the DisruptionTarget condition. It also tells a new leader that a rollback has begun.
ROLLED_BACK = "GangRolledBack"
# A deadline allows for an API server that is this slow.
_SLOWEST_BINDS_PER_SECOND = 50
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 2
_LATE = "the bind was not answered by the commit's deadline"


class Binds(Binder, Protocol):
    """What a commit needs of the binder."""

    @property
    def backlog(self) -> int: ...

    def prepares(self, placement: Placement) -> bool: ...

    async def rehearse(self, placement: Placement) -> str | None: ...

    async def bind(self, placement: Placement, deadline: float = ...) -> BindResult: ...

    async def fence(self, pod: Pod, why: str) -> Pod | None: ...


class Commit:
    def __init__(
        self,
        binder: Binds,
        store: Store,
        cache: Placements,
        tasks: Tasks,
        now: Clock,
        journal: Journal,
        need: int,
        timeout: float,
    ) -> None:
        self._binder = binder
        self._pods = store.pods
        self._cache = cache
        self._tasks = tasks
        self._now = now
        self._journal = journal
        self._need = need
        self._timeout = timeout
        self._deadline = 0.0
        self._journalled: set[str] = set()
        # The room that is taken for pods which are not bound yet.
        self._unbound: dict[str, Placement] = {}
        self._prepared: set[Placement] = set()
        self._bound: dict[str, Pod] = {}
        # How many pods are gone that may have been bound.
        self._vanished = 0
        self._problem = self._culprit = ""

    async def run(self, placements: Sequence[Placement]) -> str | None:
        self._unbound = {placement.pod.uid: placement for placement in placements}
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
            self._place_others()
            if self._bound:
                # The last leader's rollback may be on its way to the journal. Storing another entry first
                # voids that write, so no member counts as journalled, and the deadline must differ.
                self._journalled, self._deadline = set(), max(self._deadline, self._now()) + 1
                await self._place_again()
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
        revision = self._cache.nodes.revision
        if await self._rehearse() and await self._open():
            if self._cache.nodes.revision != revision:
                await self._place_again()
            if self._has_room:
                await self._roll_forward(self._deadline)

    @property
    def _whole(self) -> bool:
        return len(self._bound) + self._vanished >= self._need

    @property
    def _has_room(self) -> bool:
        return len(self._bound) + len(self._unbound) >= self._need

    def _span(self) -> float:
        return max(self._timeout, (len(self._unbound) + self._binder.backlog) / _SLOWEST_BINDS_PER_SECOND)

    async def _catch_up(self) -> None:
        """A journalled pod that is not in the store is gone, or the watch has yet to show it."""
        while missing := self._journalled - self._pods.keys():
            stored = await self._binder.stored(self._journal.namespace)
            if stored is not None and not any(pod.uid in missing for pod in stored):
                return
            await self._tasks.sleep(1)

    async def _rehearse(self) -> bool:
        placements = list(self._unbound.values())
        await self._drop_failed(placements, await self._tasks.gather(map(self._binder.rehearse, placements)))
        return self._has_room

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
        uids = (*self._bound, *self._unbound)
        problem = await self._journal.write(Intent(uids, self._need, self._deadline))
        if problem:
            self._problem = problem
        else:
            self._journalled = set(uids)
        return not problem

    async def _prepare(self) -> bool:
        placements = [
            s for s in self._unbound.values() if s not in self._prepared and self._binder.prepares(s)
        ]
        self._prepared.update(placements)
        await self._drop_failed(placements, await self._tasks.gather(map(self._binder.prepare, placements)))
        return self._has_room

    async def _roll_forward(self, limit: float) -> None:
        for failures in count(1):
            if self._has_room:
                await self._bind_all(limit)
            # While nothing is bound, giving up costs nothing.
            if self._whole or not self._discount_dead():
                return
            limit = self._deadline
            pause = backoff(failures, _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
            await self._tasks.sleep(min(pause, limit - self._now()))
            if self._now() >= limit or not self._discount_dead():
                return
            await self._place_again()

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
        first = [each for each in self._unbound.values() if each.pod.name == name]
        if first:
            await self._bind(first, limit)
            if first[0].pod.uid not in self._bound:
                await self._drop(first)
        if self._has_room and self._now() < limit:
            await self._bind(list(self._unbound.values()), limit)

    async def _bind(self, placements: Sequence[Placement], limit: float) -> None:
        results: dict[Placement, BindResult] = {}
        # No pod has this key, so only the last bind ends the wait.
        signal = f"commit {id(results)}"

        async def bind(each: Placement) -> None:
            results[each] = await self._binder.bind(each, limit)
            if len(results) == len(placements):
                self._tasks.changed(POD, signal)

        for each in placements:
            self._tasks.spawn(bind(each))
        await self._tasks.until(
            lambda: len(results) == len(placements), POD, signal, timeout=limit - self._now()
        )
        late = [each for each in placements if each not in results]
        fenced = await self._tasks.gather(self._binder.fence(each.pod, _LATE) for each in late)
        for each, pod in zip(late, fenced, strict=True):
            if pod is None:
                results[each] = BindResult(Fate.VANISHED, _LATE)
            elif pod.node or each not in results:
                results[each] = BindResult(Fate.REFUSED, _LATE, pod.node)
        for each in placements:
            fate, message, elsewhere = results[each]
            if fate is Fate.BOUND or elsewhere:
                self._found_bound(each.pod, elsewhere or each.node)
            else:
                self._vanished += fate is Fate.VANISHED
                self._blame(each, message)

    def _found_bound(self, pod: Pod, node: str) -> None:
        """Count it, and keep its room taken until the watch shows it there."""
        cache, uid = self._cache, pod.uid
        self._bound[uid] = pod
        each = self._unbound.pop(uid, None)
        if each is not None and each.node != node:
            cache.give_back([uid])
        cached = self._pods.get(uid)
        if uid not in cache.by_uid and cached is not None and not cached.node and not cached.finished:
            cache.assume([Placement(pod, node, -1, NO_CHOICES)])
        if uid in cache.assumed:
            cache.assumed[uid] = True

    async def _place_again(self) -> None:
        """Place again the members whose place has gone, and take in others for those that are gone."""
        await self._drop([each for each in self._unbound.values() if not self._still_good(each)])
        self._place_others()
        if self._unbound.keys() - self._journalled and not await self._write():
            await self._drop([each for uid, each in self._unbound.items() if uid not in self._journalled])
        await self._prepare()

    def _still_good(self, each: Placement) -> bool:
        pod = self._pods.get(each.pod.uid)
        if pod is not None and pod.node:
            return True
        if pod is None or pod.deleting or not self._cache.has(each):
            self._blame(each, "the pod was deleted")
            return False
        with suppress(PluginFault), self._cache.what_if() as what_if:
            what_if.remove(each)
            if self._journal.suits(each):
                return True
        self._blame(each, f"node {each.node} can no longer take it")
        return False

    def _place_others(self) -> None:
        if not self._has_room:
            pods = [pod for pod in self._journal.unplaced() if pod.uid not in self._bound]
            found = self._journal.place(pods, self._need - len(self._bound) - len(self._unbound))
            self._cache.assume(found)
            self._unbound.update((placement.pod.uid, placement) for placement in found)

    def _blame(self, each: Placement, problem: str) -> None:
        self._problem, self._culprit = f"{each.pod.name}: {problem}", each.pod.name

    async def _drop_failed(self, placements: Sequence[Placement], problems: Sequence[str | None]) -> None:
        failed = [(each, problem) for each, problem in zip(placements, problems, strict=True) if problem]
        if failed:
            self._blame(*failed[0])
            await self._drop([each for each, _ in failed])

    async def _drop(self, placements: Sequence[Placement]) -> None:
        await self._tasks.gather(
            self._binder.unprepare(each) for each in placements if each in self._prepared
        )
        for each in placements:
            del self._unbound[each.pod.uid]
        self._cache.give_back(each.pod.uid for each in placements)

    async def _end(self) -> str | None:
        ending = Ending(None if self._whole else self._problem, list(self._bound.values()), self._culprit)
        if ending.problem and ending.bound:
            await self._journal.undoing(ending)
            await self._binder.revoke(ending.bound, ROLLED_BACK, ending.problem, rerun=True)
        await self._drop(list(self._unbound.values()))
        await self._journal.close(ending)
        return ending.problem
