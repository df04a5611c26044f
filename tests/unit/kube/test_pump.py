import asyncio
from contextlib import asynccontextmanager

import pytest

from muster.kube.pump import Pump, steady_clock
from muster.model.calls import Rank, Reply
from tests.support import eventually
from tests.support.recording import RecordingCore, create_map


@asynccontextmanager
async def pumping(core, send=None, senders=4):
    pump = Pump(core, send, steady_clock(), senders)
    task = asyncio.create_task(pump.run())
    yield pump
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def test_hung_events_leave_senders_for_binds_and_the_limit_holds():
    core, answer, sent = RecordingCore(), asyncio.Event(), []

    async def send(call):
        sent.append(call.rank)
        await answer.wait()
        return Reply(201)

    core.calls.extend(create_map("e", Rank.EVENT) for _ in range(10))
    async with pumping(core, send) as pump:
        await eventually(lambda: sent)
        core.calls.extend(create_map("b", Rank.BIND) for _ in range(10))
        pump.wake()
        await eventually(lambda: Rank.BIND in sent)
        assert sent == [Rank.EVENT, Rank.EVENT, Rank.BIND, Rank.BIND]
        answer.set()
        await eventually(lambda: pump.quiet)
    assert len(core.replies) == 20


async def test_a_core_that_is_never_idle_still_has_its_calls_sent():
    async def send(_):
        await asyncio.sleep(0)
        return Reply(201)

    core = RecordingCore()
    core.step = lambda: True
    core.calls.extend(create_map("b") for _ in range(10))
    async with pumping(core, send):
        await eventually(lambda: len(core.replies) == 10)


async def test_an_earlier_deadline_replaces_a_later_one_and_idling_costs_no_steps():
    core, clock, steps = RecordingCore(), steady_clock(), []
    deadlines = [clock() + 3600]
    core.next_deadline = lambda: deadlines[-1]

    def step():
        steps.append(clock())
        if clock() >= deadlines[-1]:
            deadlines.pop()
        return False

    core.step = step
    async with pumping(core) as pump:
        await eventually(lambda: steps)
        deadlines.append(clock() + 0.1)
        pump.wake()
        await eventually(lambda: len(deadlines) == 1)
    assert len(steps) <= 4
