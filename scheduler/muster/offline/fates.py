"""What can happen to a call on its way to the server and back."""

from dataclasses import dataclass

import msgspec

from muster.model.calls import Reply
from muster.offline.store import ApiError

_NO_ANSWER = Reply(0, b"no answer from the API server")


@dataclass(frozen=True, slots=True)
class Fate:
    """Times are in seconds from when the call is sent."""

    lands_after: float | None = 0  # None: the server never sees it
    answers_after: float = 0
    answer: Reply | None = None  # in place of the server's own

    @staticmethod
    def refuse(status: int = 500, message: str = "refused", *, after: float = 0) -> "Fate":
        """Nothing is stored, and the reply has this status."""
        return Fate(None, after, Reply(status, msgspec.json.encode(ApiError(status, message).status)))

    @staticmethod
    def drop(*, after: float = 0) -> "Fate":
        """Nothing is stored, and no reply comes."""
        return Fate(None, after, _NO_ANSWER)

    @staticmethod
    def lose_reply(*, after: float = 0) -> "Fate":
        """It is stored at once, and no reply comes."""
        return Fate(0, after, _NO_ANSWER)

    @staticmethod
    def slow_reply(seconds: float) -> "Fate":
        """It is stored at once, so the watch shows it before the reply does."""
        return Fate(0, seconds)

    @staticmethod
    def delay(seconds: float, *, timeout: float | None = None) -> "Fate":
        """It reaches the server late. With a shorter timeout, that is after the caller has given up."""
        if timeout is not None and timeout < seconds:
            return Fate(seconds, timeout, _NO_ANSWER)
        return Fate(seconds, seconds)
