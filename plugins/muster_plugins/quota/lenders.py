"""A lender that does not evict still gets its guarantee back: once it has waited long, nobody borrows anew.

What then lies idle is less than the lender's own nominal quota, so this needs no expiry.
"""

from collections.abc import Callable, Iterable, Iterator

from muster.framework import Cluster, Failure, Option, Rejection, Unit
from muster_plugins.quota.admission import WAITING
from muster_plugins.quota.catalog import Catalog
from muster_plugins.quota.ledger import add_usage
from muster_plugins.quota.limits import Pair, Usage
from muster_plugins.quota.stamp import stamp_of
from muster_plugins.quota.subjects import Shortage


class Lenders:
    def __init__(self, cluster: Cluster, catalog: Catalog, continues: Callable[[Unit], bool]) -> None:
        self._cluster = cluster
        self._catalog = catalog
        self._continues = continues
        # By unit key: what it lacks, and when it will have waited long.
        self._owed: dict[str, tuple[Shortage, float]] = {}
        # By the name of a tree's root and a pair, the units that have. Values are their queues.
        self.recalled: dict[tuple[str, Pair], dict[str, str]] = {}
        self._recalls_of: dict[str, list[tuple[str, Pair]]] = {}
        self._kept_back: dict[tuple[str, Pair], dict[str, None]] = {}
        self._due = cluster.reconciler(self._recall)

    def failed(self, unit: Unit, failure: Failure) -> None:
        subjects = (why.subject for _, why in failure.unadmitted if why.preemption_helps)
        shortage = next((subject for subject in subjects if type(subject) is Shortage), None)
        queue = self._catalog.forest.queues.get(shortage.queue) if shortage else None
        if not (
            shortage and queue and failure.helpable is None and queue.within_quota(dict(shortage.amounts))
        ):
            self.forget(unit.key)
        elif unit.key not in self._owed or self._owed[unit.key][0] != shortage:
            self.forget(unit.key)
            due = unit.standing.since + self._cluster.config.gangs.reserve_after_seconds
            self._owed[unit.key] = shortage, due
            self._due.mark(unit.key, due - self._cluster.now())

    def forget(self, key: str) -> None:
        if self._owed.pop(key, None) is None:
            return
        for recall in self._recalls_of.pop(key, ()):
            del self.recalled[recall][key]
            if not self.recalled[recall]:
                del self.recalled[recall]
                for waiter in self._kept_back.pop(recall, ()):
                    self._cluster.wake(waiter)

    def gone(self, key: str) -> None:
        self.forget(key)
        for kept_back in self._kept_back.values():
            kept_back.pop(key, None)

    def forget_all(self) -> None:
        """The tree has changed, which also has every unit that lacks quota tried again."""
        for key in list(self._owed):
            self.forget(key)

    def screen(self, unit: Unit, answers: Iterable[Option | Rejection]) -> Iterator[Option | Rejection]:
        for answer in answers:
            yield answer if isinstance(answer, Rejection) else self._objection(unit, answer) or answer

    def _objection(self, unit: Unit, option: Option) -> Rejection | None:
        queue = self._catalog.forest.queues.get(unit.standing.lane)
        if queue is None or unit.key in self._cluster.holds:
            return None
        request: Usage = {}
        for member in option.members:
            if stamp := stamp_of(member.pod.shape):
                add_usage(request, stamp.usage(member.pod.shape), 1)
        for pair, amount in request.items():
            recall = queue.root.name, pair
            if recall not in self.recalled or queue.within_quota({pair: amount}):
                continue
            if all(lender == queue.name for lender in self.recalled[recall].values()):
                continue
            if self._continues(unit):
                return None
            self._kept_back.setdefault(recall, {})[unit.key] = None
            message = (
                f"it would borrow {pair[1]} in flavor {pair[0]} that its lender has long been waiting for"
            )
            # Its own queue may come to have room within its nominal quota.
            return Rejection(message, reason=WAITING, subject=Shortage(queue.name, ((pair, 1),), unit.key))
        return None

    async def _recall(self, key: str) -> None:
        if key not in self._owed or key in self._recalls_of:
            return
        shortage, due = self._owed[key]
        if (wait := due - self._cluster.now()) > 0:
            self._due.mark(key, wait)
        elif queue := self._catalog.forest.queues.get(shortage.queue):
            self._recalls_of[key] = [(queue.root.name, pair) for pair, _ in shortage.amounts]
            for recall in self._recalls_of[key]:
                self.recalled.setdefault(recall, {})[key] = queue.name
