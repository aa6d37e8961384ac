"""A priority queue in which no namespace can keep the others waiting for long."""

import heapq
from collections.abc import Callable
from typing import NamedTuple

Key = tuple[str, str]

ROUND_SECONDS = 0.05

Place = tuple[int, int, int]
"""Lowest first. The first number is the priority, negated; the others give the order of arrival."""
_Head = tuple[int, int, Place, str]

SHARED_LANE = ""
"""It is never held back."""


class Rounds:
    """Each lane may use so much time in a round. One that has used more sits out until the others have had theirs."""

    def __init__(self) -> None:
        self._spent: dict[str, float] = {}
        self._current = 0

    def of(self, lane: str) -> int:
        """A lane that was idle joins the current round, with no credit saved up."""
        return max(int(self._spent.get(lane, 0.0) / ROUND_SECONDS), self._current)

    def begin(self, lane: str) -> None:
        self._current = self.of(lane)

    def charge(self, lane: str, seconds: float) -> None:
        if lane != SHARED_LANE:
            self._spent[lane] = max(self._spent.get(lane, 0.0), self._current * ROUND_SECONDS) + seconds

    def forgive(self) -> None:
        """For when nothing is waiting."""
        self._spent.clear()


class Seat(NamedTuple):
    """Where a request waits."""

    lanes: "FairQueue"
    place: Place
    lane: str


class FairQueue:
    """By priority, then by round, then by arrival. While no lane uses up a round, that is one strict order."""

    def __init__(self) -> None:
        self.rounds = Rounds()
        self._lanes: dict[str, list[tuple[Place, Key]]] = {}
        self._heads: list[_Head] = []
        self._listed: dict[str, _Head] = {}
        """Each lane's entry in `_heads`. It may be earlier than is now right, and is corrected when it comes up."""

    def push(self, key: Key, place: Place, lane: str) -> None:
        heapq.heappush(self._lanes.setdefault(lane, []), (place, key))
        head = self._head(place, lane)
        if lane not in self._listed or head < self._listed[lane]:
            self._list(head)

    def first(self, is_waiting: Callable[[Key, tuple["FairQueue", Place, str]], bool]) -> Key | None:
        """Nothing is ever taken out. An entry is dropped here, once it is no longer waiting."""
        while self._heads:
            listed = self._heads[0]
            if self._listed.get(lane := listed[-1]) is not listed:
                heapq.heappop(self._heads)
                continue
            heap = self._lanes[lane]
            while heap and not is_waiting(heap[0][1], (self, heap[0][0], lane)):
                heapq.heappop(heap)
            if not heap:
                del self._lanes[lane], self._listed[lane]
            elif (head := self._head(heap[0][0], lane)) == listed:
                return heap[0][1]
            else:
                self._list(head)
        self.rounds.forgive()
        return None

    def _head(self, place: Place, lane: str) -> _Head:
        return place[0], self.rounds.of(lane), place, lane

    def _list(self, head: _Head) -> None:
        self._listed[head[-1]] = head
        heapq.heappush(self._heads, head)
