"""How much of the hub's time the scheduler takes, and in what pieces."""

import math
from collections import Counter
from collections.abc import Container, Iterable
from weakref import WeakSet

from app.engine.policy import Policy
from app.index.records import Change
from app.index.state import State
from app.limits import LIMITS
from app.model.objects import Key
from app.model.registry import QUOTA_KINDS
from app.scheduler.queue import Urgency
from app.store.write_queue import LONGEST_INTERRUPTION_SECONDS, MOST_INTERRUPTIONS

LONG_RUN_SECONDS = 0.1
LEAST_RERANK_SHARE, MOST_RERANK_SHARE = 0.1, 0.3
RERANK_SHARE_A_PLACEMENT = 1e-5
"""Of a core. It is enough to rank each placement about once a minute."""
RERANK_BURST_SECONDS = 5.0
SHORTEST_SLICE_SECONDS = 0.01
LONGEST_SECONDS = 0.04
NEXT_LOSS_SECONDS, LONGEST_GATHERING_SECONDS = 0.01, 0.2
BETWEEN_GATHERINGS_SECONDS, BETWEEN_FULL_GATHERINGS_SECONDS = 0.3, 0.05
FULL_GATHERING = 100
"""So many losses keep the hub busy, and waiting for more of them wastes no time."""
SECONDS_A_STATUS_BYTE = 6e-8
"""About twice what it takes to encode and store one."""


class Allowance:
    """CPU time for mere re-ranking. Scores that never stop changing would otherwise take the whole core."""

    def __init__(self) -> None:
        self._spent_until, self._share = -math.inf, LEAST_RERANK_SHARE

    def spend(self, seconds: float, now: float, placements: int) -> None:
        """`placements` is how many the hub has."""
        owed = max(self._spent_until - now, 0.0) * self._share + seconds
        self._share = min(max(placements * RERANK_SHARE_A_PLACEMENT, LEAST_RERANK_SHARE), MOST_RERANK_SHARE)
        self._spent_until = now + owed / self._share

    @property
    def resumes_at(self) -> float:
        return self._spent_until - RERANK_BURST_SECONDS / self._share

    def least(self, now: float) -> Urgency:
        """The least urgent that may run now."""
        return Urgency.REFRESH if now >= self.resumes_at else Urgency.SHORT


class LargePlacements:
    """Knows the placements whose runs are long. A run commits whole, so all other writes wait for it."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._slow: WeakSet[Policy] = WeakSet()
        self._resume_at = self._latest = -math.inf
        self._interruptions: Counter[Key] = Counter()

    def has(self, key: Key) -> bool:
        state = self._state
        policy = state.placements.entries[key].policy
        if policy in self._slow or len(state.holdings.pages.get(key, ())) > LIMITS.many_pages:
            return True
        if policy.group_size.endswith("%"):
            return len(policy.groups) > LIMITS.many_pages
        clusters = len(state.fleet.clusters) if policy.count is None else policy.count
        return clusters // int(policy.group_size) + len(policy.groups) > LIMITS.many_pages

    def resumes_at(self, calm_at: float) -> float:
        """After one has given way, they wait until the failovers are over, which is at `calm_at`."""
        return max(self._resume_at, min(calm_at, self._latest))

    def rest(self, until: float) -> None:
        self._resume_at, self._latest = until, -math.inf

    def may_give_way(self, key: Key | None) -> bool:
        return key is not None and self._interruptions[key] < MOST_INTERRUPTIONS

    def note_interruption(self, key: Key, now: float, waiting: Container[Key]) -> None:
        self._interruptions = Counter({each: n for each, n in self._interruptions.items() if each in waiting})
        self._interruptions[key] += 1
        self._resume_at, self._latest = now + LIMITS.failover_calm_seconds, now + LONGEST_INTERRUPTION_SECONDS

    def note_commit(self, key: Key) -> None:
        self._interruptions.pop(key, None)

    def note_run(self, policy: Policy, seconds: float, changes: int) -> bool:
        """Whether the run was long."""
        if seconds > LONG_RUN_SECONDS:
            self._slow.add(policy)
        elif seconds < LONG_RUN_SECONDS / 4:
            self._slow.discard(policy)
        return seconds > LONG_RUN_SECONDS or changes > LIMITS.many_pages


class Rhythm:
    """Keeps commits a small part of the scheduler's work.

    A commit costs about the same for one placement as for fifty, and much more where it has large quota statuses
    to write. So such statuses lengthen the slices, and requests gather for a few commits' time after one that ran dry.
    """

    def __init__(self) -> None:
        self.slice_seconds, self.gather_seconds = SHORTEST_SLICE_SECONDS, 0.0

    def note_commit(self, changes: Iterable[Change], seconds: float) -> None:
        statuses = sum(len(change.record.json) for change in changes if change.kind in QUOTA_KINDS)
        self.slice_seconds = min(SHORTEST_SLICE_SECONDS + statuses * SECONDS_A_STATUS_BYTE, LONGEST_SECONDS)
        self.gather_seconds = min(4 * seconds, LONGEST_SECONDS)


class Losses:
    """An outage often comes as one write for each cluster. The scheduler waits a moment for the rest of them.

    A placement then fails over once, and not first to a cluster that is about to be lost as well.
    """

    def __init__(self) -> None:
        self._ends = self.gathered_at = -math.inf
        self._count = 0

    def note(self, now: float, count: int) -> None:
        is_full = self._count >= FULL_GATHERING
        if now > self._ends + (BETWEEN_FULL_GATHERINGS_SECONDS if is_full else BETWEEN_GATHERINGS_SECONDS):
            self._ends, self._count = now + LONGEST_GATHERING_SECONDS, 0
        self._count += count if now < self._ends else 0
        self.gathered_at = min(now + NEXT_LOSS_SECONDS, self._ends)
