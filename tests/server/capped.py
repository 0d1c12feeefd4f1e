"""A server in a process of its own, which cannot take more memory than the chart allows."""

import sys
import threading
from contextlib import contextmanager

from loadtests.rig.processes import free_port, loopback_session, running
from loadtests.rig.reprieve import Extender

# Stricter than a cgroup's limit, which counts only the pages that are in use.
COMMAND = (
    sys.executable,
    "-c",
    "import os, resource, runpy; os.environ['OPENBLAS_NUM_THREADS'] = '1'; "
    "resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30)); "
    "runpy.run_module('extender', run_name='__main__')",
)


@contextmanager
def capped(log, *options, **environment):
    address = f"127.0.0.1:{free_port()}"
    extender, command = (
        Extender(f"http://{address}"),
        [*COMMAND, "serve", *map(str, options), f"--listen={address}"],
    )
    with running(command, log, extender.is_ready, **environment) as extender.process:
        yield extender


@contextmanager
def healthy(extender):
    """Fail unless /healthz answers 200 throughout the block, and after it."""
    answers, done, http = [], threading.Event(), loopback_session()

    def probe():
        try:
            answers.append(http.get(f"{extender.url}/healthz", timeout=30).status_code)
        except OSError as error:
            answers.append(error)

    def keep_probing():
        while not done.wait(0.1):
            probe()

    (thread := threading.Thread(target=keep_probing)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    probe()
    assert set(answers) == {200}
