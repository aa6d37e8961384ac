"""A replica's copy of what is committed: the objects for reads, and the recent changes for watches."""

import asyncio
from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Iterator, Sequence
from heapq import merge

from app.model.errors import Expired
from app.model.kinds import STORED, Kind
from app.model.objects import Key
from app.store.log import Snapshot
from app.store.records import Change, Objects, Record

RECENT_CHANGES = 20_000
RECENT_BYTES = 96 * 1024 * 1024
PARSED_BYTES = 2 * 1024 * 1024


class Mirror:
    def __init__(self) -> None:
        self._waiters: dict[Kind, set[asyncio.Event]] = {kind: set() for kind in STORED.values()}
        self.watches = 0
        """How many are open."""
        self.closed = False
        self.load(Snapshot(0, [], []))

    def load(self, snapshot: Snapshot) -> None:
        self.revision = snapshot.revision
        self.objects = Objects()
        self._sorted: dict[Kind, list[Key]] = {}
        self._parsed: dict[Record, Record] = {}
        self._parsed_bytes = 0
        self._order: deque[Kind] = deque()
        self._recent: dict[Kind, deque[Change]] = {kind: deque() for kind in STORED.values()}
        self._bytes = 0
        self._forgotten = dict.fromkeys(STORED.values(), snapshot.revision - len(snapshot.recent))
        for record in snapshot.records:
            self.objects.replace(None, record)
        for change in snapshot.recent:
            self._remember(change)
            if change.new:
                change.new.retire()
        self._wake(set(self._waiters))

    def apply(self, changes: Sequence[Change]) -> None:
        """Readers see a batch whole, since nothing here awaits."""
        for change in changes:
            self.objects.replace(change.old, change.new)
            self._remember(change)
            self.revision = change.revision
            if not (change.old and change.new) and (keys := self._sorted.get(change.kind)) is not None:
                if change.new:
                    insort(keys, change.new.key)
                else:
                    del keys[bisect_left(keys, change.record.key)]
        self._wake({change.kind for change in changes})

    def changes_after(self, kind: Kind, revision: int) -> list[Change]:
        """Oldest first. Each watcher keeps only its own cursor, so a slow one costs no memory."""
        if revision < self._forgotten[kind]:
            raise Expired(f"too old resource version: {revision} ({self._forgotten[kind]})")
        found = []
        for change in reversed(self._recent[kind]):
            if change.revision <= revision:
                break
            found.append(change)
        return found[::-1]

    def listed(self, kind: Kind, namespace: str, revision: int, after: Key = ("", "")) -> Iterator[Record]:
        """The objects as they were at `revision`, by namespace and name. Do not await while iterating."""
        # Walking back in time leaves, for each key, what its first later change replaced.
        earlier = {change.record.key: change.old for change in reversed(self.changes_after(kind, revision))}
        if (keys := self._sorted.get(kind)) is None:
            keys = self._sorted[kind] = [record.key for record in self.objects.ordered(kind)]
        after, get = max(after, (namespace, "")), self.objects.get
        remaining: Iterator[Key] = map(keys.__getitem__, range(bisect_right(keys, after), len(keys)))
        if deleted := sorted(key for key in earlier if key > after and not get(kind, *key)):
            remaining = merge(remaining, deleted)
        for key in remaining:
            if namespace and key[0] != namespace:
                return
            if record := earlier[key] if key in earlier else get(kind, *key):
                yield record

    def parsed(self, record: Record) -> Record:
        """A version from the recent changes that keeps its body, so that all watchers share one parse."""
        if record is self.objects.get(record.kind, record.namespace, record.name):
            return record
        if (copy := self._parsed.get(record)) is None:
            if self._parsed_bytes > PARSED_BYTES:
                self._parsed, self._parsed_bytes = {}, 0
            copy = Record(record.kind, *record.key, record.revision, record.created, record.json)
            self._parsed[record] = copy
            self._parsed_bytes += len(record.json)
        return copy

    def close(self) -> None:
        """Ends every watch, so that the server can stop."""
        self.closed = True
        self._wake(set(self._waiters))

    def subscribe(self, kind: Kind, wake: asyncio.Event) -> None:
        """Sets the event at each change of the kind, and at a reload."""
        self._waiters[kind].add(wake)

    def unsubscribe(self, kind: Kind, wake: asyncio.Event) -> None:
        self._waiters[kind].discard(wake)

    def _wake(self, kinds: set[Kind]) -> None:
        for kind in kinds:
            for wake in self._waiters[kind]:
                wake.set()

    def _remember(self, change: Change) -> None:
        if change.old:
            change.old.retire()
        self._order.append(change.kind)
        self._recent[change.kind].append(change)
        self._bytes += len(change.record.json)
        while len(self._order) > RECENT_CHANGES or self._bytes > RECENT_BYTES:
            oldest = self._recent[self._order.popleft()].popleft()
            self._bytes -= len(oldest.record.json)
            self._forgotten[oldest.kind] = oldest.revision
