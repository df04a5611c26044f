"""The promises to users of 33c8d3f that only a real API server, or a real process, can show."""

import copy

import yaml
from prometheus_client.parser import text_string_to_metric_families

from muster.model.job_kind import built_in
from muster.sandbox.operators import open_crd
from tests.support import REPOSITORY
from tests.support.builders import node, pod

PROMISES = REPOSITORY / "tests" / "simulated" / "promises"
# Those that the Harness does not have.
PROCESS_METRICS = {
    "muster_api_requests_total": {"method", "code"},
    "muster_api_calls_in_flight": set(),
    "muster_leader": set(),
    "muster_watch_current": {"kind"},
    "muster_watch_events_total": {"kind"},
    "muster_watch_lists_total": {"kind"},
    "muster_watch_breaks_total": {"kind"},
}


def within(old, new):
    """Whether all of `old` is in `new`, which may have gained defaults."""
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new


async def test_the_crds_keep_every_stored_object_whole(cluster):
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    for path in sorted((PROMISES / "stored").glob("*.yaml")):
        for old in yaml.load(path.read_text(), loader)["objects"]:
            if not old["apiVersion"].startswith("muster.dev/"):
                continue
            given = copy.deepcopy(old)
            given["metadata"] = {"name": f"{path.stem}-{old['metadata']['name']}"}
            if "namespace" in old["metadata"]:
                given["metadata"]["namespace"] = old["metadata"]["namespace"]
            new = await cluster.create(given)
            if "status" in old:
                new = await cluster.patch_status(new, old["status"])
            assert within(given, new), f"{path.name}: {given} became {new}"


async def test_the_config_file_the_routes_and_the_metrics_of_the_process(start_muster):
    muster = await start_muster(yaml.safe_load((PROMISES / "muster.yaml").read_text()))
    assert [(await muster.get(path))[0] for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3
    families = text_string_to_metric_families((await muster.get("/metrics"))[1])
    labels = {sample.name: set(sample.labels) for family in families for sample in family.samples}
    assert [name for name, old in PROCESS_METRICS.items() if name not in labels or old - labels[name]] == []


async def test_it_schedules_without_the_rights_to_watch_what_the_release_did_not(cluster, start_muster):
    role = await cluster.get("ClusterRole/muster")
    newer = {"resourcequotas", "replicasets", "jobsets"}
    rules = [rule | {"resources": sorted(set(rule["resources"]) - newer)} for rule in role["rules"]]
    await cluster.patch(role, {"rules": [rule for rule in rules if rule["resources"]]})
    await cluster.install_crds(open_crd(built_in()[0].watched))
    muster = await start_muster()
    await cluster.add(node("n"), pod("p"))
    assert await cluster.wait_bound("p") == "n"
    assert [name for name in newer if name not in muster.log] == []
    await cluster.patch(role, {"rules": role["rules"]})
