"""What the API server accepts as a PodGroup."""

import uuid

import pytest

from tests.support import ApiError
from tests.support.builders import manifest

GANG = {"schedulingPolicy": {"gang": {"minCount": 2}}}
ROLE = {"name": "worker", "minCount": 4}
REFUSED = [
    ({}, "schedulingPolicy: Required"),
    ({"schedulingPolicy": {}}, "exactly one of gang and basic"),
    ({"schedulingPolicy": {"basic": {}, "gang": {"minCount": 1}}}, "exactly one of gang and basic"),
    ({"schedulingPolicy": {"gang": {}}}, "minCount: Required"),
    ({"schedulingPolicy": {"gang": {"minCount": 0}}}, "greater than or equal to 1"),
    ({**GANG, "topology": {"required": "a", "preferred": "b"}}, "exactly one of required and preferred"),
    ({**GANG, "topology": {"required": "not a label"}}, "topology.required"),
    ({**GANG, "minResources": {"cpu": "lots"}}, "minResources.cpu"),
    ({**GANG, "minResources": {"cpu": "-1"}}, "minResources.cpu"),
    ({**GANG, "minResources": {"cpu": -1}}, "minResources.cpu"),
    ({**GANG, "memberFailurePolicy": "Ignore"}, "RestartMember"),
    ({**GANG, "maxRunSeconds": 0}, "maxRunSeconds"),
    ({**GANG, "scheduleTimeoutSeconds": -5}, "scheduleTimeoutSeconds"),
    ({**GANG, "queueName": "Team A"}, "queueName"),
    ({"schedulingPolicy": {"basic": {}}, "roles": [ROLE]}, "roles need schedulingPolicy.gang"),
    ({**GANG, "roles": [ROLE, ROLE]}, "Duplicate value"),
    ({**GANG, "roles": [{"name": "worker"}]}, "minCount: Required"),
    ({**GANG, "roles": [ROLE | {"name": "a/b"}]}, r"roles\[0\].name"),
    ({**GANG, "roles": [ROLE | {"subGroupSize": 3}]}, "multiple of subGroupSize"),
]


def group(name, spec):
    return manifest("muster.dev/v1alpha1", "PodGroup", name, namespace="default", spec=spec)


async def test_a_bad_spec_is_refused_by_name_and_a_full_one_is_kept(cluster):
    for spec, saying in REFUSED:
        with pytest.raises(ApiError, match=saying):
            await cluster.create(group("bad", spec))
    full = {
        **GANG,
        "queueName": "team-a",
        "priorityClassName": "high",
        "minResources": {"cpu": 64, "memory": "1.5Ti", "nvidia.com/gpu": "8"},
        "scheduleTimeoutSeconds": 3600,
        "maxRunSeconds": 7200,
        "memberFailurePolicy": "FailGroup",
        "topology": {"required": "topology.kubernetes.io/zone"},
        "roles": [
            {"name": "leader", "minCount": 1, "labelSelector": {"matchLabels": {"index": "0"}}},
            ROLE | {"labelSelector": {}, "matchLabelKeys": ["part"], "subGroupSize": 2},
        ],
    }
    leaf = {"name": "a", "parent": "c", "minCount": 2, "topology": {"required": "rack"}}
    tree = {"minGroupCount": 1, "groups": [leaf], "composites": [{"name": "c", "disruptionMode": "All"}]}
    tree = {**GANG, "composite": tree, "disruptionMode": "All"}
    for name, spec in {"full": full, "tree": tree, "basic": {"schedulingPolicy": {"basic": {}}}}.items():
        assert (await cluster.create(group(name, spec)))["spec"] == spec


async def test_the_journal_of_the_largest_gang_fits(cluster):
    await cluster.create(group("large", GANG))
    uids = [str(uuid.uuid4()) for _ in range(10_000)]
    commit = {"pods": uids, "need": len(uids), "deadline": "2030-01-01T00:00:00.5Z"}
    stored = await cluster.patch_status("PodGroup/large", {"phase": "Feasible", "commit": commit})
    assert stored["status"]["commit"] == commit
