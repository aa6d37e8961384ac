"""This process's copy of the database: the mirror, the writer's state, and who follows their changes."""

import asyncio
import logging
from collections.abc import Collection, Sequence
from contextlib import suppress

import asyncpg

from app.model.kinds import Kind
from app.store import log
from app.store.mirror import RECENT_CHANGES, Mirror
from app.store.records import Change
from app.store.state import State

logger = logging.getLogger(__name__)


class Reloaded(Exception):
    """The replica could not follow the log and has loaded everything again. Start over."""


class Feed:
    """The committed changes of some kinds, in order, for one task. Use it in a `with` block."""

    def __init__(self, feeds: set["Feed"], kinds: Collection[Kind]) -> None:
        self._feeds, self._kinds = feeds, frozenset(kinds)
        self._changes: list[Change] = []
        self._broken = False
        self.wake = asyncio.Event()

    def __enter__(self) -> "Feed":
        self._feeds.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._feeds.discard(self)

    def drain(self) -> list[Change]:
        if self._broken:
            raise Reloaded
        self.wake.clear()
        changes, self._changes = self._changes, []
        return changes

    async def wait(self, seconds: float | None = None) -> None:
        """Until there is something to drain, `wake` is set, or the time is up."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.wake.wait()

    def offer(self, changes: Sequence[Change]) -> None:
        if wanted := [change for change in changes if change.kind in self._kinds]:
            self._changes += wanted
            self.wake.set()

    def end(self) -> None:
        self._broken = True
        self.wake.set()


class Replica:
    def __init__(self) -> None:
        self.mirror = Mirror()
        self.state = State()
        self.feeds: set[Feed] = set()
        self.turn = asyncio.Lock()
        """Held to change the state. While it is free, the state equals the mirror."""

    def publish(self, changes: Sequence[Change]) -> None:
        """For committed changes that the state already has."""
        self.mirror.apply(changes)
        for feed in self.feeds:
            feed.offer(changes)

    async def follow(self, connection: asyncpg.Connection, head: int) -> bool:
        """Catches up with `head`, with the turn held. False when only a reload can."""
        if head == self.mirror.revision:
            return True
        if (found := await log.changes_between(connection, self.mirror.revision, head)) is None:
            logger.warning("the log does not lead from revision %d to %d", self.mirror.revision, head)
            return False
        changes = []
        for change in found:
            old = self.state.objects.get(change.kind, *change.record.key)
            self.state.replace(old, change.new)
            changes.append(change._replace(old=old))
        self.publish(changes)
        return True

    async def load(self, connection: asyncpg.Connection) -> None:
        """With the turn held."""
        snapshot = await log.snapshot(connection, RECENT_CHANGES)
        self.state = State(sorted(snapshot.records, key=lambda record: record.name))
        self.mirror.load(snapshot)
        for feed in self.feeds:
            feed.end()
