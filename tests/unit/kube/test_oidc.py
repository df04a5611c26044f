"""The `oidc` auth provider, against an issuer that accepts each refresh token once."""

import asyncio
import base64
import errno
import json
import os
import ssl
import time

import pytest
import trustme
import yaml
from aiohttp import test_utils, web

from muster.kube import kubeconfig_file
from muster.kube.credentials import Credentials
from muster.kube.errors import CredentialsError
from muster.kube.kubeconfig import read_kubeconfig
from tests.support import eventually
from tests.support.kubeconfigs import kubeconfig


def jwt(name, seconds):
    claims = json.dumps({"sub": f"{name}???>>>", "exp": int(time.time()) + seconds})
    return f"e30.{base64.urlsafe_b64encode(claims.encode()).decode().rstrip('=')}.sig"


class Issuer:
    def __init__(self):
        self.issued = []
        self.lifetime = 3600
        self.omits = ()
        self.wants_form = False
        self.open = asyncio.Event()
        self.open.set()

    async def handle(self, request):
        if request.method == "GET":
            assert request.path == "/.well-known/openid-configuration"
            return web.json_response({"token_endpoint": str(request.url.with_path("/token"))})
        form = await request.post()
        if self.wants_form:
            known = "Authorization" not in request.headers and form["client_id"] == "kube"
        else:
            known = request.headers.get("Authorization") == "Basic a3ViZTpTRUNSRVQ="
        if not known:
            return web.json_response({"error": "invalid_client"}, status=401)
        rotations = 0 if "refresh_token" in self.omits else len(self.issued)
        if form["refresh_token"] != f"SECRET-{rotations}":
            return web.json_response({"error": "invalid_grant"}, status=400)
        self.issued.append(jwt(len(self.issued), self.lifetime))
        grant = {"id_token": self.issued[-1], "refresh_token": f"SECRET-{len(self.issued)}"}
        await self.open.wait()
        return web.json_response({key: value for key, value in grant.items() if key not in self.omits})

    def user(self, **changes):
        config = {
            "idp-issuer-url": self.url,
            "idp-certificate-authority-data": base64.b64encode(self.authority).decode(),
            "client-id": "kube",
            "client-secret": "SECRET",
            "id-token": jwt("old", -1),
            "refresh-token": "SECRET-0",
        } | {key.replace("_", "-"): value for key, value in changes.items()}
        return {"auth-provider": {"name": "oidc", "config": {k: v for k, v in config.items() if v}}}


@pytest.fixture
async def issuer():
    made, authority, tls = Issuer(), trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    server = test_utils.RawTestServer(made.handle)
    await server.start_server(ssl=tls)
    made.url, made.authority = str(server.make_url("/")), authority.cert_pem.bytes()
    yield made
    await server.close()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "config"


def saved(path):
    config = kubeconfig_file.parse(path.read_text())["users"][0]["user"]["auth-provider"]["config"]
    return config.get("id-token"), config["refresh-token"]


async def token(paths):
    return (await read_kubeconfig(str(paths), None)).authorization.removeprefix("Bearer ")


async def test_each_rotation_is_saved_to_the_file_that_has_the_user(issuer, path, tmp_path):
    (tmp_path / "first").write_text("current-context: c\n")
    (tmp_path / "link").symlink_to(kubeconfig(path, issuer.user()))
    path.chmod(0o640)
    issuer.lifetime = 20
    for count in (1, 2, 3):
        assert await token(f"{tmp_path}/first:{tmp_path}/link") == issuer.issued[count - 1]
        assert saved(path) == (issuer.issued[-1], f"SECRET-{count}")
    assert (tmp_path / "first").read_text() == "current-context: c\n"
    assert (path.stat().st_mode & 0o777, (tmp_path / "link").is_symlink()) == (0o640, True)
    assert sorted(os.listdir(tmp_path)) == ["config", "first", "link"]


async def test_commands_that_start_together_spend_the_token_once(issuer, path):
    kubeconfig(path, issuer.user())
    assert await asyncio.gather(*(token(path) for _ in range(5))) == issuer.issued * 5
    assert await token(path) == issuer.issued[0]


async def test_a_command_that_is_cancelled_still_saves_what_was_issued(issuer, path):
    kubeconfig(path, issuer.user())
    issuer.open.clear()
    reading = asyncio.create_task(token(path))
    await eventually(lambda: issuer.issued)
    reading.cancel()
    # Meanwhile kubectl is free to write, and what it writes is kept.
    assert not path.with_name("config.lock").exists()
    path.write_text(json.dumps(json.loads(path.read_text()) | {"current-context": "other"}))
    issuer.open.set()
    await eventually(lambda: saved(path) == (issuer.issued[0], "SECRET-1"))
    assert json.loads(path.read_text())["current-context"] == "other"


