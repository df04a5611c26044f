import asyncio
import os
import shutil
import ssl
import subprocess
import sys
import tempfile
import time

import pytest
from aiohttp import web

from muster.kube.credentials import Credentials
from muster.kube.errors import CredentialsError
from muster.model.calls import Call
from muster.model.objects import timestamp
from muster.sandbox.credentials import write_credentials
from tests.support import eventually
from tests.support.kubeconfigs import kubeconfig
from tests.support.recording import MAPS, exec_credential, exec_user


async def test_a_burst_of_401s_runs_the_plugin_once(cluster, open_client, tmp_path):
    issued, runs = tmp_path / "issued", tmp_path / "runs"
    issued.write_text(exec_credential("expired"))
    user = exec_user("sh", "-c", 'echo >> "$0"; cat "$1"', runs, issued)
    client = await open_client(cluster.plane.write_kubeconfig(user=user))
    issued.write_text(exec_credential(cluster.plane.token))
    replies = await asyncio.gather(*(client.send(Call("GET", MAPS, "default")) for _ in range(10)))
    assert [reply.status for reply in replies] == [200] * 10
    assert runs.read_text() == "\n\n"


async def test_a_401_with_nothing_new_to_try_is_returned(cluster, open_client):
    client = await open_client(cluster.plane.write_kubeconfig(token="wrong"))
    assert (await client.send(Call("GET", MAPS, "default"))).status == 401
    assert client.replies == {("GET", 401): 1}


async def test_a_plugin_is_run_again_before_expiry_and_may_fail_once(tmp_path, caplog):
    issued = tmp_path / "issued"
    issued.write_text(exec_credential("one", expirationTimestamp=timestamp(time.time() + 1)))
    credentials = await Credentials.load(kubeconfig(tmp_path / "config", exec_user("cat", issued)))
    issued.unlink()
    refreshing = asyncio.create_task(credentials.keep_fresh())
    await eventually(lambda: "cannot renew" in caplog.text)
    assert credentials.login.authorization == "Bearer one"
    issued.write_text(exec_credential("two"))
    await eventually(lambda: credentials.login.authorization == "Bearer two")
    refreshing.cancel()


async def test_a_hung_plugin_is_ended(tmp_path):
    pid = tmp_path / "pid"
    path = kubeconfig(tmp_path / "config", exec_user("sh", "-c", 'echo $$ > "$0"; exec sleep 60', pid))
    with pytest.raises(CredentialsError, match="gave no answer in 1 s"):
        await Credentials.load(path, plugin_timeout=1)

    def gone():
        try:
            os.kill(int(pid.read_text()), 0)
        except ProcessLookupError:
            return True

    await eventually(gone)


async def test_a_rotated_client_certificate_is_presented(tmp_path, open_client):
    trusted = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trusted.verify_mode = ssl.CERT_REQUIRED
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
        write_credentials(tmp_path / name)
        trusted.load_verify_locations(tmp_path / name / "ca.crt")
    trusted.load_cert_chain(tmp_path / "old/server.crt", tmp_path / "old/server.key")
    wanted = ssl.PEM_cert_to_DER_cert((tmp_path / "new/server.crt").read_text())

    async def check(request):
        shown = request.transport.get_extra_info("ssl_object").getpeercert(binary_form=True)
        return web.Response(status=200 if shown == wanted else 401)

    runner = web.ServerRunner(web.Server(check))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=trusted).start()
    user = {"client-certificate": "old/server.crt", "client-key": "old/server.key"}
    server = f"https://127.0.0.1:{runner.addresses[0][1]}"
    client = await open_client(
        kubeconfig(tmp_path / "config", user, server, cluster={"certificate-authority": "old/ca.crt"})
    )
    for name in ("server.crt", "server.key"):
        shutil.copy(tmp_path / "new" / name, tmp_path / "old")
    assert (await client.get("/"))[0].status == 200
    assert client.replies["GET", 401] == 1
    await runner.cleanup()


async def test_no_key_is_left_on_disk(control_plane, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for _ in range(2):
        assert (await Credentials.load(str(control_plane.kubeconfig))).login.tls.authority
    assert not list(tmp_path.iterdir())


def test_the_generated_client_is_loaded_late_and_is_the_real_one(tmp_path):
    script = """
import asyncio, sys
from muster.kube.credentials import Credentials
assert "kubernetes_asyncio" not in sys.modules
asyncio.run(Credentials.load(sys.argv[1]))
assert sys.modules["kubernetes_asyncio.client"].CoreV1Api
"""
    subprocess.run(
        [sys.executable, "-c", script, kubeconfig(tmp_path / "config", {"token": "a"})], check=True
    )
