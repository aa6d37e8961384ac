"""Drives the scheduling loop in the leader: follows the log, and commits runs in short slices."""

import asyncio
import math
import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from app import clock, metrics
from app.fairness.slices import own_time
from app.index.changeset import loses_cluster
from app.index.records import Change, Origin
from app.index.state import State
from app.journal import attribution, reading
from app.limits import LIMITS
from app.model.objects import Key
from app.model.registry import CLUSTER, SCORE
from app.scheduler import checkpoints
from app.scheduler.loop import Loop
from app.scheduler.queue import Urgency
from app.scheduler.throttle import LONGEST_SECONDS, Allowance, LargePlacements, Losses, Rhythm
from app.scheduler.triggers.cel_watch import CelWatch
from app.scheduler.triggers.changes import KINDS_READ
from app.store.replica import Feed
from app.store.store import Store
from app.store.transaction import Progress, Transaction
from app.store.writer import GaveWay

SLICE_CHANGES = 200


async def run(store: Store, leader: str) -> None:
    await store.sync()
    try:
        with store.feed(*KINDS_READ) as feed, CelWatch(store, feed.wake.set) as cel:
            scheduler = await _resumed(store, feed, cel)
            store.handled.wake = feed.wake.set
            await scheduler.run(leader)
    finally:
        store.handled.wake = None
        metrics.BACKLOG.set(0)


async def _resumed(store: Store, feed: Feed, cel: CelWatch) -> "Scheduler":
    """This is a function of its own so that the missed changes, which may be a whole import, are freed after it."""
    progress, missed = await store.unscheduled(until=store.mirror.revision)
    scheduler = await store.inspect(lambda state: Scheduler(store, state, feed, cel, progress))
    put_off = await reading.last_origins(store.database, await store.inspect(attribution.waiting_moves))
    await store.inspect(lambda state: scheduler.resume(state, missed, put_off))
    return scheduler


class Slice(NamedTuple):
    progress: Progress
    batch: Sequence[Change]
    """All that commits with it."""
    ended: float
    """By the monotonic clock."""
    long_since: float | None
    """When its last run began, if that was a long one."""


