"""What the readers of both formats yield."""

from typing import Any, NamedTuple


class Part(NamedTuple):
    """A document, or an item of the list that it is."""

    document: int  # its number in the file
    path: str  # such as items[3]; empty for the document itself
    value: Any
    head: dict[str, Any] = {}  # noqa: RUF012 (the list's keys that came before the item)
