"""Work that goes on between requests."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

log = logging.getLogger(__name__)

Chore = Callable[[], Awaitable[None]]

INTERVAL = 0.5  # seconds


async def repeat(chore: Chore, when: Callable[[], bool] = lambda: True) -> None:
    while True:
        await asyncio.sleep(INTERVAL)
        try:
            if when():
                await chore()
        except Exception:  # a chore that stopped for good would do so unseen
            log.exception("%s failed", chore.__qualname__)
