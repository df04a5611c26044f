import json

import pytest
import yaml

from tests.support.builders import GPU, manifest
from tests.support.importing import OLD, TREE, names, run


def topology(*labels):
    spec = {"levels": [{"nodeLabel": label} for label in labels]}
    return json.dumps(manifest("kueue.x-k8s.io/v1beta2", "Topology", "t", spec=spec))


def test_v1beta1_is_upgraded_and_nothing_is_dropped_without_a_word():
    result = run(text=OLD)
    (queue,) = yaml.safe_load_all(result.stdout)
    assert queue["metadata"] == {"name": "a", "labels": {"answer": "n"}}
    assert "answer: 'n'" in result.stdout
    assert "status" not in queue
    assert queue["spec"]["cohortName"] == "all"
    assert set(queue["spec"]["flavorFungibility"].values()) == {"MayStopSearch"}
    assert queue["spec"]["admissionChecksStrategy"] == {"admissionChecks": [{"name": "provision"}]}
    assert queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["nominalQuota"] == "0.5"
    for warning in ("admits nothing", "skipped: AdmissionCheck", "names ResourceFlavor f, which is not"):
        assert warning in result.stderr


@pytest.mark.parametrize("version", ["v1alpha1", "v1beta1", "v1beta2"])
def test_a_topology_comes_with_the_flavor_that_names_it(version):
    levels = {"levels": [{"nodeLabel": "example.com/rack"}, {"nodeLabel": "kubernetes.io/hostname"}]}
    flavor = {"nodeLabels": {"pool": "gpu"}, "topologyName": "racks"}
    objects = [
        manifest("kueue.x-k8s.io/v1beta2", "ResourceFlavor", "f", spec=flavor),
        manifest("kueue.x-k8s.io/v1beta2", "LocalQueue", "q", namespace="team", spec={"clusterQueue": "a"}),
        *(
            manifest(f"kueue.x-k8s.io/{version}", "Topology", name, spec=levels)
            for name in ("racks", "other")
        ),
    ]
    result = run("-", "-n", "team", text=f"{OLD}---\n{yaml.safe_dump_all(objects)}")
    topology, converted, *_ = yaml.safe_load_all(result.stdout)
    assert topology == manifest("muster.dev/v1alpha1", "Topology", "racks", spec=levels)
    assert (converted["spec"], "opology" in result.stderr) == (flavor, False)
    assert "names Topology racks, which is not in the input" in run(text=json.dumps(objects[0])).stderr


def test_one_namespace_brings_only_what_it_draws_on():
    result = run(TREE, "-n", "vision", "-o", "json")
    objects = json.loads(result.stdout)["items"]
    assert (names(objects, "ClusterQueue"), sorted(names(objects, "Cohort"))) == (
        ["vision"],
        ["research", "root"],
    )
    assert "left out" in result.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no tenants"),
        ("tenant: []", "did you mean 'tenants'"),
        ("tenants: [vision]", "tenants[0]: expected a mapping"),
        ("tenants: [{quota: {cpu: 1}}]", "name is missing"),
        ("tenants: [{name: Team A}]", "not a name"),
        ("tenants: [{name: a}, {name: a}]", "another tenant named 'a'"),
        ("tenants: [{name: a, quota: {gpu: 1}}]", "quota.gpu: not a resource"),
        ("tenants: [{name: a, quota: {memory: 8GB}}]", "not a quantity"),
        ("tenants: [{name: a, quota: {cpu: -1}}]", "negative"),
        (f"tenants: [{{name: a, quota: {{{GPU}: 1.5}}}}]", "not a whole number"),
        ("tenants: [{name: a, quota: {cpu: 4}, max: {cpu: 2}}]", "less than its quota of 4"),
        ("tenants: [{name: a, max: {cpu: 2}}]", "no tenant has a quota of this"),
        ("quota: {cpu: 1}\ntenants: [{name: a, quota: {cpu: 4}}]", "less than the 4 that its tenants have"),
        ("tenants: [{name: a, namespaces: x, tenants: [{name: b}]}]", "only a tenant with no tenants"),
        ("tenants: [{name: a}, {name: b, namespaces: [a]}]", "give one another queue"),
        ("tenants: [{name: a, weight: -1}]", "weight"),
        (OLD.replace("cohort:", "cohorts:"), "spec.cohorts: unknown key; did you mean 'cohortName'"),
        (OLD.replace("v1beta1", "v1beta2"), "spec.cohort: unknown key"),
        (OLD.replace("0.5", "lots"), "nominalQuota: 'lots' is not a quantity"),
        (OLD.replace("Borrow,", "Steal,"), "expected MayStopSearch or TryNextFlavor"),
        (OLD.replace("ClusterQueue", "Clusterqueue"), "did you mean 'ClusterQueue'"),
        (topology(), "levels: expected 1 to 16 entries, found 0"),
        (topology("a", "a"), "each level needs a label of its own"),
        (topology("kubernetes.io/hostname", "a"), "can only be the last level"),
        (json.dumps(manifest("v1", "ConfigMap", "c")), "skipped: ConfigMap"),
    ],
)
def test_bad_input_is_one_line(text, cause):
    result = run(text=text)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr
