"""What kustomize and Helm render. No server is needed."""

import json
import re
import subprocess

import pytest
import yaml

from muster.sandbox.binaries import binary, chosen_version
from muster.sandbox.bundled import bundled
from tests.support import REPOSITORY

MANIFESTS = REPOSITORY / "manifests"


def rendered(program, *arguments):
    text = subprocess.check_output([binary(program, chosen_version(None)), *arguments], text=True)
    # Each names the config after a hash of its own.
    text = re.sub(r"(-config(-pool-b)?)-[a-z0-9]{10}\b", r"\1", text)
    # kustomize adds blank lines to folded strings, which CEL ignores.
    documents = json.loads(re.sub(r"(\\n)+", r"\\n", json.dumps(list(yaml.safe_load_all(text)))))
    objects = {(each["kind"], each["metadata"]["name"]): each for each in documents if each}
    for (kind, _), each in objects.items():
        if kind == "ConfigMap":
            each["data"] = yaml.safe_load(each["data"]["config.yaml"])
    return objects


def kustomize(folder=MANIFESTS):
    return rendered("kubectl", "kustomize", folder)


def helm(namespace="muster-system", version="1.34.0", **values):
    settings = [f"--set-json={key}={json.dumps(value)}" for key, value in values.items()]
    options = "--include-crds", f"--kube-version={version}", f"--namespace={namespace}"
    return rendered("helm", "template", "muster", MANIFESTS, *options, *settings)


def test_kustomize_and_helm_install_the_same():
    expected = kustomize()
    del expected["Namespace", "muster-system"]  # Helm's --create-namespace makes it
    assert helm() == expected


@pytest.mark.parametrize("folder", ["crds", "admission"])
def test_no_file_is_left_out(folder):
    in_files = {(each["kind"], each["metadata"]["name"]) for each in bundled(folder)}
    assert in_files == kustomize(MANIFESTS / folder).keys() <= kustomize().keys()


def test_the_charts_values_reach_the_objects():
    config = {"gangs": {"maxSize": 64}, "plugins": {"args": {"provisioning": {"enabled": True}}}}
    objects = helm("batch", config=config, podCreator=False, routing=True, nodeSelector={"role": "system"})
    text = json.dumps(list(objects.values()))
    assert "muster-system" not in text
    assert objects["ConfigMap", "muster-config"]["data"].items() >= config.items()
    assert objects["Deployment", "muster"]["spec"]["template"]["spec"]["nodeSelector"] == {"role": "system"}
    assert ("ClusterRole", "muster-pod-creator") not in objects
    assert ("ClusterRole", "muster-provisioning") in objects
    assert any(kind == "MutatingAdmissionPolicy" for kind, _ in objects)
    sizes = re.findall(r'"expression": "(\d+)"', text)
    assert set(sizes) == {"64"}


@pytest.mark.parametrize(
    ("server", "folder", "version"),
    [("1.35.2", "overlays/routing-v1beta1", "v1beta1"), ("1.36.0-gke.1", "routing", "v1")],
)
def test_the_routing_policies_are_in_the_version_that_the_server_has(server, folder, version):
    policies = kustomize(MANIFESTS / folder)
    assert {each["apiVersion"] for each in policies.values()} == {f"admissionregistration.k8s.io/{version}"}
    charted = helm(version=server, routing=True)
    assert {key: each for key, each in charted.items() if key[0].startswith("Mutating")} == policies


def test_the_second_pool_shares_no_object_or_pod_with_the_first():
    first, second = kustomize(), kustomize(MANIFESTS / "overlays" / "second-pool")
    assert not first.keys() & second.keys()
    ours, theirs = second["Deployment", "muster-pool-b"]["spec"], first["Deployment", "muster"]["spec"]
    assert not theirs["selector"]["matchLabels"].items() <= ours["template"]["metadata"]["labels"].items()
    assert not ours["selector"]["matchLabels"].items() <= theirs["template"]["metadata"]["labels"].items()
    (volume,) = ours["template"]["spec"]["volumes"]
    assert second["ConfigMap", volume["configMap"]["name"]]["data"]["schedulerNames"] == ["muster-pool-b"]
