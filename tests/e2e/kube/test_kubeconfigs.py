"""kubectl and muster, given the same kubeconfig, are the same user to the real API server."""

import asyncio
import json
import os
import sys

import pytest

from muster.kube.credentials import Credentials
from muster.kube.errors import CredentialsError
from muster.model.calls import Call
from muster.model.objects import Kind
from tests.support.builders import node, pod
from tests.support.recording import exec_credential, exec_user
from tests.support.tunnels import tunnel

REVIEW = Kind("authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews", dict, namespaced=False)
ANOTHER = {
    "as": "zoë",
    "as-uid": "7",
    "as-groups": ["a", "b, c"],
    "as-user-extra": {"example.com/Scopes%": ["read", "write"]},
}
ABSENT_PLUGIN = {"exec": exec_user("absent")["exec"] | {"interactiveMode": "Never"}}


async def who_kubectl_is(plane, paths):
    process = await asyncio.create_subprocess_exec(
        *(plane.binary("kubectl"), "auth", "whoami", "-o", "json"),
        env=os.environ | {"KUBECONFIG": paths},
        stdout=asyncio.subprocess.PIPE,
    )
    return json.loads((await process.communicate())[0])["status"]["userInfo"]


async def who_muster_is(client):
    reply = await client.send(Call("POST", REVIEW, body={}))
    assert reply.ok, reply.message
    return reply.json()["status"]["userInfo"]


def edited(path, **cluster):
    config = json.loads(path.read_text())
    config["clusters"][0]["cluster"] |= {key.replace("_", "-"): value for key, value in cluster.items()}
    path.write_text(json.dumps(config, indent="\t"))
    return str(path)


@pytest.mark.parametrize(
    "user",
    [ANOTHER, {"tokenFile": "absent"}, ABSENT_PLUGIN, {"as": "", "as-groups": None}],
    ids=["impersonation", "token before an absent file", "token before a plugin", "empty fields"],
)
async def test_users_among_empty_files(cluster, open_client, tmp_path, user):
    plane = cluster.plane
    for name, text in {"empty": "", "comment": "# none yet\n", "two": "users:\n- name: x\n---\n"}.items():
        (tmp_path / name).write_text(text)
    real = edited(plane.write_kubeconfig(user={"token": plane.token, **user}))
    paths = os.pathsep.join([*map(str, tmp_path.iterdir()), os.devnull, "", real, real])
    found = await who_muster_is(await open_client(paths))
    assert found == await who_kubectl_is(plane, paths)
    assert (found["username"] == "zoë") == (user is ANOTHER)


@pytest.mark.parametrize("scheme", ["socks5", "http"])
async def test_a_proxy_with_a_password_resolves_the_servers_name(cluster, open_client, scheme):
    plane = cluster.plane
    path = plane.write_kubeconfig(server="https://api.invalid:6443", user={"token": plane.token, **ANOTHER})
    async with tunnel(scheme, int(plane.url.rpartition(":")[2]), login=("me", "SECRET@")) as proxy:
        paths = edited(path, proxy_url=proxy.url, tls_server_name="localhost")
        assert await who_muster_is(await open_client(paths)) == await who_kubectl_is(plane, paths)
        assert set(proxy.asked) == {"api.invalid:6443"}

        client = await open_client(edited(path, proxy_url=proxy.url.replace("%40", "")))
        reply = await client.send(Call("POST", REVIEW, body={}))
        assert (reply.status, "SECRET" in reply.message) == (0, False)

        client = await open_client(edited(path, proxy_url=proxy.url, tls_server_name="other.invalid"))
        assert "mismatch" in (await client.send(Call("POST", REVIEW, body={}))).message

    with pytest.raises(CredentialsError, match=r"^the proxy's address must look like"):
        await open_client(edited(path, proxy_url="ftp://me:SECRET@127.0.0.1:1"))


async def test_a_plugin_is_told_of_the_cluster_and_may_use_the_terminal(control_plane, tmp_path):
    told = tmp_path / "told"
    script = (
        'echo "$KUBERNETES_EXEC_INFO" > "$0"; echo Password: >&2; read word; echo "$1" | sed s/WORD/$word/'
    )
    user = exec_user("sh", "-c", script, told, exec_credential("WORD"))
    user["exec"] |= {"interactiveMode": "Always", "provideClusterInfo": True}
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}
    path = edited(control_plane.write_kubeconfig(user=user), extensions=[extension])
    with pytest.raises(CredentialsError, match="needs a terminal"):
        await Credentials.load(path)

    program = """
import asyncio, sys
from muster.kube.credentials import Credentials
print(asyncio.run(Credentials.load(sys.argv[1])).login.authorization)
"""
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"typed\n")
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", program, path, stdin=terminal, **pipes
    )
    assert await process.communicate() == (b"Bearer typed\n", b"Password:\n")
    os.close(keyboard)
    os.close(terminal)
    spec = json.loads(told.read_text())["spec"]
    assert (spec["interactive"], spec["cluster"]["config"]) == (True, {"audience": "a"})


async def test_the_scheduler_watches_and_binds_through_socks(cluster, start_muster):
    plane = cluster.plane
    async with tunnel("socks5", int(plane.url.rpartition(":")[2])) as proxy:
        muster = await start_muster(kubeconfig=edited(plane.write_kubeconfig(), proxy_url=proxy.url))
        await cluster.add(node("n1"), pod("p"))
        assert await cluster.wait_bound("p") == "n1"
        assert proxy.asked
        await muster.terminate()
