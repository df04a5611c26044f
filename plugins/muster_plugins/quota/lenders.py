"""A lender that does not evict still gets its guarantee back: once it has waited long, nobody borrows anew.

What then lies idle is less than the lender's own nominal quota, so this needs no expiry.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from muster.framework import Attempt, Cluster, Option, Rejection, Unit
from muster_plugins.quota.admission import WAITING
from muster_plugins.quota.catalog import Catalog, Queue
from muster_plugins.quota.ledger import add_usage
from muster_plugins.quota.limits import Pair, Usage
from muster_plugins.quota.stamp import stamp_of
from muster_plugins.quota.subjects import Shortage

Requests = Callable[[Attempt, Queue], Iterable[tuple[object, Usage]]]


class _Debt(NamedTuple):
    queue: str
    pairs: frozenset[Pair]


class Lenders:
    def __init__(self, cluster: Cluster, catalog: Catalog, continues: Callable[[Unit], bool]) -> None:
        self._cluster = cluster
        self._catalog = catalog
        self._continues = continues
        # By unit key: what it lacks, and when it will have waited long.
        self._owed: dict[str, tuple[_Debt, float]] = {}
        # By the name of a tree's root and a pair, the units that have. Values are their queues.
        self.recalled: dict[tuple[str, Pair], dict[str, str]] = {}
        self._recalls_of: dict[str, list[tuple[str, Pair]]] = {}
        self._kept_back: dict[tuple[str, Pair], dict[str, None]] = {}
        self._due = cluster.reconciler(self._recall)

    def failed(self, attempt: Attempt, requests: Requests) -> None:
        unit, failure = attempt.unit, attempt.failure
        subjects = (why.subject for _, why in failure.unadmitted if why.preemption_helps)
        shortage = next((subject for subject in subjects if type(subject) is Shortage), None)
        queue = self._catalog.forest.queues.get(shortage.queue) if shortage else None
        if not (
            shortage and queue and failure.helpable is None and _is_owed(attempt, queue, shortage, requests)
        ):
            self.forget(unit.key)
            return
        debt = _Debt(queue.name, frozenset(pair for pair, _ in shortage.amounts))
        if unit.key not in self._owed or self._owed[unit.key][0] != debt:
            self.forget(unit.key)
            due = unit.standing.since + self._cluster.config.gangs.reserve_after_seconds
            self._owed[unit.key] = debt, due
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
        debt, due = self._owed[key]
        if (wait := due - self._cluster.now()) > 0:
            self._due.mark(key, wait)
        elif queue := self._catalog.forest.queues.get(debt.queue):
            self._recalls_of[key] = [(queue.root.name, pair) for pair in sorted(debt.pairs)]
            for recall in self._recalls_of[key]:
                self.recalled.setdefault(recall, {})[key] = queue.name


def _is_owed(attempt: Attempt, queue: Queue, shortage: Shortage, requests: Requests) -> bool:
    """Whether all that the unit needs of what it lacks lies within its queue's nominal quota."""
    lacking = dict(shortage.amounts)
    if not queue.within_quota(lacking):
        return False
    # A gang's shortage counts only the members up to the first that found no quota.
    if len(attempt.unit.pods) == 1:
        return True
    wholes = ({p: request[p] for p in lacking if p in request} for _, request in requests(attempt, queue))
    return any(whole and queue.within_quota(whole) for whole in wholes)
