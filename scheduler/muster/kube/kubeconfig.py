"""Reads a kubeconfig, or the pod's service account, through kubernetes-asyncio's loaders.

The library is imported late: it loads its whole generated client, which commands that read only files can
do without.
"""

import base64
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import yaml

from muster.kube.errors import CredentialsError, one_line

Json = dict[str, Any]

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True, slots=True)
class Tls:
    """Certificates and keys as PEM, so that a rotated file compares as different."""

    verify: bool = True
    authority: bytes = b""
    certificate: bytes = b""
    key: bytes = field(default=b"", repr=False)


@dataclass(frozen=True, slots=True)
class Login:
    """Where the API server is, and who we are to it."""

    server: str
    tls: Tls
    authorization: str = field(default="", repr=False)
    server_name: str | None = None
    proxy: str | None = None
    context: str | None = None
    namespace: str = ""
    plugin: dict[str, Any] | None = field(default=None, repr=False)


class _File(msgspec.Struct, rename="kebab"):
    current_context: str | None = None
    contexts: list[Json] | None = None
    clusters: list[Json] | None = None
    users: list[Json] | None = None


class _Secrets(msgspec.Struct):
    """The library would send a value of any other type as its `repr`."""

    token: str = ""
    username: str = ""
    password: str = ""


def in_cluster() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST"))


def default_kubeconfig() -> str | None:
    """The files that kubectl would read, if any of them exists."""
    paths = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
    return paths if any(os.path.exists(path) for path in paths.split(os.pathsep)) else None


def read_service_account(directory: Path = SERVICE_ACCOUNT) -> Login:
    if not in_cluster():
        raise CredentialsError("not running in a cluster: give --kubeconfig")
    from kubernetes_asyncio import client, config

    found, token, authority = client.Configuration(), directory / "token", directory / "ca.crt"
    try:
        config.load_incluster_config(
            found, try_refresh_token=False, token_filename=str(token), cert_filename=str(authority)
        )
        return _login(found, Tls(authority=authority.read_bytes()), (directory / "namespace").read_text())
    except (config.ConfigException, OSError, ValueError) as error:
        raise CredentialsError(
            f"cannot use the service account in {directory} ({one_line(error)}): "
            "mount its token, or give --kubeconfig"
        ) from None


async def read_kubeconfig(paths: str, context: str | None) -> Login:
    """`paths` is one file, or several as in $KUBECONFIG. An exec plugin is described, not run."""
    try:
        return await _load(_read_files(paths), context)
    except yaml.YAMLError as error:
        # The parser's own message quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        cause = "not valid YAML" + (f" at line {mark.line + 1}" if mark else "")
    except msgspec.ValidationError as error:
        cause = f"not a usable kubeconfig ({error})"
    except (CredentialsError, OSError) as error:
        cause = one_line(error)
    except Exception as error:  # Its message may quote a secret.
        cause = f"not a usable kubeconfig ({type(error).__name__})"
    raise CredentialsError(f"{paths}: {cause}")


def _read_files(paths: str) -> dict[Path, _File]:
    named = (Path(os.path.expanduser(path)).absolute() for path in paths.split(os.pathsep) if path)
    files = {
        path: msgspec.convert(yaml.safe_load(path.read_bytes()), _File) for path in named if path.exists()
    }
    if not files:
        raise CredentialsError("no such file")
    return files


def _find(files: dict[Path, _File], kind: str, name: object) -> tuple[Json | None, Path]:
    """The first entry of that name, as for kubectl, and the folder that its paths are relative to."""
    for path, file in files.items():
        for entry in getattr(file, f"{kind}s") or ():
            if entry.get("name") == name:
                if not isinstance(entry.get(kind), dict):
                    raise CredentialsError(f"Expected key {kind} in the entry named {name!r}")
                return {key: value for key, value in entry[kind].items() if value is not None}, path.parent
    return None, Path()


async def _load(files: dict[Path, _File], name: str | None) -> Login:
    from kubernetes_asyncio import client, config

    name = name or next(filter(None, (file.current_context for file in files.values())), None)
    if not name:
        raise CredentialsError("no current-context is set")
    context, _ = _find(files, "context", name)
    if context is None:
        raise CredentialsError(f"no context is named {name!r}")
    user, user_folder = _find(files, "user", context.get("user"))
    user = user or {}
    msgspec.convert(user, _Secrets)
    if user.get("as"):
        raise CredentialsError("impersonation (`as`) is not supported")
    cluster, cluster_folder = _find(files, "cluster", context.get("cluster"))
    if cluster is None:
        raise CredentialsError(f"no cluster is named {context.get('cluster')!r}")
    if not cluster.get("server"):
        raise CredentialsError(f"the cluster of context {name!r} has no server")

    # The library would run `exec` with no time limit, and leave keys in temporary files.
    plugin = user.pop("exec", None)
    if plugin and os.sep in plugin.get("command", ""):
        plugin["command"] = os.path.join(user_folder, plugin["command"])
    pems = [b""] * 3
    if cluster["server"].startswith("https"):
        pems = [_take_pem(user, user_folder, key) for key in ("client-certificate", "client-key")]
        pems.insert(0, _take_pem(cluster, cluster_folder, "certificate-authority"))
    if user.get("tokenFile"):
        # As for kubectl, the file wins: it is the one that is rotated.
        user["token"] = (user_folder / user.pop("tokenFile")).read_text()
    chosen = {
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": user}],
    }
    found = client.Configuration()
    try:
        await config.load_kube_config_from_dict(chosen, "it", found)
    except (config.ConfigException, ValueError) as error:
        raise CredentialsError(one_line(error)) from None
    login = _login(found, Tls(found.verify_ssl, *pems), context.get("namespace", ""))
    return replace(login, context=name, plugin=plugin)


def _take_pem(section: Json, folder: Path, key: str) -> bytes:
    inline, file = section.pop(f"{key}-data", ""), section.pop(key, "")
    return (folder / file).read_bytes() if file and not inline else base64.b64decode(inline)


def _login(found: Any, tls: Tls, namespace: str) -> Login:
    authorization = found.api_key.get("BearerToken", "").strip()
    return Login(found.host, tls, authorization, found.tls_server_name, found.proxy, None, namespace.strip())
