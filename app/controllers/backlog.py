"""The placements that have to run again, and the order in which they do."""

import heapq
import time
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from enum import IntEnum
from itertools import count
from typing import NamedTuple

from app.model.objects import Key
from app.scheduling.placements import Entry
from app.store.transaction import Progress

STARVING_SECONDS = 2.0


class Urgency(IntEnum):
    LOST = 0
    """It holds a cluster that it may no longer have."""
    SHORT = 1
    """It is new, changed, short of clusters or waiting for room."""
    RERANK = 2


class Mark(NamedTuple):
    urgency: Urgency
    cause: str
    since: Progress
    """How far the scheduler had got before the change that made the mark."""


class Backlog:
    """Marks coalesce. One stays until its run is committed, so a batch that is undone loses nothing."""

    def __init__(self) -> None:
        self.marks: OrderedDict[Key, Mark] = OrderedDict()
        self._queues: list[list[tuple[tuple[int, int], Key]]] = [[] for _ in Urgency]
        self._taken: dict[Key, tuple[int, int]] = {}
        self._ticket = count()

    def __len__(self) -> int:
        return len(self.marks)

    def add(self, keys: Iterable[Key], mark: Mark, entries: Mapping[Key, Entry]) -> None:
        queue, first_come = self._queues[mark.urgency], mark.urgency is Urgency.RERANK
        for key in keys:
            old = self.marks.get(key)
            if key in entries and (old is None or mark.urgency < old.urgency):
                self.marks[key] = mark._replace(since=old.since) if old else mark
                heapq.heappush(queue, ((0, next(self._ticket)) if first_come else entries[key].turn, key))

    def take(self) -> tuple[Key, Mark] | None:
        """The most urgent, except that every fourth turn goes to the class of a mark that has waited long."""
        order = list(Urgency)
        if len(self._taken) % 4 == 3:
            oldest = next(iter(self.marks.values()))
            if time.time() - oldest.since.time > STARVING_SECONDS:
                order.insert(0, oldest.urgency)
        for urgency in order:
            while queue := self._queues[urgency]:
                turn, key = heapq.heappop(queue)
                if (mark := self.marks.get(key)) and mark.urgency is urgency and key not in self._taken:
                    self._taken[key] = turn
                    return key, mark
        return None

    def put_back(self) -> None:
        for key, turn in self._taken.items():
            heapq.heappush(self._queues[self.marks[key].urgency], (turn, key))
        self._taken.clear()

    def confirm(self) -> None:
        for key in self._taken:
            del self.marks[key]
        self._taken.clear()

    def progress(self, noticed: Progress) -> Progress:
        """How far everything will have been handled once the taken marks are confirmed."""
        return next((mark.since for key, mark in self.marks.items() if key not in self._taken), noticed)
