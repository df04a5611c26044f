"""What is scheduled, and what comes of trying: units, options, plans and failures."""

from collections.abc import Callable, Coroutine, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

from muster.framework.nodes import Mask
from muster.framework.placement import Placement
from muster.framework.topology import TopologyRequest
from muster.model.group import Topology
from muster.model.pod import Pod

UNSCHEDULABLE = "Unschedulable"
SCHEDULER_ERROR = "SchedulerError"
# In `Option.notes`: offer the least that the unit needs, in every way that stopping pods could allow.
ONCE_CLEARED = "once-cleared"
# In `Option.notes`: the members' placements, fresh from `Cluster.trial`. They need no second search.
TRIED = "tried"
# In `Option.notes`: a function from a member's pod to node labels. First come those of the flavors that the
# option gives it, and then those of each other choice that its queue could ever give it.
FLAVOR_LABELS = "flavor-labels"

# Amounts of quota, by flavor and resource.
Usage = dict[tuple[str, str], float]


class Rejection(NamedTuple):
    """Why a pod cannot go on a node, or a unit cannot start."""

    # From a filter, it follows a count: "3 node(s) were unschedulable".
    message: str
    # Whether removing pods could change the answer.
    preemption_helps: bool = False
    # The reason of the PodScheduled condition. Autoscalers buy nodes for "Unschedulable" and no other.
    reason: str = UNSCHEDULABLE
    # From `admit` or a remedy: what the plugin's `hint` is asked about, in place of its demand.
    subject: Hashable = None


class _QueueFields(NamedTuple):
    priority: int
    # When its wait began. Among equal priorities the oldest goes first.
    since: float
    # The longest that it will run, if it has said so and that is enforced.
    run_seconds: float | None = None
    # The LocalQueue and WorkloadPriorityClass that it asks for.
    queue: str = ""
    priority_class: str = ""
    # Its tenant: each has a lane of its own in the ActiveQ. Empty for work under no quota.
    lane: str = ""
    # When `run_seconds` began to count, if that has happened.
    started: float | None = None


class QueueInfo(_QueueFields):
    """How a pod ranks against others, whether it waits or runs.

    Plugins may unpack it, so it stays a tuple of seven. The attributes below are set with `_replace`.
    """

    # It uses idle and held room, is charged no quota, and yields to any other work.
    scavenger: bool = False
    # Who submitted it, if an annotation says so. Otherwise its namespace is its user.
    user: str = ""
    # Once it has started, it is not preempted or moved for so long.
    min_run_seconds: float = 0
    # In a lane that goes by past usage: from a priority to `precedence`. All work of one user in one
    # LocalQueue has the same function. Call `Cluster.reorder` when its answers change.
    past_usage: Callable[[int], tuple[float, ...]] | None = None

    @property
    def precedence(self) -> tuple[float, ...]:
        """Within a lane the lowest goes first, before priority and age count. It changes as work runs."""
        return self.past_usage(self.priority) if self.past_usage else ()

    def _replace(self, **changes: Any) -> "QueueInfo":
        new = tuple.__new__(QueueInfo, map(changes.pop, self._fields, self))
        if changes or self.__dict__:
            if unknown := changes.keys() - QueueInfo.__annotations__.keys():
                raise ValueError(f"QueueInfo has no {min(unknown)}")
            given = self.__dict__ | changes
            new.__dict__ = {name: value for name, value in given.items() if value != getattr(QueueInfo, name)}
        return new

    def __eq__(self, other: object) -> bool:
        return tuple.__eq__(self, other) is True and self.__dict__ == getattr(other, "__dict__", {})

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__


class Tier(IntEnum):
    NOMINAL = 0
    BORROWING = 1
    NO_QUEUE = 2


class Share(NamedTuple):
    """How a unit ranks against other tenants' units: lowest first."""

    tier: Tier
    # From the top of the cohort tree down to its queue.
    shares: tuple[float, ...] = ()
    # The cohort of each share but the last. A cohort competes with the best unit below it.
    cohorts: tuple[str, ...] = ()


