"""Stored objects, the changes between their versions, and a collection of them."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import orjson

from app.model.objects import Json, Key
from app.model.placements import TypedPlacement
from app.model.registry import DECISION, NAMESPACE, SCORE, STORED, Kind

T = TypeVar("T")
SMALL_BYTES = 2048
_NUMEROUS = frozenset({NAMESPACE, SCORE, DECISION})
"""The indexes have what is read of these. Small ones stay as JSON alone, since parsing one takes microseconds."""
MOST_PARSED_CLUSTERS = 20_000
"""The clusters of a larger fleet stay as JSON alone too. Going through them all is then slower, but memory is scarcer."""
LARGEST_SHARED_PARSE = 16 * 1024
_UNKEPT = object()

# The few steps that look at one change, or at one object of a list, mostly follow each other closely.
_parsed_lately = lru_cache(maxsize=512)(orjson.loads)
_shared: Callable[[bytes], Any] = lru_cache(maxsize=256)(orjson.loads)


def encode(body: object) -> bytes:
    # orjson's result keeps a 4 KiB buffer however short it is. The copy has its true size.
    return bytes(memoryview(orjson.dumps(body)))


def one_copy(value: T) -> T:
    """An equal value, which others who have lately asked for it share. Many placements come from one template."""
    text = encode(value)
    shared: T = _shared(text) if len(text) <= LARGEST_SHARED_PARSE else value
    return shared


class Record:
    """One version of an object, with its JSON ready to send. Never change `body`: it is shared."""

    __slots__ = (
        "_body",
        "_facts",
        "_keeps_body",
        "_typed",
        "created",
        "json",
        "kind",
        "name",
        "namespace",
        "revision",
    )

    def __init__(
        self,
        kind: Kind,
        namespace: str,
        name: str,
        revision: int,
        created: int,
        json: bytes,
        body: Json | None = None,
    ) -> None:
        self.kind, self.namespace, self.name = kind, namespace, name
        self.revision = revision
        self.created = created
        self.json = json
        self._body = body
        self._typed: TypedPlacement | None = None
        self._facts: Any = _UNKEPT
        self._keeps_body = kind not in _NUMEROUS or len(json) > SMALL_BYTES

    key: Key = property(attrgetter("namespace", "name"))  # type: ignore[assignment]

    @property
    def body(self) -> Json:
        if self._body is not None:
            return self._body
        is_shared = not self._keeps_body and len(self.json) <= LARGEST_SHARED_PARSE
        body: Json = _parsed_lately(self.json) if is_shared else orjson.loads(self.json)
        if self._keeps_body:
            self._body = body
        return body

    @property
    def placement(self) -> TypedPlacement:
        if typed := self._typed:
            return typed
        typed = TypedPlacement(self.body)
        self._typed = typed if self._keeps_body else None
        return typed

    def facts(self, read: Callable[[Json], T]) -> T:
        """What the one reader of its kind takes from the body. Never change it: it may be shared."""
        if self._facts is _UNKEPT:
            return read(self.body)
        if self._facts is None:
            self._facts = read(self.body)
        found: T = self._facts
        return found

    def keep_facts(self, *, keep: bool) -> None:
        """While a change of it is on its way through the indexes, the journal, the accounts and the triggers."""
        if keep == (self._facts is _UNKEPT):
            self._facts = None if keep else _UNKEPT

    def mentions(self, field: str) -> bool:
        """False if it has no field of this name anywhere. That is far cheaper to find out than parsing it."""
        return f'"{field}"'.encode() in self.json

    def commit(self) -> None:
        """The write that made it has no more use for the body."""
        self._facts = _UNKEPT
        if not self._keeps_body:
            self._body = None

    def shed_body(self) -> None:
        """From now on it is kept as JSON alone, at a fifth of the memory."""
        self._body, self._typed, self._facts, self._keeps_body = None, None, _UNKEPT, False


class Origin(NamedTuple):
    """A journal entry, and who made it."""

    entry: int
    actor: str


class Change(NamedTuple):
    """A create has no `old`, and a delete no `new`."""

    revision: int
    kind: Kind
    old: Record | None
    new: Record | None
    origin: Origin | None = None
    """The entry that it is part of, or follows from."""

    @property
    def record(self) -> Record:
        """The new version, or else the last one."""
        record = self.new or self.old
        assert record is not None
        return record


class Objects:
    """The current version of every object."""

    def __init__(self) -> None:
        self._by_kind: dict[Kind, dict[str, dict[str, Record]]] = {kind: {} for kind in STORED.values()}

    def get(self, kind: Kind, namespace: str, name: str) -> Record | None:
        records = self._by_kind[kind].get(namespace)
        return records.get(name) if records else None

    def count(self, kind: Kind, namespace: str | None = None) -> int:
        by_namespace = self._by_kind[kind]
        return (
            sum(map(len, by_namespace.values()))
            if namespace is None
            else len(by_namespace.get(namespace, ()))
        )

    def each(self, kind: Kind, namespace: str | None = None) -> Iterator[Record]:
        """In no order. Do not write, or await, while iterating."""
        by_namespace = self._by_kind[kind]
        for records in by_namespace.values() if namespace is None else (by_namespace.get(namespace, {}),):
            yield from records.values()

    def ordered(self, kind: Kind, namespace: str | None = None) -> list[Record]:
        """By namespace, then name."""
        by_namespace = self._by_kind[kind]
        spaces = sorted(by_namespace) if namespace is None else [namespace]
        return [by_namespace[space][name] for space in spaces for name in sorted(by_namespace.get(space, ()))]

    def replace(self, old: Record | None, new: Record | None) -> None:
        if new:
            self._by_kind[new.kind].setdefault(new.namespace, {})[new.name] = new
        elif old:
            by_namespace = self._by_kind[old.kind]
            del by_namespace[old.namespace][old.name]
            if not by_namespace[old.namespace]:
                del by_namespace[old.namespace]
