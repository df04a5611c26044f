"""Pauses between tries."""

import random
from collections.abc import Callable


class Backoff:
    """Pauses that double up to a cap. Jitter only lengthens them, so a server's Retry-After is kept."""

    def __init__(self, first: float, cap: float, jitter: Callable[[], float] = random.random) -> None:
        self._first = first
        self._cap = cap
        self._jitter = jitter
        self._next = first

    def pause(self, at_least: float = 0.0) -> float:
        pause = max(self._next, at_least)
        self._next = min(self._next * 2, self._cap)
        return pause * (1 + 0.25 * self._jitter())

    def reset(self) -> None:
        self._next = self._first
