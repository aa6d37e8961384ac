"""Keeps the dashboard's work from holding up the API."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

SLICE_SECONDS = 0.003
REST_SECONDS = 0.005


class Pace:
    """All builds share one slice of time, and then leave the event loop to others for a while."""

    def __init__(self) -> None:
        self._queue = asyncio.Lock()
        self._slice_ends = 0.0

    async def wait(self) -> None:
        """Call it before each short piece of work."""
        async with self._queue:
            if time.monotonic() >= self._slice_ends:
                await asyncio.sleep(REST_SECONDS)
                self._slice_ends = time.monotonic() + SLICE_SECONDS

    async def map(self, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        results: list[R] = []
        rest, done = iter(items), False
        while not done:
            await self.wait()
            done = one_slice(work, rest, results)
        return results


def one_slice(work: Callable[[T], R], items: Iterator[T], results: list[R]) -> bool:
    """Adds results until the time is up. True when no item is left."""
    ends = time.monotonic() + SLICE_SECONDS
    for item in items:
        results.append(work(item))
        if time.monotonic() >= ends:
            return False
    return True
