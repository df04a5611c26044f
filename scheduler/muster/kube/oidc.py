"""A kubeconfig's `oidc` auth provider: trades the refresh token for an ID token, and saves both.

An issuer may accept each refresh token only once, so none is spent unless its successor can be saved.
kubernetes-asyncio has this exchange too, but it checks the issuer's certificate only if given an authority.
"""

import asyncio
import base64
import logging
import math
import ssl
import time
from pathlib import Path
from urllib.parse import quote_plus

import aiohttp
import msgspec
from yarl import URL

from muster.kube.errors import CredentialsError, one_line
from muster.kube.kubeconfig_file import Editor, editing
from muster.kube.route import connector, http_proxy, proxy_for

log = logging.getLogger(__name__)

# Longer than the gap between two reads of the kubeconfig, so that a token is replaced before it expires.
_EARLY_SECONDS = 45.0
_TIMEOUT_SECONDS = 20.0

Tokens = dict[str, str]
# What could not be saved after all, by file and user: the spent token that the file has, and its successors.
_unsaved: dict[tuple[Path, str], tuple[str, Tokens]] = {}


class _Provider(msgspec.Struct, rename="kebab"):
    idp_issuer_url: str = ""
    client_id: str = ""
    client_secret: str = ""
    id_token: str = ""
    refresh_token: str = ""
    idp_certificate_authority: str = ""
    idp_certificate_authority_data: str = ""

    @classmethod
    def of(cls, config: dict[str, object]) -> "_Provider":
        return msgspec.convert({key: value for key, value in config.items() if value is not None}, cls)

    def lasts(self, seconds: float) -> bool:
        """Whether the ID token is good for this long. The API server checks its signature."""
        try:
            _, payload, _ = self.id_token.split(".")
            claims = msgspec.json.decode(base64.urlsafe_b64decode(payload + "=="), type=_Claims)
        except ValueError:
            return False
        return claims.exp > time.time() + seconds


class _Claims(msgspec.Struct):
    exp: float = math.inf


class _Discovery(msgspec.Struct):
    token_endpoint: str


class _Grant(msgspec.Struct):
    id_token: str | None = None
    refresh_token: str | None = None
    error: str = ""


async def id_token(path: Path, user: str, config: dict[str, object]) -> str:
    """`config` is the provider's, as `path` had it a moment ago."""
    provider = _Provider.of(config)
    if provider.lasts(_EARLY_SECONDS):
        return provider.id_token
    try:
        if not provider.refresh_token:
            raise CredentialsError("oidc: No valid id-token, and no refresh-token to get one: log in again")
        # A thread is not cancelled, and is waited for at exit. So Ctrl-C cannot fall between issue and save.
        return await asyncio.to_thread(_refresh, path, user)
    except CredentialsError:
        if provider.lasts(0):
            return provider.id_token
        raise


def _refresh(path: Path, user: str) -> str:
    with editing(path, user) as editor:
        # Read under the lock: another process may just have spent the token that we saw.
        config = editor.provider_config()
        saved = _Provider.of(config).refresh_token
        spent, tokens = _unsaved.pop((path, user), ("", {}))
        tokens = tokens if spent == saved else {}
        try:
            provider = _Provider.of(config | tokens)
            if provider.lasts(_EARLY_SECONDS):
                return provider.id_token
            grant = asyncio.run(_exchange(provider))
            issued = {"id-token": grant.id_token, "refresh-token": grant.refresh_token}
            tokens |= {key: token for key, token in issued.items() if token}
        finally:
            if tokens and not _save(editor, tokens):
                _unsaved[path, user] = saved, tokens
    if not grant.id_token:
        raise CredentialsError("oidc: the issuer gave no id_token: log in again, with the scope openid")
    return grant.id_token


def _save(editor: Editor, tokens: Tokens) -> bool:
    try:
        editor.set_provider_config(tokens)
    except (OSError, CredentialsError) as error:
        log.warning("cannot save the refreshed token; keeping it in memory: %s", one_line(error))
        return False
    return True


async def _exchange(provider: _Provider) -> _Grant:
    if not provider.idp_issuer_url or not provider.client_id:
        raise CredentialsError("oidc: the auth provider needs an idp-issuer-url and a client-id")
    form = {"grant_type": "refresh_token", "refresh_token": provider.refresh_token}
    client = {"client_id": provider.client_id, "client_secret": provider.client_secret}
    basic = base64.b64encode(":".join(map(quote_plus, client.values())).encode()).decode()
    try:
        tls = ssl.create_default_context(cadata=_authority(provider))
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            known = URL(provider.idp_issuer_url.rstrip("/") + "/.well-known/openid-configuration")
            status, body = await _fetch(known, tls)
            if status != 200:
                raise ValueError(f"its discovery document was answered with {status}")
            endpoint = URL(msgspec.json.decode(body, type=_Discovery).token_endpoint)
            # Issuers differ in where they want the client named. As kubectl does, try the header first.
            status, body = await _fetch(endpoint, tls, form, {"Authorization": f"Basic {basic}"})
            refusal = _grant(body).error
            if status in (400, 401, 403):
                status, body = await _fetch(endpoint, tls, form | {k: v for k, v in client.items() if v})
        grant = _grant(body)
    except TimeoutError:
        cause = f"no answer in {_TIMEOUT_SECONDS:g} s"
    except (aiohttp.ClientError, OSError, ValueError) as error:
        cause = one_line(error)
    else:
        if status == 200:
            return grant
        cause = f"the answer was {status} {grant.error[:80]}".strip()
        if "invalid_grant" in (refusal, grant.error):
            cause = "it has expired or been used: log in again"
    raise CredentialsError(f"oidc: cannot refresh the token at {provider.idp_issuer_url}: {cause}")


def _grant(body: bytes) -> _Grant:
    """A gateway's refusal may be a page of HTML."""
    return msgspec.json.decode(body, type=_Grant) if body.lstrip().startswith(b"{") else _Grant()


def _authority(provider: _Provider) -> str | None:
    if provider.idp_certificate_authority_data:
        return base64.b64decode(provider.idp_certificate_authority_data).decode("ascii", errors="ignore")
    file = provider.idp_certificate_authority
    return Path(file).read_text("ascii", errors="ignore") if file else None


async def _fetch(
    url: URL, tls: ssl.SSLContext, form: Tokens | None = None, headers: dict[str, str] | None = None
) -> tuple[int, bytes]:
    proxy = proxy_for(url)
    async with (
        aiohttp.ClientSession(connector=connector(proxy)) as session,
        session.request(
            "POST" if form else "GET",
            url,
            data=form,
            headers={"Accept": "application/json", **(headers or {})},
            ssl=tls,
            proxy=http_proxy(proxy),
            allow_redirects=not form,
        ) as reply,
    ):
        return reply.status, await reply.read()
