import os

import pytest

from muster.kube.credentials import Credentials
from muster.kube.errors import CredentialsError
from muster.kube.kubeconfig import read_service_account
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
        ("", "not a usable kubeconfig"),
        ("[1]", "not a usable kubeconfig"),
        ("users: [{token: SECRET", "not valid YAML at line 1"),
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
