"""How much of the hub's time the scheduler takes, and in what pieces."""

import math

from app.controllers.backlog import Urgency

RERANK_SHARE = 0.3
RERANK_BURST_SECONDS = 5.0
SHORTEST_SLICE_SECONDS = 0.01
LONGEST_SLICE_SECONDS = 0.025
LONGEST_GATHER_SECONDS = 0.04


class Allowance:
    """CPU time for mere re-ranking. Scores that never stop changing would otherwise take the whole core."""

    def __init__(self) -> None:
        self._spent_until = -math.inf

    def spend(self, seconds: float, now: float) -> None:
        self._spent_until = max(self._spent_until, now) + seconds / RERANK_SHARE

    @property
    def resumes_at(self) -> float:
        return self._spent_until - RERANK_BURST_SECONDS / RERANK_SHARE

    def least(self, now: float) -> Urgency:
        """The least urgent that may run now."""
        return Urgency.RERANK if now >= self.resumes_at else Urgency.SHORT


class Rhythm:
    """Keeps commits a small part of the scheduler's work.

    A commit costs about the same for one placement as for fifty, and much more where it has large quota statuses
    to write. The dearer commits are, the longer a slice runs, and the longer marks gather after one that ran dry.
    """

    def __init__(self) -> None:
        self.commit_seconds = 0.0
        """How long the last slice took to commit."""

    @property
    def slice_seconds(self) -> float:
        return min(max(self.commit_seconds, SHORTEST_SLICE_SECONDS), LONGEST_SLICE_SECONDS)

    @property
    def gather_seconds(self) -> float:
        return min(4 * self.commit_seconds, LONGEST_GATHER_SECONDS)
