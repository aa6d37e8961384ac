"""The placements that have to run again, and the order in which they do."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Set
from enum import IntEnum
from itertools import count, islice, takewhile

from app.engine.policy import Policy
from app.fairness.fair_queue import SHARED_LANE, FairQueue, Seat
from app.index.placements import Entry
from app.index.waiters import Spot, Turn
from app.model.causes import Cause, Happening
from app.model.objects import Key
from app.model.registry import RESOURCE_QUOTA
from app.model.values import Value, replace
from app.store.transaction import Progress

STARVING_SECONDS = 2.0
STARVING_WAITER_SECONDS = 10.0
"""Longer for one that waits for room, since running it early lets it pass those of higher priority."""
STARVING_RERANK_SECONDS = 60.0
"""Longer still for one that only needs ranking again, while others have yet to fail over."""
_GUARANTEED = 1 << 33
"""Puts a waiter that is within its guarantee ahead of every priority."""
_ASKING = (Happening.CREATED, Happening.SPEC_CHANGED, Happening.EVICTED)


class Urgency(IntEnum):
    LOST = 0
    """It holds a cluster that it may no longer have."""
    SHORT = 1
    """It is new, changed, short of clusters or waiting for room."""
    RERANK = 2
    REFRESH = 3
    """Only its status, or the scores on its pages, may be out of date, so the run moves nothing."""


_URGENCIES = tuple(Urgency)


class Request(Value):
    urgency: Urgency
    cause: Cause
    since: Progress
    """How far the scheduler had got before the change that made the request. It never goes back."""
    revision: int
    """The head when the request was made."""
    at: float
    for_room: bool = False
    """Its only cause is that room came free, so the run can be skipped once others have taken that room."""
    spot: Spot | None = None
    """It also stands for the waiters of this need from here on, and is handed on to them."""


class Queue:
    """Requests for one placement merge. One stays until its run is committed, so a batch that is undone loses nothing."""

    def __init__(
        self,
        entries: Mapping[Key, Entry],
        is_large: Callable[[Key], bool] = lambda key: False,
        turn_of: Callable[[Key], Turn] | None = None,
    ) -> None:
        """A large placement is one whose run keeps the writer for long. It goes after the others of its urgency."""
        self._entries, self._is_large, self._turn_of = entries, is_large, turn_of
        self.large_may_run = True
        self.large_taken: Key | None = None
        """The last that was taken in this slice, if it is a large one."""
        self.whole: set[Policy] = set()
        """The policies whose placements are all waiting to run. A change of rank need not be judged for these."""
        self.absent: dict[Policy, set[Key]] = {}
        """For the policies that were whole lately, the placements that have run since, or are new."""
        self.requests: OrderedDict[Key, Request] = OrderedDict()
        """Oldest first, but for those that were added late."""
        self._small = [FairQueue() for urgency in Urgency]
        self._large = [FairQueue() for urgency in Urgency]
        self._seats: dict[Key, Seat] = {}
        self._taken: set[Key] = set()
        self._parked: set[Key] = set()
        self._late: set[Key] = set()
        self._awaited: dict[str, tuple[Request, set[Key]]] = {}
        self._starving: list[tuple[Key, bool]] = []
        self._starving_large: Key | None = None
        self._takes = count(1)

    def __len__(self) -> int:
        return len(self.requests)

    def add(self, keys: Iterable[Key], request: Request) -> None:
        entries = self._entries
        for key in keys:
            old = self.requests.get(key)
            if key in entries and (old is None or request.urgency < old.urgency):
                self.requests[key] = (
                    replace(
                        request, since=old.since, at=old.at, for_room=False, spot=request.spot or old.spot
                    )
                    if old
                    else request
                )
                self._seats[key] = self._seat(key, request)
                self._push(key)
            elif old and (request.spot or (old.for_room and not request.for_room)):
                for_room = old.for_room and request.for_room
                self.requests[key] = replace(old, for_room=for_room, spot=old.spot or request.spot)

    def is_due(self, key: Key) -> bool:
        """Whether it is about to run, or has just done so."""
        return key in self._taken or (key in self.requests and self.requests[key].urgency <= Urgency.SHORT)

    def waits_as_large(self, key: Key) -> bool:
        return key in self._seats and self._seats[key].lanes in self._large

    def add_late(self, key: Key, request: Request) -> None:
        """For a request that stems from an earlier one, and so may be older than those before it in the queue."""
        self.add([key], request)
        if merged := self.requests.get(key):
            self.requests[key] = replace(merged, since=min(merged.since, request.since))
            self._late.add(key)

    def lacking(self, policy: Policy, placements: Set[Key]) -> Set[Key]:
        """Those of a policy's placements that the caller must now add, after which the policy is whole."""
        absent, self.absent[policy] = self.absent.get(policy), set()
        self.whole.add(policy)
        return placements if absent is None else absent & placements

    def note_absent(self, key: Key) -> None:
        if (entry := self._entries.get(key)) and entry.policy in self.absent:
            self.absent[entry.policy].add(key)
            self.whole.discard(entry.policy)

    def forget_policies(self) -> None:
        self.whole.clear()
        self.absent.clear()

    def remove(self, key: Key) -> None:
        if self.requests.pop(key, None):
            del self._seats[key]
            self._late.discard(key)
            self._parked.discard(key)
            self.note_absent(key)

    def _seat(self, key: Key, request: Request) -> Seat:
        entry = self._entries[key]
        rank, created = entry.turn
        # Only an admin can raise a priority, so what has one keeps its place however large it is.
        lanes = (self._large if rank >= 0 and self._is_large(key) else self._small)[request.urgency]
        if request.urgency >= Urgency.RERANK:
            return Seat(lanes, (0, request.revision, created), key[0])
        # Room that namespaces share is offered strictly by priority and age, so those that wait for it share a lane.
        competes = any(not limit.startswith(f"{RESOURCE_QUOTA.name}/") for limit in entry.waiting_for)
        place = rank, 0, created
        # One that is about to ask for room takes its turn among those that wait for it.
        if self._turn_of and (competes or request.urgency is Urgency.LOST or request.cause.what in _ASKING):
            is_borrowing, _, borrowed, _ = self._turn_of(key)
            place = rank if is_borrowing else rank - _GUARANTEED, int(borrowed * 1e9), created
        return Seat(lanes, place, SHARED_LANE if competes else key[0])

    def _push(self, key: Key) -> None:
        self._parked.discard(key)
        lanes, place, lane = self._seats[key]
        lanes.push(key, place, lane)

    def _is_waiting(self, key: Key, seat: tuple[object, ...]) -> bool:
        """A lane may still list a placement that has since run, been parked, or become more urgent."""
        return key not in self._taken and key not in self._parked and self._seats.get(key) == seat

    def _first(self, urgency: Urgency) -> Key | None:
        if (key := self._small[urgency].first(self._is_waiting)) or not self.large_may_run:
            return key
        return self._large[urgency].first(self._is_waiting)

    def _may_run(self, key: Key) -> bool:
        return key not in self._parked and (self.large_may_run or self._seats[key].lanes in self._small)

    def _is_ready(self, key: Key) -> bool:
        return key in self.requests and key not in self._taken and key not in self._parked

    def has_work(self, least: Urgency) -> bool:
        return bool(self.requests) and any(map(self._first, _URGENCIES[: least + 1]))

    def start_slice(self, now: float) -> None:
        """Puts back what a slice that was undone had taken, and finds those that have waited long."""
        taken, self._taken, self.large_taken = self._taken, set(), None
        for key in taken:
            self._push(key)
        in_order = islice(filter(self._may_run, self.requests), 32)
        oldest = list(takewhile(lambda key: now - self.requests[key].at > STARVING_SECONDS, in_order))
        if is_failing_over := self.has_work(Urgency.LOST):
            # An outage asks for thousands to be ranked again, and a short one behind those must still be seen.
            oldest += filter(None, [self._first(Urgency.SHORT)])
        self._starving = []
        for key in oldest:
            request = self.requests[key]
            waited, can_wait = now - request.at, is_failing_over and request.urgency >= Urgency.RERANK
            if waited > (STARVING_RERANK_SECONDS if can_wait else STARVING_SECONDS):
                waits_for_room = key in self._entries and bool(self._entries[key].waiting_for)
                self._starving.insert(0, (key, not waits_for_room or waited > STARVING_WAITER_SECONDS))

    def _starving_turn(self, least: Urgency) -> Key | None:
        """The turn of a large one is kept for the start of a slice, and for after the failovers of small ones."""
        if self._starving and next(self._takes) % 4 == 0:
            starving, itself = self._starving.pop()
            if self._is_ready(starving) and self.requests[starving].urgency <= least:
                key = starving if itself else self._first(self.requests[starving].urgency)
                if not key or self._seats[key].lanes in self._small:
                    return key
                self._starving_large = self._starving_large or key
        if not self._starving_large or self._taken or self._small[Urgency.LOST].first(self._is_waiting):
            return None
        key, self._starving_large = self._starving_large, None
        return (
            key
            if self._is_ready(key) and self._may_run(key) and self.requests[key].urgency <= least
            else None
        )

    def take(self, least: Urgency = Urgency.REFRESH) -> tuple[Key, Request] | None:
        """The most urgent, except that every fourth turn goes to one that has waited long.

        A large one is given only at the start of a slice, so that no other run waits for it to commit.
        """
        key = self._starving_turn(least)
        if not (key := key or next(filter(None, map(self._first, _URGENCIES[: least + 1])), None)):
            return None
        # A waiter's turn falls back as its team takes room.
        while (request := self.requests[key]).urgency < Urgency.RERANK and key in self._entries:
            if (seat := self._seat(key, request)).place <= self._seats[key].place:
                break
            self._seats[key] = seat
            self._push(key)
            key = self._first(request.urgency) or key
        lanes, _, lane = self._seats[key]
        if self._taken and lanes in self._large:
            return None
        self._taken.add(key)
        self.large_taken = key if lanes in self._large else None
        lanes.rounds.begin(lane)
        self.note_absent(key)
        return key, self.requests[key]

    def charge(self, key: Key, seconds: float) -> None:
        """Counts the time that a taken request's run took against its namespace."""
        if seat := self._seats.get(key):
            seat.lanes.rounds.charge(seat.lane, seconds)

    def park(self, key: Key, expression: str) -> None:
        """Sets a taken request aside until the expression has results. It goes on holding back the progress."""
        self._taken.remove(key)
        self._parked.add(key)
        self._awaited.setdefault(expression, (self.requests[key], set()))[1].add(key)

    def unpark(self, keys: Iterable[Key]) -> None:
        for key in self._parked.intersection(keys):
            self._push(key)

    def unpark_if(self, is_over: Callable[[str, Request], bool]) -> None:
        for expression in [text for text, (request, _) in self._awaited.items() if is_over(text, request)]:
            self.unpark(self._awaited.pop(expression)[1])

    def confirm(self) -> list[Request]:
        """The taken requests have been run, and their runs committed."""
        done = [self.requests[key] for key in self._taken]
        for key in self._taken:
            self.remove(key)
        self._taken.clear()
        if not self.requests:
            self.forget_policies()
        return done

    def progress(self, handled: Progress) -> Progress:
        """How far everything will have been handled once the taken requests are confirmed."""
        in_order = (key for key in self.requests if key not in self._taken and key not in self._late)
        oldest = (*islice(in_order, 1), *(self._late - self._taken))
        return min((self.requests[key].since for key in oldest), default=handled)
