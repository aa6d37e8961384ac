"""The scheduling loop: notice what changed, and run the placements that it concerns, most urgent first.

The leader, what-if and the tests all drive this one loop. It does no I/O, and takes its time from the transaction.
"""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from app.engine.policy import Policy
from app.fairness.slices import pausing
from app.index.records import Change, Record
from app.index.state import State
from app.journal.attribution import Attribution
from app.model.causes import Cause, Happening
from app.model.names import PLACEMENT_AVAILABLE
from app.model.objects import Key
from app.model.registry import PLACEMENT
from app.model.values import replace
from app.scheduler import checkpoints, offers
from app.scheduler.prechecks import may_use_room
from app.scheduler.queue import Queue, Request, Urgency
from app.scheduler.reconcile import reconcile
from app.scheduler.triggers.changes import Memory, Triggers
from app.scheduler.triggers.clusters import NewResults
from app.scheduler.writing import record_failure, score_deadline
from app.store.transaction import Progress, Transaction

logger = logging.getLogger(__name__)

RETRY_SECONDS = 10.0
RETRIED, RESCORED, WAITED = map(Cause, (Happening.RETRIED, Happening.RESCORED, Happening.WAITED))

Awaited = Callable[[Policy, Request, float], str | None]
"""Gives a CEL expression whose results a placement must wait for, if there is one."""


class Timer(NamedTuple):
    due: float
    urgency: Urgency
    cause: Cause


class Turn(NamedTuple):
    """One placement's turn in the loop."""

    key: Key
    policy: Policy
    urgency: Urgency
    ran: bool
    """False when it was set aside to wait for CEL, or when others had taken the room that it was woken for."""


