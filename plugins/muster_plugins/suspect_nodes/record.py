"""Which nodes have failed whose members, and which of those failures are believed to be the node's."""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from muster.framework import Fields

LEASE_SUFFIX, ANNOTATION = "suspect-nodes", "muster.dev/suspect-nodes"
REFUSED, NOT_STARTED, LOST = "Refused", "NotStarted", "NodeLost"
# All must fit in one annotation. The oldest are dropped.
MAX_FAULTS = 500


class Fault(Fields, frozen=True, omit_defaults=True):
    node: str
    # The UID of the member's job, or the key of its gang.
    work: str
    pod: str
    reason: str
    time: float
    until: float
    # On how many nodes the job had members.
    spread: int = 1
    # The job has failed on so many nodes that it is taken to be the cause. Only it avoids this one.
    excused: bool = False
    # It had failed this job before.
    repeated: bool = False


class Record:
    def __init__(self) -> None:
        # By node and work, oldest first.
        self.faults: dict[tuple[str, str], Fault] = {}
        # The latest fault of each suspect node, oldest first.
        self.suspects: dict[str, Fault] = {}
        # The jobs that have faults which are excused.
        self.failing: set[str] = set()

    def add(self, faults: Iterable[Fault]) -> None:
        every = sorted([*self.faults.values(), *faults], key=lambda fault: fault.time)
        latest = list({(fault.node, fault.work): fault for fault in every}.values())
        # A job can keep its own pods from starting, but a lost node is never its doing.
        doubtful = [fault for fault in latest if fault.reason != LOST]
        limits: dict[str, int] = {}
        for fault in doubtful:
            limits[fault.work] = max(limits.get(fault.work, 1), fault.spread // 2)
        counts = Counter(fault.work for fault in doubtful)
        failing = self.failing | {work for work, count in counts.items() if count > limits[work]}
        self._keep(
            _excused(fault) if fault.work in failing and fault.reason != LOST else fault for fault in latest
        )

    def note(self, faults: Iterable[Fault]) -> None:
        """Adds those that have just happened."""
        self.add([replace(each, repeated=(each.node, each.work) in self.faults) for each in faults])

    def refusing(self, work: str) -> list[str]:
        """The nodes that have failed this job more than once, and last by a refusal."""
        faults = self.faults.values()
        return [
            each.node for each in faults if each.repeated and each.work == work and each.reason == REFUSED
        ]

    def expire(self, now: float) -> None:
        self._keep(fault for fault in self.faults.values() if now < fault.until)

    def clear(self, node: str) -> None:
        self._keep(fault for fault in self.faults.values() if fault.node != node)

    def avoided_by(self, work: str) -> list[str]:
        """The nodes that this job tries last, by the time of their latest fault."""
        if work not in self.failing:
            return list(self.suspects)
        return list(_by_node(f for f in self.faults.values() if f.work == work or not f.excused))

    def _keep(self, faults: Iterable[Fault]) -> None:
        # One large job that fails everywhere must not push out what is known of bad nodes.
        kept = sorted(faults, key=lambda fault: (not fault.excused, fault.time))[-MAX_FAULTS:]
        self.faults = {(fault.node, fault.work): fault for fault in sorted(kept, key=lambda each: each.time)}
        self.suspects = _by_node(fault for fault in self.faults.values() if not fault.excused)
        self.failing = {fault.work for fault in kept if fault.excused}


def _excused(fault: Fault) -> Fault:
    return replace(fault, excused=True)


def _by_node(faults: Iterable[Fault]) -> dict[str, Fault]:
    latest: dict[str, Fault] = {}
    for fault in faults:
        latest.pop(fault.node, None)
        latest[fault.node] = fault
    return latest
