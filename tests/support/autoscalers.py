"""What the tests of autoscalers share. No autoscaler runs: they read what one would."""

from tests.support.builders import node
from tests.support.dialects import REQUEST
from tests.support.quotas import flavor, group, tenant

REQUESTS = {"plugins": {"args": {"provisioning": {"enabled": True}}}}
CONSUMES = "autoscaling.x-k8s.io/consume-provisioning-request"
GUARDS = "cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"
MARK = "muster.dev/scale-down-guard"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def toleration(name):
    return {"key": name, "operator": "Exists", "effect": "NoSchedule"}


def pools(**cpus):
    """The queue `q`, with a flavor for each tainted pool of nodes."""
    flavors = [flavor(name, nodeLabels={"pool": name}, tolerations=[toleration(name)]) for name in cpus]
    return [*flavors, *tenant("q", [group(**{name: {"cpu": cpu} for name, cpu in cpus.items()})])]


def node_in(pool, name, cpu=4):
    return node(name, cpu, labels={"pool": pool}, taints=[pool])


def annotations(stored):
    return stored["metadata"].get("annotations") or {}


def tolerated(spec):
    return [each["key"] for each in spec.get("tolerations", ()) if "kubernetes.io" not in each["key"]]


def asked_for(sim):
    """The count and template of each pod set of the one request."""
    (request,) = sim.list(REQUEST)
    entries = request["spec"]["podSets"]
    return [(e["count"], sim.get(f"PodTemplate/{e['podTemplateRef']['name']}")["template"]) for e in entries]


def consumers(sim):
    return {each["metadata"]["name"] for each in sim.list("Pod") if CONSUMES in annotations(each)}


def guarded(sim):
    return {each["metadata"]["name"] for each in sim.list("Node") if MARK in annotations(each)}
