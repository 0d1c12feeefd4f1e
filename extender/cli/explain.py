"""`reprieve explain`"""

import re
import ssl
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer
import uvloop

from extender.cli import options
from extender.cli.options import Output as Output
from extender.kube.schema import InputError, printable

Answer = tuple[object, Iterable[str]]  # as JSON, and as lines


def explain(
    pod: Annotated[str | None, typer.Argument(help="A pending pod: NAME or NAMESPACE/NAME.")] = None,
    filename: Annotated[
        Path | None, typer.Option("--filename", "-f", help="Explain this manifest of a pod or a workload.")
    ] = None,
    evicted: Annotated[str | None, typer.Option(metavar="POD", help="Say why this pod was evicted.")] = None,
    shadow: Annotated[
        bool, typer.Option("--shadow", help="Total shadow mode's differences by rule.")
    ] = False,
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="The pod's namespace.")] = None,
    kubeconfig: options.Kubeconfig = None,
    lease: options.Lease = None,
    snapshot: options.Snapshot = None,
    sample: options.Sample = False,
    policy: Annotated[
        Path | None, typer.Option(help="The policy to decide by. Default: the sidecar's.")
    ] = None,
    url: Annotated[
        str | None, typer.Option(help="Read past decisions from this server, in place of the sidecars.")
    ] = None,
    tls_ca: Annotated[Path | None, typer.Option(help="For an https --url: the server's CA.")] = None,
    tls_cert: Annotated[Path | None, typer.Option(help="For an https --url: a client certificate.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="Its key.")] = None,
    log: Annotated[
        list[Path] | None, typer.Option(help="Read past decisions from this saved log. May be repeated.")
    ] = None,
    output: options.OutputFormat = Output.TEXT,
) -> None:
    """Show what would happen to a pod, why one was evicted, or what shadow mode found. It evicts nothing."""
    if not (pod or filename or evicted or shadow):
        raise typer.BadParameter("give a pod, --filename, --evicted or --shadow")
    options.at_most_one(POD=pod, filename=filename, evicted=evicted, shadow=shadow)
    options.at_most_one(kubeconfig=kubeconfig, snapshot=snapshot, sample=sample, url=url, log=log)
    options.at_most_one(
        lease=options.checked_lease(lease), snapshot=snapshot, sample=sample, url=url, log=log
    )
    has_tls = options.tls_given(url, tls_ca, tls_cert, tls_key)
    if has_tls and not url:
        raise typer.BadParameter("--tls-ca, --tls-cert and --tls-key are for --url")
    about_the_past = bool(evicted or shadow)
    if about_the_past and (snapshot or sample or policy):
        raise typer.BadParameter(
            "--evicted and --shadow read recorded decisions, from a cluster, --url or --log"
        )
    if not about_the_past and (url or log):
        raise typer.BadParameter("--url and --log are for --evicted and --shadow")

    name = _pod_name(pod or evicted, namespace)
    with options.exiting_on_bad_input():
        if not about_the_past and (subject := name or filename):
            found, lines = _look_ahead(subject, namespace, kubeconfig, lease, snapshot, sample, policy)
        else:
            if not (url or log or kubeconfig or lease) and _is_ours(options.DEFAULT_URL):
                url = options.DEFAULT_URL
                _note(f"Decisions are from {url}. For a cluster's, give --kubeconfig.")
            tls = _client_tls(tls_ca, tls_cert, tls_key) if tls_ca and tls_cert and tls_key else None
            found, lines = _look_back(name, url and options.checked_url(url), tls, log, kubeconfig, lease)
    options.show(output, found, lines)


def _note(text: str) -> None:
    typer.echo(printable(text), err=True)


def _is_ours(url: str) -> bool:
    """Other programs like that port too, such as Jupyter."""
    from extender.tools.sidecar.fetching import from_url

    try:
        return b"reprieve_policy_info" in uvloop.run(from_url(f"{url}/metrics")).body
    except InputError:
        return False


def _client_tls(ca: Path, certificate: Path, key: Path) -> ssl.SSLContext:
    files = str(ca)
    try:
        context, files = ssl.create_default_context(cafile=ca), f"{certificate} and {key}"
        context.load_cert_chain(certificate, key)
    except OSError as error:
        cause = "expected PEM, and a key that fits" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(f"{files}: {cause}") from None
    return context


def _pod_name(text: str | None, namespace: str | None) -> tuple[str, str] | None:
    if not text:
        return None
    own, _, name = re.sub("^pods?/", "", text.strip()).rpartition("/")  # as `kubectl get -o name` prints it
    if not name or "/" in own or (own and namespace and own != namespace):
        raise typer.BadParameter("name the pod as NAME, with or without --namespace, or as NAMESPACE/NAME")
    return own or namespace or "default", name


def _look_back(
    name: tuple[str, str] | None,
    url: str | None,
    tls: ssl.SSLContext | None,
    logs: list[Path] | None,
    kubeconfig: Path | None,
    lease: str | None,
) -> Answer:
    from extender.tools.explain import past, sidecars, text

    if logs:
        recorded = past.from_logs(logs)
    elif url:
        recorded = uvloop.run(past.from_server(url, tls))
    else:
        try:
            recorded, notes = uvloop.run(sidecars.decisions(kubeconfig, lease))
        except InputError as error:
            raise InputError(
                f"cannot get decisions from the cluster (see --url and --log): {error}"
            ) from None
        for note in notes:
            _note(note)
    if name:
        why = past.why_evicted(recorded, "/".join(name))
        return why, text.why_evicted(why)
    totals = past.shadow_totals(recorded)
    return totals, text.shadow_totals(totals)


def _look_ahead(
    subject: tuple[str, str] | Path,
    namespace: str | None,
    kubeconfig: Path | None,
    lease: str | None,
    snapshot: Path | None,
    sample: bool,
    policy: Path | None,
) -> Answer:
    from extender.policy import file
    from extender.sources.snapshot import SAMPLE
    from extender.tools.explain import dry_run, scene, sidecars, text
    from extender.tools.explain.manifest import read_manifest
    from scoring.jit import compile_kernels

    path, name = SAMPLE if sample else snapshot, None if isinstance(subject, Path) else subject
    given = file.load(policy) if policy else None
    served, loaded, origin = (
        sidecars.Serving([], given or file.Loaded(), "")
        if path
        else uvloop.run(sidecars.serving(kubeconfig, lease, given))
    )
    compile_kernels()
    where = scene.from_snapshot(path, name) if path else uvloop.run(scene.from_cluster(kubeconfig, name))
    if isinstance(subject, Path):
        incoming, notes = read_manifest(subject, namespace, where)
    else:
        incoming, notes = where.pending_pod(subject), []
    if origin:
        notes.append(origin)
    if snapshot:
        notes.append(f"Ages are as at {time.ctime(where.now)}, when the snapshot file was last changed.")
    found = dry_run.explain(where.cluster, loaded, incoming, where.now)
    found["notes"] += notes
    if not served or incoming.pod.scheduler in served:
        return found, text.explanation(found)
    warning = (
        f"Its schedulerName is {incoming.pod.scheduler}, and the extender serves {', '.join(served)}. Unless "
        "admission changes that, no rule holds against this pod, and stock's choice is what counts."
    )
    lines = [warning, "", *text.explanation(found)]
    found["notes"].insert(0, warning)
    return found, lines
