"""Keeps the log short."""

import asyncio

from sqlalchemy import delete, func, select, update

from app.store.mirror import RECENT_BYTES, RECENT_CHANGES
from app.store.store import Store
from app.store.tables import changes, head

PERIOD_SECONDS = 10


async def compact(store: Store, keep: int = RECENT_CHANGES, keep_bytes: int = RECENT_BYTES) -> int:
    """Never passes the scheduler: a new leader resumes from the log. Returns where the scheduler is."""
    size = func.octet_length(func.coalesce(changes.c.body, changes.c.old_body))
    newer = select(
        changes.c.revision, func.sum(size).over(order_by=changes.c.revision.desc()).label("size")
    ).subquery()
    too_far = select(func.max(newer.c.revision)).where(newer.c.size > keep_bytes).scalar_subquery()
    query = select(
        head.c.compacted, head.c.scheduled_revision, func.greatest(head.c.revision - keep, too_far)
    )
    compacted, scheduled, surplus = (await store.database.run(query)).one()
    if (until := min(surplus, scheduled)) > compacted:
        await store.database.run(update(head).values(compacted=func.greatest(head.c.compacted, until)))
        await store.database.run(delete(changes).where(changes.c.revision <= until))
    return int(scheduled)


async def run(store: Store, leader: str) -> None:
    done = 0
    while True:
        await asyncio.sleep(PERIOD_SECONDS)
        if store.mirror.revision > done:
            done = await compact(store)
