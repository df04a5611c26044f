"""What the searches for one unit have learnt, and which of their misses is told."""

from collections import Counter
from itertools import takewhile

import msgspec

from muster.core.planning.verdicts import Diagnosis
from muster.core.state.plugin_set import Ask
from muster.framework.nodes import Mask
from muster.framework.units import Option, Rejection
from muster.model.pod import Pod


class Findings(msgspec.Struct):
    """What the searches for one unit have learnt, in every branch."""

    # Whether to work out the message of a failure, which costs more than finding it.
    explain: bool = True
    blockers: set[Ask] = msgspec.field(default_factory=set)
    # The reasons that kept members to some of the nodes.
    confined: set[Rejection | None] = msgspec.field(default_factory=set)
    # The local filters of each kind of member that was tried.
    kinds: set[tuple[Ask, ...]] = msgspec.field(default_factory=set)
    # What `admit` hooks refused, by plugin name, in order.
    unadmitted: dict[tuple[str, Rejection], None] = msgspec.field(default_factory=dict)
    # Admitted options that found no nodes: one for each size and first and last kind of member.
    missed: dict[object, Option] = msgspec.field(default_factory=dict)
    out_of_budget: bool = False
    helpable: Mask | None = None
    # The closest miss.
    fitted: int = -1
    need: int = 1
    stuck: Pod | None = None
    diagnosis: Diagnosis | None = None
    # For a lone pod that was kept to some nodes: those that `diagnosis` tells of, and why not the others.
    diagnosed: tuple[Mask, Rejection] | None = None

    def is_beaten_by(self, fitted: int, *, helpable: bool = True) -> bool:
        """Of equal misses, the closer is one that the end of running work could cure."""
        if fitted != self.fitted or self.diagnosis is None:
            return fitted > self.fitted
        return helpable and not self.diagnosis.helpable.any()


def joined_diagnosis(earlier: Diagnosis, later: Diagnosis) -> Diagnosis | None:
    """For two sets of nodes that have none in common, such as two flavors'. Other nodes are left out."""
    if earlier.veto or later.veto:
        return None
    refusals = Counter({key: count for key, count in earlier.refusals.items() if key[0]})
    return Diagnosis(refusals + later.refusals, earlier.helpable | later.helpable)


def either(one: Rejection, other: Rejection) -> Rejection:
    """Such as "node(s) were not of flavor a or b"."""
    words = other.message.split()
    shared = len(
        list(takewhile(lambda pair: pair[0] == pair[1], zip(one.message.split(), words, strict=False)))
    )
    return one._replace(message=" or ".join(filter(None, (one.message, " ".join(words[shared:])))))
