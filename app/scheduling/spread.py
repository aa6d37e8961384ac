"""Offers clusters one at a time so that those selected spread evenly over domains, such as zones."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.scheduling.bits import Bits, Ints, slots_of
from app.scheduling.fleet import Fleet
from app.scheduling.policy import Constraint
from app.scheduling.ranking import Ranking

_WORST = 1 << 60


@dataclass(frozen=True)
class Level:
    """One constraint's domains. Those that share a parent domain are numbered in a run."""

    constraint: Constraint
    domain_of_leaf: Ints
    missing: NDArray[np.bool_]
    """By domain: its clusters lack the key."""
    parent: Ints
    run_starts: Ints


@dataclass(frozen=True)
class Topology:
    """Clusters with equal values for every constraint form a leaf, and only their scores tell them apart."""

    levels: list[Level]
    leaf_of: Ints
    leaves: list[Ints]


def topology_of(fleet: Fleet, constraints: tuple[Constraint, ...], passing: Bits, slots: Ints) -> Topology:
    return fleet.memo((constraints, passing), lambda: _topology(fleet, constraints, slots))


def _topology(fleet: Fleet, constraints: tuple[Constraint, ...], slots: Ints) -> Topology:
    domain_of = np.zeros(len(slots), np.int64)
    found = []
    for constraint in constraints:
        values = _value_numbers(fleet, constraint)[slots]
        width = int(values.max(initial=0)) + 1
        domains, domain_of = np.unique(domain_of * width + values, return_inverse=True)
        found.append((constraint, domain_of, domains % width == 0, domains // width))
    by_leaf = np.argsort(domain_of, kind="stable")
    starts = _run_starts(domain_of[by_leaf])
    levels = [
        Level(constraint, each[by_leaf[starts]], missing, parent, _run_starts(parent))
        for constraint, each, missing, parent in found
    ]
    return Topology(levels, domain_of, np.split(by_leaf, starts[1:]))


def _run_starts(ascending: Ints) -> Ints:
    return np.flatnonzero(np.diff(ascending, prepend=-1))


def _value_numbers(fleet: Fleet, constraint: Constraint) -> Ints:
    """By slot, a number for the cluster's value; 0 when it has none."""
    numbers = np.zeros(len(fleet.names), np.int64)
    values = (fleet.claims if constraint.of_claims else fleet.labels).with_value
    for number, bits in enumerate((bits for (key, _), bits in values.items() if key == constraint.key), 1):
        numbers[slots_of(bits)] = number
    return numbers


class SpreadPicker:
    def __init__(self, ranking: Ranking, topology: Topology) -> None:
        self._topology = topology
        self._keys = ranking.keys.copy()
        self._selected = [np.zeros(len(level.parent), np.int64) for level in topology.levels]
        self._best = np.array([self._keys[leaf].max(initial=-_WORST) for leaf in topology.leaves])

    def offer(self) -> int | None:
        """The smallest excesses in constraint order, then the best score."""
        allowed = self._best > -_WORST
        excesses = []
        for level, selected in zip(self._topology.levels, self._selected, strict=True):
            least = np.minimum.reduceat(np.where(level.missing, _WORST, selected), level.run_starts)
            excess = np.maximum(selected + 1 - least[level.parent] - level.constraint.max_skew, 0)
            excess[level.missing] = _WORST
            if level.constraint.strict:
                allowed &= excess[level.domain_of_leaf] == 0
            else:
                excesses.append(excess[level.domain_of_leaf])
        if not allowed.any():
            return None
        for excess in excesses:
            allowed &= excess == excess[allowed].min()
        leaf = self._topology.leaves[int(np.where(allowed, self._best, -_WORST).argmax())]
        return int(leaf[self._keys[leaf].argmax()])

    def take(self, position: int) -> None:
        leaf = self._topology.leaf_of[position]
        for level, selected in zip(self._topology.levels, self._selected, strict=True):
            selected[level.domain_of_leaf[leaf]] += 1
        self.skip([position])

    def skip(self, positions: list[int]) -> None:
        self._keys[positions] = -_WORST
        for leaf in set(self._topology.leaf_of[positions].tolist()):
            self._best[leaf] = self._keys[self._topology.leaves[leaf]].max()
