"""The clusters as columns: bit sets for what filters read, and arrays for what prioritizers read."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from app.engine.bits import Bits, Ints, bits_of, slot_list, slots_of, toggle, without
from app.engine.facts import NO_SCORES, RANKED_RESOURCES, Cluster, FieldPath, Scores, Taint
from app.engine.groupings import Grouping, toggle_in
from app.limits import LIMITS
from app.model.selectors import Selector, matches

T = TypeVar("T")
Floats = NDArray[np.float64]
MOST_MEMOS = 256
MEMO_SLOTS = 2_560_000
"""A memo may hold arrays over the whole fleet, so a larger fleet keeps fewer."""
DOMAIN_BITS = 21


class Tags:
    """The clusters that have each label, or each claim."""

    def __init__(self) -> None:
        self.with_key: Grouping[str] = Grouping()
        self.with_value: Grouping[tuple[str, str]] = Grouping()

    def move(self, slot: int, old: Mapping[str, str], new: Mapping[str, str]) -> None:
        for key in old.keys() ^ new.keys():
            self.with_key.toggle(key, slot)
        for pair in old.items() ^ new.items():
            self.with_value.toggle(pair, slot)

    def having(self, key: str, value: str) -> Bits:
        return self.with_value.having((key, value))

    def select(self, selector: Selector, among: Bits) -> Bits:
        for key, operator, values in selector:
            if operator in ("In", "NotIn"):
                found = 0
                for value in values:
                    found |= self.having(key, value)
            else:
                found = self.with_key.having(key)
            among = among & found if operator in ("In", "Exists") else without(among, found)
        return among


class Fleet:
    """Each cluster has a slot: its bit in the bit sets and its index in the arrays."""

    def __init__(self) -> None:
        self.clusters: dict[str, Cluster] = {}
        self.slots: dict[str, int] = {}
        self.names: list[str] = []
        """By slot; empty for a free slot."""
        self.sorted_names: list[str] = []
        self.everyone: Bits = 0
        self.eligible: Bits = 0
        self.never_reported: Bits = 0
        self.late: Bits = 0
        self.down: Bits = 0
        self._down_names: set[str] = set()
        self._terminating_names: set[str] = set()
        self.labels, self.claims = Tags(), Tags()
        self.fields: dict[FieldPath, Grouping[str]] = {}
        """For each of the rules' `cluster_fields`, the clusters by their value."""
        self.tainted: dict[Taint, Bits] = {}
        self.taint_times: dict[Taint, Grouping[float]] = {}
        self.sets: dict[str, Selector] = {}
        self.members: dict[str, Bits] = {}
        self.bindings: dict[str, set[str]] = {}
        """By namespace, the names of the sets bound to it, whether or not they exist."""
        self.scores: dict[str, dict[str, Scores]] = {}
        """By AddOnPlacementScore name, then by cluster."""
        self.name_order: Ints = np.zeros(0, np.int64)
        self.load: Ints = np.zeros(0, np.int64)
        """How many placements hold each cluster. Change it with `put_loads`."""
        self.ranked: dict[str, Floats] = {resource: np.zeros(0) for resource in RANKED_RESOURCES}
        self._score_columns: dict[str, dict[str, tuple[Ints, Floats]]] = {}
        self.removals = 0
        """How many clusters have ever been removed."""
        self.renumberings = 0
        """While this stays the same, so does the number of each domain."""
        self.shortlists: list[Any] = []
        """Kept here for `stages.shortlist`. Like the memos, they save work and change no answer."""
        self._domains: dict[tuple[str, bool], tuple[Ints, dict[str | None, int]]] = {}
        self._by_load = [0]
        """For each load up to the highest, how many clusters have it. The count for no load is not used."""
        self._touched: list[int] = []
        self._touches_forgotten = 0
        self._free: list[int] = []
        self._memos: dict[Hashable, Any] = {}
        self._field_memos: dict[FieldPath, dict[Hashable, Any]] = {}

    def memo(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Shares work among placements until a cluster changes."""
        value: T | None = self._memos.get(key)
        if value is None:
            if len(self._memos) >= self._most_memos:
                self._memos.clear()
            value = self._memos[key] = compute()
        return value

    def field_memo(self, path: FieldPath, key: Hashable, compute: Callable[[], T]) -> T:
        """As `memo`, for what follows from one of `fields` alone. It lasts until that changes on some cluster."""
        memos = self._field_memos.setdefault(path, {})
        if key not in memos:
            if len(memos) >= self._most_memos:
                memos.clear()
            memos[key] = compute()
        value: T = memos[key]
        return value

    @property
    def _most_memos(self) -> int:
        return max(min(MOST_MEMOS, MEMO_SLOTS // (len(self.names) + 1)), 16)

    def bits(self, names: Iterable[str]) -> Bits:
        slots = self.slots
        return bits_of([slots[name] for name in names if name in slots], len(self.names))

    def down_among(self, names: Iterable[str]) -> list[str]:
        return list(filter(self._down_names.__contains__, names))

    def lasting_among(self, names: Iterable[str]) -> set[str]:
        """Those that exist, and are not being deleted."""
        return (self.clusters.keys() & names) - self._terminating_names

    def contains(self, bits: Bits, name: str) -> bool:
        return name in self.slots and bool(bits >> self.slots[name] & 1)

    def names_in(self, bits: Bits) -> list[str]:
        return [self.names[slot] for slot in slot_list(bits)]

    def first_in(self, bits: Bits) -> str:
        """The first by name."""
        return self.sorted_names[int(self.name_order[slots_of(bits)].min())]

    def members_of(self, cluster_set: str) -> list[str]:
        return self.names_in(self.members.get(cluster_set, 0))

    def sets_of(self, labels: Mapping[str, str]) -> set[str]:
        return {name for name, selector in self.sets.items() if matches(selector, labels)}

    def bound_sets(self, namespace: str, wanted: Collection[str] = ()) -> list[str]:
        """The existing sets that are bound to the namespace, narrowed to `wanted` unless that is empty."""
        bound = self.bindings.get(namespace, ())
        return [name for name in bound if name in self.sets and (not wanted or name in wanted)]

    def score_column(self, resource: str, score: str) -> tuple[Ints, Floats]:
        """Values and expiry times by slot. Built on first use, and kept up to date from then on."""
        if score not in self._score_columns.get(resource, ()):
            if sum(map(len, self._score_columns.values())) >= MOST_MEMOS:
                self._score_columns.clear()
            values, expiry = np.zeros(len(self.load), np.int64), np.full(len(self.load), np.inf)
            for name, scores in self.scores.get(resource, {}).items():
                if (slot := self.slots.get(name)) is not None:
                    values[slot], expiry[slot] = scores.values.get(score, 0), scores.valid_until
            self._score_columns.setdefault(resource, {})[score] = values, expiry
        return self._score_columns[resource][score]

    def domain_column(self, key: str, *, of_claims: bool) -> Ints:
        """By slot, a number for the value of a label or a claim; 0 where there is none. It is kept up to date."""
        if (key, of_claims) not in self._domains:
            if len(self._domains) >= self._most_memos:
                self._forget_domains()
            numbers: dict[str | None, int] = {None: 0}
            values = ((each.claims if of_claims else each.labels).get(key) for each in self.clusters.values())
            column = np.zeros(len(self.names), np.int64)
            slots = [self.slots[name] for name in self.clusters]
            column[slots] = [numbers.setdefault(value, len(numbers)) for value in values]
            self._domains[key, of_claims] = column, numbers
        return self._domains[key, of_claims][0]

    def _fill_domains(self, slot: int, cluster: Cluster) -> None:
        for (key, of_claims), (column, numbers) in self._domains.items():
            value = (cluster.claims if of_claims else cluster.labels).get(key)
            column[slot] = numbers.setdefault(value, len(numbers))
        # The numbers of values that no cluster has any more pile up.
        if any(
            len(numbers) > min(2 * len(self.names), 1 << DOMAIN_BITS) for _, numbers in self._domains.values()
        ):
            self._forget_domains()

    def _forget_domains(self) -> None:
        self._domains.clear()
        self.renumberings += 1

    @property
    def touches(self) -> int:
        """How often a cluster, its scores or its load have changed."""
        return self._touches_forgotten + len(self._touched)

    def touched_since(self, touches: int) -> list[int] | None:
        """The slots, or None when that was too long ago."""
        start = touches - self._touches_forgotten
        return self._touched[start:] if start >= 0 else None

    def _touch(self, *slots: int) -> None:
        self._touched += slots
        if (forgotten := len(self._touched) - LIMITS.kept_touches) >= LIMITS.kept_touches:
            del self._touched[:forgotten]
            self._touches_forgotten += forgotten

    def put_loads(self, loads: Mapping[int, int]) -> None:
        """By slot."""
        counts, column = self._by_load, self.load
        counts += [0] * (max(loads.values(), default=0) + 1 - len(counts))
        for slot, load in loads.items():
            counts[column.item(slot)] -= 1
            counts[load] += 1
            column[slot] = load
        while len(counts) > 1 and not counts[-1]:
            counts.pop()
        self._touch(*loads)

    def most_load(self, held: Ints) -> int:
        """The highest load of any cluster, not counting one placement that holds these slots."""
        most = len(self._by_load) - 1
        if most and self._by_load[most] <= len(held):
            return most - int(self.load[held].tolist().count(most) == self._by_load[most])
        return most

    def put_cluster(self, name: str, new: Cluster | None) -> None:
        old = self.clusters.get(name)
        if old == new:
            return
        self._memos.clear()
        slot = self.slots[name] if old else self._take_slot(name)
        bit = 1 << slot
        self._touch(slot)
        self.labels.move(slot, old.labels if old else {}, new.labels if new else {})
        self.claims.move(slot, old.claims if old else {}, new.claims if new else {})
        for path, value in (old.fields if old else {}).items() ^ (new.fields if new else {}).items():
            toggle_in(self.fields, path, value, slot)
            self._field_memos.pop(path, None)
        self._move_taints(slot, old.taints if old else {}, new.taints if new else {})
        if bool(old and old.eligible) != bool(new and new.eligible):
            self.eligible ^= bit
        if bool(old and old.never_reported) != bool(new and new.never_reported):
            self.never_reported ^= bit
        if bool(old and old.late) != bool(new and new.late):
            self.late ^= bit
        if bool(old and old.down) != bool(new and new.down):
            self.down ^= bit
            self._down_names ^= {name}
        if bool(old and old.terminating) != bool(new and new.terminating):
            self._terminating_names ^= {name}
        if not (old and new and old.labels == new.labels):
            before = self.sets_of(old.labels) if old else set()
            for moved in before.symmetric_difference(self.sets_of(new.labels) if new else ()):
                self.members[moved] ^= bit
        if new:
            self.clusters[name] = new
            for resource, column in self.ranked.items():
                column[slot] = new.ranked.get(resource, np.nan)
            if self._domains:
                self._fill_domains(slot, new)
        else:
            del self.clusters[name]
            self._free_slot(name)

    def put_set(self, name: str, selector: Selector | None) -> None:
        if selector is None:
            del self.sets[name], self.members[name]
        elif selector != self.sets.get(name):
            self.sets[name], self.members[name] = selector, self.labels.select(selector, self.everyone)

    def put_binding(self, namespace: str, name: str, *, exists: bool) -> None:
        bound = self.bindings.setdefault(namespace, set())
        (bound.add if exists else bound.discard)(name)
        if not bound:
            del self.bindings[namespace]

    def put_scores(self, cluster: str, resource: str, scores: Scores | None) -> None:
        by_cluster = self.scores.setdefault(resource, {})
        if scores is not None:
            by_cluster[cluster] = scores
        else:
            del by_cluster[cluster]
            if not by_cluster:
                del self.scores[resource]
        if cluster in self.slots:
            self._touch(self.slots[cluster])
            if resource in self._score_columns:
                self._fill_scores(cluster, resource)

    def _fill_scores(self, cluster: str, resource: str) -> None:
        slot, scores = self.slots[cluster], self.scores.get(resource, {}).get(cluster, NO_SCORES)
        for score, (values, expiry) in self._score_columns[resource].items():
            values[slot], expiry[slot] = scores.values.get(score, 0), scores.valid_until

    def _move_taints(self, slot: int, old: Mapping[Taint, float], new: Mapping[Taint, float]) -> None:
        for taint in old.keys() ^ new.keys():
            toggle(self.tainted, taint, 1 << slot)
        for taint, added in old.items() ^ new.items():
            toggle_in(self.taint_times, taint, added, slot)

    def _take_slot(self, name: str) -> int:
        if not self._free:
            self._grow()
        slot = self.slots[name] = self._free.pop()
        self.names[slot] = name
        self.everyone |= 1 << slot
        position = bisect_left(self.sorted_names, name)
        if position < len(self.sorted_names):
            self.name_order += self.name_order >= position
        self.sorted_names.insert(position, name)
        self.name_order[slot] = position
        for resource in self._score_columns:
            self._fill_scores(name, resource)
        return slot

    def _free_slot(self, name: str) -> None:
        slot = self.slots.pop(name)
        position = int(self.name_order[slot])
        del self.sorted_names[position]
        self.name_order -= self.name_order > position
        self.names[slot] = ""
        self.put_loads({slot: 0})
        self.removals += 1
        self.everyone ^= 1 << slot
        self._free.append(slot)

    def _grow(self) -> None:
        size = len(self.names)
        more = max(64, size // 4)
        self.names += [""] * more
        self._free = list(reversed(range(size, size + more)))
        self.name_order, self.load = _padded(self.name_order, more), _padded(self.load, more)
        self.ranked = {resource: _padded(column, more) for resource, column in self.ranked.items()}
        self._score_columns.clear()
        self._forget_domains()


def _padded(column: NDArray[Any], more: int) -> NDArray[Any]:
    return np.concatenate([column, np.zeros(more, column.dtype)])
