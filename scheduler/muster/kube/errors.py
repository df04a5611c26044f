"""Failures that end a command. Each message is one line, written for the person who ran it."""

import asyncio
from typing import Any


class KubeError(Exception):
    """The cluster cannot be reached or used."""


class CredentialsError(KubeError):
    """The kubeconfig, the service account or a credential plugin gave nothing usable."""


class LeaseLost(KubeError):
    """This replica led, and may no longer."""


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__


def report_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """uvloop complains when TLS data arrives as its connection closes. The call on it is settled anyway."""
    error = context.get("exception")
    closing = isinstance(error, RuntimeError) and str(error).endswith("the handler is closed")
    if not (closing and context["message"].startswith("Fatal error on SSL protocol")):
        loop.default_exception_handler(context)
