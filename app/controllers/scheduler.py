"""Follows the log, marks the placements that each change concerns, and runs them in short slices."""

import logging
import math
import time
from collections.abc import Sequence

from app.controllers.backlog import Backlog, Urgency
from app.controllers.marks import KINDS_READ, Marker
from app.controllers.outcome import schedule, score_deadline
from app.model.kinds import PLACEMENT
from app.model.objects import Key
from app.store.records import Change
from app.store.replica import Feed
from app.store.state import State
from app.store.store import Store
from app.store.transaction import Progress, Transaction

logger = logging.getLogger(__name__)

SLICE_SECONDS = 0.01
SLICE_CHANGES = 200
SAVE_SECONDS = 1.0
RETRY_SECONDS = 10.0


async def run(store: Store, leader: str) -> None:
    await store.sync()
    with store.feed(*KINDS_READ) as feed:
        progress, missed = await store.unscheduled(until=store.mirror.revision)
        scheduler = Scheduler(store, feed, progress)
        await store.inspect(lambda state: scheduler.resume(state, missed))
        await scheduler.run(leader)


class Scheduler:
    def __init__(self, store: Store, feed: Feed, progress: Progress) -> None:
        self._store, self._feed = store, feed
        self._backlog = Backlog()
        self._noticed = self._saved = progress
        self._deadline = -math.inf
        self._timers: dict[Key, tuple[float, str]] = {}

    def resume(self, state: State, missed: Sequence[Change] | None) -> None:
        """Picks up where the last leader left off. Running every placement could move some, through Balance."""
        for policy, keys in state.placements.by_policy.items():
            for key in keys if policy.sort_by_score else ():
                placement = state.objects.get(PLACEMENT, *key)
                if placement and (due := score_deadline(policy, placement.body)) > self._noticed.time:
                    self._timers[key] = due, "scores changed"
        if missed is None:
            marker = Marker(state, self._backlog, self._noticed, time.time(), self._deadline)
            marker.mark(state.placements.entries, Urgency.RERANK, "the log was cut short")
        self._notice(state, time.time(), missed or ())

    async def run(self, leader: str) -> None:
        while True:
            # Most changes concern no placement, and should cost no trip to the database.
            await self._store.inspect(lambda state: self._notice(state, time.time()))
            unsaved = self._noticed.revision > self._saved.revision
            save_at = self._saved.time + SAVE_SECONDS if unsaved else math.inf
            if self._backlog or time.time() >= save_at:
                self._saved, timers = await self._store.write(self._slice, leader=leader)
                self._backlog.confirm()
                self._timers |= timers
            else:
                wake_at = min(save_at, self._deadline, *(due for due, _ in self._timers.values()))
                await self._feed.wait(min(wake_at - time.time(), SAVE_SECONDS * 5))

    def _notice(self, state: State, now: float, missed: Sequence[Change] = ()) -> None:
        marker = Marker(state, self._backlog, self._noticed, now, self._deadline)
        marker.notice([*missed, *self._feed.drain()])
        for key in [key for key, (due, _) in self._timers.items() if due <= now]:
            marker.mark([key], Urgency.RERANK, self._timers.pop(key)[1])
        self._noticed, self._deadline = Progress(self._store.mirror.revision, now), marker.deadline

    def _slice(self, tx: Transaction) -> tuple[Progress, dict[Key, tuple[float, str]]]:
        self._backlog.put_back()
        self._notice(tx.state, tx.now)
        timers = {}
        deadline = time.monotonic() + SLICE_SECONDS
        while (taken := self._backlog.take()) is not None:
            key, mark = taken
            placement = tx.get(PLACEMENT, *key)
            if placement and key in tx.state.placements.entries:
                try:
                    with tx.atomic():
                        if due := schedule(tx, placement, mark.cause).scores_due:
                            timers[key] = due, "scores changed"
                except Exception:
                    logger.exception("placement %s/%s could not be scheduled, and keeps its decisions", *key)
                    timers[key] = tx.now + RETRY_SECONDS, mark.cause
            if len(tx.changes) >= SLICE_CHANGES or time.monotonic() >= deadline:
                break
        tx.progress = self._backlog.progress(self._noticed)
        return tx.progress, timers
