"""Moving tenants to muster, and back."""

from typing import Any

Json = dict[str, Any]

API_VERSION = "muster.dev/v1alpha1"
# In an order in which each can be applied without referring to one that follows.
PLURALS = {
    "Topology": "topologies",
    "ResourceFlavor": "resourceflavors",
    "WorkloadPriorityClass": "workloadpriorityclasses",
    "Cohort": "cohorts",
    "ClusterQueue": "clusterqueues",
    "LocalQueue": "localqueues",
}