@pytest.mark.parametrize(
    "old", ["id-token: a.b.c  # expired", "id-token:", "id-token: >-\n{0}  a.b.c", "# é"]
)
async def test_only_the_tokens_change_in_the_text(issuer, path, old):
    kubeconfig(path, issuer.user(id_token=None))
    text = "# Café's cluster\n" + yaml.safe_dump(json.loads(path.read_text()), width=9999)
    indent = " " * 8
    path.write_text(text.replace("refresh-token:", f"{old.format(indent)}\n{indent}refresh-token:"))
    before = path.read_text().splitlines()
    assert await token(path) == saved(path)[0] == issuer.issued[0]
    after = path.read_text().splitlines()
    assert [line for line in after if "token" not in line] == [
        line for line in before if "token" not in line and "a.b.c" not in line
    ]
    assert path.read_text().count("#") == "".join(before).count("#")


async def test_json_stays_json_and_anchors_are_no_obstacle(issuer, path):
    kubeconfig(path, issuer.user(id_token=None))
    path.write_text(json.dumps(json.loads(path.read_text()), indent="\t"))
    assert await token(path) == saved(path)[0]
    config = json.loads(path.read_text())
    provider = config["users"][0]["user"].pop("auth-provider")
    provider["config"]["id-token"] = ""
    text = yaml.safe_dump(config).replace("user: {}", "user: {<<: *login}")
    path.write_text(f"shared: &login {json.dumps({'auth-provider': provider})}\n{text}")
    assert (await token(path), "SECRET-2") == saved(path)


async def test_a_public_client_whose_issuer_does_not_rotate(issuer, path, tmp_path):
    issuer.wants_form, issuer.omits = True, ("refresh_token",)
    (tmp_path / "ca").write_bytes(issuer.authority)
    files = {"idp_certificate_authority_data": None, "idp_certificate_authority": str(tmp_path / "ca")}
    kubeconfig(path, issuer.user(client_secret=None, **files))
    assert (await token(path), "SECRET-0") == saved(path)
    assert len(issuer.issued) == 1


async def test_a_new_refresh_token_is_saved_even_with_no_id_token(issuer, path):
    issuer.omits = ("id_token",)
    with pytest.raises(CredentialsError, match="gave no id_token"):
        await token(kubeconfig(path, issuer.user()))
    assert saved(path)[1] == "SECRET-1"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"refresh_token": "SECRET-9"}, "expired or been used: log in again"),
        ({"idp_certificate_authority_data": None}, "certificate verify failed"),
        ({"client_id": None}, "needs an idp-issuer-url and a client-id"),
        ({"client_secret": "SECRET-wrong"}, "401 invalid_client"),
    ],
)
async def test_a_failed_refresh_names_its_cause_and_changes_nothing(issuer, path, changes, cause):
    kubeconfig(path, issuer.user(**changes))
    before = path.read_text()
    with pytest.raises(CredentialsError, match=cause) as caught:
        await token(path)
    assert "SECRET" not in str(caught.value)
    assert (path.read_text(), issuer.issued) == (before, [])
    nearly_over = jwt("old", 30)
    assert await token(kubeconfig(path, issuer.user(id_token=nearly_over, **changes))) == nearly_over


def failing(code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    return fail


async def test_no_token_is_spent_if_its_successor_cannot_be_saved(issuer, path, monkeypatch):
    monkeypatch.setattr(kubeconfig_file.tempfile, "mkstemp", failing(errno.EROFS))
    with pytest.raises(CredentialsError, match=r"could not be saved to .*Read-only file system"):
        await token(kubeconfig(path, issuer.user()))
    assert not issuer.issued


async def test_a_file_that_is_mounted_by_itself_is_written_in_place(issuer, path, monkeypatch):
    monkeypatch.setattr(os, "replace", failing(errno.EBUSY))
    assert (await token(kubeconfig(path, issuer.user())), "SECRET-1") == saved(path)


async def test_tokens_that_could_not_be_saved_are_saved_at_the_next_read(issuer, path, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", failing(errno.EIO))
        credentials = await Credentials.load(kubeconfig(path, issuer.user()))
    assert "cannot save the refreshed token" in caplog.text
    assert saved(path)[1] == "SECRET-0"
    assert not await credentials.replace_refused(credentials.login)
    assert saved(path) == (*issuer.issued, "SECRET-1")
