"""Which RemovalGuards cover each placement, and how much each guard covers and holds back."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from app.model.matcher import Matcher
from app.model.objects import Json, Key, dig
from app.model.selectors import selector_of
from app.model.shares import Share
from app.model.times import parse_duration, parse_time
from app.quota.namespaces import Namespaces
from app.scheduling.moves.guarding import Guard


class Pending(NamedTuple):
    """A placement's pending move, as far as other placements need to know it."""

    removals: int
    revision: int
    """When the last of the removals became pending."""
    needs_approval: bool


def pending_of(placement: Json) -> Pending | None:
    if not (move := dig(placement, "status", "pendingMove")):
        return None
    return Pending(move["lost"], max(move.get("revisions", {}).values(), default=0), bool(move.get("causes")))


@dataclass(slots=True, eq=False)
class GuardEntry:
    name: str
    spec: Json
    generation: int
    namespaces: Matcher
    placements: Matcher
    approved_until: int = 0
    recent: list[tuple[float, int]] = field(default_factory=list)
    covered: int = 0
    """How many decisions it covers."""
    pending: int = 0
    """How many removals wait, and are not approved."""
    delay: float = field(init=False)
    window: float = field(init=False)
    max_removals: Share = field(init=False)
    min_remaining: Share = field(init=False)

    def __post_init__(self) -> None:
        self.delay, self.window = parse_duration(self.spec["delay"]), parse_duration(self.spec["window"])
        self.max_removals = Share.parse(self.spec["maxRemovals"])
        self.min_remaining = Share.parse(self.spec["minRemaining"])

    def unapproved(self, pending: Pending | None) -> int:
        return pending.removals if pending and pending.revision > self.approved_until else 0

    def recent_removals(self, now: float) -> list[tuple[float, int]]:
        # A stored time is rounded down to a second.
        return [(time, count) for time, count in self.recent if self.window and time + 1 + self.window > now]

    def allowance(self, now: float) -> int:
        """How many more removals need no approval. It is negative once there are too many."""
        made = sum(count for _, count in self.recent_removals(now))
        return self.max_removals.of(self.covered) - self.pending - made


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
        self._covering: dict[Key, tuple[GuardEntry, ...]] = {}

    def covering(self, placement: Key) -> tuple[GuardEntry, ...]:
        return self._covering.get(placement, ())

    def coverage(self) -> dict[Key, tuple[GuardEntry, ...]]:
        """A copy of what `covering` gives for each covered placement."""
        return dict(self._covering)

    def that_would_cover(self, namespace: str, labels: Mapping[str, str]) -> Iterator[GuardEntry]:
        for name in sorted(self.entries):
            guard = self.entries[name]
            if guard.placements(labels) and guard.namespaces(self._namespaces.labels(namespace)):
                yield guard

    def for_run(self, placement: Key, now: float) -> list[Guard]:
        own = self.pending.get(placement)
        return [
            Guard(
                guard.name,
                guard.delay,
                guard.allowance(now) + guard.unapproved(own),
                guard.min_remaining,
                guard.approved_until,
                guard.generation,
            )
            for guard in self.covering(placement)
        ]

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
            guard.covered += more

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
                (parse_time(each["time"]), each["count"]) for each in status.get("recentRemovals", ())
            ]
            if guard.approved_until != (until := status.get("approvedUntil", 0)):
                guard.approved_until = until
                guard.pending = sum(
                    guard.unapproved(each)
                    for key, each in self.pending.items()
                    if guard in self.covering(key)
                )
        if self.entries.get(name) is not old:
            self.cover_again(self._labels)

    def cover_again(self, keys: Iterable[Key]) -> None:
        for key in keys:
            self._count(key, -1)
            self._cover(key)

    def _cover(self, key: Key) -> None:
        labels = self._labels.get(key)
        if labels is not None and (guards := tuple(self.that_would_cover(key[0], labels))):
            self._covering[key] = guards
            self._count(key, 1)

    def _count(self, key: Key, sign: int) -> None:
        """With a sign of -1, the placement is also no longer covered."""
        for guard in self._covering.pop(key, ()) if sign < 0 else self._covering[key]:
            guard.covered += sign * len(self._held_by(key))
            guard.pending += sign * guard.unapproved(self.pending.get(key))
