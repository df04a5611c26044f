"""The PodGroup: pods that start together, and the status that journals what is done to them."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec

from muster.model.objects import Condition, Fields, Kind, Object
from muster.model.quantity import Quantity
from muster.model.selectors import LabelSelector

GROUP_LABEL = "muster.dev/pod-group"
ATTEMPT_LABEL = "muster.dev/attempt"

Phase = Literal[
    "", "PendingGroup", "WaitingCapacity", "Feasible", "Bound", "Running", "Succeeded", "Failed", "Cancelled"
]


class GangPolicy(Fields, frozen=True):
    min_count: int = 1


class SchedulingPolicy(Fields, frozen=True):
    # None for a basic group.
    gang: GangPolicy | None = None


class Slices(Fields, frozen=True, omit_defaults=True):
    """Each run of `size` consecutive ranks lies in one domain of the level `required`."""

    required: str
    size: Annotated[int, msgspec.Meta(ge=1)]
    # How each slice is cut up in its turn.
    slices: "Slices | None" = None


class Topology(Fields, frozen=True, omit_defaults=True):
    required: str = ""
    preferred: str = ""
    slices: Slices | None = None
    # Anywhere, filling gaps, with its ranks in order.
    unconstrained: bool = False
    # Why the annotations that it was read from make no sense. It is never stored.
    problem: str = ""

    @property
    def key(self) -> str:
        return self.required or self.preferred

    @property
    def layers(self) -> list[Slices]:
        """Widest first."""
        layers, layer = [], self.slices
        while layer:
            layers.append(layer)
            layer = layer.slices
        return layers

    @property
    def levels(self) -> list[str]:
        """All that it names, widest first."""
        return [name for name in (self.key, *(each.required for each in self.layers)) if name]


class DomainAssignment(Fields, frozen=True):
    # One for each level.
    values: tuple[str, ...]
    count: int


class TopologyAssignment(Fields, frozen=True):
    levels: tuple[str, ...]
    domains: tuple[DomainAssignment, ...]


class Role(Fields, frozen=True):
    name: str
    min_count: int = 0
    # Its members, in place of those whose label `muster.dev/role` is its name.
    label_selector: LabelSelector | None = None
    # Members with equal values of these labels are a subgroup, which counts only with `sub_group_size`.
    match_label_keys: tuple[str, ...] = ()
    sub_group_size: int = 0
    # For each subgroup if it has any, and otherwise for all of its members together.
    topology: Topology = Topology()


DisruptionMode = Literal["Single", "All"]


class ChildGroup(Fields, frozen=True):
    name: str
    # The name of a composite. Empty for the root.
    parent: str = ""
    # Of its members, or a composite's children. 0 under the basic policy.
    min_count: int = 0
    topology: Topology = Topology()
    disruption_mode: DisruptionMode = "Single"


class Composite(Fields, frozen=True):
    """A tree of groups. A member names its group in `spec.schedulingGroup`."""

    min_group_count: int = 0
    groups: tuple[ChildGroup, ...] = ()
    composites: tuple[ChildGroup, ...] = ()


class PodGroupSpec(Fields, frozen=True):
    scheduling_policy: SchedulingPolicy = SchedulingPolicy()
    queue_name: str = ""
    priority_class_name: str = ""
    min_resources: dict[str, Quantity] = {}
    schedule_timeout_seconds: int | None = None
    max_run_seconds: int | None = None
    member_failure_policy: Literal["RestartMember", "RestartGroup", "FailGroup"] = "RestartMember"
    topology: Topology = Topology()
    roles: tuple[Role, ...] = ()
    disruption_mode: DisruptionMode = "Single"
    # In place of minCount and roles.
    composite: Composite | None = None

    @property
    def min_count(self) -> int:
        gang = self.scheduling_policy.gang
        return gang.min_count if gang else 1


class OpenCommit(Fields, frozen=True):
    """Binds that may be under way. `need` of the pods, given by UID, make the gang whole."""

    pods: tuple[str, ...]
    need: int
    deadline: datetime
    nodes: tuple[str, ...] = ()


class OpenEviction(Fields, frozen=True):
    """Pods, by UID, that are to be stopped. It stays until every one is terminating or gone."""

    pods: tuple[str, ...]
    reason: str
    message: str = ""


class Backoff(Fields, frozen=True, omit_defaults=True):
    rollbacks: int
    until: datetime
    # The name of the member whose bind failed.
    bind_first: str = ""


class Transition(Fields, frozen=True):
    phase: Phase
    attempt: int
    reason: str
    time: datetime


class PodGroupStatus(Fields, frozen=True, omit_defaults=True):
    phase: Phase = ""
    attempt: int = 0
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None
    observed_generation: int = 0
    # The install that writes this status, by its first scheduler name.
    scheduler: str = ""
    # The minCount that this attempt is held to.
    min_count: int = 0
    # Counts are None only before the first write, so that a zero is shown.
    members: int | None = None
    feasible: int | None = None
    bound: int | None = None
    running: int | None = None
    succeeded: int | None = None
    failed: int | None = None
    position: int | None = None
    projected_start: datetime | None = None
    # Set for as long as this attempt has started.
    start_time: datetime | None = None
    degraded_since: datetime | None = None
    domain: str | None = None
    commit: OpenCommit | None = None
    eviction: OpenEviction | None = None
    backoff: Backoff | None = None
    conditions: tuple[Condition, ...] = ()
    history: tuple[Transition, ...] = ()
    # The UIDs of the pods that had ended when a group that had succeeded got new members.
    earlier_members: tuple[str, ...] = ()
    # The roles that this attempt is held to, and how many have succeeded in each role and subgroup.
    role_min_counts: dict[str, int] | None = None
    role_succeeded: dict[str, int] | None = None
    topology_assignment: TopologyAssignment | None = None

    def condition(self, name: str) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == name), None)


class PodGroup(Object, frozen=True):
    spec: PodGroupSpec = PodGroupSpec()
    status: PodGroupStatus = PodGroupStatus()


POD_GROUP = Kind("muster.dev/v1alpha1", "PodGroup", "podgroups", PodGroup)
