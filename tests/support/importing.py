"""Runs `muster import`, and gives it input."""

from pathlib import Path

import yaml
from click.testing import CliRunner

from muster.cli import main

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
