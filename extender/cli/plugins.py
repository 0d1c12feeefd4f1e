"""`reprieve plugins`"""

import sys
from contextlib import redirect_stdout

from extender.cli import options


def plugins(
    names: list[str] | None = options.argument("PLUGIN"), output: options.Format = options.OUTPUT
) -> None:
    """List the filters, scorers and victim costs.

    It shows the arguments of the built-in and installed ones, and of each PLUGIN: a .py file or module:attr.
    """
    from extender.policy.plugins.catalogue import as_lines, catalogue

    with options.exiting_on_bad_input(), redirect_stdout(sys.stderr):  # a plugin may print
        found = catalogue(names or [])
    options.show(output, found, as_lines(found))
