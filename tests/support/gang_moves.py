"""Racks, and gangs in them that may be moved whole."""

from tests.support import dialects, eventually, operators
from tests.support.builders import job, node, pod
from tests.support.defrag import MOVABLE
from tests.support.groups import GROUP, pod_group
from tests.support.jobs import queued

RACK = "example.com/rack"
IN_A_RACK = {"required": RACK}
_KUEUE_RACK = {"kueue.x-k8s.io/podset-required-topology": RACK}


def rack(name, size):
    return [node(f"{name}{n}", labels={RACK: name}) for n in range(size)]


def marked(manifest):
    manifest["metadata"].setdefault("annotations", {}).update(MOVABLE)
    return manifest


def member(name, **options):
    return pod(name, 4, labels={GROUP: name}, restartPolicy="Never", **options)


def plain_job(name, size, topology=IN_A_RACK, **options):
    group = pod_group(name, size, topology=topology)
    return [marked(group), job(name, size, member(name, **options), backoffLimit=0)]


def queued_job(name, size):
    group = pod_group(name, size, topology=IN_A_RACK)
    return [group, marked(queued(name, size, member(name), backoffLimit=0))]


def annotated_job(name, size):
    return [marked(queued(name, size, pod(name, 4, annotations=_KUEUE_RACK), backoffLimit=0))]


def pytorch_job(name, size):
    of = operators.template(4, labels={GROUP: name})
    made = operators.pytorch_job(name, size - 1, of, master=of)
    return [pod_group(name, size, topology=IN_A_RACK), marked(made)]


def job_set(name, size):
    of = operators.template(4, annotations=_KUEUE_RACK)
    return [marked(operators.job_set(name, operators.replicated("w", size, of)))]


def workload(name, size):
    pods = dialects.pod_set("w", size, pod(name, 4))
    return [marked(dialects.workload(name, pods, group={"topology": IN_A_RACK}, maxRetries=0))]


# Each makes a gang of whole nodes that needs one rack.
FORMS = plain_job, queued_job, annotated_job, pytorch_job, job_set, workload


async def running_on(cluster, group, nodes):
    """Waits until a real cluster runs the group's members on these nodes."""

    async def there():
        pods = await cluster.list("Pod", labels=f"{GROUP}={group}", fields="status.phase=Running")
        return sorted(each["spec"]["nodeName"] for each in pods) == nodes

    await eventually(there, f"{group} to run on {nodes}")
