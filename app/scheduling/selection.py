"""Takes the best clusters that there is room for."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from app.scheduling.bits import Bits, slots_of
from app.scheduling.fleet import Fleet
from app.scheduling.ranking import Ranking


class Refusal(NamedTuple):
    """Why there is no room on a cluster."""

    limit: str
    """As in the placement's `status.waitingFor`."""
    reason: str
    message: str
    scope: Bits
    """Every cluster that is refused for the same reason, so that they need not be tried one by one."""


class Room(Protocol):
    """The quota and capacity that are left for one placement."""

    def reset(self, kept: list[str]) -> None:
        """Starts a trial in which the placement has only these, of the clusters that it holds."""

    def take(self, cluster: str) -> Refusal | None:
        """Adds the cluster to the trial, or says why it does not fit."""


class Picker(Protocol):
    """Offers positions in a ranking, best first. Each is then taken or skipped."""

    def offer(self) -> int | None: ...
    def take(self, position: int) -> None: ...
    def skip(self, positions: list[int]) -> None: ...


class ScorePicker:
    def __init__(self, ranking: Ranking, wanted: int) -> None:
        self._gone: set[int] = set()
        self._order = self._ordered(ranking, wanted)

    @staticmethod
    def _ordered(ranking: Ranking, wanted: int) -> Iterator[int]:
        yield from ranking.best(wanted)
        # The rest is sorted only if something was skipped.
        yield from ranking.best(len(ranking.slots))[wanted:]

    def offer(self) -> int | None:
        return next((position for position in self._order if position not in self._gone), None)

    def take(self, position: int) -> None:
        self._gone.add(position)

    def skip(self, positions: list[int]) -> None:
        self._gone.update(positions)


def pick(picker: Picker, first: list[int], wanted: int) -> list[int]:
    """`first`, and then what the picker offers, with no limit on room."""
    for position in first:
        picker.take(position)
    picked = list(first)
    while len(picked) < wanted and (offered := picker.offer()) is not None:
        picker.take(offered)
        picked.append(offered)
    return picked


def fit(
    fleet: Fleet,
    ranking: Ranking,
    passing: Bits,
    ideal: list[int],
    new_picker: Callable[[], Picker],
    room: Room,
) -> tuple[list[int], list[Refusal]]:
    """Stands in the next best cluster for each of `ideal` that does not fit. Limits only stop additions."""
    held = set(ranking.held.tolist())
    kept = [position for position in ideal if position in held]

    def name(position: int) -> str:
        return fleet.names[int(ranking.slots[position])]

    while True:
        room.reset([name(position) for position in kept])
        picker = new_picker()
        picked = pick(picker, kept, 0)
        refusals: list[Refusal] = []
        refused = 0
        while len(picked) < len(ideal) and (position := picker.offer()) is not None:
            if (refusal := room.take(name(position))) is None:
                picker.take(position)
                picked.append(position)
            elif position in held:
                # A newcomer took the room that this cluster had. A held cluster always fits: start again.
                kept.append(position)
                break
            else:
                scope = (refusal.scope | 1 << int(ranking.slots[position])) & passing & ~refused
                refused |= scope
                refusals.append(refusal._replace(scope=scope))
                skipped = np.searchsorted(ranking.slots, slots_of(scope)).tolist()
                picker.skip([each for each in skipped if each not in held])
        else:
            return picked, refusals
