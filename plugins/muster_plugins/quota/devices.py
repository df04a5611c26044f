"""How many devices of each class a pod's resource claims ask for."""

from collections import Counter

from muster.framework import Cluster, Fields, Kind, Object, Shape, object_key

SUFFIX = ".deviceclass.resource.k8s.io/devices"
# The most that one claim can be given, and so what "all matching devices" is charged as.
_ALL = 32


class _Wanted(Fields, frozen=True):
    device_class_name: str = ""
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False


class _Request(Fields, frozen=True):
    exactly: _Wanted | None = None
    first_available: tuple[_Wanted, ...] = ()


class _Devices(Fields, frozen=True):
    requests: tuple[_Request, ...] = ()


class _ClaimSpec(Fields, frozen=True):
    devices: _Devices = _Devices()


class _TemplateSpec(Fields, frozen=True):
    spec: _ClaimSpec = _ClaimSpec()


class Claim(Object, frozen=True):
    spec: _ClaimSpec = _ClaimSpec()


class Template(Object, frozen=True):
    spec: _TemplateSpec = _TemplateSpec()


CLAIM = Kind("resource.k8s.io/v1", "ResourceClaim", "resourceclaims", Claim)
TEMPLATE = Kind("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates", Template)


class MissingClaim(LookupError):
    pass


def devices_of(cluster: Cluster, shape: Shape) -> dict[str, int]:
    """By quota resource. Raises MissingClaim."""
    generated = dict(shape.claimant.generated_claims) if shape.claimant else {}
    counts: Counter[str] = Counter()
    for entry in shape.spec.resource_claims:
        name = entry.resource_claim_name or generated.get(entry.name)
        if name:
            claim = cluster.objects(CLAIM).get(object_key(shape.namespace, name))
            spec, title = claim.spec if claim else None, f"ResourceClaim {name}"
        elif entry.name in generated:
            continue
        else:
            name = entry.resource_claim_template_name or ""
            template = cluster.objects(TEMPLATE).get(object_key(shape.namespace, name))
            spec, title = template.spec.spec if template else None, f"ResourceClaimTemplate {name}"
        if spec is None:
            raise MissingClaim(f"{title} does not exist, so its devices cannot be charged")
        for request in spec.devices.requests:
            if request.exactly and request.exactly.admin_access:
                continue
            # Which alternative is granted is not known yet, so each class is charged its largest.
            largest: Counter[str] = Counter()
            for wanted in (request.exactly,) if request.exactly else request.first_available:
                count = _ALL if wanted.allocation_mode == "All" else wanted.count
                largest |= Counter({wanted.device_class_name + SUFFIX: count})
            counts += largest
    return dict(counts)
