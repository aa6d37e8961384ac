"""Finds the journal entries behind a move.

Requests for a placement merge in the queue, so one run can answer many changes, and its request names only one. The
suspects are all the changes since the request was made. Those that bear on the move are blamed for it.
"""

from collections import deque
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain

from app.engine import inputs
from app.engine.inputs import Input
from app.fairness.slices import pausing
from app.index.changeset import Changeset
from app.index.facts import cluster_of
from app.index.listings import owner_of
from app.index.placements import Entry
from app.index.records import Change, Origin, Record
from app.index.state import State
from app.journal import moves, releases
from app.model.causes import Cause, Happening
from app.model.objects import Key, annotations_of, dig, labels_of
from app.model.registry import BINDING, CLUSTER, CLUSTER_SET, DECISION, NAMESPACE, PLACEMENT, QUOTA_KINDS
from app.model.shifts import Shifts, grows
from app.quota.demand import Demand, demand_in
from app.quota.namespaces import tags_of
from app.quota.terms import quota_id
from app.store.transaction import Transaction

MOST_SUSPECTS = 50
"""For each object or limit, newest first."""

_ROOM = "room"


class _Clue:
    """A change that has an origin. Most concern no move, so it is looked into only when one asks."""

    def __init__(self, change: Change, origin: Origin) -> None:
        self.change, self.origin = change, origin
        self.release: releases.Release | None = None

    @cached_property
    def changed_inputs(self) -> set[Input]:
        """Of a cluster that was updated."""
        assert self.change.old and self.change.new
        return set(
            inputs.changed_between(self.change.old.facts(cluster_of), self.change.new.facts(cluster_of))
        )

    @cached_property
    def labels(self) -> list[dict[str, str]]:
        return [labels_of(each.body) for each in (self.change.old, self.change.new) if each]

    @cached_property
    def is_edit(self) -> bool:
        """False when only the status was written."""
        old, new = (each.body if each else None for each in (self.change.old, self.change.new))
        if not (old and new):
            return True
        same_spec = (
            old["metadata"]["generation"] == new["metadata"]["generation"] and old["spec"] == new["spec"]
        )
        return not (same_spec and annotations_of(old) == annotations_of(new))


