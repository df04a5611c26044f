"""Pauses between tries."""

import random
from collections.abc import Callable

from muster.model.backoff import backoff


class Backoff:
    """Pauses that double up to a cap. Jitter only lengthens them, so a server's Retry-After is kept."""

    def __init__(self, first: float, cap: float, jitter: Callable[[], float] = random.random) -> None:
        self._first = first
        self._cap = cap
        self._jitter = jitter
        self._failures = 0

    def pause(self, at_least: float = 0.0) -> float:
        self._failures += 1
        pause = max(backoff(self._failures, self._first, self._cap), at_least)
        return pause * (1 + 0.25 * self._jitter())

    def reset(self) -> None:
        self._failures = 0
