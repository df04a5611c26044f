"""Runs a kubeconfig's credential plugin, under a time limit."""

import asyncio
import base64
import contextlib
import os
from datetime import datetime
from typing import Any, Literal

import msgspec

from muster.kube.errors import CredentialsError, one_line
from muster.kube.kubeconfig import Login
from muster.model.objects import Fields

# A person may have to type a password, or to open a link.
_INTERACTIVE_SECONDS = 300.0


class Issued(Fields, frozen=True):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _Output(Fields, frozen=True):
    status: Issued


class _Variable(Fields, frozen=True):
    name: str
    value: str


class _Plugin(Fields, frozen=True):
    api_version: str
    command: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    provide_cluster_info: bool = False
    install_hint: str = ""
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] = ""


async def run_plugin(login: Login, timeout: float) -> Issued:
    try:
        plugin = msgspec.convert({k: v for k, v in (login.plugin or {}).items() if v is not None}, _Plugin)
    except msgspec.ValidationError as error:
        raise CredentialsError(f"the kubeconfig's exec section is not valid: {error}") from None
    name = f"the credential plugin {plugin.command}"
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if interactive:
        timeout = _INTERACTIVE_SECONDS
    elif plugin.interactive_mode == "Always":
        raise CredentialsError(f"{name} needs a terminal (interactiveMode: Always), and there is none")
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *(plugin.args or ()),
            env=_environment(plugin, login, interactive),
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=None if interactive else asyncio.subprocess.PIPE,
        )
    except OSError as error:
        hint = " ".join(plugin.install_hint.split())
        raise CredentialsError(f"cannot start {name}: {one_line(error)}{hint and '. '}{hint}") from None
    try:
        async with asyncio.timeout(timeout):
            output, complaint = await process.communicate()
    except TimeoutError:
        raise CredentialsError(f"{name} gave no answer in {timeout:g} s") from None
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
    if process.returncode:
        cause = " ".join((complaint or b"see above")[-500:].decode(errors="replace").split())
        raise CredentialsError(f"{name} exited with {process.returncode}: {cause}")
    try:
        issued = msgspec.json.decode(output, type=_Output).status
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise CredentialsError(f"{name} did not print an ExecCredential: {error}") from None
    if not issued.token and not (issued.client_certificate_data and issued.client_key_data):
        raise CredentialsError(f"{name} gave neither a token nor a certificate with its key")
    return issued


def _environment(plugin: _Plugin, login: Login, interactive: bool) -> dict[str, str]:
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = {
            "server": login.server,
            "certificate-authority-data": base64.b64encode(login.tls.authority).decode(),
            "insecure-skip-tls-verify": not login.tls.verify,
        }
        optional = {
            "tls-server-name": login.server_name,
            "proxy-url": login.proxy,
            "config": login.plugin_config,
        }
        spec["cluster"] |= {key: value for key, value in optional.items() if value}
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    return {
        **os.environ,
        **{variable.name: variable.value for variable in plugin.env or ()},
        "KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode(),
    }
