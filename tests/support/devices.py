"""DRA objects as plain dicts, and the check that no device is given out twice."""

from collections import Counter

from muster.framework import parse_quantity
from tests.support.builders import manifest, node, pod

API = "resource.k8s.io/v1"
DRIVER = "gpu.example.com"
FINALIZER = "resource.kubernetes.io/delete-protection"


def cel(*expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def attribute(name):
    return f'device.attributes["{DRIVER}"].{name}'


def device_class(name="gpu", driver=DRIVER, **spec):
    return manifest(API, "DeviceClass", name, spec={"selectors": cel(f'device.driver == "{driver}"'), **spec})


def device(name, memory="16Gi", version=None, **attributes):
    kinds = {bool: "bool", int: "int", str: "string"}
    typed = {key: {kinds[type(value)]: value} for key, value in attributes.items()}
    typed |= {"version": {"version": version}} if version else {}
    return {"name": name, "attributes": typed, "capacity": {"memory": {"value": memory}}}


def shareable(name, memory="80Gi", policy=None, **attributes):
    capacity = {"memory": {"value": memory, **({"requestPolicy": policy} if policy else {})}}
    return device(name, **attributes) | {"capacity": capacity, "allowMultipleAllocations": True}


def counters(**values):
    return {name: {"value": str(value)} for name, value in values.items()}


def partitions(gpu="g"):
    """A GPU's counter set, and the GPU whole, in halves and in quarters: named `GPU-SIZE-START`."""

    def part(size, start):
        drawn = counters(memory=f"{10 * size}Gi", **{f"slice-{n}": 1 for n in range(start, start + size)})
        consumes = [{"counterSet": gpu, "counters": drawn}]
        return device(f"{gpu}-{size}-{start}", f"{10 * size}Gi", size=size, bus=start % 2) | {
            "consumesCounters": consumes
        }

    held = {"name": gpu, "counters": counters(memory="40Gi", **{f"slice-{n}": 1 for n in range(4)})}
    return held, [part(size, start) for size in (4, 2, 1) for start in range(0, 4, size)]


def partitioned(name, gpus=1, cpu=8, **options):
    """A node, and its pool as from Kubernetes 1.35: the counters have a slice of their own."""
    made = [partitions(f"g{i}") for i in range(gpus)]
    sets = resource_slice(name, [], name=f"{name}-counters", slices=2)
    sets["spec"]["sharedCounters"] = [held for held, _ in made]
    devices = resource_slice(name, [part for _, parts in made for part in parts], slices=2)
    return node(name, cpu, **options), sets, devices


def taint(effect="NoSchedule", key="example.com/health", value="bad"):
    return {"key": key, "value": value, "effect": effect}


def taint_rule(name, effect="NoSchedule", version="v1", **selector):
    spec = {"deviceSelector": selector, "taint": taint(effect)}
    return manifest(f"resource.k8s.io/{version}", "DeviceTaintRule", name, spec=spec)


def resource_slice(pool, devices, *, name=None, driver=DRIVER, generation=1, slices=1, **reach):
    """The devices are a list or a number. By default they are on the node that is named like the pool."""
    devices = [device(f"d{i}") for i in range(devices)] if isinstance(devices, int) else devices
    spec = {
        "driver": driver,
        "pool": {"name": pool, "generation": generation, "resourceSliceCount": slices},
        "devices": devices,
        **(reach or {"nodeName": pool}),
    }
    return manifest(API, "ResourceSlice", name or f"{pool}-{driver}", spec=spec)


def machine(name, devices, cpu=8, **options):
    return node(name, cpu, **options), resource_slice(name, devices)


def wanted(count=1, *selectors, of="gpu", **fields):
    amount = {"allocationMode": "All"} if count == "All" else {"count": count}
    return {
        "deviceClassName": of,
        **amount,
        **({"selectors": cel(*selectors)} if selectors else {}),
        **fields,
    }


def share(memory, count=1, *selectors, **fields):
    return wanted(count, *selectors, capacity={"requests": {"memory": memory}}, **fields)


def part(size, count=1, **fields):
    return wanted(count, f"{attribute('size')} == {size}", **fields)


def _spec(requests, fields):
    """A request is a count, a `wanted`, or a list of alternatives. They are named r0, r1 and a0, a1."""

    def request(each):
        if isinstance(each, list):
            return {"firstAvailable": [{"name": f"a{i}", **option} for i, option in enumerate(each)]}
        return {"exactly": each if isinstance(each, dict) else wanted(each)}

    named = [{"name": f"r{i}", **request(each)} for i, each in enumerate(requests or (1,))]
    return {"devices": {"requests": named, **fields}}


def claim(name, *requests, **fields):
    return manifest(API, "ResourceClaim", name, namespace="default", spec=_spec(requests, fields))


def template(name, *requests, **fields):
    spec = {"spec": _spec(requests, fields)}
    return manifest(API, "ResourceClaimTemplate", name, namespace="default", spec=spec)


def user(name, *claims, templates=(), cpu=1, **options):
    sources = [{"resourceClaimName": each} for each in claims]
    sources += [{"resourceClaimTemplateName": each} for each in templates]
    entries = [{"name": f"e{i}", **source} for i, source in enumerate(sources)]
    return pod(name, cpu, resourceClaims=entries, **options)


def claimant(name, *requests, constraints=(), **options):
    """A pod and a claim of the same name."""
    fields = {"constraints": list(constraints)} if constraints else {}
    return claim(name, *requests, **fields), user(name, name, **options)


def extended_claim(pod, claims):
    """The claim that the pod's status names for its extended resources, or None."""
    name = pod["status"].get("extendedResourceClaimStatus", {}).get("resourceClaimName")
    return next(each for each in claims if each["metadata"]["name"] == name) if name else None


def in_gang(name, size):
    return {"labels": {"muster.dev/pod-group": name}, "annotations": {"muster.dev/min-count": str(size)}}


def results(stored):
    return stored.get("status", {}).get("allocation", {}).get("devices", {}).get("results", [])


def given(stored):
    return sorted(f"{result['pool']}/{result['device']}" for result in results(stored))


def reserved(stored):
    return sorted(each["name"] for each in stored.get("status", {}).get("reservedFor", ()))


def _taken(claims):
    by_device = {}
    for result in (r for each in claims for r in results(each) if not r.get("adminAccess")):
        by_device.setdefault((result["driver"], result["pool"], result["device"]), []).append(result)
    return by_device


def assert_none_twice(claims):
    """Only shares, each with an ID of its own, may be of one device."""
    for name, taken in _taken(claims).items():
        assert len(taken) == 1 or len({r.get("shareID") for r in taken} - {None}) == len(taken), name


def assert_within_limits(claims, slices):
    """No capacity or counter is overdrawn."""
    taken, left = _taken(claims), Counter()
    for spec in (each["spec"] for each in slices):
        pool = spec["driver"], spec["pool"]["name"]
        for held in spec.get("sharedCounters", ()):
            for name, counter in held["counters"].items():
                left[pool, held["name"], name] += parse_quantity(counter["value"])
        for published in spec.get("devices", ()):
            users = taken.get((*pool, published["name"]), ())
            for name, capacity in published.get("capacity", {}).items():
                shares = (parse_quantity(r["consumedCapacity"][name]) for r in users if "shareID" in r)
                assert sum(shares) <= parse_quantity(capacity["value"]), (pool, published["name"])
            for drawn in published.get("consumesCounters", ()) if users else ():
                for name, counter in drawn["counters"].items():
                    left[pool, drawn["counterSet"], name] -= parse_quantity(counter["value"])
    assert {name: amount for name, amount in left.items() if amount < 0} == {}


def assert_sound(claims, pods):
    """No device is given twice, and each bound pod has its claims, with devices of its own node."""
    assert_none_twice(claims)
    by_name = {each["metadata"]["name"]: each for each in claims}
    for each in pods:
        spec, status = each["spec"], each.get("status", {})
        if not spec.get("nodeName") or status.get("phase") in ("Succeeded", "Failed"):
            continue
        extended = status.get("extendedResourceClaimStatus", {})
        names = {each["metadata"]["name"], spec.get("schedulingGroup", {}).get("podGroupName")}
        for entry in (*spec.get("resourceClaims", ()), *status.get("resourceClaimStatuses", ()), extended):
            if name := entry.get("resourceClaimName"):
                stored = by_name[name]
                assert names.intersection(reserved(stored))
                assert FINALIZER in stored["metadata"]["finalizers"]
                assert {result["pool"] for result in results(stored)} - {"network"} <= {spec["nodeName"]}


def run(sim, *manifests):
    sim.apply(*manifests)
    sim.advance(15)


def stored(sim, name):
    return sim.get(f"ResourceClaim/{name}")


def gang(name, size, *claims, **options):
    return [user(f"{name}{i}", *claims, **in_gang(name, size), **options) for i in range(size)]


def allocated(sim):
    return sorted(name for each in sim.list("ResourceClaim") for name in given(each))


def evicted(sim):
    return sorted(each.pod.partition("/")[2] for each in sim.cluster.disruption.recent)