class Attribution:
    def __init__(self, state: State) -> None:
        self._state = state
        self._clues: dict[Hashable, deque[_Clue]] = {}
        """By subject, oldest first."""
        self._order: deque[Hashable] = deque()
        self._tainted: dict[str, Origin] = {}
        """Who last added a taint to each cluster. A toleration may keep placements there for a long time."""
        self._put_off: dict[Key, Sequence[Origin]] = {}
        """What lies behind each move that is waiting, for the later run that carries it out."""

    def resume(self, put_off: Mapping[Key, Origin], recent: Sequence[Change]) -> None:
        """For a new leader, with the changes of clusters that the log still has."""
        self._put_off = {key: [origin] for key, origin in put_off.items()}
        for change in recent:
            self._notice_taints(change)

    def notice(self, changes: Sequence[Change]) -> None:
        for change in pausing(changes):
            if change.kind is PLACEMENT and not change.new:
                self._put_off.pop(change.record.key, None)
            elif change.kind is CLUSTER:
                self._notice_taints(change)
            if change.origin:
                if moves.puts_off(change) and change.origin not in self._put_off.get(change.record.key, ()):
                    self._put_off[change.record.key] = [
                        change.origin
                    ]  # a rebalance or an undo, on any replica
                clue = _Clue(change, change.origin)
                for subject in _subjects(clue):
                    self._clues.setdefault(subject, deque()).append(clue)
                    self._order.append(subject)

    def _notice_taints(self, change: Change) -> None:
        if not (change.new and change.new.mentions("taints")):
            self._tainted.pop(change.record.name, None)
        elif change.origin and change.old:
            before, after = (dig(each.body, "spec", "taints") or () for each in (change.old, change.new))
            if any(taint not in before for taint in after):
                self._tainted[change.new.name] = change.origin

    def forget(self, until: int) -> None:
        """For when every placement has run with the changes up to this revision."""
        while self._order and (clues := self._clues[self._order[0]])[0].change.revision <= until:
            clues.popleft()
            subject = self._order.popleft()
            if not clues:
                del self._clues[subject]

    def assign(
        self,
        tx: Transaction,
        start: int,
        placement: Record,
        entry: Entry,
        cause: Cause,
        since: int,
        shifted: Mapping[Key, Shifts] | None,
    ) -> None:
        """For a run that began at the revision `start`, with the placement and its entry as they were then.

        `shifted` has all that the run moved, if the caller knows that.
        """
        if tx.revision == start or not (self._clues or self._tainted or self._put_off):
            return
        key = placement.key
        shifted = Changeset(tx.since(start)).shifts if shifted is None else shifted
        shifts = shifted.get(key, Shifts())
        current = tx.get(PLACEMENT, *key) or placement
        direct = list(self._direct(current, entry, cause, since, shifts))
        indirect = list(self._room(key, entry, shifts, since)) if entry.waiting_for and shifts else []
        if cause.what is Happening.EVICTED:
            # Whoever took its room may be another team.
            clues = self._since((PLACEMENT, key), since)
            indirect[:0] = (clue.origin for clue in clues if not clue.is_edit)
        if not (direct or indirect or self._lost_to_failure(shifts)):
            direct = list(self._earlier(placement, cause))
        origins = list(dict.fromkeys([*direct, *indirect]))
        if origins:
            took_room = not direct and cause.what is not Happening.EVICTED
            moves.record(tx, start, origins, indirect=not direct, took_room=took_room, shifted=shifted)
        if origins and moves.is_put_off(current):
            earlier = self._put_off.get(key, ()) if moves.is_put_off(placement) else ()
            self._put_off[key] = list(dict.fromkeys([*earlier, *origins]))[:MOST_SUSPECTS]

    def _since(self, subject: Hashable, revision: int) -> list[_Clue]:
        found: list[_Clue] = []
        for clue in reversed(self._clues.get(subject, ())):
            if clue.change.revision <= revision or len(found) == MOST_SUSPECTS:
                break
            found.append(clue)
        return found

    def _direct(
        self, placement: Record, entry: Entry, cause: Cause, since: int, shifts: Shifts
    ) -> Iterator[Origin]:
        """The likeliest first."""
        key, namespace = placement.key, placement.namespace
        for clue in self._since((PLACEMENT, key), since):
            if clue.is_edit:
                yield clue.origin
                if not clue.change.old:
                    return  # it has nothing to go back to
        shrunk = [cluster for cluster, shift in shifts.items() if not grows(shift)]
        typed = placement.placement
        going = *typed.pending_losses, *(typed.status.leaving or ())
        for cluster in dict.fromkeys((cause.cluster, *shrunk, *shifts, *going)):
            for clue in self._since((CLUSTER, cluster), since):
                if self._reads(entry, clue):
                    yield clue.origin
        yield from (clue.origin for clue in self._since((BINDING, namespace), since))
        for name in self._sets_of(namespace, entry):
            yield from (clue.origin for clue in self._since((CLUSTER_SET, name), since))
        for other in self._related(key):
            yield from (clue.origin for clue in self._since((DECISION, other), since))
            edits = self._since((PLACEMENT, other), since)
            yield from (clue.origin for clue in edits if clue.is_edit or clue.labels[0] != clue.labels[-1])
        for limit in entry.waiting_for:
            yield from (clue.origin for clue in self._since(limit, since) if clue.is_edit)
        for clue in self._since((NAMESPACE, namespace), since) if entry.waiting_for else ():
            if self._changes_quotas(clue.change, entry):
                yield clue.origin

    def _changes_quotas(self, change: Change, entry: Entry) -> bool:
        """Whether it took a waiter's namespace out of a quota that it waited for, or into one that it has now."""
        if not (change.old and change.new):
            return False
        ledger, before, after = self._state.ledger, tags_of(change.old.body), tags_of(change.new.body)
        quotas = chain(map(ledger.quotas.get, entry.waiting_for), *ledger.covering(change.new.name).values())
        return any(quota and quota.terms.selects(*before) != quota.terms.selects(*after) for quota in quotas)

    def _related(self, key: Key) -> Iterator[Key]:
        """The placements that it follows, or keeps apart from."""
        relations = self._state.relations
        for terms in relations.terms.get(key, ()):
            yield from (other for term in terms for other in relations.targets(key, term))
        for _, others in relations.naming(key, apart=True):
            yield from others

    def _sets_of(self, namespace: str, entry: Entry) -> Collection[str]:
        bound = self._state.fleet.bindings.get(namespace, ())
        return [name for name in entry.spec.cluster_sets or sorted(bound) if name in bound]

    def _reads(self, entry: Entry, clue: _Clue) -> bool:
        """Whether the placement can tell the cluster's two versions apart. CEL may read anything."""
        policy, placements = entry.policy, self._state.placements
        if not (clue.change.old and clue.change.new) or policy.expressions:
            return True
        for each in clue.changed_inputs:
            if policy in placements.readers.of(each) or policy in placements.rankers.of(each):
                return True
        before, after = map(self._state.fleet.sets_of, clue.labels)
        return not (before ^ after).isdisjoint(self._sets_of(policy.namespace, entry))

    def _room(self, key: Key, entry: Entry, shifts: Shifts, since: int) -> Iterator[Origin]:
        """What made room for a placement that was waiting. That can be another team's doing."""
        found = []
        for clue in self._since(_ROOM, since):
            if not clue.release:
                clue.release = releases.Release(
                    self._state, clue.change, partial(self._demand_at, clue, since)
                )
            found.append((clue.origin, clue.release))
        return releases.makers(self._state, key, entry.waiting_for, shifts, found)

    def _demand_at(self, page: _Clue, since: int, key: Key) -> Demand:
        """Of a placement that may have been edited or deleted since, or along with, this change of its page."""
        for clue in reversed(self._since((PLACEMENT, key), since)):
            change = clue.change
            is_later = change.revision > page.change.revision
            if change.old and (is_later or (not change.new and clue.origin == page.origin)):
                return demand_in(change.old.placement.spec)
        return self._state.ledger.demand(key)

    def _lost_to_failure(self, shifts: Shifts) -> bool:
        clusters = self._state.fleet.clusters
        return any(
            after is None and name in clusters and clusters[name].down for name, (_, after) in shifts.items()
        )

    def _earlier(self, placement: Record, cause: Cause) -> Iterator[Origin]:
        """For a move that time, or a report, has set off."""
        if moves.is_put_off(placement):
            yield from self._put_off.get(placement.key, ())
        if cause.what is Happening.TOLERATION_LAPSED and cause.cluster in self._tainted:
            yield self._tainted[cause.cluster]


def waiting_moves(state: State) -> list[Key]:
    """The placements whose move is put off."""
    placements = state.objects.each(PLACEMENT)
    return [each.key for each in pausing(placements) if moves.is_put_off(each)]


def _subjects(clue: _Clue) -> Iterator[Hashable]:
    """What a run would look the change up by."""
    change = clue.change
    kind, record = change.kind, change.record
    if kind is CLUSTER or kind is CLUSTER_SET or kind is NAMESPACE:
        yield kind, record.name
    elif kind is BINDING:
        yield kind, record.namespace
    elif kind in QUOTA_KINDS:
        yield quota_id(kind, *record.key)
    elif kind is PLACEMENT:
        yield kind, record.key
    elif kind is DECISION:
        yield kind, owner_of(record)
    if releases.may_change_usage(change):
        yield _ROOM
