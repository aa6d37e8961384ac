"""Finds the placements that skipped a cluster for want of room, once that room may have come free."""

from collections.abc import Iterator, Sequence

from app.model.kinds import Kind
from app.model.objects import Key
from app.store.records import Change
from app.store.state import State

KINDS_READ: tuple[Kind, ...] = ()


def woken(state: State, changes: Sequence[Change]) -> Iterator[tuple[set[Key], str]]:
    """Placements, and the cause. `changes` may be of other kinds too."""
    yield from ()
