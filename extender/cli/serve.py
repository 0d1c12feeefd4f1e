"""`reprieve serve`"""

import asyncio
import atexit
import logging
import os
import re
import signal
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path
from typing import NoReturn
from urllib.parse import urlsplit

import typer
import uvloop

from extender.cli import options
from extender.cli.options import DEFAULT_LISTEN, Format, flag, option
from extender.kube.schema import InputError

log = logging.getLogger(__name__)


def serve(
    kubeconfig: Path | None = options.KUBECONFIG,
    snapshot: Path | None = options.SNAPSHOT,
    sample: bool = options.SAMPLE,
    policy: Path | None = option("FILE", "The policy file. It is reloaded when it changes."),
    listen: str = option("HOST:PORT", "Where to listen. Port 0 takes a free one.", default=DEFAULT_LISTEN),
    status_listen: str | None = option("HOST:PORT", "Also serve the probes and metrics here, without TLS."),
    tls_cert: Path | None = option("FILE", "The certificate for --listen. The TLS files are reloaded too."),
    tls_key: Path | None = option("FILE", "The key of --tls-cert."),
    tls_client_ca: Path | None = option("FILE", "Callers must have a certificate from this CA."),
    allow_remote: bool = flag("--allow-remote", "Permit an address other than loopback, without TLS."),
    allow_anonymous: bool = flag("--allow-anonymous", "Let any caller of --listen read the decisions."),
    scheduler_name: str | None = option("NAME", "The scheduler that calls this server."),
    webhook_listen: str | None = option("HOST:PORT", "Serve the admission webhook that routes pods to it."),
    webhook_service: str | None = option("NAMESPACE/NAME", "The webhook's Service, as the chart makes it."),
    log_format: Format = option("text|json", "The format of the log.", default="text", case_sensitive=False),
    record: Path | None = option("FILE", "Save the calls and the cluster, for `reprieve loadtest --replay`."),
    record_limit: int = option("MIB", "Recording stops when the file is this large.", default=256, min=1),
    record_annotation: list[str] | None = option("KEY", "Also record this annotation. It can be repeated."),
) -> None:
    """Answer the scheduler's calls.

    It serves the filter, prioritize and preempt verbs. Without --kubeconfig, --snapshot or --sample, it
    uses the pod's service account, then $KUBECONFIG, then ~/.kube/config.
    """
    options.at_most_one(kubeconfig=kubeconfig, snapshot=snapshot, sample=sample)
    if record_annotation and not record:
        raise typer.BadParameter("it needs --record", param_hint="--record-annotation")
    host, port = _address(listen, "--listen")
    status = None if status_listen is None else _address(status_listen, "--status-listen")
    files = [path for path in (tls_cert, tls_key, tls_client_ca) if path]
    if len(files) not in (0, 3):
        raise typer.BadParameter("give all of --tls-cert, --tls-key and --tls-client-ca, or none")
    if webhook_listen or webhook_service:
        if not (webhook_listen and scheduler_name and re.fullmatch("[^/]+/[^/]+", webhook_service or "")):
            cause = "give --webhook-listen, --webhook-service NAMESPACE/NAME and --scheduler-name together"
            raise typer.BadParameter(cause)
        options.at_most_one(webhook_listen=webhook_listen, snapshot=snapshot, sample=sample)

    from extender.server.access import Access, is_loopback

    if not (files or allow_remote or is_loopback(host)):
        cause = (
            f"{host} is not loopback. Give --tls-cert, --tls-key and --tls-client-ca, "
            "or --allow-remote to let anyone call the verbs and read the decisions"
        )
        raise typer.BadParameter(cause, param_hint="--listen")

    from extender.kube.documents import naming
    from extender.kube.kinds import Record
    from extender.policy.plugins.hangs import Hangs, state_folder
    from extender.server.lifecycle import serving
    from extender.server.logs import log_to_stderr
    from extender.server.recording.file import RecordingFile
    from extender.server.recording.recording import Recording
    from extender.server.routing.webhook import WebhookOptions
    from extender.server.tls import Tls, TlsFiles
    from extender.sources.api import connect
    from extender.sources.snapshot import SAMPLE, gaps, load

    is_local = not (files or allow_remote)  # with mutual TLS, the handshake has checked the caller
    access = Access(loopback_host=is_local, token=is_local and not allow_anonymous)
    webhook = None
    if webhook_listen and webhook_service:
        webhook_host, webhook_port = _address(webhook_listen, "--webhook-listen")
        namespace, _, name = webhook_service.partition("/")
        webhook = WebhookOptions(webhook_host, webhook_port, namespace, name)

    def records(path: Path, recording: Recording | None) -> Iterator[Record]:
        found = load(path, recording.note_object) if recording else load(path)
        for gap in gaps(found):
            log.warning("%s", gap)
        yield from found

    async def run() -> None:
        tls, path = Tls(TlsFiles(*files)) if files else None, SAMPLE if sample else snapshot
        if path:
            with naming(path):  # it is read once the server listens, but a slip in its name need not wait
                path.stat()
        file = RecordingFile(record, record_limit * 2**20) if record else None
        recording = Recording(file, record_annotation or ()) if file else None
        source, hangs = records(path, recording) if path else await connect(kubeconfig), Hangs(state_folder())
        service = serving(
            source,
            host,
            port,
            policy,
            tls,
            status,
            hangs,
            recording,
            access=access,
            scheduler_name=scheduler_name or "",
            webhook=webhook,
        )
        await _until_signalled(service)

    log_to_stderr(as_json=log_format is Format.JSON)
    try:
        uvloop.run(run())
    except InputError as error:
        log.error("%s", error)
        raise typer.Exit(1) from None
    except Exception:  # so that the traceback is in the log's format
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
    atexit._run_exitfuncs()  # a plugin's too, and the one that flushes the log
    os._exit(0)


def _address(listen: str, name: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{listen}")
        if parts.port is not None and parts.netloc == listen:
            return parts.hostname or "", parts.port  # empty: every address, IPv4 and IPv6
    except ValueError:
        pass
    raise typer.BadParameter(f"expected HOST:PORT, such as {DEFAULT_LISTEN}", param_hint=name)
