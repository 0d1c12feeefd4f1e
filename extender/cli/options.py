"""What several commands share."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import orjson
import typer

from extender.kube.schema import InputError, printable

DEFAULT_LISTEN = "127.0.0.1:8888"
DEFAULT_URL = f"http://{DEFAULT_LISTEN}"

Kubeconfig = Annotated[Path | None, typer.Option(help="Use the cluster in this kubeconfig.")]
Snapshot = Annotated[
    Path | None,
    typer.Option(help="Use what `kubectl get nodes,pods,namespaces,pdb -A -o json` (or yaml) printed."),
]
Sample = Annotated[bool, typer.Option("--sample", help="Use the built-in sample cluster.")]
Lease = Annotated[
    str | None,
    typer.Option(
        metavar="NAMESPACE/NAME", help="The scheduler's Lease, if several schedulers have sidecars."
    ),
]


class Output(StrEnum):
    TEXT = "text"
    JSON = "json"


OutputFormat = Annotated[Output, typer.Option("--output", "-o", case_sensitive=False)]


def show(output: Output, found: object, lines: Iterable[str]) -> None:
    if output is Output.JSON:
        typer.echo(orjson.dumps(found, option=orjson.OPT_INDENT_2))
    else:
        typer.echo("\n".join(map(printable, lines)))


def at_most_one(**options: object) -> None:
    """options: their values, by name."""
    given = [f"--{name}" if name.islower() else name for name, value in options.items() if value]
    if len(given) > 1:
        raise typer.BadParameter(f"give only one of {' and '.join(given)}")


def checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        plain = url.isprintable() and not set(url) & set(" ?#")  # a route is appended to it
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url.rstrip("/")
    except ValueError:
        pass
    raise typer.BadParameter(f"expected a URL such as {DEFAULT_URL}", param_hint="--url")


def checked_lease(lease: str | None) -> str | None:
    if lease is None or re.fullmatch(r"[a-z0-9][a-z0-9-]*/[a-z0-9][a-z0-9.-]*", lease):
        return lease
    raise typer.BadParameter(
        "expected NAMESPACE/NAME, such as kube-system/kube-scheduler", param_hint="--lease"
    )


def tls_given(url: str | None, ca: object, certificate: object, key: object) -> bool:
    """A client's three files go together, and with an https URL."""
    if ca is certificate is key is None:
        return False
    if not (ca and certificate and key):
        raise typer.BadParameter("give all of --tls-ca, --tls-cert and --tls-key")
    if url and not url.lower().startswith("https:"):
        raise typer.BadParameter("with --tls-cert it must start with https://", param_hint="--url")
    return True


@contextmanager
def exiting_on_bad_input() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        typer.echo(f"reprieve: {printable(str(error))}", err=True)
        raise typer.Exit(1) from None
