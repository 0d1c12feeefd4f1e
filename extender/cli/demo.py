"""`reprieve demo`"""

import uvloop


def demo() -> None:
    """Try each verb on the sample cluster. It starts a server on a free port, and shows its answers."""
    from extender.tools.demo import run_demo

    uvloop.run(run_demo())
