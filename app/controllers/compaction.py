"""Keeps the log short."""

import asyncio

from sqlalchemy import delete, func, select, update

from app.store.mirror import RECENT_CHANGES
from app.store.store import Store
from app.store.tables import changes, head

PERIOD_SECONDS = 10


async def compact(store: Store, keep: int = RECENT_CHANGES) -> None:
    """Never passes the scheduler: a new leader resumes from the log."""
    query = select(head.c.compacted, func.least(head.c.revision - keep, head.c.scheduled_revision))
    compacted, until = (await store.database.run(query)).one()
    if until > compacted:
        await store.database.run(update(head).values(compacted=func.greatest(head.c.compacted, until)))
        await store.database.run(delete(changes).where(changes.c.revision <= until))


async def run(store: Store, leader: str) -> None:
    while True:
        await asyncio.sleep(PERIOD_SECONDS)
        await compact(store)
