"""Counts the assignments that a write takes away, as far as the hub can tell before the scheduler has run."""

from collections.abc import Iterator
from dataclasses import dataclass

from app.admission.held_back import held_back_by
from app.engine.rules.sets import Sets
from app.fairness.slices import pausing
from app.index.records import Change
from app.index.state import State
from app.model.objects import Key, is_terminating
from app.model.registry import BINDING, CLUSTER, CLUSTER_SET, NAMESPACE, PLACEMENT
from app.store.transaction import Transaction

MOST_CHANGES = 20
_CAN_TAKE_AWAY = frozenset({CLUSTER, CLUSTER_SET, BINDING, NAMESPACE, PLACEMENT})


@dataclass(frozen=True)
class Losses:
    """An assignment is one cluster in one placement's decision."""

    lost: int = 0
    guarded: int = 0
    """Those that a RemovalGuard is asked about first. They are not in `lost`."""
    emptied: int = 0
    """Those of `lost` that go with a namespace."""
    changes: tuple[int, ...] = ()
    """The journal entries whose removals a guard is asked about."""

    def __add__(self, other: "Losses") -> "Losses":
        return Losses(
            self.lost + other.lost,
            self.guarded + other.guarded,
            self.emptied + other.emptied,
            self.changes + other.changes,
        )

    def warnings(self) -> Iterator[str]:
        if self.lost:
            yield f"this takes {_assignments(self.lost)} of clusters away from placements, whose workloads will be removed"
        if self.guarded:
            held = _assignments(self.guarded)
            ids = " ".join(map(str, self.changes[:MOST_CHANGES]))
            yield (
                f"this would take {held} away, which a RemovalGuard holds back; `berth get moves` says until when"
                + (f", and `berth approve change {ids}` goes ahead at once" if ids else "")
            )


NO_LOSSES = Losses()


def _assignments(count: int) -> str:
    return f"{count:,} assignment{'' if count == 1 else 's'}"


def losses_since(tx: Transaction, start: int, *, with_edits: bool, is_stored: bool) -> Losses:
    """Call it right after the write, before the scheduler has acted on it."""
    if not (
        changes := [change for change in tx.since(start) if change.old and change.kind in _CAN_TAKE_AWAY]
    ):
        return NO_LOSSES
    deletions = list(filter(_deletes, changes))
    losses = _by_deletions(tx, deletions) if deletions else NO_LOSSES
    if with_edits and tx.state.guards.entries and (guarded := held_back_by(tx, changes)):
        losses += Losses(guarded=guarded)
    return losses + Losses(changes=(start + 1,)) if losses.guarded and is_stored else losses


def _by_deletions(tx: Transaction, deletions: list[Change]) -> Losses:
    state, namespaces, unbound = tx.state, set(), set()
    lost: set[tuple[Key, str]] = set()
    for change in pausing(deletions):
        record = change.record
        if change.kind is CLUSTER:
            lost.update((key, record.name) for key in state.holdings.holders.get(record.name, ()))
        elif change.kind is NAMESPACE:
            namespaces.add(record.name)
        elif change.kind is BINDING:
            unbound.add(record.namespace)
        else:
            unbound.update(
                namespace for namespace, sets in state.fleet.bindings.items() if record.name in sets
            )
    lost = {(key, cluster) for key, cluster in lost if key in state.placements.entries}
    emptied = guarded = 0
    for key in pausing(state.placements.entries if namespaces or unbound else ()):
        if key[0] in namespaces:
            emptied += sum((key, cluster) not in lost for cluster in state.holdings.held_by(key))
        elif key[0] in unbound:
            outside = {(key, cluster) for cluster in _outside_its_sets(state, key)} - lost
            if state.guards.covering(key):
                guarded += len(outside)
            else:
                lost |= outside
    return Losses(len(lost) + emptied, guarded, emptied)


def begins_deletion(change: Change) -> bool:
    """A namespace with contents, or an object with a finalizer, is at first only marked as terminating."""
    old, new = change.old, change.new
    if not (old and new and new.mentions("deletionTimestamp")):
        return False
    return is_terminating(new.body) and not is_terminating(old.body)


def _deletes(change: Change) -> bool:
    if change.kind is PLACEMENT or not change.old:
        return False
    if change.kind in (CLUSTER_SET, BINDING):
        return not change.new  # they count for as long as a finalizer keeps them
    return begins_deletion(change) or not (change.new or is_terminating(change.old.body))


def _outside_its_sets(state: State, key: Key) -> list[str]:
    fleet = state.fleet
    members = Sets.parse(key[0], state.placements.entries[key].spec).members(fleet)
    return fleet.names_in(fleet.bits(state.holdings.held_by(key)) & ~members)
