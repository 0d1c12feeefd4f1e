"""`reprieve explain`"""

import re
import ssl
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import typer
import uvloop

from extender.cli import options
from extender.cli.options import flag, note, option
from extender.kube.schema import InputError

Answer = tuple[object, Iterable[str]]  # as JSON, and as lines


def explain(
    pod: str | None = options.argument("POD"),
    filename: Path | None = option("FILE", "Explain each workload in this manifest.", "--filename", "-f"),
    workload: str | None = option("NAME", "Explain only this workload of the manifest.", "--name"),
    replicas: int | None = option("N", "Explain the scale-up to N replicas in all.", min=0),
    evicted: str | None = option("POD", "Say why this pod was evicted."),
    placed: str | None = option("POD", "Say why the offload profile gave this pod its node."),
    shadow: bool = flag("--shadow", "Compare what the scheduler evicted with what enforcing would have."),
    namespace: str | None = option("NAME", "The pod's namespace.", "--namespace", "-n"),
    kubeconfig: Path | None = options.KUBECONFIG,
    lease: str | None = options.LEASE,
    snapshot: Path | None = options.SNAPSHOT,
    sample: bool = options.SAMPLE,
    policy: Path | None = option("FILE", "The policy to decide by. Default: the sidecar's."),
    url: str | None = option("URL", "Read past decisions from this server, in place of the sidecars."),
    tls_ca: Path | None = option("FILE", "For an https --url: the server's CA."),
    tls_cert: Path | None = option("FILE", "For an https --url: a client certificate."),
    tls_key: Path | None = option("FILE", "The key of --tls-cert."),
    log: list[Path] | None = option("FILE", "Read past decisions from this saved log. May be repeated."),
    output: options.Format = options.OUTPUT,
) -> None:
    """Explain what happens, or happened, to a pod.

    It shows what would happen to a pending POD (NAME or NAMESPACE/NAME) or a manifest, why a pod was evicted
    or got its node, or what shadow mode found. With --replicas, give deploy/NAME, sts/NAME or rs/NAME for
    POD, or a manifest. It evicts nothing.
    """
    if not (pod or filename or evicted or placed or shadow):
        raise typer.BadParameter("give a pod, --filename, --evicted, --placed or --shadow")
    options.at_most_one(POD=pod, filename=filename, evicted=evicted, placed=placed, shadow=shadow)
    if placed and log:
        raise typer.BadParameter("placements are not logged, so --placed needs a cluster or --url")
    options.at_most_one(kubeconfig=kubeconfig, snapshot=snapshot, sample=sample, log=log)
    lease = options.checked_lease(lease)
    options.at_most_one(lease=lease, snapshot=snapshot, sample=sample, url=url, log=log)
    if options.tls_given(url, tls_ca, tls_cert, tls_key) and not url:
        raise typer.BadParameter("--tls-ca, --tls-cert and --tls-key are for --url")
    if workload is not None and not filename:
        raise typer.BadParameter("--name picks a workload of --filename")
    about_the_past = bool(evicted or placed or shadow)
    if about_the_past and (snapshot or sample or policy):
        cause = "--evicted, --placed and --shadow read recorded decisions, from a cluster, --url or --log"
        raise typer.BadParameter(cause)
    if not about_the_past and (url or log):
        raise typer.BadParameter("--url and --log are for --evicted, --placed and --shadow")

    if about_the_past and replicas is not None:
        raise typer.BadParameter("--replicas is for a workload or --filename")

    with options.exiting_on_bad_input():
        if subject := pod or filename:
            from extender.sources.snapshot import SAMPLE

            path = SAMPLE if sample else snapshot
            found, lines = _dry_run(subject, workload, replicas, namespace, path, kubeconfig, lease, policy)
        else:
            name = _pod_name(asked, namespace) if (asked := evicted or placed) else None
            if not (url or log or kubeconfig or lease) and _is_ours(options.DEFAULT_URL):
                url = options.DEFAULT_URL
                note(f"Decisions are from {url}. For a cluster's, give --kubeconfig.")
            tls = _client_tls(tls_ca, tls_cert, tls_key) if tls_ca and tls_cert and tls_key else None
            url = url and options.checked_url(url)
            if placed and name:
                found, lines = _from_placements("/".join(name), url, tls, kubeconfig, lease)
            else:
                found, lines = _from_decisions(name, url, tls, log, kubeconfig, lease)
    options.show(output, found, lines)


