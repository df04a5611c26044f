import base64
import json
import os

import pytest

from muster.kube.credentials import Credentials
from muster.kube.errors import CredentialsError
from muster.kube.kubeconfig import Login, Tls, default_kubeconfig, read_kubeconfig, read_service_account
from tests.support.kubeconfigs import kubeconfig


async def test_a_reload_never_follows_the_file_to_another_cluster(tmp_path):
    credentials = await Credentials.load(kubeconfig(tmp_path / "config", {"token": "one"}))
    kubeconfig(tmp_path / "config", {"token": "two"}, server="https://127.0.0.1:2")
    assert not await credentials.replace_refused(credentials.login)


async def test_the_first_of_several_files_names_the_context(tmp_path):
    paths = os.pathsep.join(kubeconfig(tmp_path / name, {"token": name}, context=name) for name in "ab")
    assert (await Credentials.load(paths)).login.authorization == "Bearer a"
    assert (await Credentials.load(paths, "b")).login.authorization == "Bearer b"


def test_the_service_account_gives_server_token_and_namespace(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "1")
    with pytest.raises(CredentialsError, match="mount its token"):
        read_service_account(tmp_path)
    for name, text in {"token": "secret\n", "ca.crt": "pem", "namespace": "pool-b"}.items():
        (tmp_path / name).write_text(text)
    login = read_service_account(tmp_path)
    assert (login.server, login.authorization, login.namespace) == (
        "https://[::1]:1",
        "Bearer secret",
        "pool-b",
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "no such file"),
        ("", "no current-context"),
        ("[1]", "not a usable kubeconfig"),
        ("users: [{token: SECRET]", "not valid YAML at line 1"),
        ("kind: Config", "no current-context"),
        ("current-context: x", "no context is named 'x'"),
        (
            "{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],"
            " users: [{name: u, token: SECRET}]}",
            "Expected key user",
        ),
    ],
)
async def test_a_bad_kubeconfig_gets_one_line_with_no_secret(tmp_path, text, cause):
    path = tmp_path / "config"
    if text is not None:
        path.write_text(text)
    with pytest.raises(CredentialsError) as caught:
        await Credentials.load(str(path))
    assert str(caught.value).startswith(f"{path}: ")
    assert cause in str(caught.value)
    assert not any(text in str(caught.value) for text in ("SECRET", "\n"))


def encoded(text):
    return base64.b64encode(text.encode()).decode()


async def test_paths_are_relative_to_the_file_that_has_the_entry(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("ca", "sub/crt", "sub/token"):
        (tmp_path / name).write_text(name)
    cluster = {
        "server": "https://127.0.0.1:1/",
        "certificate-authority": "ca",
        "insecure-skip-tls-verify": True,
        "tls-server-name": "api",
        "proxy-url": "http://127.0.0.1:2",
    }
    user = {
        "token": "stale",
        "tokenFile": "token",
        "client-certificate": "crt",
        "client-key": "absent",
        "client-key-data": encoded("key"),
        "exec": {"command": "bin/login"},
        "username": None,
    }
    first = {
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c", "namespace": "team"}}],
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": None,
    }
    (tmp_path / "config").write_text(json.dumps(first))
    paths = [tmp_path / "absent", tmp_path / "config", kubeconfig(tmp_path / "sub/config", user)]
    assert await read_kubeconfig(os.pathsep.join(map(str, paths)), None) == Login(
        server="https://127.0.0.1:1",
        tls=Tls(False, b"ca", b"sub/crt", b"key"),
        authorization="Bearer sub/token",
        server_name="api",
        proxy="http://127.0.0.1:2",
        context="c",
        namespace="team",
        plugin={"command": str(tmp_path / "sub/bin/login")},
    )


@pytest.mark.parametrize(
    ("user", "authorization"),
    [
        ({}, ""),
        ({"username": "a", "password": "b"}, "Basic YTpi"),
        ({"username": "a"}, "Basic YTo="),
        (None, ""),
        ({"auth-provider": {"name": "gcp", "config": {"access-token": "a"}}, "token": "b"}, "Bearer a"),
        ({"auth-provider": {"name": "unknown"}, "token": "b"}, "Bearer b"),
    ],
)
async def test_each_kind_of_user_logs_in(tmp_path, user, authorization):
    assert (
        await Credentials.load(kubeconfig(tmp_path / "config", user))
    ).login.authorization == authorization


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        ({"as-groups": ["root"], "token": "SECRET"}, "need a user in `as`"),
        ({"as": "a\r\nb", "token": "SECRET"}, "control character"),
        ({"exec": {"apiVersion": "v1", "command": "absent", "installHint": "Get\nit."}}, ". Get it."),
        ({"token": ["SECRET"]}, "Expected `str`, got `array` - at `$.token`"),
        ({"tokenFile": "absent"}, "No such file"),
        ({"client-key-data": "SECRET"}, "not a usable kubeconfig"),
        ({"auth-provider": {"name": "oidc", "config": {"client-secret": "SECRET"}}}, "No valid id-token"),
    ],
)
async def test_a_bad_user_is_refused_with_no_secret(tmp_path, user, cause):
    with pytest.raises(CredentialsError) as caught:
        await Credentials.load(kubeconfig(tmp_path / "config", user))
    assert cause in str(caught.value)
    assert "SECRET" not in str(caught.value)


async def test_a_file_may_have_colons_in_its_name(tmp_path):
    path = kubeconfig(tmp_path / "arn:aws:eks:cluster", {"token": "a"})
    assert (await read_kubeconfig(path, None)).authorization == "Bearer a"


def test_in_a_pod_an_empty_kubeconfig_leaves_the_service_account(monkeypatch):
    monkeypatch.setenv("KUBECONFIG", os.devnull)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    assert default_kubeconfig() == os.devnull
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    assert default_kubeconfig() is None
