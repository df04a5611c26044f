"""What the plugins that compose gangs tell the one that places them by the network, and what it answers."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from muster.framework.nodes import Counts, Mask, Scores
from muster.model.group import Topology
from muster.model.pod import Pod

# In `Option.notes`: a `RankedPod` for each member, and for each of their siblings that has a node.
RANKED = "ranked-pods"
# In the notes of an option that is offered `ONCE_CLEARED`: an `Aim`.
AIM = "aim"
# The reason of a failure that only placing the whole gang again can end.
SLICE_FULL = "SliceDomainFull"


class TopologyRequest(NamedTuple):
    """Pods whose requests have the same key are placed together."""

    key: str
    topology: Topology
    # The fewest pods that start together. None: all with this key. 0: unknown, so they need room to grow.
    pods: int | None = None
    # The value of the required label that they were admitted with.
    domain: str | None = None


def admitted_in(domain: str | None, requests: Sequence[TopologyRequest]) -> tuple[TopologyRequest, ...]:
    """What is stored of an admission is the domain of the widest request."""
    return (requests[0]._replace(domain=domain), *requests[1:]) if requests else ()


class RankedPod(NamedTuple):
    pod: Pod
    # Widest first: its gang's, then its pod set's.
    requests: tuple[TopologyRequest, ...]
    # Ranks may begin anew in each role.
    role: str
    rank: int | None
    # Where it is, for a sibling.
    node: str = ""


class Prices(NamedTuple):
    """By row, for one kind of pod."""

    # How many fit now, and how many with every possible victim gone.
    now: Counts
    cleared: Counts
    # About what room for each further one loses.
    each: Scores


class Target(NamedTuple):
    """Where a search for victims may make room."""

    # The only nodes for each member, by UID. Those that are not named may go anywhere.
    nodes: dict[str, Mask]
    # It is merely preferred, so no more victims are worth it than any other room takes.
    preferred: bool = False


# Given the prices for any member, it gives the targets, cheapest first.
Aim = Callable[[Callable[[Pod], Prices]], Iterable[Target]]
