"""Scores and orders the clusters that passed the filters."""

from collections.abc import Collection, Hashable, Iterable
from typing import Any

import numpy as np

from app.engine.bits import Bits, Ints, mask_of, slots_of
from app.engine.fleet import Fleet
from app.engine.policy import Policy
from app.engine.rule import Demotion, Prioritizer, Rung, Scoring
from app.engine.stages.filtering import Funnel
from app.model.values import Value, replace

# From its high bits down, an order key holds the step of a last resort, the cluster's tier, whether it is shunned,
# whether it must add nodes, its total score, and its place in the order of names.
_NAME_BITS = 24
_UNBUILT: dict[int, int] = {Rung.UNBUILT: 1 << 44, Rung.UNBUILT_IF_TIED: 1 << _NAME_BITS - 1}
_SHUNNED = 1 << 46
_TIER = 1 << 48
_LAST_RESORT = 1 << 55


class Ranking(Value):
    """Arrays over the clusters that passed the filters. An index into them is a position."""

    slots: Ints
    held: Ints
    """The positions of the clusters that the placement holds."""
    scores: dict[Prioritizer, Ints]
    """Before weighting."""
    totals: Ints
    keys: Ints
    """Higher is better, and no two are equal."""
    scoring: Scoring
    last_resorts: tuple[Bits, ...] = ()
    """Clusters to take only when no other will do, whatever the scores and the spread. The worst come last."""
    penalties: Ints | None = None
    """What the demotions took off each key. Clusters with equal penalties form a class."""

    def best(self, count: int) -> list[int]:
        """The positions of the best `count`, best first."""
        size = len(self.keys)
        top = self.keys.argpartition(size - count)[size - count :] if 0 < count < size else np.arange(size)
        positions: list[int] = top[self.keys[top].argsort()].tolist()
        return positions[::-1][:count]

    def best_held(self, count: int) -> list[int]:
        positions: list[int] = self.held[np.argsort(-self.keys[self.held])[:count]].tolist()
        return positions

    def merits(self, fleet: Fleet, clusters: Collection[str]) -> dict[str, int]:
        """The keys of these ranked clusters, without the order of names."""
        keys = self.keys[self.slots.searchsorted([fleet.slots[name] for name in clusters])].tolist()
        return {name: -(-key >> _NAME_BITS) for name, key in zip(clusters, keys, strict=True)}

    def resorts(self, positions: Ints) -> Ints:
        """Higher for each later class of last resort. Being shunned makes no such class."""
        return (
            np.zeros(len(positions), np.int64)
            if self.penalties is None
            else self.penalties[positions] // _TIER
        )

    def positions(self, clusters: Bits) -> Ints:
        return self.slots.searchsorted(slots_of(clusters))

    def names(self, fleet: Fleet, positions: list[int]) -> list[str]:
        return [fleet.names[slot] for slot in self.slots[positions].tolist()]

    def ordered_by(self, values: Ints) -> "Ranking":
        """The highest values come first within each class, and the scores only break ties."""
        keys = np.argsort(np.lexsort((self.keys, values))) << _NAME_BITS
        return replace(self, keys=keys if self.penalties is None else keys - self.penalties)

    def demoted(self, demotions: Iterable[Demotion]) -> "Ranking":
        """For a ranking in which nothing is demoted yet."""
        steps: dict[int, Bits] = {}
        levels: dict[int, Bits] = {}
        for step, clusters, _, level in demotions:
            if clusters:
                found, key = (levels, level) if step is Rung.TIER else (steps, step)
                found[key] = found.get(key, 0) | clusters
        if not (steps or levels):
            return self
        keys = self.keys
        for number in _UNBUILT.keys() & steps.keys():
            keys = keys - _UNBUILT[number] * mask_of(steps.pop(number), self.slots)
        if not (steps or levels):
            return replace(self, keys=keys)
        penalties, shunned = np.zeros(len(self.keys), np.int64), steps.pop(Rung.SHUNNED, 0)
        for number in sorted(steps):
            penalties[self.positions(steps[number])] = number * _LAST_RESORT
        for number, clusters in levels.items():
            penalties[self.positions(clusters)] += number * _TIER
        penalties[self.positions(shunned)] += _SHUNNED
        _, *classes = (step & level for step in _partition(steps) for level in _partition(levels))
        return replace(
            self, keys=keys - penalties, last_resorts=tuple(filter(None, classes)), penalties=penalties
        )


def _partition(by_number: dict[int, Bits]) -> list[Bits]:
    """First the clusters with no number, and then the others by their highest number."""
    parts, left = [], -1
    for number in sorted(by_number, reverse=True):
        parts.append(by_number[number] & left)
        left &= ~by_number[number]
    return [left, *reversed(parts)]


def score(policy: Policy, funnel: Funnel, *, as_new: bool) -> Ranking:
    """With `as_new`, holding a cluster earns it nothing."""
    context, passing = funnel.context, funnel.passing
    fleet, held, now = context.fleet, context.held, context.now
    slots, name_order, memos = fleet.memo(("slots", passing), lambda: _slots(fleet, passing))
    held_slots = slots_of(held)
    holds = slots.searchsorted(held_slots)
    holds = holds[holds < slots.searchsorted(held_slots, "right")]  # those that pass
    favoured, peers = holds[:0] if as_new else holds, funnel.context.peers
    scoring = Scoring(fleet, now, passing, slots, held_slots, favoured, peers, holds, memos)

    scores: dict[Prioritizer, Ints] = {}
    totals = np.zeros(len(slots), np.int64)
    for rule, weight in policy.weights.items():
        values = scores[rule] = rule.score(scoring, weight)
        totals += values if weight == 1 else weight * values
    return Ranking(slots, holds, scores, totals, (totals << _NAME_BITS) - name_order, scoring)


def _slots(fleet: Fleet, passing: Bits) -> tuple[Ints, Ints, dict[Hashable, Any]]:
    slots = slots_of(passing)
    return slots, fleet.name_order[slots], {}
