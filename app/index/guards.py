"""Which RemovalGuards cover each placement, and how much each guard covers and holds back."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from app.engine.pacing.guards import Guard
from app.model.copies import OCM_SOURCE, SOURCE_LABEL, is_comparing
from app.model.matcher import Matcher
from app.model.names import BUILT_IN_GUARD
from app.model.objects import Json, Key
from app.model.placements import TypedPlacement
from app.model.selectors import selector_of
from app.model.shares import Share
from app.model.times import parse_duration, parse_time
from app.quota.namespaces import Namespaces


class Pending(NamedTuple):
    """A placement's pending move, as far as other placements need to know it."""

    removals: int
    """Those that use an allowance."""
    revision: int
    """When the last of the removals became pending."""
    needs_approval: bool
    is_own: bool


def pending_of(placement: TypedPlacement) -> Pending | None:
    if not (move := placement.status.pending_move):
        return None
    revision = max(placement.pending_revisions.values(), default=0)
    removals = 0 if placement.is_pin_pending else move.lost - (move.requested or 0)
    return Pending(removals, revision, bool(move.causes), bool(move.own))


class Made(NamedTuple):
    """Removals that went ahead without approval."""

    namespace: str
    is_own: bool
    time: float
    removals: int


EVERYONE = ""
"""In place of a namespace, for the sums over all of them."""


