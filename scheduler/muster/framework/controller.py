"""The base of controllers."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

from muster.framework.cluster import Cluster

K = TypeVar("K", bound=Hashable)


class Controller(ABC, Generic[K]):
    """A work queue that stays empty on a standby. A new leader reconciles all of `keys()`."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.__queue = cluster.reconciler(self.__run)
        cluster.reconciler(self.__mark_all).mark(None)

    @abstractmethod
    def keys(self) -> Iterable[K]: ...

    @abstractmethod
    async def reconcile(self, key: K) -> float | None:
        """Runs once at a time for a key. Return the seconds until the next run, or raise `Retry`."""

    def mark(self, key: K, after: float = 0) -> None:
        """Reconcile this key, now or in `after` seconds. Of several times, the earliest counts."""
        if self.cluster.leading:
            self.__queue.mark(key, after)

    async def __run(self, key: K) -> None:
        if (after := await self.reconcile(key)) is not None:
            self.mark(key, after)

    async def __mark_all(self, _: None) -> None:
        for key in self.keys():
            self.mark(key)
