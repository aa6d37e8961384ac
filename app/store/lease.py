"""Leader election, timed by the database's clock. An advisory lock would stay with a frozen process."""

import asyncio
import logging
import os
import secrets
import socket
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from datetime import timedelta

from sqlalchemy import Update, func, or_, update

from app import metrics
from app.store.database import Database, DatabaseAway
from app.store.patience import patiently
from app.store.tables import lease

logger = logging.getLogger(__name__)
TERM = timedelta(seconds=3)
RETRY_SECONDS = 0.5
RENEW_SECONDS = 1.0


class Lease:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.holder = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(3)}"

    async def campaign(self, lead: Callable[[], AbstractAsyncContextManager[None]]) -> None:
        """Is inside `lead()` whenever this replica holds the lease. Hands it over when cancelled."""
        try:
            while True:
                if await self._claim():
                    logger.info("leading as %s", self.holder)
                    metrics.LEADER.set(1)
                    metrics.ELECTIONS.inc()
                    async with lead():
                        while await asyncio.sleep(RENEW_SECONDS, True) and await self._claim():
                            pass
                    metrics.LEADER.set(0)
                    logger.warning("no longer leading")
                await asyncio.sleep(RETRY_SECONDS)
        finally:
            metrics.LEADER.set(0)
            await self._run(update(lease).where(lease.c.holder == self.holder).values(holder=None))

    async def _claim(self) -> bool:
        now = func.clock_timestamp()
        free = or_(lease.c.holder == self.holder, lease.c.holder.is_(None), lease.c.expires <= now)
        return await self._run(update(lease).where(free).values(holder=self.holder, expires=now + TERM))

    async def _run(self, statement: Update) -> bool:
        with suppress(DatabaseAway, TimeoutError):
            async with patiently(TERM.total_seconds()):
                return bool((await self._database.run(statement)).rowcount)
        return False
