"""Reads a kubeconfig, or the pod's service account.

Importing any part of kubernetes-asyncio loads its whole generated client, which costs 38 MiB here, or half
a second of CPU at every reading in a child process. So it is imported only to ask an `auth-provider` for a
token, and the fields that need no more than reading are read here.
"""

import base64
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from muster.kube.errors import CredentialsError, one_line

T = TypeVar("T")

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


class _Section(msgspec.Struct, rename="kebab"):
    pass


class _File(_Section):
    current_context: str | None = None
    contexts: list[dict[str, Any]] | None = None
    clusters: list[dict[str, Any]] | None = None
    users: list[dict[str, Any]] | None = None


class _Context(_Section):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Cluster(_Section):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str | None = None
    proxy_url: str | None = None


class _User(_Section):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    impersonated: str = msgspec.field(default="", name="as")
    auth_provider: dict[str, Any] | None = None
    exec: dict[str, Any] | None = None


def in_cluster() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST"))


def default_kubeconfig() -> str | None:
    """The files that kubectl would read, if any of them exists."""
    paths = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
    return paths if any(os.path.exists(path) for path in paths.split(os.pathsep)) else None


def read_service_account(directory: Path = SERVICE_ACCOUNT) -> Login:
    if not in_cluster():
        raise CredentialsError("not running in a cluster: give --kubeconfig")
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT")
    try:
        token, authority = (directory / "token").read_text().strip(), (directory / "ca.crt").read_bytes()
        for name, value in {"KUBERNETES_SERVICE_PORT": port, "token": token, "ca.crt": authority}.items():
            if not value:
                raise ValueError(f"{name} is empty")
        return Login(
            server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
            tls=Tls(authority=authority),
            authorization=f"Bearer {token}",
            namespace=(directory / "namespace").read_text().strip(),
        )
    except (OSError, ValueError) as error:
        raise CredentialsError(
            f"cannot use the service account in {directory} ({one_line(error)}): "
            "mount its token, or give --kubeconfig"
        ) from None


async def read_kubeconfig(paths: str, context: str | None) -> Login:
    """`paths` is one file, or several as in $KUBECONFIG. An exec plugin is described, not run."""
    try:
        return await _login(_read_files(paths), context)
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


def _find(files: dict[Path, _File], kind: str, name: str, type: type[T]) -> tuple[T | None, Path]:
    """The first entry of that name, as for kubectl, and the folder that its paths are relative to."""
    for path, file in files.items():
        for entry in getattr(file, f"{kind}s") or ():
            if entry.get("name") == name:
                if not isinstance(entry.get(kind), dict):
                    raise CredentialsError(f"Expected key {kind} in the entry named {name!r}")
                given = {key: value for key, value in entry[kind].items() if value is not None}
                return msgspec.convert(given, type), path.parent
    return None, Path()


async def _login(files: dict[Path, _File], name: str | None) -> Login:
    name = name or next(filter(None, (file.current_context for file in files.values())), None)
    if not name:
        raise CredentialsError("no current-context is set")
    context, _ = _find(files, "context", name, _Context)
    if context is None:
        raise CredentialsError(f"no context is named {name!r}")
    user, user_folder = _find(files, "user", context.user, _User)
    user = user or _User()
    if user.impersonated:
        raise CredentialsError("impersonation (`as`) is not supported")
    cluster, cluster_folder = _find(files, "cluster", context.cluster, _Cluster)
    if cluster is None:
        raise CredentialsError(f"no cluster is named {context.cluster!r}")
    if not cluster.server:
        raise CredentialsError(f"the cluster of context {name!r} has no server")
    if user.exec and os.sep in user.exec.get("command", ""):
        user.exec["command"] = os.path.join(user_folder, user.exec["command"])
    tls = Tls()
    if cluster.server.startswith("https"):
        tls = Tls(
            not cluster.insecure_skip_tls_verify,
            _pem(cluster.certificate_authority_data, cluster_folder, cluster.certificate_authority),
            _pem(user.client_certificate_data, user_folder, user.client_certificate),
            _pem(user.client_key_data, user_folder, user.client_key),
        )
    return Login(
        server=cluster.server.rstrip("/"),
        tls=tls,
        authorization=await _ask_provider(user.auth_provider) or _authorization(user, user_folder),
        server_name=cluster.tls_server_name,
        proxy=cluster.proxy_url,
        context=name,
        namespace=context.namespace,
        plugin=user.exec,
    )


def _pem(inline: str, folder: Path, file: str) -> bytes:
    return (folder / file).read_bytes() if file and not inline else base64.b64decode(inline)


def _authorization(user: _User, folder: Path) -> str:
    # As for kubectl, the file wins: it is the one that is rotated.
    if token := ((folder / user.token_file).read_text() if user.token_file else user.token).strip():
        return f"Bearer {token}"
    if user.username:
        return "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
    return ""


async def _ask_provider(provider: dict[str, Any] | None) -> str:
    """The library sees nothing else: it would run `exec` with no time limit, and leave keys in files."""
    if not provider:
        return ""
    from kubernetes_asyncio import client, config

    kubeconfig = {
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": {"server": ""}}],
        "users": [{"name": "it", "user": {"auth-provider": provider}}],
    }
    found = client.Configuration()
    try:
        await config.load_kube_config_from_dict(kubeconfig, "it", found)
    except (config.ConfigException, ValueError) as error:
        raise CredentialsError(one_line(error)) from None
    return str(found.api_key.get("BearerToken", "")).strip()
