"""The plugin API. What this module exports is public; the modules that it comes from are not."""

from muster.framework.attempt import Attempt, Transaction
from muster.framework.binding import Binder, BindResult, Ending, Fate, Intent, Journal
from muster.framework.census import Census, Domains, Tally
from muster.framework.cluster import Cluster, Pace, Reconciler, Retry
from muster.framework.controller import Controller
from muster.framework.demands import Demands
from muster.framework.disruption import Cause, Disrupted, Disruption, PreemptionPlan, Stop, VictimPolicy
from muster.framework.events import (
    Event,
    HoldChanged,
    NodeChanged,
    ObjectChanged,
    PlacementChanged,
    PodChanged,
    Topic,
    UnitChanged,
    UnitTried,
)
from muster.framework.holds import Hold, Lending
from muster.framework.lease_journal import LeaseJournal
from muster.framework.ledger import Ledger
from muster.framework.nodes import Column, Counts, Label, Mask, Nodes, Scores
from muster.framework.occupancy import Occupancy
from muster.framework.placement import Placement
from muster.framework.plugin import Plugin, Reads, Refusals
from muster.framework.pod_query import PodQuery, QueryIndex, Scope
from muster.framework.units import (
    ONCE_CLEARED,
    UNSCHEDULABLE,
    Admission,
    Failure,
    Member,
    Option,
    Plan,
    PodSet,
    QueueInfo,
    Rejection,
    Share,
    Tier,
    Unit,
)
from muster.framework.views import Ends, Waiting
from muster.model import labels
from muster.model.backoff import backoff
from muster.model.calls import JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH, Call, Rank, Reply
from muster.model.config import Config, Settings
from muster.model.group import (
    ATTEMPT_LABEL,
    GROUP_LABEL,
    POD_GROUP,
    Backoff,
    OpenCommit,
    OpenEviction,
    Phase,
    PodGroup,
    PodGroupSpec,
    PodGroupStatus,
    Role,
    Topology,
    Transition,
)
from muster.model.job import JOB, Job
from muster.model.kinds import NAMESPACE, NODE, POD
from muster.model.node import Node, Taint, Toleration, untolerated
from muster.model.objects import (
    AnyKind,
    Condition,
    Fields,
    Kind,
    Metadata,
    Object,
    OwnerReference,
    epoch,
    object_key,
    timestamp,
)
from muster.model.pod import Pod, Shape
from muster.model.pod_spec import Container, PodAffinityTerm, PodSpec, Resources, SpreadConstraint, Volume
from muster.model.quantity import (
    Amounts,
    Quantity,
    QuantityError,
    format_amount,
    parse_quantity,
    to_amount,
    to_amounts,
)
from muster.model.selectors import LabelSelector, NodeSelector, NodeSelectorTerm, Requirement, Selector

# Other names for the same types.
Clearance = PreemptionPlan
Standing = QueueInfo

__all__ = [
    "ATTEMPT_LABEL",
    "GROUP_LABEL",
    "JOB",
    "JSON_PATCH",
    "MERGE_PATCH",
    "NAMESPACE",
    "NODE",
    "ONCE_CLEARED",
    "POD",
    "POD_GROUP",
    "STRATEGIC_PATCH",
    "UNSCHEDULABLE",
    "Admission",
    "Amounts",
    "AnyKind",
    "Attempt",
    "Backoff",
    "BindResult",
    "Binder",
    "Call",
    "Cause",
    "Census",
    "Clearance",
    "Cluster",
    "Column",
    "Condition",
    "Config",
    "Container",
    "Controller",
    "Counts",
    "Demands",
    "Disrupted",
    "Disruption",
    "Domains",
    "Ending",
    "Ends",
    "Event",
    "Failure",
    "Fate",
    "Fields",
    "Hold",
    "HoldChanged",
    "Intent",
    "Job",
    "Journal",
    "Kind",
    "Label",
    "LabelSelector",
    "LeaseJournal",
    "Ledger",
    "Lending",
    "Mask",
    "Member",
    "Metadata",
    "Node",
    "NodeChanged",
    "NodeSelector",
    "NodeSelectorTerm",
    "Nodes",
    "Object",
    "ObjectChanged",
    "Occupancy",
    "OpenCommit",
    "OpenEviction",
    "Option",
    "OwnerReference",
    "Pace",
    "Phase",
    "Placement",
    "PlacementChanged",
    "Plan",
    "Plugin",
    "Pod",
    "PodAffinityTerm",
    "PodChanged",
    "PodGroup",
    "PodGroupSpec",
    "PodGroupStatus",
    "PodQuery",
    "PodSet",
    "PodSpec",
    "PreemptionPlan",
    "Quantity",
    "QuantityError",
    "QueryIndex",
    "QueueInfo",
    "Rank",
    "Reads",
    "Reconciler",
    "Refusals",
    "Rejection",
    "Reply",
    "Requirement",
    "Resources",
    "Retry",
    "Role",
    "Scope",
    "Scores",
    "Selector",
    "Settings",
    "Shape",
    "Share",
    "SpreadConstraint",
    "Standing",
    "Stop",
    "Taint",
    "Tally",
    "Tier",
    "Toleration",
    "Topic",
    "Topology",
    "Transaction",
    "Transition",
    "Unit",
    "UnitChanged",
    "UnitTried",
    "VictimPolicy",
    "Volume",
    "Waiting",
    "backoff",
    "epoch",
    "format_amount",
    "labels",
    "object_key",
    "parse_quantity",
    "timestamp",
    "to_amount",
    "to_amounts",
    "untolerated",
]
