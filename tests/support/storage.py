"""Storage manifests."""

from tests.support.builders import HOSTNAME, ZONE, manifest, pod

DRIVER = "csi.example.com"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
STORAGE = "storage.k8s.io/v1"


def storage_class(name="disk", provisioner=DRIVER, mode="WaitForFirstConsumer", zones=()):
    topology = [{"matchLabelExpressions": [{"key": ZONE, "values": list(zones)}]}] if zones else []
    return manifest(
        STORAGE,
        "StorageClass",
        name,
        provisioner=provisioner,
        volumeBindingMode=mode,
        allowedTopologies=topology,
    )


LOCAL = storage_class("local", "kubernetes.io/no-provisioner")


def claim_spec(kind="disk", size="1Gi", mode="ReadWriteOnce", **spec):
    return {
        "storageClassName": kind,
        "accessModes": [mode],
        "resources": {"requests": {"storage": size}},
        **spec,
    }


def claim(name, kind="disk", size="1Gi", mode="ReadWriteOnce", annotations=None, **spec):
    spec = claim_spec(kind, size, mode, **spec)
    return manifest(
        "v1", "PersistentVolumeClaim", name, namespace="default", annotations=annotations, spec=spec
    )


def volume(
    name, kind="local", size="1Gi", mode="ReadWriteOnce", *, node=None, zone=None, labels=None, **spec
):
    spec |= {"storageClassName": kind, "accessModes": [mode], "capacity": {"storage": size}}
    spec["csi"] = {"driver": DRIVER, "volumeHandle": name}
    if node or zone:
        term = {"key": HOSTNAME if node else ZONE, "operator": "In", "values": [node or zone]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [term]}]}}
    return manifest("v1", "PersistentVolume", name, labels=labels, spec=spec)


def bound(name, mode="ReadWriteOnce", **where):
    """A volume and a claim that name each other. The volume controller completes the pair."""
    ref = {"namespace": "default", "name": name}
    return [
        volume(f"pv-{name}", "", mode=mode, claimRef=ref, **where),
        claim(name, "", mode=mode, volumeName=f"pv-{name}"),
    ]


def mounts(*claims):
    return [{"name": f"v{i}", "persistentVolumeClaim": {"claimName": name}} for i, name in enumerate(claims)]


def mounting(name, *claims, **options):
    return pod(name, volumes=mounts(*claims), **options)


def ephemeral(**spec):
    return [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec(**spec)}}}]


def attach_limit(node, count):
    drivers = [{"name": DRIVER, "nodeID": node, "allocatable": {"count": count}}]
    return manifest(STORAGE, "CSINode", node, spec={"drivers": drivers})


def attachment(node, volume_name):
    spec = {"attacher": DRIVER, "nodeName": node, "source": {"persistentVolumeName": volume_name}}
    return manifest(STORAGE, "VolumeAttachment", f"{node}-{volume_name}", spec=spec)


TRACKED_DRIVER = manifest(STORAGE, "CSIDriver", DRIVER, spec={"storageCapacity": True})


def capacity(zone, size, kind="disk", **fields):
    fields |= {"storageClassName": kind, "nodeTopology": {"matchLabels": {ZONE: zone}}, "capacity": size}
    return manifest(STORAGE, "CSIStorageCapacity", f"{kind}-{zone}", namespace="default", **fields)


def selected_node(stored_claim):
    return stored_claim["metadata"].get("annotations", {}).get(SELECTED_NODE)