class Scheduler:
    def __init__(self, store: Store, state: State, feed: Feed, cel: CelWatch, progress: Progress) -> None:
        self._store, self._feed, self._cel = store, feed, cel
        self._large = LargePlacements(state)
        self._loop = Loop(state, progress, cel.awaited_by, self._large.has)
        self._allowance, self._rhythm, self._losses = Allowance(), Rhythm(), Losses()
        self._saved, self._version = progress, state.version
        feed.should_wake = partial(self._should_wake, state)

    def _should_wake(self, state: State, changes: Sequence[Change]) -> bool:
        if lost := sum(map(loses_cluster, changes)):
            self._losses.note(time.monotonic(), lost)
        if state.placements.by_expression:
            return True  # CEL may read any field of a status, and any score
        if all(change.kind is SCORE for change in changes):
            # Scores only ask for re-ranking. While that is resting, its next turn is soon enough to hear of them.
            return self._allowance.resumes_at < time.monotonic()
        return state.version != self._version

    def resume(self, state: State, missed: Sequence[Change] | None, put_off: Mapping[Key, Origin]) -> None:
        mirror = self._store.mirror
        self._loop.attribution.resume(put_off, mirror.changes_after(CLUSTER, mirror.forgotten))
        rest = self._loop.resume(missed, self._store.mirror.revision, clock.now())
        self._notice(state, clock.now(), rest)

    async def run(self, leader: str) -> None:
        loop, queue = self._loop, self._loop.queue
        while True:
            while (wait := self._losses.gathered_at - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            # Most changes concern no placement, and should cost no trip to the database.
            await self._store.inspect(lambda state: self._notice(state, clock.now()))
            metrics.BACKLOG.set(len(queue))
            now, rest = clock.now(), self._large.resumes_at(self._store.writes.calm_at) - time.monotonic()
            queue.large_may_run = rest <= 0
            # Whoever freed room is also told who took it.
            if not (loop.has_freed_room and queue.has_work(Urgency.SHORT)):
                self._store.handled.revision = queue.progress(loop.noticed).revision
            unsaved = self._store.handled.revision > self._saved.revision
            save_at = self._saved.time + LIMITS.progress_save_seconds if unsaved else math.inf
            if queue.has_work(self._allowance.least(time.monotonic())) or now >= save_at:
                await self._commit_slice(leader)
            else:
                wait = min(min(save_at, loop.next_due) - now, rest if rest > 0 else math.inf)
                if queue.has_work(Urgency.REFRESH):
                    wait = min(wait, self._allowance.resumes_at - time.monotonic())
                await self._feed.wait(min(wait, LIMITS.progress_save_seconds))

    async def _commit_slice(self, leader: str) -> None:
        queue = self._loop.queue
        try:
            self._saved, batch, ended, long_since = await self._store.write(self._slice, leader=leader)
        except GaveWay:
            if queue.large_taken:
                self._large.note_interruption(queue.large_taken, time.monotonic(), queue.requests)
            queue.start_slice(clock.now())
            return
        if long_since is not None:
            self._large.rest(self._store.writes.rests.book(time.monotonic() - long_since, time.monotonic()))
        if queue.large_taken:
            self._large.note_commit(queue.large_taken)
        now, done = clock.now(), queue.confirm()
        for request in done:
            metrics.DECISION_LAG.observe(now - request.at)
        if done:
            self._rhythm.note_commit(batch, time.monotonic() - ended)
            if not (queue or self._loop.has_freed_room):
                await asyncio.sleep(self._rhythm.gather_seconds)

    def _notice(self, state: State, now: float, missed: Sequence[Change] = ()) -> None:
        revision, loop, cel = self._store.mirror.revision, self._loop, self._cel
        changes, self._version = [*missed, *self._feed.drain()], state.version
        new_results = cel.new_results(state, loop.noticed.revision)
        loop.attribution.forget(loop.queue.progress(loop.noticed).revision)
        loop.attribution.notice(changes)
        triggers = loop.triggers(revision, now)
        triggers.notice(changes, new_results)
        cel.notice_mistakes(state, triggers, new_results)
        loop.finish_pass(triggers, Progress(cel.handled(revision), now))
        used = state.placements.by_expression
        loop.queue.unpark_if(lambda text, request: text not in used or cel.is_usable(text, request, now))

    def _slice(self, tx: Transaction) -> Slice:
        loop = self._loop
        loop.queue.start_slice(tx.now)
        self._notice(tx.state, tx.now)
        ended_at, cpu, runs, reranks, drifters = time.monotonic(), own_time(), 0, 0, []
        # What others do in its pauses does not use the slice up, or a busy hub would commit after every run or two.
        cpu_deadline, deadline, long_since = (
            cpu + self._rhythm.slice_seconds,
            ended_at + LONGEST_SECONDS,
            None,
        )
        cpu_before, changes_before, is_failing_over = cpu, 0, False
        # A large placement has a slice to itself, so giving way undoes no other run.
        tx.gives_way = lambda: self._large.may_give_way(loop.queue.large_taken)
        for key, policy, urgency, ran in loop.turns(tx, self._allowance.least(ended_at)):
            is_failing_over |= urgency is Urgency.LOST and not loop.queue.large_taken
            start, ended_at = ended_at, time.monotonic()
            if ran:
                spent = own_time() - cpu_before
                loop.queue.charge(key, spent)
                if self._large.note_run(policy, spent, len(tx.changes) - changes_before):
                    long_since = start
                cpu_before, changes_before = cpu_before + spent, len(tx.changes)
                metrics.SCHEDULING.observe(ended_at - start)
                runs, reranks = runs + 1, reranks + (urgency >= Urgency.RERANK)
                if policy.can_drift and self._cel.is_fresh(policy):
                    drifters.append(key)
            # While no other write waits, a longer slice saves commits.
            is_others_turn = cpu_before >= cpu_deadline and len(self._store.writes) > 0
            is_full = len(tx.changes) >= SLICE_CHANGES or is_others_turn or ended_at >= deadline
            if is_full or loop.queue.large_taken:
                break
        tx.gives_way = None
        tx.allow(None)
        if is_failing_over:
            self._store.writes.note_failover()
        if reranks:
            self._allowance.spend(
                (own_time() - cpu) * reranks / runs, ended_at, len(tx.state.placements.entries)
            )
        tx.progress = loop.queue.progress(loop.noticed)
        if drifters and tx.progress != (tx.base, tx.now):
            checkpoints.write(tx, drifters)
        return Slice(tx.progress, tx.changes, time.monotonic(), long_since)
