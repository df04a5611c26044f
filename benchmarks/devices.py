"""One DRA device for each pod, on a fifth of the nodes."""

from collections import Counter

from benchmarks.scenarios import Manifest, Scenario, Work, small_pod
from muster.sandbox.builders import manifest

API = "resource.k8s.io/v1"
DRIVER = "gpu.example.com"
DEVICES_PER_NODE = 8
PODS_PER_NODE = 3


def _slice(node: str) -> Manifest:
    devices = [
        {
            "name": f"gpu-{index}",
            "attributes": {"uuid": {"string": f"{node}-{index}"}, "model": {"string": "large"}},
            "capacity": {"memory": {"value": "80Gi"}},
        }
        for index in range(DEVICES_PER_NODE)
    ]
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    return manifest(
        API,
        "ResourceSlice",
        node,
        spec={"driver": DRIVER, "nodeName": node, "pool": pool, "devices": devices},
    )


def _work(size: int) -> Work:
    """No controller manager runs here, so each pod's claim is stored with it."""
    selectors = [{"cel": {"expression": f'device.driver == "{DRIVER}"'}}]
    stored = [manifest(API, "DeviceClass", "gpu", spec={"selectors": selectors})]
    stored += (_slice(f"node-{index:05}") for index in range(size // 5))
    spec = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}}
    for index in range(size // 5 * PODS_PER_NODE):
        name = f"claim-{index:07}"
        stored.append(manifest(API, "ResourceClaim", name, namespace="default", spec=spec))
        stored.append(small_pod(index, resourceClaims=[{"name": "gpu", "resourceClaimName": name}]))
    return Work(stored)


SCENARIO = Scenario("One DRA device for each pod", _work)


def check(pods: list[Manifest], claims: list[Manifest]) -> None:
    """Each pod's claim is reserved for it and has one device, of its node, that no other claim has."""
    statuses = {claim["metadata"]["name"]: claim.get("status", {}) for claim in claims}
    given: Counter[tuple[str, str]] = Counter()
    for pod in pods:
        for entry in pod["spec"].get("resourceClaims", ()):
            status = statuses[entry["resourceClaimName"]]
            results = status.get("allocation", {}).get("devices", {}).get("results", ())
            given.update((result["pool"], result["device"]) for result in results)
            found = (
                [result["pool"] for result in results],
                [each["uid"] for each in status.get("reservedFor", ())],
            )
            if found != ([pod["spec"]["nodeName"]], [pod["metadata"]["uid"]]):
                raise AssertionError(
                    f"invalid placement: {pod['metadata']['name']} has no device of its node"
                )
    if twice := [device for device, count in given.items() if count > 1]:
        raise AssertionError(f"invalid placement: device {'/'.join(twice[0])} was given out twice")
