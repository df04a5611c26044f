"""Reads a kubeconfig, or the pod's service account, through kubernetes-asyncio's loaders.

The library is imported late: it loads its whole generated client, which commands that read only files can
do without.
"""

import base64
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
import yaml

from muster.kube.errors import CredentialsError, one_line
from muster.kube.kubeconfig_file import Json, parse
from muster.kube.oidc import id_token

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_EXEC_EXTENSION = "client.authentication.k8s.io/exec"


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
    # What the cluster's entry holds for the exec plugin.
    plugin_config: Any = field(default=None, repr=False)
    # The headers that ask to act as another user.
    impersonation: tuple[tuple[str, str], ...] = ()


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


class _Impersonation(msgspec.Struct, rename="kebab"):
    user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}

    def headers(self) -> tuple[tuple[str, str], ...]:
        if not self.user:
            if self.as_uid or self.as_groups or self.as_user_extra:
                raise CredentialsError("as-uid, as-groups and as-user-extra need a user in `as`")
            return ()
        headers = [("Impersonate-User", self.user)]
        headers += [("Impersonate-Uid", self.as_uid)] if self.as_uid else []
        headers += [("Impersonate-Group", group) for group in self.as_groups]
        for key, values in self.as_user_extra.items():
            headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
        if not all(value.isprintable() for _, value in headers):
            raise CredentialsError("a name to impersonate holds a control character")
        return tuple(headers)


class _AuthProvider(msgspec.Struct):
    name: str = ""
    config: Json | None = None


def in_cluster() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST"))


def default_kubeconfig() -> str | None:
    """The files that kubectl would read, if any of them exists. In a pod, an empty one is as none."""
    paths = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
    found = [path for path in paths.split(os.pathsep) if os.path.exists(path)]
    return paths if any(os.path.getsize(path) or not in_cluster() for path in found) else None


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
    # A file named after an EKS cluster has colons in its name.
    names = [paths] if os.path.isfile(paths) else paths.split(os.pathsep)
    named = dict.fromkeys(Path(os.path.expanduser(name)).absolute() for name in names if name)
    files = {path: msgspec.convert(parse(path.read_bytes()), _File) for path in named if path.exists()}
    if not files:
        raise CredentialsError("no such file")
    return files


def _find(files: dict[Path, _File], kind: str, name: object) -> tuple[Json | None, Path]:
    """The first entry of that name, as for kubectl, and the file that has it."""
    for path, file in files.items():
        for entry in getattr(file, f"{kind}s") or ():
            if entry.get("name") == name:
                body = (entry.get(kind) or {}) if kind in entry or len(entry) == 1 else None
                if not isinstance(body, dict):
                    raise CredentialsError(f"Expected key {kind} in the entry named {name!r}")
                return {key: value for key, value in body.items() if value is not None}, path
    return None, Path()


async def _load(files: dict[Path, _File], name: str | None) -> Login:
    from kubernetes_asyncio import client, config

    name = name or next(filter(None, (file.current_context for file in files.values())), None)
    if not name:
        raise CredentialsError("no current-context is set")
    context, _ = _find(files, "context", name)
    if context is None:
        raise CredentialsError(f"no context is named {name!r}")
    user, user_file = _find(files, "user", context.get("user"))
    user, user_folder = user or {}, user_file.parent
    msgspec.convert(user, _Secrets)
    impersonation = msgspec.convert(user, _Impersonation).headers()
    cluster, cluster_file = _find(files, "cluster", context.get("cluster"))
    if cluster is None:
        raise CredentialsError(f"no cluster is named {context.get('cluster')!r}")
    if not cluster.get("server"):
        raise CredentialsError(f"the cluster of context {name!r} has no server")

    # The library would run `exec` with no time limit, and leave keys in temporary files.
    plugin = user.pop("exec", None)
    if plugin and os.sep in plugin.get("command", ""):
        plugin["command"] = os.path.join(user_folder, plugin["command"])
    pems = [b""] * 3
    if not cluster["server"].startswith("http://"):
        pems = [_take_pem(user, user_folder, key) for key in ("client-certificate", "client-key")]
        pems.insert(0, _take_pem(cluster, cluster_file.parent, "certificate-authority"))
    # As for kubectl, a file that is there wins: it is the one that is rotated.
    token_file = user.pop("tokenFile", "")
    if token_file and (not user.get("token") or (user_folder / token_file).exists()):
        user["token"] = (user_folder / token_file).read_text()
    if user.get("username"):
        user.setdefault("password", "")
    provider = msgspec.convert(user.get("auth-provider", {}), _AuthProvider)
    if provider.name == "oidc":
        del user["auth-provider"]
        user["token"] = user.get("token") or await id_token(user_file, context["user"], provider.config or {})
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
    login = _login(found, Tls(found.verify_ssl, *pems), str(context.get("namespace", "")))
    extensions = {each.get("name"): each.get("extension") for each in cluster.get("extensions", ())}
    return replace(
        login,
        context=name,
        plugin=plugin,
        plugin_config=extensions.get(_EXEC_EXTENSION),
        impersonation=impersonation,
    )


def _take_pem(section: Json, folder: Path, key: str) -> bytes:
    inline, file = section.pop(f"{key}-data", ""), section.pop(key, "")
    return (folder / file).read_bytes() if file and not inline else base64.b64decode(inline)


def _login(found: Any, tls: Tls, namespace: str) -> Login:
    authorization = found.api_key.get("BearerToken", "").strip()
    return Login(found.host, tls, authorization, found.tls_server_name, found.proxy, None, namespace.strip())
