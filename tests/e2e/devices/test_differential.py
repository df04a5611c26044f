"""Claims against the real kube-scheduler. MUSTER_SEEDS=50 runs more seeds."""

import random

import pytest

from tests.support.builders import ZONE, node
from tests.support.devices import (
    DRIVER,
    attribute,
    claim,
    device,
    device_class,
    resource_slice,
    user,
    wanted,
)
from tests.support.differential import compare, create_all
from tests.support.faults import seeds

pytestmark = pytest.mark.needs_1_34

NODES = [f"n{index}" for index in range(14)]
SELECTORS = [
    f'{attribute("model")} == "big"',
    f"{attribute('bus')} != 1",
    f"has({attribute('fast')}) && {attribute('fast')}",
    f'device.capacity["{DRIVER}"].memory.isGreaterThan(quantity("20G"))',
    f'device.capacity["{DRIVER}"].memory == quantity("16384Mi")',
    f'{attribute("version")}.compareTo(semver("1.9.0")) > 0',
    f'cel.bind(gpu, device.attributes["{DRIVER}"], gpu.bus < 2 || gpu.model.startsWith("s"))',
    '!("x.io" in device.attributes) && !has(device.attributes["x.io"].y)',
]


def random_devices(rng, most):
    return [
        device(
            f"d{index}",
            rng.choice(["16Gi", "80Gi"]),
            rng.choice(["1.2.3", "1.10.0", "1.9.0-rc.1"]),
            model=rng.choice(["big", "small"]),
            bus=rng.randrange(3),
            **({"fast": rng.random() < 0.7} if rng.random() < 0.6 else {}),
        )
        for index in range(rng.randint(0, most))
    ]


def random_claim(rng, name):
    constrained = rng.random() < 0.35

    def one():
        # kube-scheduler takes a constraint that `All` breaks for an error, not for a node that does not fit.
        count = rng.choice([1, 1, 2, 3, 1 if constrained else "All"])
        return wanted(count, *rng.sample(SELECTORS, rng.randrange(2)))

    requests = [[one(), one()] if rng.random() < 0.3 else one() for _ in range(rng.choice([1, 1, 2]))]
    constraint = {"matchAttribute": f"{DRIVER}/{rng.choice(['bus', 'model', 'fast'])}"}
    constraint |= {"requests": ["r0"]} if rng.random() < 0.3 else {}
    return claim(name, *requests, constraints=[constraint] * constrained)


@pytest.mark.parametrize("seed", seeds(range(1)))
async def test_the_same_nodes_can_serve_the_claims(cluster, seed):
    rng = random.Random(seed)
    zone = {"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}]}
    slices = [resource_slice(name, random_devices(rng, 6)) for name in NODES]
    slices.append(resource_slice("network", random_devices(rng, 2), nodeSelector=zone))
    slices.append(resource_slice("n0", random_devices(rng, 6), name="older", generation=0))
    taken = [each["spec"] for each in slices[: len(NODES)] if each["spec"]["devices"]][:5]
    claims = [random_claim(rng, f"c{index}") for index in range(80)]
    claims += [claim(f"taken{index}") for index in range(len(taken))]
    nodes = [node(name, zone=rng.choice("ab")) for name in NODES]
    await create_all(cluster, [device_class(), *nodes, *slices, *claims, claim("odd", wanted(of="absent"))])
    for index, spec in enumerate(taken):
        result = {"request": "r0", "driver": DRIVER, "pool": spec["nodeName"], "device": "d0"}
        only = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [spec["nodeName"]]}]}
        allocation = {"devices": {"results": [result]}, "nodeSelector": {"nodeSelectorTerms": [only]}}
        await cluster.patch_status(f"ResourceClaim/taken{index}", {"allocation": allocation})
    names = [each["metadata"]["name"] for each in claims]
    probes = [user(name, name) for name in [*names, "odd"]]
    probes += [user(f"two{index}", *rng.sample(names, 2)) for index in range(30)]

    theirs, ours = await compare(cluster, probes)

    specs = {each["metadata"]["name"]: each["spec"] for each in claims}
    for probe in probes:
        key = f"default/{probe['metadata']['name']}"
        asked = [specs.get(entry["resourceClaimName"]) for entry in probe["spec"]["resourceClaims"]]
        assert ours[key].feasible == theirs[key].feasible, f"{key}: {asked}"
        if len(asked) == 1:
            assert ours[key].reasons == theirs[key].reasons, f"{key}: {asked}"
    assert len({verdict.feasible for verdict in theirs.values()}) > 20
