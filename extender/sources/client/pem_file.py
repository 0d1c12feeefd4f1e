"""Giving OpenSSL a certificate or a key that is in memory. The ssl module reads those only from paths."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def as_file(data: bytes) -> Iterator[str | None]:
    """Yield a path, or None for no data. On Linux the file is in memory, so no folder need be writable."""
    if not data:
        yield None
        return
    in_memory = hasattr(os, "memfd_create")
    with os.fdopen(os.memfd_create("pem"), "wb") if in_memory else tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        yield f"/proc/self/fd/{file.fileno()}" if in_memory else file.name
