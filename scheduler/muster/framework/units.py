"""What is scheduled, and what comes of trying: units, options, plans, failures and holds."""

from collections.abc import Callable, Coroutine, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from muster.framework.nodes import Mask
from muster.framework.placement import Placement
from muster.model.pod import Pod

UNSCHEDULABLE = "Unschedulable"
SCHEDULER_ERROR = "SchedulerError"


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


class Standing(NamedTuple):
    """How a pod ranks against others, whether it waits or runs."""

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


@dataclass(slots=True, eq=False)
class Unit:
    """One entry of the queue, judged whole: a lone pod, a gang, or a suspended Job's imagined pods."""

    # Unique, and the same for as long as the unit waits. A lone pod's is its UID.
    key: str
    pods: tuple[Pod, ...]
    # How many of the pods must fit together.
    need: int
    standing: Standing
    # The key that `Plugin.group` gave its pods.
    group: str = ""
    # If set, the unit is not tried, and its pods show this.
    waits: Rejection | None = None
    # Makes a plan real in place of binding each pod alone. It returns what went wrong, or None. The
    # plan's room is taken while it runs; afterwards, that of pods which are not bound is given back.
    commit: "Callable[[Plan], Coroutine[Any, Any, str | None]] | None" = None
    # For the plugin that composed the unit. When it changes, the unit is tried again.
    detail: Any = None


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


@dataclass(frozen=True, slots=True, eq=False)
class Hold:
    """A claim on future room. It charges every ledger, even where running pods still fill the node."""

    # If this is a unit's key, that unit may use the room, and the hold ends when it is placed or gone.
    owner: str
    placements: tuple[Placement, ...]
    rank: int
    expires: float
    # Why it is held, for people: "preemption", "move".
    purpose: str
    # Who else may use the room. By default, units whose priority is above `rank`. It must give alike
    # answers for units with the same namespace and standing, whatever their age. After a loan, an owner
    # that is a unit is planned again; any other hold shrinks by what was taken from its nodes.
    lends_to: Callable[[Unit], bool] | None = None
    # A controller's UID or a group's key. Its pods are steered into the room, and use it up.
    claim_key: str = ""
    # Which of the hold's placements such a unit takes. By default one for each pod.
    claim: "Callable[[Hold, Unit], Sequence[Placement]] | None" = None
    # Show the nodes in the pods' `status.nominatedNodeName`.
    nominate: bool = False

    def lends(self, unit: Unit) -> bool:
        return self.lends_to(unit) if self.lends_to else unit.standing.priority > self.rank
