"""What a contender's processes have used."""

import asyncio
import re
from pathlib import Path

import psutil

from muster.sandbox.processes import Child
from muster.sandbox.waiting import eventually

_RESTING_SHARE = 0.05


def cpu_seconds(*children: Child) -> float:
    for child in children:
        child.check_running()
    return sum(sum(psutil.Process(child.process.pid).cpu_times()[:4]) for child in children)


def cost(*children: Child) -> dict[str, float]:
    return {"cpu_seconds": cpu_seconds(*children), "peak_mib": sum(map(_peak_mib, children))}


async def at_rest(*children: Child, seconds: float) -> None:
    """Waits until they have used next to no CPU for this long."""

    async def resting() -> bool:
        before = cpu_seconds(*children)
        await asyncio.sleep(seconds)
        return cpu_seconds(*children) - before <= seconds * _RESTING_SHARE

    await eventually(resting, "the scheduler to come to rest", timeout=900)


def _peak_mib(child: Child) -> float:
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{child.process.pid}/status").read_text())
    assert peak, "peak memory can be read on Linux only"
    return int(peak[1]) / 1024
