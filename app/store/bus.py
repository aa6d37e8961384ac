"""Keeps a replica up with the log. NOTIFY only wakes it, so a lost notification costs a second at most."""

import asyncio
from contextlib import suppress

from app.store import log
from app.store.database import Database, DatabaseAway, Link
from app.store.replica import Replica

POLL_SECONDS = 1.0
HEAD_SECONDS = 3.0


class Bus:
    def __init__(self, replica: Replica, database: Database, writer_link: Link) -> None:
        self._replica = replica
        self._listener = Link(database, "listener")
        self._reader = Link(database, "reader")
        self._writer_link = writer_link  # free whenever the turn is
        self._wake = asyncio.Event()
        self._readers: list[asyncio.Future[None]] = []

    async def sync(self) -> None:
        """Returns once the mirror has every write that was acknowledged before the call."""
        caught_up = asyncio.get_running_loop().create_future()
        self._readers.append(caught_up)
        self._wake.set()
        await caught_up

    async def follow(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._wake.wait()
            self._wake.clear()
            # Readers that arrive from here on wait for the next query: this one may predate their call.
            readers, self._readers = self._readers, []
            fault = None
            try:
                await self._catch_up()
            except Exception as error:
                fault = error
            for reader in readers:
                if not reader.done():
                    reader.set_exception(fault) if fault else reader.set_result(None)
            if fault and not isinstance(fault, DatabaseAway):
                raise fault

    async def _catch_up(self) -> None:
        replica, known = self._replica, self._replica.mirror.revision
        async with self._reader as connection, asyncio.timeout(HEAD_SECONDS):
            head = await log.head_revision(connection)
        if known <= head <= replica.mirror.revision:
            return
        async with replica.turn, self._writer_link as connection:
            # A head behind what was known means that the database was put back to an earlier state.
            if head < known or not await replica.follow(connection, max(head, replica.mirror.revision)):
                await replica.load(connection)

    async def listen(self) -> None:
        while True:
            with suppress(DatabaseAway):
                async with self._listener as connection:
                    await connection.add_listener(log.CHANNEL, self._on_notification)
                    self._wake.set()
                    while not connection.is_closed():
                        await asyncio.sleep(POLL_SECONDS)
            await asyncio.sleep(POLL_SECONDS)

    def _on_notification(self, _connection: object, sender: int, _channel: str, _revision: str) -> None:
        if sender != self._writer_link.server_pid:
            self._wake.set()

    def close(self) -> None:
        self._listener.close()
        self._reader.close()
