"""Characters that look like a space or like nothing. They come with text copied from a web page or a chat."""

import re
import unicodedata

# Spaces of other widths, joiners, marks of direction, the soft hyphen and the byte order mark.
INVISIBLE = "[\xa0\xad\u1680\u180e\u2000-\u200f\u202a-\u202f\u205f-\u2064\u2066-\u2069\u3000\ufeff]"
_ANY = re.compile(INVISIBLE)


def invisible_in(value: object) -> str:
    """Name the first such character of a text, as in "U+00A0 (no-break space)"; or return nothing."""
    found = _ANY.search(value) if isinstance(value, str) and not value.isascii() else None
    return f"U+{ord(found[0]):04X} ({unicodedata.name(found[0]).lower()})" if found else ""


def to_retype(value: object) -> str:
    return f"has {invisible_in(value)}; delete it, or type a plain space"
