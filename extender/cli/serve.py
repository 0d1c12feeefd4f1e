"""`reprieve serve`"""

import asyncio
import ipaddress
import logging
import signal
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer
import uvloop

from extender.cli import options
from extender.cli.options import DEFAULT_LISTEN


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
    allow_remote: Annotated[
        bool, typer.Option("--allow-remote", help="Permit an address other than loopback, without TLS.")
    ] = False,
) -> None:
    """Answer the scheduler's filter, prioritize and preempt calls.

    With no source given, it uses the pod's service account, then $KUBECONFIG, then ~/.kube/config.
    """
    options.at_most_one(kubeconfig=kubeconfig, snapshot=snapshot, sample=sample)
    host, port = _address(listen)
    if not (allow_remote or _is_loopback(host)):
        cause = (
            f"{host} is not loopback, and the verbs have no authentication; add --allow-remote to accept that"
        )
        raise typer.BadParameter(cause, param_hint="--listen")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    # Until we are serving there is nothing to finish, and a compile cannot be interrupted gently.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with options.exiting_on_bad_input():
        uvloop.run(_serve(kubeconfig, snapshot, sample, policy, host, port))


async def _serve(
    kubeconfig: Path | None, snapshot: Path | None, sample: bool, policy: Path | None, host: str, port: int
) -> None:
    from extender.server.lifecycle import serving
    from extender.sources.api import connect
    from extender.sources.snapshot import SAMPLE, load

    path = SAMPLE if sample else snapshot
    async with serving(load(path) if path else await connect(kubeconfig), host, port, policy):
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await stop.wait()


def _address(listen: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{listen}")
        if parts.port is not None and parts.netloc == listen:
            return parts.hostname or "0.0.0.0", parts.port
    except ValueError:
        pass
    raise typer.BadParameter(f"expected HOST:PORT, such as {DEFAULT_LISTEN}", param_hint="--listen")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