class Loop:
    def __init__(
        self,
        state: State,
        progress: Progress,
        awaited: Awaited = lambda *_: None,
        is_large: Callable[[Key], bool] = lambda key: False,
    ) -> None:
        self._state, self._awaited = state, awaited
        self.attribution = Attribution(state)
        self.queue = Queue(state.placements.entries, is_large, state.waiters.turn_of)
        self.noticed = progress
        """Every change and deadline up to here has put its placements in the queue."""
        self.has_freed_room = False
        """Whether the last turns freed room that others wait for."""
        self._memory = Memory()
        self._timers: dict[Key, Timer] = {}
        self._next_timer = math.inf

    @property
    def next_due(self) -> float:
        """When time alone may next give it work."""
        return min(self._memory.rule_due, self._memory.score_due, self._memory.victims_due, self._next_timer)

    def resume(self, missed: Sequence[Change] | None, revision: int, now: float) -> Sequence[Change]:
        """Picks up from an earlier leader. Returns the end of `missed`, which the caller must notice as usual."""
        placements = self._state.placements
        for key, entry in placements.entries.items():
            if key in placements.moving:
                # A run finds out when its delay is over.
                self._set_timer(key, Timer(now, Urgency.SHORT, WAITED))
                continue
            record = self._state.objects.get(PLACEMENT, *key)
            assert record
            placement = record.placement
            if key in placements.unsatisfied and placement.has_failed:
                self._set_timer(key, Timer(now, Urgency.SHORT, RETRIED))
            elif placement.is_scheduled and not placement.condition(PLACEMENT_AVAILABLE).status:
                # Another release, or another hub, wrote its status.
                self._set_timer(key, Timer(now, Urgency.REFRESH, Cause(Happening.RESTATED)))
            elif (due := score_deadline(entry.policy, placement)) > self.noticed.time:
                self._set_timer(key, Timer(due, Urgency.REFRESH, RESCORED))
        if missed is None:
            self.triggers(revision, now).enqueue(placements.entries, Urgency.RERANK, Cause(Happening.LOG_CUT))
        *earlier, (rest, _) = checkpoints.stretches(missed or ())
        for changes, checkpoint in earlier:
            assert checkpoint
            then = max(checkpoint.time, self.noticed.time)
            self.attribution.notice(changes)
            self.triggers(revision, then).notice(changes)
            self.noticed = self.noticed._replace(time=then)
            for key in checkpoint.placements:
                offers.withdraw(self._state, self.queue, key, now)
                self._memory.ran[key] = checkpoint.revision
        return rest

    def triggers(self, revision: int, now: float) -> Triggers:
        """Starts a pass over what has changed since the last one. The state is at `revision`."""
        return Triggers(self._state, self.queue, self._memory, self.noticed, revision, now)

    def finish_pass(self, triggers: Triggers, reached: Progress) -> None:
        """Adds the timers that are due to the pass, and moves the progress on."""
        if reached.time >= self._next_timer:
            for key in [key for key, timer in self._timers.items() if timer.due <= reached.time]:
                triggers.enqueue([key], *self._timers.pop(key)[1:])
            self._next_timer = min((timer.due for timer in self._timers.values()), default=math.inf)
        self.noticed = Progress(max(reached.revision, self.noticed.revision), reached.time)

    def turns(self, tx: Transaction, least: Urgency = Urgency.REFRESH) -> Iterator[Turn]:
        """Runs placements down to that urgency, for as long as the caller iterates. Then confirm the queue."""
        state, placements, waiters = tx.state, tx.state.placements, tx.state.waiters
        self.has_freed_room = False
        while taken := self.queue.take(least):
            key, request = taken
            placement, entry = tx.get(PLACEMENT, *key), placements.entries.get(key)
            if not (placement and entry):
                offers.hand_on(state, self.queue, request, tx.now)
                continue
            if request.for_room and not may_use_room(state, key, tx.now):
                if request.spot != waiters.spot_of(key):  # it has another need by now
                    offers.hand_on(state, self.queue, request, tx.now)
                yield Turn(key, entry.policy, request.urgency, ran=False)
                continue
            if awaited := entry.policy.expressions and self._awaited(entry.policy, request, tx.now):
                self.queue.park(key, awaited)
                offers.hand_on(state, self.queue, request, tx.now)
                yield Turn(key, entry.policy, request.urgency, ran=False)
                continue
            line, freed = waiters.line_of(key), self._run_leaders(tx, key)
            freed |= self._run(tx, placement, request)
            offers.hand_on(state, self.queue, request, tx.now)
            if (front := waiters.front_of(line)) and front != key and waiters.line_of(key) != line:
                self.queue.add_late(front, replace(request, urgency=Urgency.SHORT, for_room=True, spot=None))
            if freed and placements.waiting:
                # Waiters have the first claim on the room that came free, and the next notice wakes them.
                least, self.has_freed_room = Urgency.LOST, True
            yield Turn(key, entry.policy, request.urgency, ran=True)

    def _run_leaders(self, tx: Transaction, key: Key) -> bool:
        """A placement that this one follows fails over first. Otherwise the follower would be left empty meanwhile."""
        freed, entries = False, tx.state.placements.entries
        for leader in tx.state.relations.leaders(key) if key in tx.state.relations.terms else ():
            request, placement = self.queue.requests.get(leader), tx.get(PLACEMENT, *leader)
            is_due = request and request.urgency is Urgency.LOST and leader != key and leader in entries
            if (
                request
                and placement
                and is_due
                and not self._awaited(entries[leader].policy, request, tx.now)
            ):
                freed |= self._run(tx, placement, request)
        return freed

    def _run(self, tx: Transaction, placement: Record, request: Request) -> bool:
        """Returns whether room came free."""
        key, start, freed, shifted = placement.key, tx.revision, False, None
        entry, stays = tx.state.placements.entries[key], request.urgency is Urgency.REFRESH
        try:
            with tx.atomic():
                outcome = reconcile(
                    tx, placement, request.cause, mode="stay" if stays else "usual", may_evict=not stays
                )
        except Exception:
            logger.exception("placement %s/%s could not be scheduled, and keeps its decisions", *key)
            self._set_timer(key, Timer(tx.now + RETRY_SECONDS, Urgency.SHORT, RETRIED))
            record_failure(tx, placement)
        else:
            freed = outcome.freed
            if not outcome.has_evicted:
                shifted = {key: outcome.shifts} if outcome.shifts else {}
            if outcome.move_due < (outcome.scores_due or math.inf):
                self._set_timer(key, Timer(outcome.move_due, Urgency.SHORT, WAITED))
            elif outcome.scores_due:
                self._set_timer(key, Timer(outcome.scores_due, Urgency.REFRESH, RESCORED))
            elif key not in tx.state.placements.entries:
                self._timers.pop(key, None)  # a finished job's deadline may be days away
        self.attribution.assign(tx, start, placement, entry, request.cause, request.since.revision, shifted)
        return freed

    def settle(self, tx: Transaction, new_results: NewResults | None = None) -> Iterator[Turn]:
        """Goes on until nothing more follows from the changes in `tx`."""
        while True:
            triggers = self.triggers(tx.revision, tx.now)
            triggers.notice(tx.since(self.noticed.revision), new_results)
            self.finish_pass(triggers, Progress(tx.revision, tx.now))
            if not self.queue.has_work(Urgency.REFRESH):
                return
            new_results = None
            yield from (turn for turn in pausing(self.turns(tx)) if turn.ran)
            self.queue.confirm()

    def _set_timer(self, key: Key, timer: Timer) -> None:
        self._timers[key] = timer
        self._next_timer = min(self._next_timer, timer.due)
