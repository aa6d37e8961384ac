"""The objects, and the indexes that are derived from them, as the writer sees them."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache

from app.engine.facts import CelResult
from app.engine.fleet import Fleet
from app.engine.options import UNLIMITED
from app.engine.pacing.windows import Window
from app.engine.pages import first_page
from app.engine.rollout.turns import FIELDS
from app.engine.seniority import Cohorts
from app.fairness.slices import pausing
from app.index.facts import cluster_of, scores_of, set_selector_of
from app.index.guards import Guards, pending_of
from app.index.headroom import PlacementHeadroom
from app.index.holdings import Holdings, discard
from app.index.listings import listing_of
from app.index.placements import Placements
from app.index.preemptibles import Preemptibles
from app.index.records import Objects, Record, one_copy
from app.index.relations import Relations
from app.index.waiters import Waiters
from app.model.copies import OCM_SOURCE
from app.model.growth import room_of
from app.model.objects import Json, Key, dig, entries_on
from app.model.placements import TypedPlacement
from app.model.registry import (
    BINDING,
    CLUSTER,
    CLUSTER_SET,
    CONNECTOR,
    DECISION,
    GUARD,
    NAMESPACE,
    PLACEMENT,
    QUOTA_KINDS,
    SCORE,
    WINDOW,
    Kind,
)
from app.model.selectors import matches
from app.quota.demand import NO_DEMAND, demand_in
from app.quota.keys import stored_by
from app.quota.ledger import Ledger


def _differ_in_status_alone(old: Json, new: Json) -> bool:
    same_version = {**old["metadata"], "resourceVersion": new["metadata"].get("resourceVersion")}
    return old["spec"] is new["spec"] and same_version == new["metadata"]


class State:
    """Changed in place during a batch. `replace(new, old)` undoes `replace(old, new)` in every index.

    It may hold uncommitted changes, so read it only in `Store.read`, `Store.write` or `Store.inspect`.
    """

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.objects = Objects()
        self.fleet = Fleet()
        self.placements = Placements()
        self.holdings = Holdings()
        # Nothing here may refer back to the state: in a cycle, a discarded one would wait for the daily collection.
        self.ledger = Ledger(self.holdings.charged_on, self.holdings.charged_for, self.fleet.members_of)
        self.guards = Guards(self.holdings.held_by, self.placements.labels, self.ledger.namespaces)
        self.relations = Relations()
        self.waiters = Waiters(self.placements, self.ledger, self.fleet)
        self.preemptibles = Preemptibles(self.placements.entries, self.ledger, self.fleet)
        self.windows: dict[str, Window] = {}
        self.cel: dict[str, CelResult] = {}
        self.version = 0
        """Grows with every change, except one of a cluster that leaves all indexes as they were."""
        for record in records:
            self.replace(None, record)

    def pages(self, placement: Key) -> dict[str, Record]:
        names = sorted(self.holdings.pages.get(placement, ()), key=lambda name: (len(name), name))
        return {name: page for name in names if (page := self.objects.get(DECISION, placement[0], name))}

    def seniority(self, placement: Key) -> Cohorts:
        """It is kept only under a guard."""
        page = self.objects.get(DECISION, placement[0], first_page(placement[1]))
        is_kept = page and self.guards.covering(placement) and page.mentions("seniority")
        return dig(page.body, "status", "seniority") or () if page and is_kept else ()

    def rollout_entries(self, placement: Key) -> dict[str, Json]:
        """By cluster, what its entry says of the placement's rollout."""
        return {
            entry["clusterName"]: {field: entry[field] for field in FIELDS if field in entry}
            for page in pausing(self.pages(placement).values())
            for entry in entries_on(page.body)
        }

    def windows_for(self, namespace: str) -> list[Window]:
        labels = self.ledger.namespaces.labels(namespace) if self.windows else {}
        return [window for window in self.windows.values() if matches(window.namespaces, labels)]

    def is_failing_over(self, placement: Key) -> bool:
        """Whether it holds a cluster that is down, or has lost one that it has yet to replace."""
        lost = self.placements.entries[placement].lost
        return bool(lost.clusters or self.fleet.down_among(self.holdings.held_by(placement)))

    def headroom(
        self, placement: Key, grown: Collection[str] = (), *, in_empty_pool: bool = False
    ) -> PlacementHeadroom | None:
        """None when no quota or capacity can hold the placement back."""
        if not self.ledger.limits(placement):
            return None
        least, unplaced, entry = 1, UNLIMITED, self.placements.entries[placement]
        if division := entry.policy.division:
            placed = 0 if in_empty_pool else sum(self.holdings.held_by(placement).values())
            least, unplaced = division.least, max(division.total - placed, 0)
        is_behind = (
            cache(lambda quota: not in_empty_pool and self.waiters.is_behind(placement, quota))
            if self.waiters.queued
            else None
        )
        return PlacementHeadroom(
            self.ledger,
            self.fleet,
            placement,
            least=least,
            unplaced=unplaced,
            grown=grown,
            is_behind=is_behind,
            in_empty_pool=in_empty_pool,
            lost_replicas=entry.lost.replicas,
        )

    def replace(self, old: Record | None, new: Record | None) -> None:
        record = new or old
        assert record is not None
        self.objects.replace(old, new)
        self.version += record.kind is not CLUSTER
        if index := _INDEXERS.get(record.kind):
            index(self, record, old, new)
        if record.namespace:
            growth = (len(new.json) if new else 0) - (len(old.json) if old else 0)
            if stored := stored_by(record.kind, bool(new) - bool(old), growth):
                self.ledger.count_stored(record.namespace, stored)

    def _replace_set(self, record: Record, old: Record | None, new: Record | None) -> None:
        name, members = record.name, self.fleet.members.get(record.name, 0)
        self.fleet.put_set(name, set_selector_of(new.body) if new else None)
        if not new:
            self.ledger.unfollow(name)
        if self.fleet.members.get(name, 0) != members:
            self.ledger.recount_set(name)
        if self.fleet.members.get(name, 0) != members or not (old and new):
            self._forget_scopes()

    def _replace_binding(self, record: Record, old: Record | None, new: Record | None) -> None:
        self.fleet.put_binding(*record.key, exists=new is not None)
        self.waiters.forget_scopes()

    def _replace_score(self, record: Record, old: Record | None, new: Record | None) -> None:
        self.fleet.put_scores(*record.key, scores_of(new.body) if new else None)

    def _replace_placement(self, record: Record, old: Record | None, new: Record | None) -> None:
        key, entries = record.key, self.placements.entries
        was, before, after = entries.get(key), old.body if old else None, new.body if new else None
        is_same = bool(before and after and _differ_in_status_alone(before, after))
        if after and not (before and before["spec"] is after["spec"]):
            after["spec"] = one_copy(after["spec"])
        if after and "conditions" in (status := after.get("status", {})):
            status["conditions"] = one_copy(status["conditions"])
        placement = TypedPlacement(after) if after else None
        self.placements.put(key, placement, record.created)
        if not (before and after and before["spec"] is after["spec"]):
            self.ledger.put_demand(key, demand_in(placement.spec) if placement else NO_DEMAND)
            if self.holdings.held_by(key):
                self._forget_usage(key[0])
        if (booked := placement and placement.status.booked) or key in self.holdings.booked:
            charged = dict(self.holdings.charged_for(key))
            self.holdings.book(key, booked or ())
            self._charge(key, {name: charged.get(name) for name in {*charged, *(booked or ())}})
        was_related = key[0] in self.relations.namespaces
        if not is_same:
            self.relations.put(key, placement)
        pending = pending_of(placement) if placement and key in entries else None
        if not (is_same and was and key in entries) or pending or key in self.guards.pending:
            self.guards.put_placement(key, pending)
        self.preemptibles.put(key)
        self.waiters.put(key, is_related=(is_related := key[0] in self.relations.namespaces))
        if is_related != was_related:
            self.waiters.regroup(key[0], is_related=is_related)
        if (was and was.waiting_for) or (key in entries and entries[key].waiting_for):
            pools = (
                quota
                for each in self.ledger.covering(key[0]).values()
                for quota in each
                if quota.terms.is_pool
            )
            self.ledger.touched.update(quota.id for quota in pools)

    def _replace_namespace(self, record: Record, old: Record | None, new: Record | None) -> None:
        covering, labels = self.ledger.covering(record.name), self.ledger.namespaces.labels(record.name)
        cap = self.ledger.namespaces.longest_min_run(record.name)
        self.ledger.put_namespace(record.name, new.body if new else None)
        if cap != self.ledger.namespaces.longest_min_run(record.name):
            self.preemptibles.forget()
        # A new namespace may have placements too, since a replica loads its objects in any order.
        if self.guards.entries and labels != self.ledger.namespaces.labels(record.name):
            self.guards.cover_again(each.key for each in self.objects.each(PLACEMENT, record.name))
        if self.ledger.covering(record.name) != covering:
            self._forget_scopes()

    def _replace_guard(self, record: Record, old: Record | None, new: Record | None) -> None:
        self.guards.put_guard(record.name, new.body if new else None)

    def _replace_window(self, record: Record, old: Record | None, new: Record | None) -> None:
        self.windows.pop(record.name, None)
        if new:
            self.windows[record.name] = Window.parse(new.body["spec"])

    def _replace_connector(self, record: Record, old: Record | None, new: Record | None) -> None:
        if record.name == OCM_SOURCE:
            self.guards.put_connector(new.body if new else None)

    def _replace_quota(self, record: Record, old: Record | None, new: Record | None) -> None:
        if self.ledger.put_quota(record.kind, record.key, new.body if new else None):
            self._forget_scopes()

    def _forget_scopes(self) -> None:
        self.waiters.forget_scopes()
        self.preemptibles.forget()

    def _forget_usage(self, namespace: str) -> None:
        self.waiters.forget_usage(namespace)
        self.preemptibles.forget(())

    def _replace_cluster(self, record: Record, old: Record | None, new: Record | None) -> None:
        name, fleet, ledger = record.name, self.fleet, self.ledger
        before = fleet.clusters.get(name)
        after = new.facts(cluster_of) if new else None
        had, has = (room_of(each.body if each else None) for each in (old, new))
        if before == after and had == has:
            return
        self.version += 1
        eligible = fleet.eligible
        fleet.put_cluster(name, after)
        if not (before and after and before.labels == after.labels and fleet.eligible == eligible):
            self.waiters.forget_scopes()
        elif had != has:
            self.waiters.forget_sizes()
        self.preemptibles.forget(self.holdings.holders.get(name, ()))
        if not after:
            ledger.remove_cluster(name)
            return
        ledger.put_cluster(name, fleet.slots[name], *has)
        if not old:
            self._count_holders([name])
        if ledger.sets and not (before and before.labels == after.labels):
            ledger.put_membership(name, fleet.sets_of(after.labels))

    def _replace_page(self, record: Record, old: Record | None, new: Record | None) -> None:
        name, (old_owner, before), (new_owner, after) = record.name, listing_of(old), listing_of(new)
        if old_owner == new_owner:
            self._relist(new_owner, before.items() - after.items(), after.items() - before.items())
            return
        if old_owner:
            discard(self.holdings.pages, old_owner, name)
        if new_owner:
            self.holdings.pages.setdefault(new_owner, set()).add(name)
        self._relist(old_owner, set(before.items()), set())
        self._relist(new_owner, set(), set(after.items()))

    def _relist(self, owner: Key | None, removed: set[tuple[str, int]], added: set[tuple[str, int]]) -> None:
        if not (owner and (removed or added)):
            return
        held = self.holdings.charged_for(owner)
        before = {cluster: held.get(cluster) for cluster, _ in removed | added}
        gained, lost = (
            self.holdings.list_clusters(owner, added),
            self.holdings.unlist_clusters(owner, removed),
        )
        self._count_holders(gained + lost)
        if more := len(gained) - len(lost):
            self.guards.count_decisions(owner, more)
        self._charge(owner, before)

    def _charge(self, owner: Key, before: Mapping[str, int | None]) -> None:
        """`before` has what it was charged for on each cluster that may have changed."""
        held = self.holdings.charged_for(owner)
        changes = {
            cluster: ((now is not None) - (was is not None), (now or 0) - (was or 0))
            for cluster, was in before.items()
            if (now := held.get(cluster)) != was
        }
        if changes:
            self.ledger.charge(owner, changes)
            self.preemptibles.put(owner)
            self._forget_usage(owner[0])

    def _count_holders(self, clusters: list[str]) -> None:
        slots, holders = self.fleet.slots, self.holdings.holders
        self.fleet.put_loads({slots[name]: len(holders.get(name, ())) for name in clusters if name in slots})


_INDEXERS: dict[Kind, Callable[[State, Record, Record | None, Record | None], None]] = {
    CLUSTER: State._replace_cluster,
    CLUSTER_SET: State._replace_set,
    BINDING: State._replace_binding,
    SCORE: State._replace_score,
    PLACEMENT: State._replace_placement,
    DECISION: State._replace_page,
    GUARD: State._replace_guard,
    WINDOW: State._replace_window,
    CONNECTOR: State._replace_connector,
    NAMESPACE: State._replace_namespace,
    **dict.fromkeys(QUOTA_KINDS, State._replace_quota),
}
"""Each gets the newest version that there is, and then the old and the new one."""
