"""`reprieve serve`"""

import asyncio
import atexit
import ipaddress
import logging
import os
import signal
from contextlib import AbstractAsyncContextManager, suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated, NoReturn
from urllib.parse import urlsplit

import typer
import uvloop

from extender.cli import options
from extender.cli.options import DEFAULT_LISTEN
from extender.kube.schema import InputError

log = logging.getLogger(__name__)


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def serve(
    kubeconfig: options.Kubeconfig = None,
    snapshot: options.Snapshot = None,
    sample: options.Sample = False,
    policy: Annotated[
        Path | None, typer.Option(help="The policy file. It is reloaded when it changes.")
    ] = None,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Port 0 takes a free one.")
    ] = DEFAULT_LISTEN,
    status_listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Also serve the probes and metrics here, without TLS."),
    ] = None,
    tls_cert: Annotated[
        Path | None, typer.Option(help="The certificate for --listen. The TLS files are reloaded too.")
    ] = None,
    tls_key: Annotated[Path | None, typer.Option(help="Its key.")] = None,
    tls_client_ca: Annotated[
        Path | None, typer.Option(help="Callers must have a certificate from this CA.")
    ] = None,
    allow_remote: Annotated[
        bool, typer.Option("--allow-remote", help="Permit an address other than loopback, without TLS.")
    ] = False,
    log_format: Annotated[LogFormat, typer.Option(case_sensitive=False)] = LogFormat.TEXT,
) -> None:
    """Answer the scheduler's filter, prioritize and preempt calls.

    With no source given, it uses the pod's service account, then $KUBECONFIG, then ~/.kube/config.
    """
    options.at_most_one(kubeconfig=kubeconfig, snapshot=snapshot, sample=sample)
    host, port = _address(listen, "--listen")
    status = None if status_listen is None else _address(status_listen, "--status-listen")
    files = [path for path in (tls_cert, tls_key, tls_client_ca) if path]
    if len(files) not in (0, 3):
        raise typer.BadParameter("give all of --tls-cert, --tls-key and --tls-client-ca, or none")
    if not (files or allow_remote or _is_loopback(host)):
        cause = (
            f"{host} is not loopback. Give --tls-cert, --tls-key and --tls-client-ca, "
            "or --allow-remote to let anyone call the verbs and read the decisions"
        )
        raise typer.BadParameter(cause, param_hint="--listen")

    from extender.runtime.logs import log_to_stderr
    from extender.server.lifecycle import serving
    from extender.server.tls import Tls, TlsFiles
    from extender.sources.api import connect
    from extender.sources.snapshot import SAMPLE, load

    async def run() -> None:
        tls, path = Tls(TlsFiles(*files)) if files else None, SAMPLE if sample else snapshot
        await _until_signalled(
            serving(load(path) if path else await connect(kubeconfig), host, port, policy, tls, status)
        )

    log_to_stderr(as_json=log_format is LogFormat.JSON)
    try:
        uvloop.run(run())
    except InputError as error:
        log.error("%s", error)
        raise typer.Exit(1) from None
    except Exception:  # so that it is in the log's format
        log.exception("cannot go on")
        raise typer.Exit(1) from None


async def _until_signalled(service: AbstractAsyncContextManager[object]) -> NoReturn:
    async def hold() -> None:
        async with service:
            await asyncio.Event().wait()

    def stop() -> None:
        if not task.cancelling():  # a second signal would cut the replies short
            log.info("stopping")
            task.cancel()

    task = asyncio.create_task(hold())
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    with suppress(asyncio.CancelledError):
        await task
    # A plain exit would wait for a compile to end, since its thread cannot be interrupted.
    atexit._run_exitfuncs()  # one deletes the keys that the Kubernetes client unpacked
    os._exit(0)


def _address(listen: str, flag: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{listen}")
        if parts.port is not None and parts.netloc == listen:
            return parts.hostname or "", parts.port  # empty: every address, IPv4 and IPv6
    except ValueError:
        pass
    raise typer.BadParameter(f"expected HOST:PORT, such as {DEFAULT_LISTEN}", param_hint=flag)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
