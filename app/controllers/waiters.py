"""Finds the placements that skipped a cluster for want of room, once that room may have come free.

It reads only the changes and the placements' `status.waitingFor`, so a new leader wakes the same ones.
"""

from collections.abc import Callable, Iterator, Sequence, Set
from functools import cache

from app.model.kinds import CLUSTER, CLUSTER_SET, DECISION, NAMESPACE, PLACEMENT, Kind
from app.model.objects import Key, annotations_of, dig, labels_of
from app.quota.accounts import NOTHING, Quota
from app.quota.capacity import CAPACITY, booked
from app.quota.keys import COUNT_KEYS, DECISIONS, ONE, Amounts, demand_of
from app.quota.terms import QUOTA_KINDS, quota_id
from app.scheduling.bits import Bits
from app.scheduling.facts import set_selector_of
from app.scheduling.filters import candidates_of
from app.store.records import Change, Record
from app.store.state import State, clusters_on, placement_of

KINDS_READ: tuple[Kind, ...] = (CLUSTER, CLUSTER_SET, NAMESPACE, DECISION, *QUOTA_KINDS, *COUNT_KEYS)


def woken(state: State, changes: Sequence[Change]) -> Iterator[tuple[set[Key], str]]:
    """Placements, and the cause. `changes` may be of other kinds too."""
    waiting = state.placements.waiting
    if not waiting:
        return
    freed = _Freed(state)
    for change in changes:
        freed.notice(change)
    if not (freed.namespaces or freed.clusters or freed.sets or freed.quotas or freed.relabelled):
        return
    for limit, keys in list(waiting.items()):
        if limit == CAPACITY:
            if freed.clusters:
                yield _fitting_clusters(state, keys, freed.clusters), "capacity came free"
        elif (quota := state.ledger.quotas.get(limit)) is None:
            yield set(keys), f"{limit} was deleted"
        elif limit in freed.quotas:
            yield set(keys), f"{limit} changed"
        elif quota.terms.cluster_set in freed.sets:
            yield set(keys), f"the clusters under {limit} changed"
        else:
            if freed.relabelled:
                yield {key for key in keys if not quota.covers(key[0])}, f"its namespace left {limit}"
            if any(map(quota.covers, freed.namespaces)) or (
                freed.relabelled and quota.terms.labels is not None
            ):
                yield _fitting_quota(state, keys, quota), f"room came free in {limit}"


class _Freed:
    """Where a run of changes may have made room."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.namespaces: set[str] = set()
        self.clusters: set[str] = set()
        self.sets: set[str] = set()
        """Those that lost a member."""
        self.quotas: set[str] = set()
        self.relabelled = False

    def notice(self, change: Change) -> None:
        kind, old, new = change.kind, change.old, change.new
        if kind in QUOTA_KINDS:
            id = quota_id(kind, *change.record.key)
            if id in self._state.placements.waiting and not (
                old and new and old.body["spec"] == new.body["spec"]
            ):
                self.quotas.add(id)
        if old is None:
            return
        if kind in COUNT_KEYS and new is None:
            self.namespaces.add(old.namespace)
        if kind is DECISION:
            still_there = clusters_on(new.body) if new and placement_of(new) == placement_of(old) else ()
            self._release(old.namespace, set(clusters_on(old.body)).difference(still_there))
        elif kind is PLACEMENT:
            if new and b'"demand"' in old.json and _shrinks(demand_of(old.body), demand_of(new.body)):
                self._release(old.namespace, set(self._state.holdings.held_by(old.key)))
        elif kind is CLUSTER:
            self._cluster(old, new)
        elif kind is CLUSTER_SET:
            if not (new and set_selector_of(old.body) == set_selector_of(new.body)):
                self.sets.add(old.name)
        elif kind is NAMESPACE:
            tags = (labels_of, annotations_of)
            self.relabelled |= not new or any(of(old.body) != of(new.body) for of in tags)

    def _release(self, namespace: str, clusters: set[str]) -> None:
        if clusters:
            self.namespaces.add(namespace)
            self.clusters |= clusters

    def _cluster(self, old: Record, new: Record | None) -> None:
        before, after = old.body, new.body if new else None
        if dig(before, "status", "allocatable") != dig(after, "status", "allocatable"):
            self.clusters.add(old.name)
        if after is None or labels_of(before) != labels_of(after):
            sets_of = self._state.fleet.sets_of
            self.sets |= sets_of(labels_of(before)) - (sets_of(labels_of(after)) if after else set())


def _shrinks(old: Amounts, new: Amounts) -> bool:
    return any(new.get(key, 0) < amount for key, amount in old.items())


def _by_demand(state: State, keys: Set[Key], judge: Callable[[Amounts], Bits]) -> Iterator[tuple[Key, Bits]]:
    """Thousands may wait, but few demands differ."""
    verdicts: dict[int, Bits] = {}
    for key in keys:
        demand = state.ledger.demands.get(key, NOTHING)
        if id(demand) not in verdicts:
            verdicts[id(demand)] = judge(demand)
        if verdict := verdicts[id(demand)]:
            yield key, verdict


def _fitting_quota(state: State, keys: Set[Key], quota: Quota) -> set[Key]:
    def has_room(demand: Amounts) -> bool:
        one_more = {**demand, DECISIONS: ONE}
        return not quota.terms.unspecified(demand) and all(
            quota.used.get(limit.key, 0) + one_more[limit.key] <= limit.amount
            for limit in quota.terms.limits
            if one_more.get(limit.key)
        )

    return {key for key, _ in _by_demand(state, keys, has_room)}


def _fitting_clusters(state: State, keys: Set[Key], clusters: Set[str]) -> set[Key]:
    fleet, capacity, entries = state.fleet, state.ledger.capacity, state.placements.entries
    freed = fleet.bits(clusters)

    def with_room(demand: Amounts) -> Bits:
        amounts, bits = booked(demand), freed
        for key, amount in amounts.items():
            bits &= ~capacity.all_lacking(key, amount)
        return bits

    candidates = cache(lambda policy: candidates_of(fleet, policy))
    return {key for key, bits in _by_demand(state, keys, with_room) if bits & candidates(entries[key].policy)}
