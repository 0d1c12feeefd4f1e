"""`reprieve plugins`"""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import orjson
import typer

from extender.cli import options
from extender.cli.explain import Output
from extender.kube.schema import printable


def plugins(
    names: Annotated[
        list[str] | None,
        typer.Argument(help="Also these: a .py file, or module:attr.", show_default=False),
    ] = None,
    output: Annotated[Output, typer.Option("--output", "-o", case_sensitive=False)] = Output.TEXT,
) -> None:
    """List the scorers and victim costs that are built in or installed, with their arguments."""
    from extender.policy.plugins.catalogue import as_lines, catalogue

    with options.exiting_on_bad_input(), redirect_stdout(sys.stderr):  # a plugin may print
        found = catalogue(names or [])
    if output is Output.JSON:
        typer.echo(orjson.dumps(found, default=repr, option=orjson.OPT_INDENT_2))
    else:
        typer.echo("\n".join(map(printable, as_lines(found))))
