"""The same calls get the same outcomes from the server in memory and from the real one."""

from muster.kube.reading import connect
from muster.model.calls import JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH, Call
from muster.model.kinds import POD
from muster.model.objects import Kind
from muster.offline import MemoryServer
from muster.offline.store import Clock
from muster.offline.values import dig
from tests.support.builders import container, job, pod

JOB = Kind("batch/v1", "Job", "jobs", dict)


def create(obj, kind=POD, **more):
    return Call("POST", kind, "default", body=obj, **more)


def bind(name, dry_run=False, **metadata):
    body = {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": name, **metadata},
        "target": {"name": "n1"},
    }
    return Call("POST", POD, "default", name, "binding", body, dry_run=dry_run)


def patch(name, body, content_type=STRATEGIC_PATCH, subresource="", kind=POD):
    return Call("PATCH", kind, "default", name, subresource, body, content_type)


def get(name):
    return Call("GET", POD, "default", name)


def delete(name, **options):
    return Call("DELETE", POD, "default", name, body=options)


def conditions(type):
    return {"status": {"conditions": [{"type": type, "status": "False"}]}}


LIMITED = {"name": "c", "image": "i", "resources": {"limits": {"cpu": 2}}, "ports": [{"containerPort": 80}]}
EVICTION = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "p"}}
CALLS = [
    create(pod("p"), dry_run=True),
    get("p"),
    bind("p"),
    create(pod("p", containers=[LIMITED], hostNetwork=True)),
    create(pod("p")),
    create(pod("x", priorityClassName="absent")),
    create(pod("Bad_Name")),
    create(pod("gated", schedulingGates=[{"name": "example.com/g"}])),
    bind("gated"),
    patch("p", conditions("PodScheduled"), subresource="status"),
    patch("p", conditions("Other"), subresource="status"),
    patch("p", conditions("Ignored")),
    patch("p", {"metadata": {"resourceVersion": "1", "labels": {"a": "b"}}}, MERGE_PATCH),
    patch("p", {"metadata": {"uid": "other"}, **conditions("Stale")}, subresource="status"),
    patch("p", [{"op": "test", "path": "/metadata/uid", "value": "other"}], JSON_PATCH),
    patch("p", {"spec": {"nodeName": "n1"}}),
    bind("p", uid="other"),
    bind("p", resourceVersion="1"),
    bind("p", dry_run=True),
    bind("p", annotations={"a": "b"}),
    bind("p"),
    get("p"),
    delete("p", preconditions={"uid": "other"}),
    Call("POST", POD, "default", "p", "eviction", EVICTION),
    get("p"),
    delete("p", gracePeriodSeconds=0),
    get("p"),
    patch("gated", {"metadata": {"finalizers": ["example.com/f"]}}),
    delete("gated"),
    bind("gated"),
    patch("gated", {"metadata": {"finalizers": None}}, MERGE_PATCH),
    get("gated"),
    create(job("j", suspend=True), JOB),
    patch("j", {"spec": {"template": {"spec": {"containers": [container(cpu=2)]}}}}, kind=JOB),
    patch("j", {"spec": {"template": {"spec": {"nodeSelector": {"a": "b"}}}}}, kind=JOB),
]


def essence(call, reply):
    body = reply.json()
    if body["kind"] != "Pod" or call.method == "DELETE":
        return reply.status, None if reply.ok else body.get("reason")
    spec, metadata = body["spec"], body["metadata"]
    return (
        reply.status,
        [spec.get(key) for key in ("nodeName", "priority", "preemptionPolicy", "tolerations")],
        [(each["resources"], each.get("ports")) for each in spec["containers"]],
        [metadata.get(key) for key in ("annotations", "finalizers", "deletionGracePeriodSeconds")],
        sorted((c["type"], c["status"], c.get("reason")) for c in dig(body, "status", "conditions") or ()),
    )


async def test_outcomes_agree(cluster):
    memory = MemoryServer(Clock(), resizable_jobs=False)
    async with connect(str(cluster.plane.kubeconfig)) as client:
        real = {n: essence(call, await client.send(call)) for n, call in enumerate(CALLS)}
    assert {n: essence(call, memory.perform(call)) for n, call in enumerate(CALLS)} == real
