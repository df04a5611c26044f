"""Reads a kubeconfig, or the pod's service account, through kubernetes-asyncio's loaders."""

import atexit
import functools
import importlib
import importlib.util
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from muster.kube.errors import CredentialsError, one_line

_LIBRARY = "kubernetes_asyncio"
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


def in_cluster() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST"))


def default_kubeconfig() -> str | None:
    """The files that kubectl would read, if any of them exists."""
    paths = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
    return paths if any(os.path.exists(path) for path in paths.split(os.pathsep)) else None


def read_service_account(directory: Path = SERVICE_ACCOUNT) -> Login:
    if not in_cluster():
        raise CredentialsError("not running in a cluster: give --kubeconfig")
    library = _loaders()
    found = SimpleNamespace(api_key={})
    try:
        library.load_incluster_config(
            found,
            try_refresh_token=False,
            token_filename=str(directory / "token"),
            cert_filename=str(directory / "ca.crt"),
        )
        return _login(found, namespace=(directory / "namespace").read_text().strip())
    except (library.ConfigException, OSError) as error:
        raise CredentialsError(
            f"cannot use the service account in {directory} ({one_line(error)}): "
            "mount its token, or give --kubeconfig"
        ) from None


async def read_kubeconfig(paths: str, context: str | None) -> Login:
    """`paths` is one file, or several as in $KUBECONFIG. An exec plugin is described, not run."""
    library = _loaders().kube_config
    try:
        return await _read_kubeconfig(library, paths, context)
    except CredentialsError as error:
        cause = str(error)
    except library.yaml.YAMLError as error:
        # The parser's own message quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        cause = "not valid YAML" + (f" at line {mark.line + 1}" if mark else "")
    except (library.ConfigException, OSError, ValueError) as error:
        # The loader names an entry by its whole content, secrets included.
        cause = one_line(error).partition("/{")[0]
    except Exception as error:  # The loader trusts the file's shape, and fails in many ways.
        cause = f"not a usable kubeconfig ({type(error).__name__})"
    finally:
        # Keys must not stay on disk, as they would after a kill.
        library._cleanup_temp_files()
        atexit.unregister(library._cleanup_temp_files)
    raise CredentialsError(f"{paths}: {cause}")


async def _read_kubeconfig(library: Any, paths: str, context: str | None) -> Login:
    if not any(os.path.exists(os.path.expanduser(path)) for path in paths.split(os.pathsep)):  # noqa: ASYNC240
        raise CredentialsError("no such file")
    merged = library.KubeConfigMerger(paths)
    # For kubectl the first file that names a context wins; for the library, the last.
    context = context or next(
        filter(None, (file.get("current-context") for file in merged.config_files.values())), None
    )
    if not context:
        raise CredentialsError("no current-context is set")
    entry = merged.config["contexts"].get_with_name(context, safe=True)
    if entry is None:
        raise CredentialsError(f"no context is named {context!r}")
    chosen = entry.value["context"]
    plugin = _take_plugin(merged.config["users"].get_with_name(chosen.get("user"), safe=True))
    found = SimpleNamespace(api_key={})
    await library.KubeConfigLoader(merged.config, context, config_base_path=None).load_and_set(found)
    if not getattr(found, "host", ""):
        raise CredentialsError(f"the cluster of context {context!r} has no server")
    return _login(found, context=context, namespace=chosen.get("namespace") or "", plugin=plugin)


def _take_plugin(entry: Any) -> dict[str, Any] | None:
    """Removes the exec section, which the library would run with no time limit."""
    user = (entry.value.get("user") if entry else None) or {}
    if user.get("as"):
        raise CredentialsError("impersonation (`as`) is not supported")
    if user.get("tokenFile"):
        user.pop("token", None)  # As for kubectl, the file wins: it is the one that is rotated.
    plugin: dict[str, Any] | None = user.pop("exec", None)
    if plugin and os.sep in plugin.get("command", ""):
        plugin["command"] = os.path.join(os.path.dirname(os.path.abspath(entry.path)), plugin["command"])
    return plugin


def _login(found: SimpleNamespace, **rest: Any) -> Login:
    def content(name: str) -> bytes:
        path = getattr(found, name, None)
        return Path(path).read_bytes() if path else b""

    return Login(
        server=found.host,
        tls=Tls(
            getattr(found, "verify_ssl", True),
            content("ssl_ca_cert"),
            content("cert_file"),
            content("key_file"),
        ),
        authorization=found.api_key.get("BearerToken", "").strip(),
        server_name=getattr(found, "tls_server_name", None),
        proxy=getattr(found, "proxy", None),
        **rest,
    )


@functools.cache
def _loaders() -> Any:
    """`kubernetes_asyncio.config`, without the package's 900 generated modules (about 40 MiB).

    The loaders name the generated client only for defaults that are not used here, so they are imported
    beside a placeholder. No trace stays in `sys.modules`, and a plugin can still import the whole library.
    """
    spec = None if _LIBRARY in sys.modules else importlib.util.find_spec(_LIBRARY)
    if spec:
        placeholder = ModuleType(f"{_LIBRARY}.client")
        vars(placeholder).update(ApiClient=object, Configuration=object)
        sys.modules.update(
            {_LIBRARY: importlib.util.module_from_spec(spec), placeholder.__name__: placeholder}
        )
        try:
            return importlib.import_module(f"{_LIBRARY}.config")
        except ImportError:
            pass  # A release whose loaders need more: import all of it.
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] == _LIBRARY]:
                del sys.modules[name]
    return importlib.import_module(f"{_LIBRARY}.config")
