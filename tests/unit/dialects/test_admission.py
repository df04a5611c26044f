"""The admission policies and the Workload CRD agree with the config and with PodGroups."""

from muster.model.config import Config
from muster.sandbox.bundled import read_manifests
from tests.support import REPOSITORY

POLICIES = read_manifests([REPOSITORY / "manifests/admission/gangs.yaml"])


def test_the_policies_maximum_is_the_configs_default():
    variables = [each for policy in POLICIES for each in policy["spec"].get("variables", ())]
    assert {each["expression"] for each in variables if each["name"] == "maxSize"} == {
        str(Config().gangs.max_size)
    }


def test_a_workloads_group_takes_what_a_pod_group_takes():
    def spec_fields(name):
        (crd,) = read_manifests([REPOSITORY / f"manifests/crds/{name}.yaml"])
        return crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]

    def rules(schema):
        if not isinstance(schema, dict):
            return schema
        return {key: rules(value) for key, value in schema.items() if key != "description"}

    expected = rules(spec_fields("podgroups"))
    # It describes Kubernetes' own groups, which a Workload has none of.
    del expected["composite"]
    assert rules(spec_fields("workloads")["group"]["properties"]) == expected
