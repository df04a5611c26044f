"""The manifests of holders: workloads whose only purpose is to use an image, as a container or a volume.

A holder is never changed in place. Its name is a hash of its pods, so any change makes a new holder,
and the old one stays until the new one runs.
"""

import hashlib
from typing import NamedTuple

import msgspec

from muster.controllers.image_retention.kinds import (
    DAEMON_SET,
    DEPLOYMENT,
    POLICY,
    REQUIRED,
    App,
    KeptImage,
    Manifest,
    Policy,
    Reach,
)
from muster.framework import Kind, Toleration, labels

# On a holder and its pods: the holder's name. Pods get no other label, so that no Service selects them.
HOLDER = labels.IMAGE_HOLDER
# On a holder: a hash of the image's name, by which a successor finds it.
HELD_IMAGE = "muster.dev/held-image"
# On a holder's pods: the extended resources that a node must have for the application to run there.
NEEDS = "muster.dev/needs"
SLEEPER = "sleeper"

_HOSTNAME = "kubernetes.io/hostname"
_ZONE = "topology.kubernetes.io/zone"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_DIRECTORY = "/.muster-holder"
_NOBODY = 65534
_POD_ANNOTATIONS = {
    labels.MOVABLE: "false",
    # Its emptyDir would otherwise keep an idle node from being scaled down.
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "true",
    "sidecar.istio.io/inject": "false",
    "linkerd.io/inject": "disabled",
}


class Holder(NamedTuple):
    kind: Kind[App]
    name: str
    image: KeptImage
    manifest: Manifest


def image_label(image: str) -> str:
    return hashlib.sha256(image.encode()).hexdigest()[:32]


def holder(policy: Policy, image: KeptImage, sleeper_image: str) -> Holder:
    about, copies, reach = policy.metadata, policy.spec.copies, image.reach
    kind = DAEMON_SET if copies is None else DEPLOYMENT
    pod = _pod_spec(image, sleeper_image)
    identity = msgspec.json.encode([about.uid, kind.name, pod, reach], order="deterministic")
    name = f"{about.name[:36].replace('.', '-').rstrip('-')}-hold-{hashlib.sha256(identity).hexdigest()[:10]}"
    own = {HOLDER: name}
    annotations = dict(_POD_ANNOTATIONS)
    spec: Manifest = {"selector": {"matchLabels": own}, "revisionHistoryLimit": 0}
    if copies is not None:
        spec["replicas"] = copies
        _spread(pod, own, reach)
        if reach.extended_resources:
            annotations[NEEDS] = ",".join(reach.extended_resources)
    spec["template"] = {"metadata": {"labels": own, "annotations": annotations}, "spec": pod}
    owner = {"apiVersion": POLICY.api_version, "kind": POLICY.name, "name": about.name, "uid": about.uid}
    metadata = {
        "name": name,
        "namespace": about.namespace,
        "labels": {**own, HELD_IMAGE: image_label(image.image)},
        "ownerReferences": [{**owner, "controller": True}],
    }
    manifest = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}
    return Holder(kind, name, image, manifest)


def tolerations(reach: Reach) -> tuple[Toleration, ...]:
    """With those that admission adds for asking for an extended resource, which a holder does not do."""
    implied = (Toleration(name, "Exists", effect="NoSchedule") for name in reach.extended_resources)
    return tuple(dict.fromkeys((*reach.tolerations, *implied)))


def _pod_spec(image: KeptImage, sleeper_image: str) -> Manifest:
    reach, sleep = image.reach, f"{_DIRECTORY}/sleep"
    # The digest is what ran. The name is what a rollback asks for, so a node must know that too.
    references = {"digest": image.digest, "image": image.image}
    optional = {
        "schedulerName": reach.scheduler_name,
        # Pull secrets and registry credentials may come with the account. Its token is not mounted.
        "serviceAccountName": reach.service_account_name,
        "priorityClassName": reach.priority_class_name,
        "imagePullSecrets": [{"name": name} for name in reach.image_pull_secrets],
        "nodeSelector": reach.node_selector,
        "tolerations": msgspec.to_builtins(list(tolerations(reach))),
        "affinity": reach.node_affinity
        and {"nodeAffinity": {REQUIRED: msgspec.to_builtins(reach.node_affinity)}},
    }
    references = {name: reference for name, reference in references.items() if reference}
    volumes: list[Manifest] = [{"name": SLEEPER, "emptyDir": {"medium": "Memory", "sizeLimit": "8Mi"}}]
    containers = []
    for name, reference in references.items():
        container = _container(name, sleeper_image if image.volume else reference, [sleep, str(2**31 - 1)])
        if image.volume:
            # The kubelet counts a volume's image as in use only while a container mounts it.
            volumes.append({"name": name, "image": {"reference": reference, "pullPolicy": "IfNotPresent"}})
            container["volumeMounts"].append({"name": name, "mountPath": "/held", "readOnly": True})
        containers.append(container)
    return {
        **{key: value for key, value in optional.items() if value},
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        # As process 1, `sleep` ignores SIGTERM.
        "terminationGracePeriodSeconds": 1,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _NOBODY,
            "runAsGroup": _NOBODY,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "volumes": volumes,
        # BusyBox is one static program that acts on the name it is run by, so the image needs no files.
        "initContainers": [_container(SLEEPER, sleeper_image, ["/bin/cp", "/bin/busybox", sleep])],
        "containers": containers,
    }


def _container(name: str, image: str, command: list[str]) -> Manifest:
    return {
        "name": name,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": command,
        "workingDir": "/",
        # CUDA images ask the NVIDIA runtime for every GPU through this variable.
        "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}],
        # Even a millicore would keep a pod that wants the whole node off it.
        "resources": {"requests": {"cpu": "0", "memory": "0"}, "limits": {"cpu": "50m", "memory": "32Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [{"name": SLEEPER, "mountPath": _DIRECTORY, "readOnly": name != SLEEPER}],
    }


def _spread(pod: Manifest, own: dict[str, str], reach: Reach) -> None:
    """One copy a node; then over zones; then beside the application, where the image already is."""

    def term(labels: dict[str, str], key: str) -> Manifest:
        return {"labelSelector": {"matchLabels": labels}, "topologyKey": key}

    affinity = pod.setdefault("affinity", {})
    affinity["podAntiAffinity"] = {
        REQUIRED: [term(own, _HOSTNAME)],
        _PREFERRED: [{"weight": 100, "podAffinityTerm": term(own, _ZONE)}],
    }
    if reach.pod_labels:
        affinity["podAffinity"] = {
            _PREFERRED: [{"weight": 1, "podAffinityTerm": term(reach.pod_labels, _HOSTNAME)}]
        }
    pod["topologySpreadConstraints"] = [
        {**term(own, _ZONE), "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
    ]
