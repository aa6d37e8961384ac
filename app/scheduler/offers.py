"""Offers free room to the waiters of one need, one after the other, for as long as any is left."""

from app.fairness.slices import pausing
from app.index.state import State
from app.model.objects import Key
from app.model.values import replace
from app.scheduler.prechecks import may_pass, may_use_room
from app.scheduler.queue import Queue, Request, Urgency


def hand_on(state: State, queue: Queue, request: Request, now: float) -> None:
    """For a request that has had its turn. The next waiter that could use the room gets it."""
    if not (spot := request.spot):
        return
    for key in pausing(state.waiters.fronts_from(spot)):
        if key == spot.key or queue.is_due(key):
            continue
        if not may_use_room(state, key, now):
            return
        if may_use_room(state, key, now, may_pass(state, state.placements.entries[key].policy, now)):
            queue.add_late(
                key, replace(request, urgency=Urgency.SHORT, for_room=True, spot=state.waiters.spot_of(key))
            )
            if not queue.waits_as_large(key):  # which would let others pass all that stand behind it
                return


def withdraw(state: State, queue: Queue, key: Key, now: float) -> None:
    """Takes a request out of the queue, and not those of the waiters that it stands for."""
    if request := queue.requests.get(key):
        queue.remove(key)
        hand_on(state, queue, request, now)
