"""Waiting on a condition."""

import asyncio
import inspect
import time
from collections.abc import Callable
from typing import Any

from muster.sandbox import SandboxError

PATIENCE_SECONDS = 45.0


class NeverHappened(SandboxError, AssertionError):
    pass


async def eventually(condition: Callable[[], Any], what: str = "", timeout: float = PATIENCE_SECONDS) -> Any:
    """The first truthy value of a plain or async function. A failed `assert` in it means "not yet"."""
    deadline = time.monotonic() + timeout
    pause = 0.02
    while True:
        try:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            last = repr(value)
        except AssertionError as error:
            last = str(error)
        if time.monotonic() > deadline:
            what = what or getattr(condition, "__name__", "a condition")
            raise NeverHappened(f"waited {timeout:g} s for {what}; last seen: {last}")
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, 0.25)
