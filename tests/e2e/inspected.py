"""`python -m tests.e2e.inspected serve ...` is the real command, which also saves its cache on SIGUSR1."""

import asyncio
import os
import pickle
import signal
from pathlib import Path

from extender.__main__ import main
from extender.sources.watch import Watcher
from tests.cache.contents import contents

follow = Watcher.run


async def run(watcher):
    def save():
        path = Path(os.environ["CACHE_FILE"])
        path.with_suffix(".part").write_bytes(pickle.dumps(contents(watcher._cluster)))
        path.with_suffix(".part").rename(path)

    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, save)
    await follow(watcher)


if __name__ == "__main__":
    Watcher.run = run
    main()
