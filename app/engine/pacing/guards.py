"""A RemovalGuard, as it stands for one placement at one moment."""

from collections.abc import Callable

from app.model.names import BUILT_IN_GUARD
from app.model.shares import Share
from app.model.values import Value

MOST_LISTED = 100
MAX_REMOVALS, MIN_REMAINING = "MaxRemovals", "MinRemaining"


class Guard(Value):
    name: str
    delay: float
    allowance: Callable[[bool], int]
    """How many more removals need no approval, after those of other placements and those within the window. It takes
    whether the placement's own namespace caused them."""
    min_remaining: Share
    approved_until: int
    generation: int

    @property
    def is_built_in(self) -> bool:
        return self.name == BUILT_IN_GUARD

    def finds_too_few(self, has: int, keeps: int) -> bool:
        return keeps < min(self.min_remaining.of(has), has)