@dataclass(slots=True, eq=False)
class GuardEntry:
    """Each namespace has an allowance of its own. What the fleet's changes cause also uses one that all share."""

    name: str
    spec: Json
    generation: int
    namespaces: Matcher
    placements: Matcher
    approved_until: int = 0
    recent: list[Made] = field(default_factory=list)
    covered: Counter[str] = field(default_factory=Counter)
    """By namespace, how many decisions it covers."""
    pending: Counter[str] = field(default_factory=Counter)
    """By namespace, how many removals wait and are not approved."""
    shared: Counter[str] = field(default_factory=Counter)
    """Those of `pending` that a change of the fleet caused."""
    delay: float = field(init=False)
    window: float = field(init=False)
    max_removals: Share = field(init=False)
    min_remaining: Share = field(init=False)

    def __post_init__(self) -> None:
        self.delay, self.window = parse_duration(self.spec["delay"]), parse_duration(self.spec["window"])
        self.max_removals = Share.parse(self.spec["maxRemovals"])
        self.min_remaining = Share.parse(self.spec["minRemaining"])

    def unapproved(self, pending: Pending | None) -> tuple[int, int]:
        """How much a pending move uses of its namespace's allowance, and of the one that all share."""
        if not pending or pending.revision <= self.approved_until:
            return 0, 0
        return pending.removals, 0 if pending.is_own else pending.removals

    def count(self, namespace: str, decisions: int, pending: Pending | None = None, sign: int = 1) -> None:
        for scope in (namespace, EVERYONE):
            _add(self.covered, scope, sign * decisions)
        if pending:
            for counts, more in zip((self.pending, self.shared), self.unapproved(pending), strict=True):
                _add(counts, namespace, sign * more)

    def recent_removals(self, now: float) -> list[Made]:
        # A stored time is rounded down to a second.
        return [each for each in self.recent if self.window and each.time + 1 + self.window > now]

    def allowance(self, namespace: str, now: float, besides: Pending | None, is_own: bool) -> int:
        """How many more removals need no approval, leaving out one pending move. It is negative past the limit."""
        recent, (own, shared) = self.recent_removals(now), self.unapproved(besides)
        made = sum(each.removals for each in recent if each.namespace == namespace)
        left = self.max_removals.of(self.covered[namespace]) - made - self.pending[namespace] + own
        if is_own:
            return left
        used = self.shared.copy()
        used[namespace] -= shared
        for each in recent:
            used[each.namespace] += 0 if each.is_own else each.removals
        return min(left, self._left_to_share(namespace, used))

    def _left_to_share(self, namespace: str, used: Counter[str]) -> int:
        """Each namespace's percentage is rounded up, so a slip could otherwise empty a thousand small ones.

        Another namespace adds or takes less than one removal, however many placements it has.
        """
        share = self.max_removals
        if not share.is_percentage:
            return share.number - used.total()
        hundredths = share.number * self.covered[namespace] + sum(
            max(-99, min(share.number * covered - 100 * used.get(other, 0), 99))
            for other, covered in self.covered.items()
            if other not in (namespace, EVERYONE)
        )
        return -(-hundredths // 100) - used[namespace] - used[EVERYONE]


def _add(counts: Counter[str], key: str, more: int) -> None:
    """Empty entries go, so the index does not leak."""
    if total := counts.get(key, 0) + more:
        counts[key] = total
    else:
        counts.pop(key, None)


class Guards:
    def __init__(
        self,
        held_by: Callable[[Key], Collection[str]],
        labels: Mapping[Key, Mapping[str, str]],
        namespaces: Namespaces,
    ) -> None:
        """The arguments are live views of what each placement holds, of the managed ones' labels, and of the namespaces."""
        self._held_by, self._labels, self._namespaces = held_by, labels, namespaces
        self.entries: dict[str, GuardEntry] = {}
        self.pending: dict[Key, Pending] = {}
        self.delayed: set[Key] = set()
        """Those of `pending` that need no approval."""
        self.is_comparing = False
        self._covering: dict[Key, tuple[GuardEntry, ...]] = {}

    def covering(self, placement: Key) -> tuple[GuardEntry, ...]:
        return self._covering.get(placement, ())

    def coverage(self) -> dict[Key, tuple[GuardEntry, ...]]:
        """A copy of what `covering` gives for each covered placement."""
        return dict(self._covering)

    def that_would_cover(self, namespace: str, labels: Mapping[str, str]) -> tuple[GuardEntry, ...]:
        """The built-in guard covers only what no other does, and nothing that is only compared with an OCM hub."""
        outer = self._namespaces.labels(namespace)
        found = [
            each
            for _, each in sorted(self.entries.items())
            if each.placements(labels) and each.namespaces(outer)
        ]
        if len(found) > 1 or (self.is_comparing and labels.get(SOURCE_LABEL) == OCM_SOURCE):
            return tuple(each for each in found if each.name != BUILT_IN_GUARD)
        return tuple(found)

    def for_run(self, placement: Key, now: float) -> list[Guard]:
        return [
            Guard(
                guard.name,
                guard.delay,
                partial(guard.allowance, placement[0], now, self.pending.get(placement)),
                guard.min_remaining,
                guard.approved_until,
                guard.generation,
            )
            for guard in self.covering(placement)
        ]

    def put_connector(self, body: Json | None) -> None:
        if self.is_comparing != is_comparing(body):
            self.is_comparing = not self.is_comparing
            self.cover_again(self._labels)

    def put_placement(self, key: Key, pending: Pending | None) -> None:
        """Call it after its labels have been updated."""
        self._count(key, -1)
        self.delayed.discard(key)
        if pending:
            self.pending[key] = pending
            if not pending.needs_approval:
                self.delayed.add(key)
        else:
            self.pending.pop(key, None)
        if self.entries:
            self._cover(key)

    def count_decisions(self, placement: Key, more: int) -> None:
        for guard in self.covering(placement):
            guard.count(placement[0], more)

    def put_guard(self, name: str, body: Json | None) -> None:
        old = self.entries.pop(name, None)
        if body:
            spec, status = body["spec"], body.get("status", {})
            selectors = (
                Matcher(selector_of(spec["namespaceSelector"])),
                Matcher(selector_of(spec["placementSelector"])),
            )
            guard = old if old and old.spec == spec else GuardEntry(name, spec, 0, *selectors)
            self.entries[name], guard.generation = guard, body["metadata"]["generation"]
            guard.recent = [
                Made(
                    each.get("namespace", ""), each.get("own", False), parse_time(each["time"]), each["count"]
                )
                for each in status.get("recentRemovals", ())
            ]
            if guard.approved_until != (until := status.get("approvedUntil", 0)):
                guard.approved_until = until
                guard.pending.clear()
                guard.shared.clear()
                for key, each in self.pending.items():
                    if guard in self.covering(key):
                        guard.count(key[0], 0, each)
        if self.entries.get(name) is not old:
            self.cover_again(self._labels)

    def cover_again(self, keys: Iterable[Key]) -> None:
        for key in keys:
            self._count(key, -1)
            self._cover(key)

    def _cover(self, key: Key) -> None:
        labels = self._labels.get(key)
        if labels is not None and (guards := self.that_would_cover(key[0], labels)):
            self._covering[key] = guards
            self._count(key, 1)

    def _count(self, key: Key, sign: int) -> None:
        """With a sign of -1, the placement is also no longer covered."""
        for guard in self._covering.pop(key, ()) if sign < 0 else self._covering[key]:
            guard.count(key[0], len(self._held_by(key)), self.pending.get(key), sign)
