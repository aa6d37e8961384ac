"""The one path of every write: queued operations run against the head, and commit as one batch."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import asyncpg

from app.model.errors import TooManyRequests, Unavailable
from app.model.options import HubOptions
from app.store import log
from app.store.database import Link
from app.store.replica import Replica
from app.store.transaction import Transaction

BATCH_CHANGES = 200
BATCH_SECONDS = 0.02
LONGEST_QUEUE = 2000
CONTENDED_SECONDS = 1.0


class NotLeader(Unavailable):
    """A controller's write was refused because its replica has lost the lease."""


@dataclass(slots=True)
class Job:
    operation: Callable[[Transaction], Any]
    done: asyncio.Future[Any]
    dry_run: bool = False
    leader: str | None = None
    result: Any = None
    error: Exception | None = None

    def finish(self, error: Exception | None) -> None:
        if self.done.done():
            return
        if error:
            self.done.set_exception(error)
        else:
            self.done.set_result(self.result)


class Writer:
    """A batch is first tried without the lock, as one statement that commits only if the head has not moved.

    If another replica got there first, the batch is undone and run again with the head locked, as are those
    that follow for a while. Either way each operation is judged against the very state that it lands on.
    """

    def __init__(
        self, replica: Replica, link: Link, options: HubOptions, settle: Callable[[Transaction], None]
    ) -> None:
        self._replica, self._link, self._options, self._settle = replica, link, options, settle
        self.queue: deque[Job] = deque()
        self._wake = asyncio.Event()
        self._lock_until = 0.0

    def submit(self, job: Job) -> None:
        if job.leader is None and len(self.queue) >= LONGEST_QUEUE:
            raise TooManyRequests(f"{LONGEST_QUEUE} writes are waiting already; try again shortly")
        self.queue.append(job)
        self._wake.set()

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            while self.queue:
                batch: list[Job] = []
                try:
                    async with self._replica.turn, self._link as connection:
                        await self._commit_batch(connection, batch)
                except Exception as fault:
                    # If the commit did go through, it comes back from the log like another replica's.
                    if isinstance(fault, Unavailable) or not batch:
                        batch += self.queue
                        self.queue.clear()
                    for job in batch:
                        job.finish(fault)

    async def _commit_batch(self, connection: asyncpg.Connection, batch: list[Job]) -> None:
        replica, locked = self._replica, time.monotonic() < self._lock_until
        if locked:
            await connection.execute("BEGIN")
            if not await replica.follow(connection, await log.head_revision(connection, lock=True)):
                await connection.execute("ROLLBACK")
                await replica.load(connection)
                return
        tx = Transaction(replica.state, replica.mirror.revision, time.time(), self._options)
        with tx.atomic():
            self._run_jobs(tx, batch)
            leader = next((job.leader for job in batch if job.leader), None)
            if tx.changes or tx.progress:
                stored = await log.append(connection, tx, leader)
            else:
                # Even a refusal is only right if it was judged against the head.
                stored = locked or await log.head_revision(connection) == tx.base
            if locked:
                await connection.execute("COMMIT")

        if stored:
            replica.publish(tx.changes)
            for job in batch:
                job.finish(job.error)
            return
        tx.roll_back(tx.base)
        self._lock_until = time.monotonic() + CONTENDED_SECONDS
        for job in reversed(batch):
            if locked and job.leader:
                job.finish(NotLeader("this replica no longer leads"))
            else:
                self.queue.appendleft(job)

    def _run_jobs(self, tx: Transaction, batch: list[Job]) -> None:
        deadline = time.monotonic() + BATCH_SECONDS
        while self.queue and len(tx.changes) < BATCH_CHANGES and time.monotonic() < deadline:
            # A controller's job starts a batch, so that it has been told of every change that it sees.
            if self.queue[0].leader and tx.changes:
                break
            job = self.queue.popleft()
            if job.done.done():
                continue
            batch.append(job)
            start, tx.warnings, job.error = tx.revision, [], None
            try:
                job.result = job.operation(tx)
            except Exception as error:
                job.error = error
            if job.error or job.dry_run:
                tx.roll_back(start)
        if tx.changes:
            self._settle(tx)
