"""Lets a long loop share the event loop."""

import asyncio
import time

SLICE_SECONDS = 0.005


class Pace:
    def __init__(self, rest: float = 0.0) -> None:
        """`rest` is how long to stand back after each slice of work."""
        self._rest = rest
        self._until = time.monotonic() + SLICE_SECONDS

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._until

    async def step(self) -> None:
        if self.is_due:
            await asyncio.sleep(self._rest)
            self._until = time.monotonic() + SLICE_SECONDS
