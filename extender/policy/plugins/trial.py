"""Importing a new plugin in a process of its own first.

Code that keeps the GIL stops every thread, signal handlers too, so in the server nothing could get out of it.
"""

import faulthandler
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from extender.kube.schema import InputError
from extender.policy.plugins.finding import find

# Seconds.
FROZEN_AFTER = 5  # the scheduler's timeout for a call. Loading a large library keeps the GIL for less
LOOK_EVERY = 0.1


def try_importing(name: str, folder: Path, given_up: threading.Event) -> None:
    """Raise InputError if the import freezes or kills its process. The real one reports other errors."""
    command = [sys.executable, "-m", __name__, name, str(folder)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env=environment,
        text=True,
        errors="replace",
    ) as process:
        while True:
            with suppress(subprocess.TimeoutExpired):
                _, traceback = process.communicate(timeout=LOOK_EVERY)
                break
            if given_up.is_set():
                process.kill()
                raise InputError(f"{name} was still being imported")
    if process.returncode:
        found = re.search(r'File "(.+)", line (\d+) in <module>', traceback)
        place = f"{found[1]}, line {found[2]}" if found else name
        what = f"kept the GIL for over {FROZEN_AFTER} s" if "Timeout" in traceback else "ended its process"
        raise InputError(f"cannot load {place}: importing it {what}, which would stop the server")


def _main(name: str, folder: str) -> None:
    report = os.dup(sys.stderr.fileno())
    for stream in (sys.stdout, sys.stderr):  # the real import will print the same
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    faulthandler.enable(report)
    server = os.getppid()

    def put_off_the_end() -> None:
        faulthandler.dump_traceback_later(FROZEN_AFTER, file=report, exit=True)

    def beat() -> None:
        while os.getppid() == server:
            time.sleep(LOOK_EVERY)
            put_off_the_end()
        os._exit(1)

    put_off_the_end()
    threading.Thread(target=beat, daemon=True).start()
    with suppress(InputError):
        find(name, Path(folder))
    os._exit(0)  # a plain exit would wait for the plugin's threads


if __name__ == "__main__":
    _main(*sys.argv[1:])
