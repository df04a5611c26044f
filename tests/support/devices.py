"""DRA objects as plain dicts, and the check that no device is given out twice."""

from collections import Counter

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


def in_gang(name, size):
    return {"labels": {"muster.dev/pod-group": name}, "annotations": {"muster.dev/min-count": str(size)}}


def results(stored):
    return stored.get("status", {}).get("allocation", {}).get("devices", {}).get("results", [])


def given(stored):
    return sorted(f"{result['pool']}/{result['device']}" for result in results(stored))


def reserved(stored):
    return sorted(each["name"] for each in stored.get("status", {}).get("reservedFor", ()))


def assert_none_twice(claims):
    counts = Counter(
        (r["driver"], r["pool"], r["device"]) for c in claims for r in results(c) if not r.get("adminAccess")
    )
    assert [name for name, count in counts.items() if count > 1] == []


def assert_sound(claims, pods):
    """No device is given twice, and each bound pod has its claims, with devices of its own node."""
    assert_none_twice(claims)
    by_name = {each["metadata"]["name"]: each for each in claims}
    for each in pods:
        spec, status = each["spec"], each.get("status", {})
        if not spec.get("nodeName") or status.get("phase") in ("Succeeded", "Failed"):
            continue
        for entry in (*spec.get("resourceClaims", ()), *status.get("resourceClaimStatuses", ())):
            if name := entry.get("resourceClaimName"):
                stored = by_name[name]
                assert each["metadata"]["name"] in reserved(stored)
                assert FINALIZER in stored["metadata"]["finalizers"]
                assert {result["pool"] for result in results(stored)} - {"network"} <= {spec["nodeName"]}