class PodSet(NamedTuple):
    """Pods of one template."""

    name: str
    template: Pod
    count: int  # type: ignore[assignment]
    # How many must run together.
    min_count: int = 1
    # Widest first: its gang's, then its own.
    topologies: tuple[TopologyRequest, ...] = ()
    # The key of the gang that its pods belong to.
    group: str = ""
    # The fewest members with which that gang starts, with those of other jobs.
    gang_min_count: int = 1

    @property
    def topology(self) -> Topology:
        """The widest."""
        return self.topologies[0].topology if self.topologies else Topology()


class Admission(NamedTuple):
    """What a pod's job was granted as a whole. Such a pod does not queue behind work that waits."""

    # The key under which the job waited.
    job: str
    # By resource.
    flavors: Mapping[str, str] = {}
    domain: str | None = None


@dataclass(slots=True, eq=False)
class Unit:
    """One entry of the queue, judged whole: a lone pod, a gang, or a suspended Job's placeholders."""

    # Unique, and the same for as long as the unit waits. A lone pod's is its UID.
    key: str
    pods: tuple[Pod, ...]
    # How many of the pods must fit together.
    need: int
    standing: QueueInfo
    # The key that `Plugin.group` gave its pods.
    group: str = ""
    # If set, the unit is not tried, and its pods show this.
    waits: Rejection | None = None
    # Makes a plan real in place of binding each pod alone. It returns what went wrong, or None. The
    # plan's room is taken while it runs; afterwards, that of pods which are not bound is given back.
    commit: "Callable[[Plan], Coroutine[Any, Any, str | None]] | None" = None
    # For the plugin that composed the unit. When it changes, the unit is tried again.
    detail: Any = None
    # Empty for a lone pod.
    pod_sets: tuple[PodSet, ...] = ()
    # Set by the core, if its pods continue a job that was admitted.
    admission: Admission | None = None
    # The key of a gang or job that has started, if the unit stands for its next attempt.
    afresh: str = ""
    # If it can shrink, its pods at its smallest size. `pods` are at the full size.
    shrunk: tuple[Pod, ...] = ()

    @property
    def smallest(self) -> tuple[Pod, ...]:
        """The pods to count with, in telling whether some room could be enough."""
        return self.shrunk or self.pods


class Member(NamedTuple):
    """A pod as an option would place it."""

    # May be a variant from `Cluster.vary`. The Binding adds the variant's new annotations to the pod.
    pod: Pod
    # If set, it may go only there, and other nodes are refused for the reason `elsewhere`.
    nodes: Mask | None = None
    elsewhere: Rejection | None = None

    def within(self, nodes: Mask, elsewhere: Rejection) -> "Member":
        return Member(self.pod, nodes if self.nodes is None else nodes & self.nodes, elsewhere)


class Option(NamedTuple):
    """One way to run a unit: a size, a flavor, a domain."""

    members: tuple[Member, ...]
    need: int
    # What `admit` hooks want to find again on the plan, by plugin name.
    notes: Mapping[str, Any] = {}


class Plan(NamedTuple):
    """A plain value. It stays true only until the cluster changes."""

    unit: Unit
    option: Option
    placements: tuple[Placement, ...]


@dataclass(slots=True)
class Failure:
    """Why a unit could not be placed. It tells of the option that came closest."""

    message: str
    reason: str = UNSCHEDULABLE
    # How many pods fitted, of how many that had to.
    fitted: int = 0
    need: int = 1
    # The pod that fitted nowhere, and for each plugin name and rejection the number of nodes refused.
    pod: Pod | None = None
    refusals: Mapping[tuple[str, Rejection], int] = field(default_factory=dict)
    # The nodes where removing pods might let one of the unit's in. None if no option reached the nodes.
    helpable: Mask | None = None
    # What `admit` hooks refused, by plugin name.
    unadmitted: Sequence[tuple[str, Rejection]] = ()
    # The search gave up, so a placement may exist.
    out_of_budget: bool = False
    # Set by a remedy that can tell from declared run times when there will be room.
    projected_start: float | None = None
    # Set by the quota remedy: what it asks of the quota that is short, and whether that is guaranteed.
    quota: Usage = field(default_factory=dict)
    guaranteed: bool = False
    # Some of the options that were admitted and found no nodes, best first. Not kept after `UnitTried`.
    options: Sequence[Option] = ()
    # Set by a remedy that asks an autoscaler for a suspended job's nodes, so that it needs no pods for that.
    requested: bool = False
