"""Commands that read a cluster reason with the config that is installed there."""

import json

import yaml

from tests.support import REPOSITORY, eventually
from tests.support.builders import deployment, manifest, node, pod
from tests.support.commands import run
from tests.support.quotas import flavor, queued, tenant

POOL_B = {"muster.dev/pool": "b"}


async def install(cluster, config, *manifests):
    """The shipped Deployment, whose pods never start here, with this config."""
    await cluster.kubectl("apply", "--server-side", "-k", REPOSITORY / "manifests/deploy")
    await cluster.patch(await config_map(cluster), {"data": {"config.yaml": yaml.safe_dump(config)}})
    await cluster.add(*manifests)


async def config_map(cluster):
    maps = await cluster.list("ConfigMap", "muster-system")
    return next(each for each in maps if each["metadata"]["name"].startswith("muster-config"))


async def report(kubeconfig, *arguments, of=None):
    result = await run(kubeconfig, *arguments, "-o", "json", input=of and json.dumps(of))
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


async def test_every_command_uses_it_unless_given_a_file(cluster, tmp_path):
    config = {"schedulerNames": ["batch"], "nodeSelector": POOL_B, "defrag": {"movable": "Controlled"}}
    await install(
        cluster,
        config,
        node("outside", 64),
        node("inside", 4, labels=POOL_B),
        flavor(),
        *tenant("a", 20),
        queued("large", "a", 8, scheduler="batch"),
        deployment("web", 1, pod("p", scheduler="batch")),
    )
    (web,) = await eventually(lambda: cluster.list("Pod", "default", labels="app=web"))
    binding = manifest("v1", "Binding", web["metadata"]["name"], target={"name": "inside"})
    await cluster.request("POST", await cluster.path(web, "binding"), binding)
    admin, new = cluster.plane.kubeconfig, pod("new", scheduler="batch")

    queues = await report(admin, "queues")
    assert (queues["roots"][0]["waiting"], queues["warnings"]) == (1, [])
    assert (await report(admin, "defrag"))["movablePods"] == 1
    assert (await report(admin, "simulate", "-", of=new))["placed"] == {"default/new": "inside"}
    (waiting,) = (await report(admin, "explain", "large"))["waiting"]
    assert waiting["nearestMiss"] == "inside is short of 5 cpu"

    (tmp_path / "defaults.yaml").write_text("kind: Config")
    given = f"--config={tmp_path / 'defaults.yaml'}"
    queues = await report(admin, "queues", given)
    assert queues["roots"][0]["waiting"] == 0
    assert "1 queued pod(s) of the scheduler batch are not counted" in queues["warnings"][0]
    assert (await report(admin, "defrag", given))["movablePods"] == 0
    assert (await report(admin, "simulate", "-", given, of=new))["placed"] == {}
    assert "not muster's to schedule" in (await report(admin, "explain", "large", given))["notes"][0]


async def test_of_two_installs_the_one_that_the_work_names_is_taken(cluster):
    await install(cluster, {}, node("a", 64), node("b", 2, labels=POOL_B))
    await cluster.kubectl("apply", "--server-side", "-k", REPOSITORY / "manifests/overlays/second-pool")
    admin = cluster.plane.kubeconfig
    outcome = await report(admin, "simulate", "-", of=pod("new", scheduler="muster-pool-b"))
    assert (outcome["placed"], outcome["warnings"]) == ({"default/new": "b"}, [])

    await cluster.create(pod("large", 3, scheduler="muster-pool-b"))
    explained = await report(admin, "explain", "large")
    assert (explained["waiting"][0]["nearestMiss"], explained["notes"]) == ("b is short of 1 cpu", [])
    assert "the view of muster; for muster-pool-b, give --config" in (await run(admin, "defrag")).stderr


async def test_plugins_that_are_not_installed_here_are_left_out(cluster):
    plugins = {"enabled": ["own"], "weights": {"own": 2}, "args": {"own": {"a": 1}}, "disabled": ["quota"]}
    await install(cluster, {"plugins": plugins}, node("n1"))
    outcome = await report(cluster.plane.kubeconfig, "simulate", "-", of=pod("new"))
    assert outcome["placed"] == {"default/new": "n1"}
    assert outcome["warnings"] == ["these plugins are not installed here, so they are left out: own"]
    refused = await run(cluster.plane.kubeconfig, "queues")
    assert (refused.exit_code, refused.stderr) == (2, "Error: the config disables the quota plugin\n")


async def test_a_broken_one_fails_the_doctor_and_stops_no_other_command(cluster):
    await install(cluster, {"schedulerName": "batch"}, node("n1"), pod("p"))

    async def is_told(cause):
        checks = json.loads((await run(cluster.plane.kubeconfig, "doctor", "-o", "json")).stdout)["checks"]
        (check,) = (each for each in checks if each["check"] == "scheduler")
        assert (check["status"], cause in check["detail"]) == ("failed", True), check
        explained = (await run(cluster.plane.kubeconfig, "explain", "p")).stdout
        assert cause in explained
        assert "it fits now, on n1" in explained

    await is_told("did you mean 'schedulerNames'")
    await cluster.delete(await config_map(cluster))
    await is_told("is missing")


async def test_one_that_the_caller_may_not_read_is_warned_of(cluster):
    await install(cluster, {"nodeSelector": POOL_B}, node("n1"))
    await cluster.kubectl("create", "serviceaccount", "reader")
    kubeconfig = cluster.plane.write_kubeconfig(
        token=cluster.plane.service_account_token("reader", "default")
    )

    async def warned():
        outcome = await report(kubeconfig, "simulate", "-", of=pod("new"))
        assert outcome["placed"] == {"default/new": "n1"}
        assert "you may not read the installed config" in outcome["warnings"][0]
        return outcome["warnings"][1]

    async def allow(name, resources):
        await cluster.kubectl("create", "clusterrole", name, "--verb=list", f"--resource={resources}")
        await cluster.kubectl(
            "create", "clusterrolebinding", name, f"--clusterrole={name}", "--serviceaccount=default:reader"
        )

    async def sees_deployments():
        return "deployments" not in await warned()

    await allow("lists-pods", "pods,nodes")
    assert "deployments" in await eventually(warned)
    await allow("lists-deployments", "deployments")
    await eventually(sees_deployments)
