"""Clusters in blocks and racks, and gangs with ranks. A node is named BLOCK-RACK-INDEX."""

from itertools import groupby

from tests.support.builders import HOSTNAME, manifest, node
from tests.support.groups import member, pod_group

BLOCK, RACK = "example.com/block", "example.com/rack"
RANK = "muster.dev/rank"
KUEUE = "kueue.x-k8s.io/podset-"


def topology(name="default", levels=(BLOCK, RACK, HOSTNAME), api="muster.dev/v1alpha1"):
    return manifest(api, "Topology", name, spec={"levels": [{"nodeLabel": each} for each in levels]})


def rack(block, name, nodes, cpu=1, labels=None):
    """`nodes` is a number of them, or the CPUs of each."""
    sizes = [cpu] * nodes if isinstance(nodes, int) else nodes
    marks = {BLOCK: block, RACK: name, **(labels or {})}
    return [node(f"{block}-{name}-{index:02}", size, labels=marks) for index, size in enumerate(sizes)]


def racks(**blocks):
    """racks(a=[3, 2]) is the block `a` with the racks r1 and r2. Each block has an r1."""
    made = (rack(block, f"r{n}", each) for block, sizes in blocks.items() for n, each in enumerate(sizes, 1))
    return [each for nodes in made for each in nodes]


def slices(size, level=RACK, **inner):
    return {"slices": {"required": level, "size": size, **inner}}


def ranked(name, rank, cpu=1, suffix="", labels=None, **options):
    return member(name, f"{rank}{suffix}", cpu, {RANK: str(rank), **(labels or {})}, **options)


def ranked_gang(name, size, asked, cpu=1, *, min_count=None, spec=None, **options):
    """Its pods are made in another order than that of their ranks."""
    group = pod_group(name, min_count or size, **({"topology": asked} if asked else {}), **(spec or {}))
    ranks = [*range(1, size, 2), *range(0, size, 2)]
    return [group, *(ranked(name, rank, cpu, **options) for rank in ranks)]


def kueue(**annotations):
    return {KUEUE + key.replace("_", "-"): str(value) for key, value in annotations.items()}


def by_rank(sim, name, *keys):
    """The nodes of the pods named NAME-..., in the order of these labels."""
    pods = [
        each
        for each in sim.list("Pod")
        if each["metadata"]["name"].startswith(f"{name}-")
        and each["spec"].get("nodeName")
        and each["status"]["phase"] != "Failed"
        and "deletionTimestamp" not in each["metadata"]
    ]
    pods.sort(key=lambda each: [int(each["metadata"]["labels"].get(key, 0)) for key in keys or (RANK,)])
    return [each["spec"]["nodeName"] for each in pods]


def rack_of(node_name):
    return node_name.rpartition("-")[0]


def runs(sim, name, *keys):
    """Such as "a-r1:3 a-r2:1": each run of consecutive ranks in one rack."""
    return " ".join(f"{at}:{len(list(run))}" for at, run in groupby(map(rack_of, by_rank(sim, name, *keys))))
