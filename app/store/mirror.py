"""A replica's copy of what is committed: the objects for reads, and the recent changes for watches."""

import asyncio
from collections import deque
from collections.abc import Sequence

from app.model.errors import Expired
from app.model.kinds import STORED, Kind
from app.store.log import Snapshot
from app.store.records import Change, Objects

RECENT_CHANGES = 20_000
RECENT_BYTES = 96 * 1024 * 1024


class Mirror:
    def __init__(self) -> None:
        self._waiters: dict[Kind, set[asyncio.Event]] = {kind: set() for kind in STORED.values()}
        self.load(Snapshot(0, [], []))

    def load(self, snapshot: Snapshot) -> None:
        self.revision = snapshot.revision
        self.objects = Objects()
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
