"""Keeps tokens and client certificates fresh for as long as the process runs."""

import asyncio
import logging
import math
import ssl
import tempfile
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

from muster.kube.errors import CredentialsError, one_line
from muster.kube.exec_plugin import Issued, run_plugin
from muster.kube.kubeconfig import Login, Tls, read_kubeconfig, read_service_account

log = logging.getLogger(__name__)

REREAD_SECONDS = 30.0
LOGIN_TIMEOUT_SECONDS = 30.0
_LEAST_GAP_SECONDS = 1.0


class Credentials:
    """`login` and `ssl` are replaced whenever their source changes. Make one with `load`."""

    login: Login
    ssl: ssl.SSLContext

    def __init__(self, read: Callable[[str | None], Awaitable[Login]], plugin_timeout: float) -> None:
        self._read = read
        self._plugin_timeout = plugin_timeout
        self._issued: Issued | None = None
        self._reissue_at = math.inf
        self._reloaded_at = -math.inf
        self._reloading: asyncio.Task[None] | None = None

    @classmethod
    async def load(
        cls,
        kubeconfig: str | None,
        context: str | None = None,
        *,
        plugin_timeout: float = LOGIN_TIMEOUT_SECONDS,
    ) -> "Credentials":
        """From a kubeconfig, or from the pod's service account if there is none."""

        async def read(context: str | None) -> Login:
            if kubeconfig is None:
                return read_service_account()
            try:
                async with asyncio.timeout(LOGIN_TIMEOUT_SECONDS):
                    return await read_kubeconfig(kubeconfig, context)
            except TimeoutError:
                raise CredentialsError(f"{kubeconfig}: its auth provider gave no answer") from None

        self = cls(read, plugin_timeout)
        self.login = await self._complete(await read(context), reissue=True)
        self.ssl = _ssl_context(self.login.tls)
        return self

    async def keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(min(max(self._reissue_at - time.time(), _LEAST_GAP_SECONDS), REREAD_SECONDS))
            await self._reload_once(reissue=time.time() >= self._reissue_at)

    async def replace_refused(self, refused: Login) -> bool:
        """The server answered 401 to `refused`. True if there is now something else to try."""
        if self.login is refused:
            await self._reload_once(reissue=True)
        return self.login is not refused

    async def _reload_once(self, *, reissue: bool) -> None:
        """A burst of 401s shares one reload, which outlives any caller that gives up on it."""
        if self._reloading is None or self._reloading.done():
            self._reloading = asyncio.create_task(self._reload(reissue))
        await asyncio.shield(self._reloading)

    async def _reload(self, reissue: bool) -> None:
        await asyncio.sleep(max(0.0, self._reloaded_at + _LEAST_GAP_SECONDS - time.monotonic()))
        old = self.login
        try:
            new = await self._read(old.context)
            if new.server != old.server:
                raise CredentialsError("the kubeconfig now names another server; restart to use it")
            new = await self._complete(new, reissue=reissue)
            if old.authorization and not new.authorization and not new.tls.certificate:
                raise CredentialsError("the token is now empty")
            if new.tls != old.tls:
                self.ssl = _ssl_context(new.tls)
            if new != old:
                self.login = new
                log.info("credentials renewed")
        except CredentialsError as error:
            log.warning("cannot renew credentials; keeping the old ones", extra={"cause": str(error)})
        finally:
            self._reloaded_at = time.monotonic()

    async def _complete(self, login: Login, *, reissue: bool) -> Login:
        """Adds what the exec plugin issues, if there is one. As for kubectl, a stored credential wins."""
        if login.plugin and not (login.authorization or login.tls.certificate):
            if reissue or self._issued is None:
                self._issued = await run_plugin(login, self._plugin_timeout)
                expiry, now = self._issued.expiration_timestamp, time.time()
                self._reissue_at = now + 0.8 * (expiry.timestamp() - now) if expiry else math.inf
            issued = self._issued
            if issued.token:
                login = replace(login, authorization=f"Bearer {issued.token.strip()}")
            if issued.client_certificate_data:
                certificate, key = issued.client_certificate_data.encode(), issued.client_key_data.encode()
                login = replace(login, tls=replace(login.tls, certificate=certificate, key=key))
        if not (login.authorization.isascii() and login.authorization.isprintable()):
            raise CredentialsError("the token holds characters that no token can")
        return login


def _ssl_context(tls: Tls) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if not tls.verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif tls.authority:
            context.load_verify_locations(cadata=tls.authority.decode("ascii", errors="ignore"))
        else:
            context.load_default_certs()
        if tls.certificate:
            with tempfile.NamedTemporaryFile() as file:  # The ssl module reads keys only from files.
                file.write(tls.certificate + b"\n" + tls.key)
                file.flush()
                context.load_cert_chain(file.name, password="")
    except (OSError, ValueError) as error:
        raise CredentialsError(f"cannot load a certificate or key: {one_line(error)}") from None
    return context
