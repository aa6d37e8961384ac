"""What clusters report that is no part of any object: when they were last heard, and their usage."""

import asyncio
from collections.abc import Collection, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import orjson
from sqlalchemy import delete, exists, select, text, update

from app.model.kinds import CLUSTER
from app.model.objects import Key
from app.store.database import Database
from app.store.tables import brake, heartbeats, lease, objects, usage

Amounts = dict[str, int]
"""Milli-units of cpu and memory."""

_NOW = "date_part('epoch', statement_timestamp())"
_RECORD = text(f"""
WITH beats AS (
    SELECT * FROM unnest(CAST(:clusters AS text[]), CAST(:reports AS text[])) AS b(cluster, report)
), reported AS (
    INSERT INTO usage SELECT cluster, {_NOW}, CAST(report AS jsonb) FROM beats WHERE report IS NOT NULL
    ON CONFLICT (cluster) DO UPDATE SET reported = excluded.reported, report = excluded.report
)
INSERT INTO heartbeats SELECT cluster, {_NOW} FROM beats
ON CONFLICT (cluster) DO UPDATE SET heard = excluded.heard
""")
_HEARD = text(f"""
SELECT {_NOW}, array_agg(cluster), array_agg(heard) FROM heartbeats WHERE cluster = ANY(CAST(:clusters AS text[]))
""")
_USAGE = text(f"""
SELECT wanted.position, {_NOW} - reported, CAST(report -> placement AS text)
FROM unnest(CAST(:clusters AS text[]), CAST(:placements AS text[]))
    WITH ORDINALITY AS wanted(cluster, placement, position)
JOIN usage ON usage.cluster = wanted.cluster AND report ? placement
""")


class Usage(NamedTuple):
    age: float
    amounts: Amounts


class _Queue:
    """The beats that arrive while one statement runs all go in the next."""

    def __init__(self) -> None:
        self.reports: dict[str, str | None] = {}
        self.waiting: list[asyncio.Future[None]] = []
        self.task: asyncio.Task[None] | None = None

    async def flush(self, database: Database) -> None:
        try:
            while self.waiting:
                reports, waiting, self.reports, self.waiting = self.reports, self.waiting, {}, []
                clusters = sorted(reports)  # one order of row locks, so that replicas do not deadlock
                fault = None
                try:
                    await database.run(
                        _RECORD.bindparams(clusters=clusters, reports=[reports[name] for name in clusters])
                    )
                except Exception as error:
                    fault = error
                for stored in waiting:
                    if not stored.done():
                        stored.set_exception(fault) if fault else stored.set_result(None)
        finally:
            self.task = None


_queues: WeakKeyDictionary[Database, _Queue] = WeakKeyDictionary()


async def record(database: Database, cluster: str, used: dict[Key, Amounts] | None = None) -> None:
    """Returns once the beat is stored. Without `used`, the cluster's last report stands, and grows old."""
    queue = _queues.get(database) or _queues.setdefault(database, _Queue())
    if used is None:
        queue.reports.setdefault(cluster, None)
    else:
        queue.reports[cluster] = orjson.dumps({"/".join(key): each for key, each in used.items()}).decode()
    stored: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    queue.waiting.append(stored)
    queue.task = queue.task or asyncio.create_task(queue.flush(database))
    await stored


async def last_heard(database: Database, clusters: Collection[str]) -> tuple[float, dict[str, float]]:
    """The time now, and that of each cluster's last beat, both by the database's clock."""
    now, names, times = (await database.run(_HEARD.bindparams(clusters=list(clusters)))).one()
    return now, dict(zip(names or (), times or (), strict=True))


async def usage_of(database: Database, wanted: Sequence[tuple[Key, str]]) -> dict[tuple[Key, str], Usage]:
    """For each pair of a placement and a cluster that the cluster's last report names."""
    query = _USAGE.bindparams(
        placements=["/".join(placement) for placement, _ in wanted],
        clusters=[cluster for _, cluster in wanted],
    )
    rows = await database.run(query)
    return {wanted[position - 1]: Usage(age, orjson.loads(amounts)) for position, age, amounts in rows}


async def forget_deleted(database: Database) -> None:
    for table in (heartbeats, usage):
        present = exists().where(
            objects.c.kind == CLUSTER.name, objects.c.namespace == "", objects.c.name == table.c.cluster
        )
        await database.run(delete(table).where(~present))


async def brake_engaged(database: Database) -> bool:
    return bool((await database.run(select(brake.c.engaged))).scalar_one())


async def set_brake(database: Database, engaged: bool, leader: str) -> None:
    await database.run(update(brake).where(exists().where(lease.c.holder == leader)).values(engaged=engaged))
