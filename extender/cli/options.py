"""What several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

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


@contextmanager
def exiting_on_bad_input() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        typer.echo(f"reprieve: {printable(str(error))}", err=True)
        raise typer.Exit(1) from None
