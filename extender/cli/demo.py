"""`reprieve demo`"""

import uvloop


def demo() -> None:
    """Serve the sample cluster on a free port, call each verb over HTTP, and show the answers."""
    from extender.tools.demo import tour

    uvloop.run(tour())
