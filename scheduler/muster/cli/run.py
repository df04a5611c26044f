"""`muster run`: the scheduler."""

import gc
import logging
import signal
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import click

from muster.cli._output import BadInput

if TYPE_CHECKING:
    import socket

    from muster.model.config import Config

log = logging.getLogger(__name__)

DEFAULT_LISTEN = "127.0.0.1:10261"


@click.command()
@click.option("--kubeconfig", metavar="PATH", help="Without it, the pod's service account is used.")
@click.option(
    "--config", "config_file", metavar="FILE", type=Path, help="A Config file; every key is optional."
)
@click.option(
    "--listen",
    metavar="HOST:PORT",
    help=f"Serves /metrics, /healthz and /readyz.  [default: {DEFAULT_LISTEN}, or else a free port]",
)
@click.option(
    "--ui-listen",
    metavar="HOST:PORT",
    help="Serves a read-only page. It has no login and shows every tenant.",
)
@click.option("--no-leader-elect", is_flag=True, help="Schedule without a Lease. Only safe with one replica.")
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
    show_default=True,
)
@click.option("--log-format", type=click.Choice(["json", "text"]), default="json", show_default=True)
def command(
    kubeconfig: str | None,
    config_file: Path | None,
    listen: str | None,
    ui_listen: str | None,
    no_leader_elect: bool,
    log_level: str,
    log_format: str,
) -> None:
    """Schedule the pods that name muster as their scheduler."""
    # Until the loop takes the signals there is nothing to finish. As process 1 they would be ignored.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    tune_garbage_collector()

    import uvloop

    from muster.app import StartupError
    from muster.inputs import InputError
    from muster.inputs.config import load_config
    from muster.kube.errors import CredentialsError, LeaseLost
    from muster.logs import configure_logging
    from muster.model.config import Config
    from muster.web.probes import ListenError

    configure_logging(log_level, log_format)
    try:
        config = load_config(config_file) if config_file else Config()
        with _listen(listen) as listener, _listen(ui_listen) if ui_listen else nullcontext() as ui_listener:
            uvloop.run(_serve(config, kubeconfig, listener, ui_listener, elect=not no_leader_elect))
    except (InputError, StartupError, CredentialsError, ListenError) as error:
        raise BadInput(error) from None
    except LeaseLost as error:
        log.error("stopping", extra={"cause": str(error)})
        sys.exit(1)
    except Exception:
        log.exception("stopping after an internal error")
        sys.exit(1)
    log.info("stopped")


def tune_garbage_collector() -> None:
    """Nearly all objects are freed by reference counts, so frequent collections would find nothing."""
    gc.set_threshold(50_000, 20, 50)


def _listen(address: str | None) -> "socket.socket":
    from muster.web.probes import ListenError, listen

    if address is not None:
        return listen(address)
    try:
        return listen(DEFAULT_LISTEN)
    except ListenError:  # Most likely a second replica on one machine. The log names the port.
        return listen("127.0.0.1:0")


async def _serve(
    config: "Config",
    kubeconfig: str | None,
    listener: "socket.socket",
    ui_listener: "socket.socket | None",
    *,
    elect: bool,
) -> None:
    import asyncio

    from muster.app import build_engine
    from muster.kube.errors import report_loop_error
    from muster.kube.pump import steady_clock
    from muster.kube.shell import open_shell
    from muster.web.dashboard import serve_dashboard
    from muster.web.probes import address_of, serve_probes

    asyncio.get_running_loop().set_exception_handler(report_loop_error)
    clock = steady_clock()
    engine = build_engine(config, clock)
    async with open_shell(engine, config, clock, kubeconfig, elect=elect) as shell:
        engine.registry.register(shell.metrics)
        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(stop_signal, shell.stop)
        dashboard = serve_dashboard(ui_listener, engine, shell.send) if ui_listener else nullcontext()
        async with serve_probes(listener, engine.registry, shell.faults, shell.problems), dashboard:
            addresses = {"listen": address_of(listener), "ui": ui_listener and address_of(ui_listener)}
            log.info("started", extra={**addresses, "schedulers": list(config.scheduler_names)})
            await shell.run()
