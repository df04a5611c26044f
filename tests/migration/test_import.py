import asyncio
import json
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from muster.cli import main
from muster.sandbox.bundled import read_manifests
from tests.support import shared
from tests.support.builders import GPU, manifest, namespace, node, pod

TREE = Path(__file__).with_name("tenants.yaml")
OLD = """
apiVersion: kueue.x-k8s.io/v1beta1
kind: ClusterQueue
metadata: {name: a, uid: u, labels: {answer: "n"}, finalizers: [kueue.x-k8s.io/resource-in-use]}
spec:
  cohort: all
  namespaceSelector: {}
  admissionChecks: [provision]
  flavorFungibility: {whenCanBorrow: Borrow, whenCanPreempt: Preempt}
  resourceGroups:
    - {coveredResources: [cpu], flavors: [{name: f, resources: [{name: cpu, nominalQuota: 0.5}]}]}
status: {pendingWorkloads: 3}
---
{apiVersion: kueue.x-k8s.io/v1beta1, kind: AdmissionCheck, metadata: {name: provision}}
"""


def run(*arguments, text=None):
    return CliRunner().invoke(main, ["import", *map(str, arguments or ["-"])], input=text)


def imported(*arguments, text=None):
    result = run(*arguments, text=text)
    assert result.exit_code == 0, result.output
    return list(yaml.safe_load_all(result.stdout))


def names(objects, kind):
    return [each["metadata"]["name"] for each in objects if each["kind"] == kind]


def test_a_tree_gives_its_tenants_their_guarantees_and_ceilings(sim):
    objects = imported(TREE)
    assert names(objects, "Cohort") == ["root", "research"]
    assert names(objects, "ClusterQueue") == ["vision", "language", "analytics"]
    sim.apply(*objects, node("n1", 1000, "1Ti", 100))

    def flood(tenant, count):
        sim.apply(namespace(tenant), *(pod(f"p{i}", 1, "1Gi", 1, namespace=tenant) for i in range(count)))
        sim.advance(15)
        return [key.partition("/")[0] for key in sim.placed()].count(tenant)

    assert flood("vision", 40) == 16
    assert flood("language", 40) >= 12
    assert len(sim.placed()) == 28
    assert flood("reports", 40) == 8
    assert len(sim.placed()) == 32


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
        (json.dumps(manifest("v1", "ConfigMap", "c")), "skipped: ConfigMap"),
    ],
)
def test_bad_input_is_one_line(text, cause):
    result = run(text=text)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr


async def test_the_api_server_takes_what_is_imported(cluster):
    await cluster.add(*(namespace(name) for name in ("vision", "language", "reports", "etl")))
    for each in imported(TREE) + imported(text=OLD):
        await cluster.create(each, dry_run=True)


async def test_kueues_examples_are_imported_alike_from_files_and_from_a_cluster(cluster):
    folder, live = (
        shared("peers", "examples", "kueue-admin"),
        ("--live", "--kubeconfig", cluster.plane.kubeconfig),
    )
    absent = await asyncio.to_thread(run, *live)
    assert (absent.exit_code, "none of Kueue's kinds" in absent.stderr) == (1, True)
    for path in sorted(folder.iterdir()):
        for each in imported(path):
            each["metadata"].pop("namespace", None)
            await cluster.create(each, dry_run=True)

    await cluster.install_crds(*read_manifests(shared("peers", "crds", "kueue").iterdir()))
    source = folder / "single-clusterqueue-setup.yaml"
    await cluster.add(*read_manifests([source]))
    from_cluster = await asyncio.to_thread(imported, *live)
    for ours, theirs in zip(imported(source), from_cluster, strict=True):
        assert ours["metadata"] == theirs["metadata"]
        assert ours["spec"].items() <= theirs["spec"].items()
        await cluster.create(theirs)