def _is_ours(url: str) -> bool:
    """True if kube-reprieve answers at this URL. Other programs use its port too, such as Jupyter."""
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


def _pod_name(text: str, namespace: str | None) -> tuple[str, str]:
    own, _, name = re.sub("^pods?/", "", text.strip()).rpartition("/")  # as `kubectl get -o name` prints it
    if not name or "/" in own or (own and namespace and own != namespace):
        raise typer.BadParameter("name the pod as NAME, with or without --namespace, or as NAMESPACE/NAME")
    return own or namespace or "default", name


def _from_decisions(
    name: tuple[str, str] | None,
    url: str | None,
    tls: ssl.SSLContext | None,
    logs: list[Path] | None,
    kubeconfig: Path | None,
    lease: str | None,
) -> Answer:
    from extender.tools.explain import past, shadow, sidecars, text

    if logs:
        recorded = past.from_logs(logs)
    elif url:
        recorded = uvloop.run(past.from_server(url, tls, kubeconfig))
    else:
        try:
            recorded, notes = uvloop.run(sidecars.decisions(kubeconfig, lease))
        except InputError as error:
            cause = f"cannot get decisions from the cluster (see --url and --log): {error}"
            raise InputError(cause) from None
        for each in notes:
            note(each)
    if name:
        why = past.why_evicted(recorded, "/".join(name))
        return why, text.why_evicted(why)
    totals = shadow.shadow_totals(recorded)
    return totals, text.shadow_totals(totals)


def _from_placements(
    pod: str, url: str | None, tls: ssl.SSLContext | None, kubeconfig: Path | None, lease: str | None
) -> Answer:
    from extender.tools.explain import placed, sidecars
    from extender.tools.sidecar.fetching import from_url
    from extender.tools.sidecar.session import reader_token

    if url:
        reply = uvloop.run(from_url(url + placed.path_for(pod), tls, partial(reader_token, kubeconfig)))
        by_server = [placed.served(reply, url)]
    else:
        by_server, notes = uvloop.run(sidecars.ask(kubeconfig, lease, placed.path_for(pod), placed.served))
        for each in notes:
            note(each)
    found = placed.why_placed(pod, by_server)
    return found, placed.lines(found)


def _dry_run(
    subject: str | Path,
    workload: str | None,
    replicas: int | None,
    namespace: str | None,
    snapshot: Path | None,
    kubeconfig: Path | None,
    lease: str | None,
    policy: Path | None,
) -> Answer:
    from extender.tools.explain import future, scaled
    from extender.tools.explain.manifest import Subject, read_manifest
    from extender.tools.state import ObjectName

    read = partial(future.read_setting, snapshot=snapshot, kubeconfig=kubeconfig, lease=lease, policy=policy)
    if isinstance(subject, Path):
        setting = read(None)
        subjects, on_the_file = read_manifest(subject, namespace, setting.state, workload)
        for each in on_the_file:
            note(each)
        if replicas is None:
            return setting.explain(subjects)
        return setting.scale_up(scaled.of_manifest(subjects), replicas)
    if replicas is None:
        home, pod = _pod_name(subject, namespace)
        setting = read(name := ObjectName(home, "Pod", pod))
        return setting.explain([Subject(setting.state.pending_pod(name), [])])
    setting = read(name := scaled.named(subject, namespace))
    return setting.scale_up(scaled.of_cluster(setting.state, name), replicas)
