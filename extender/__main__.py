"""The entry point."""

import os
import signal
import sys


def main() -> None:
    if sys.argv[1:2] == ["serve"]:
        # Before the slow imports. Until it listens there is nothing to finish, and as PID 1 it would never
        # get a signal that has no handler.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: os._exit(0))
    from extender.cli import app

    app(prog_name="reprieve")


if __name__ == "__main__":
    main()
