"""Works out from the objects what each guard covers and holds back. A wrong index would let a slip through."""

from collections import Counter
from collections.abc import Iterator, Sequence

from app.index.guards import EVERYONE, pending_of
from app.index.records import Record
from app.index.state import State
from app.model.copies import OCM_SOURCE, is_comparing, is_copy
from app.model.matcher import Matcher
from app.model.names import BUILT_IN_GUARD
from app.model.objects import dig, labels_of
from app.model.placements import TypedPlacement
from app.model.registry import CONNECTOR, GUARD, PLACEMENT
from app.model.selectors import selector_of
from app.quota.recount import Recount


class GuardsSnapshot:
    """The index of guards at one revision."""

    def __init__(self, state: State) -> None:
        guards = state.guards
        self._covering, self._pending = guards.coverage(), dict(guards.pending)
        self._counts = {
            name: (Counter(each.covered), Counter(each.pending), Counter(each.shared))
            for name, each in guards.entries.items()
        }

    def faults(self, records: Sequence[Record], recount: Recount) -> Iterator[str | None]:
        """As `Snapshot.faults`. The recount has the namespaces, and what each placement holds."""
        guards = {each.name: each.body for each in records if each.kind is GUARD}
        if not (guards or self._counts):
            return
        namespaces, placements = (
            {name: Matcher(selector_of(guard["spec"][field])) for name, guard in guards.items()}
            for field in ("namespaceSelector", "placementSelector")
        )
        covered, waiting, shared = ({name: Counter[str]() for name in guards} for _ in range(3))
        compares = any(
            is_comparing(each.body) for each in records if each.kind is CONNECTOR and each.name == OCM_SOURCE
        )
        for record in (each for each in records if each.kind is PLACEMENT):
            key, body, names, pending = record.key, record.body, set(), None
            if TypedPlacement(body).is_active:
                home, pending = recount.namespaces.get(record.namespace), pending_of(TypedPlacement(body))
                outer, own = labels_of(home) if home else {}, labels_of(body)
                names = {name for name in guards if namespaces[name](outer) and placements[name](own)}
            if len(names) > 1 or (compares and is_copy(body)):
                names.discard(BUILT_IN_GUARD)
            booked = set(record.placement.status.booked or ())
            for name in names:
                covered[name].update(
                    dict.fromkeys((key[0], EVERYONE), len(recount.held.get(key, {}).keys() - booked))
                )
                if pending and pending.revision > (dig(guards[name], "status", "approvedUntil") or 0):
                    waiting[name][key[0]] += pending.removals
                    shared[name][key[0]] += 0 if pending.is_own else pending.removals
            indexed = {guard.name for guard in self._covering.get(key, ())}, self._pending.get(key)
            yield None if indexed == (names, pending) else f"the guards of placement {'/'.join(key)}"
        for name in sorted(guards.keys() | self._counts.keys()):
            same = name in guards and self._counts.get(name) == (covered[name], waiting[name], shared[name])
            yield None if same else f"the counts of guard {name}"
