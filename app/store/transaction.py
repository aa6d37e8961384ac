"""What an operation gets from the writer: the state at the head, and ways to change it."""

import math
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from app.engine.facts import CelResult
from app.engine.policy import Policy
from app.fairness.slices import own_time, pause
from app.index.records import Change, Origin, Record, encode
from app.index.state import State
from app.model.errors import NotFound
from app.model.objects import Json
from app.model.options import HubOptions
from app.model.registry import Kind
from app.model.times import timestamp
from app.model.values import Value

FEW_WRITES = 3


class TooSlow(BaseException):
    """The operation has run past the transaction's deadline. Like a cancellation, it is no fault to handle."""


class Progress(NamedTuple):
    """The scheduler has handled every change up to this revision, and every deadline up to this time."""

    revision: int
    time: float


class HistoryEntry(NamedTuple):
    """One change of a placement's decision. It commits with the change at `revision`."""

    revision: int
    namespace: str
    name: str
    uid: str
    body: Json


class JournalRow(NamedTuple):
    """One object of a journal entry."""

    id: int
    position: int
    time: float
    actor: str
    kind: str
    namespace: str
    name: str
    action: str
    body: str


class MoveRow(NamedTuple):
    """A move that journal entries caused. `entries` is the text of an SQL array."""

    revision: int
    entries: str
    actor: str
    namespace: str
    name: str
    body: str


CelLookup = Callable[["Transaction", Collection[Policy]], Mapping[str, CelResult]]
"""Gives the results of CEL expressions as a transaction must see them."""


def _known_results(tx: "Transaction", policies: Collection[Policy]) -> Mapping[str, CelResult]:
    return tx.state.cel


class Transaction:
    """One batch. It applies no rules: writes on behalf of users go through `app.admission`."""

    def __init__(
        self, state: State, revision: int, now: float, options: HubOptions, cel: CelLookup = _known_results
    ) -> None:
        self.state, self._cel = state, cel
        self.base = self.revision = revision
        self.now = now
        self.options = options
        self.changes: list[Change] = []
        self.history: list[HistoryEntry] = []
        self.journal: list[JournalRow] = []
        self.moves: list[MoveRow] = []
        self.progress: Progress | None = None
        self.begins_counting = False
        """The batch notes every reservation that there is, and not only those that it changes."""
        self.warnings: list[str] = []
        """For the caller of the operation that is running."""
        self.derived: set[int] = set()
        """The revisions that the hub wrote of its own accord, and for which the caller needs no right."""
        self.damaged = False
        """An index failed halfway through a change, which therefore cannot be undone."""
        self.by_controller = False
        """The operation that is running is the hub's own, so no limit on size holds for it."""
        self.gives_way: Callable[[], bool] | None = None
        """Says whether the operation that is running may be undone for the sake of a failover, to run again later."""
        self._deadline: float | None = None
        self._writes = 0

    def get(self, kind: Kind, namespace: str, name: str) -> Record | None:
        pause()
        return self.state.objects.get(kind, namespace, name)

    def existing(self, kind: Kind, namespace: str, name: str) -> Record:
        if (record := self.get(kind, namespace, name)) is None:
            raise NotFound.of(kind, name)
        return record

    def allow(self, seconds: float | None) -> None:
        """After this much CPU time, a write raises TooSlow. The first few never do: a copy would be no quicker."""
        self._deadline, self._writes = None if seconds is None else own_time() + seconds, 0

    def interrupt(self) -> None:
        """The next write raises TooSlow."""
        self._deadline, self._writes = -math.inf, FEW_WRITES

    def _begin_write(self) -> None:
        if self._deadline is not None:
            self._writes += 1
            if self._writes > FEW_WRITES and own_time() > self._deadline:
                raise TooSlow
        pause()

    def cel_results(self, policies: Collection[Policy]) -> Mapping[str, CelResult]:
        return self._cel(self, policies)

    def put(self, kind: Kind, body: Json, *, force: bool = False) -> Record:
        """Creates or replaces an object, and takes `body` over. Unless forced, an unchanged one is not written."""
        self._begin_write()
        metadata = dict(body["metadata"])
        namespace, name = metadata.get("namespace", ""), metadata["name"]
        body = {**body, "metadata": metadata}
        if old := self.state.objects.get(kind, namespace, name):
            metadata["resourceVersion"] = str(old.revision)
            if body == old.body and not force:
                return old
        else:
            metadata.setdefault("uid", str(uuid.uuid4()))
            metadata.setdefault("generation", 1)
            metadata.setdefault("creationTimestamp", timestamp(self.now))
        revision = self.revision + 1
        metadata["resourceVersion"] = str(revision)
        json = encode(body)
        new = Record(kind, namespace, name, revision, old.created if old else revision, json, body)
        self._change(Change(revision, kind, old, new))
        return new

    def remove(self, record: Record) -> None:
        """`record` must be the current version."""
        self._begin_write()
        self._change(Change(self.revision + 1, record.kind, record, None))

    def _change(self, change: Change) -> None:
        self._replace(change.old, change.new, keep_facts=True)
        self.changes.append(change)
        self.revision += 1

    def _replace(self, old: Record | None, new: Record | None, *, keep_facts: bool = False) -> None:
        if old:
            old.keep_facts(keep=keep_facts)
        if new:
            new.keep_facts(keep=keep_facts)
        try:
            self.state.replace(old, new)
        except Exception:
            self.damaged = True
            raise

    def since(self, revision: int) -> list[Change]:
        return self.changes[revision - self.base :]

    def attribute(self, revision: int, origin: Origin) -> None:
        """Gives everything after `revision` this origin."""
        self.changes[revision - self.base :] = [
            Change(*change[:4], origin) for change in self.since(revision)
        ]

    def roll_back(self, revision: int) -> None:
        """Undoes everything after `revision`."""
        while self.revision > revision:
            change = self.changes.pop()
            self.revision -= 1
            self.derived.discard(change.revision)
            self._replace(change.new, change.old)
            pause()
        for rows in (self.history, self.journal, self.moves):
            while rows and rows[-1][0] > revision:
                rows.pop()

    def atomic(self) -> "_Atomic":
        """Undoes the block's writes if it raises."""
        return _Atomic(self, self.revision)

    @contextmanager
    def as_hub(self) -> Iterator[None]:
        """Marks the block's writes as derived."""
        start = self.revision
        yield
        self.derived.update(range(start + 1, self.revision + 1))


class _Atomic(Value):
    tx: Transaction
    start: int

    def __enter__(self) -> None:
        pass

    def __exit__(self, _type: object, fault: BaseException | None, _traceback: object) -> None:
        if fault is not None:
            self.tx.roll_back(self.start)
