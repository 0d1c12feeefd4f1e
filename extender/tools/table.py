"""Tables as lines of text. No cell is wrapped or cut short, so grep finds every name."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import tabulate

from extender.kube.schema import printable

tabulate.MIN_PADDING = 0  # by default, a column is two spaces wider than its title


class Style(NamedTuple):
    """How a table looks. The first column is always aligned to the left."""

    format: tabulate.TableFormat | str
    align: Literal["left", "right"]


PLAIN = Style(tabulate.simple_separated_format("   "), "left")  # as kubectl prints
FIGURES = Style(tabulate.simple_separated_format("  "), "right")
MARKDOWN = Style("pipe", "left")


def table(header: Sequence[str], rows: Iterable[Sequence[object]], style: Style = PLAIN) -> Iterator[str]:
    """Yield a line for the header, unless it is empty, and one for each row."""
    cells = [[printable(str(cell)) for cell in row] for row in (header, *rows) if row]
    if not cells:
        return
    text = tabulate.tabulate(
        cells,
        headers="firstrow" if header and len(cells) > 1 else (),
        tablefmt=style.format,
        colglobalalign=style.align,
        colalign=["left"],
        disable_numparse=True,  # a pod may be named 1e3
    )
    yield from text.splitlines()
