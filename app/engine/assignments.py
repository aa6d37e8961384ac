"""What a placement holds, cluster by cluster, and how each of those stands."""

import math
from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from app.engine.fleet import Fleet
from app.engine.options import Disruption
from app.model.placements import TypedPlacement
from app.model.times import parse_time
from app.model.values import Value

Replicas = Mapping[str, int]
"""By cluster, how many replicas a placement has there. It is 1 for a placement without replicas."""


class Phase(StrEnum):
    STARTING = "Starting"
    """The placement asks for reports of readiness, and has none that says ready."""
    RUNNING = "Running"
    LEAVING = "Leaving"
    """All of its replicas stay only until their replacements are available."""
    FAILED = "Failed"
    """The cluster is down."""


class Assignment(NamedTuple):
    cluster: str
    replicas: int
    phase: Phase
    ready_since: float
    """Infinity while it is not ready. Minus infinity if nobody has kept the time."""
    leaving: int
    """How many of the replicas are on their way out."""


class Assignments(Value):
    """A placement's decision. Most clusters simply run, so an `Assignment` is made only when it is asked for."""

    fleet: Fleet
    held: Replicas
    rules: Disruption | None
    ready_since: Mapping[str, float]
    leaving: Replicas

    @classmethod
    def of(cls, fleet: Fleet, held: Replicas, placement: TypedPlacement) -> "Assignments":
        if (disruption := placement.spec.disruption) is None:
            return cls(fleet, held, None, {}, {})
        status = placement.status
        leaving = {name: each.replicas for name, each in (status.departures or {}).items()}
        return cls(fleet, held, Disruption.parse(disruption), times_in(status.ready_since), leaving)

    def on(self, cluster: str) -> Assignment:
        """A cluster that it does not hold is judged as if it had just been gained."""
        replicas, fleet = self.held.get(cluster, 0), self.fleet
        since = self.ready_since.get(
            cluster, math.inf if self.rules and self.rules.is_reported else -math.inf
        )
        leaving = min(self.leaving.get(cluster, 0), replicas)
        if not fleet.contains(fleet.everyone & ~fleet.down, cluster):
            phase = Phase.FAILED
        elif leaving and leaving == replicas:
            phase = Phase.LEAVING
        else:
            phase = Phase.STARTING if since == math.inf else Phase.RUNNING
        return Assignment(cluster, replicas, phase, since, leaving)

    def is_available(self, cluster: str, now: float) -> bool:
        """Whether it counts toward minAvailable. One that is leaving still does."""
        _, _, phase, since, _ = self.on(cluster)
        return phase is not Phase.FAILED and now >= since + (self.rules.min_ready if self.rules else 0)

    def available(self, now: float) -> int:
        return sum(count for name, count in self.held.items() if self.is_available(name, now))

    @property
    def failed(self) -> list[str]:
        return self.fleet.down_among(self.held)

    @property
    def lasting(self) -> Replicas:
        """What it can count on: all that has not failed, and is not on its way out."""
        failed = set(self.failed)
        left = (
            (name, count - self.leaving.get(name, 0))
            for name, count in self.held.items()
            if name not in failed
        )
        return {name: count for name, count in left if count > 0 or name not in self.leaving}

    def phases(self) -> dict[str, int]:
        """As in `status.phases`."""
        starting = leaving = failed = 0
        for each in map(self.on, self.held if self.rules else self.failed):
            if each.phase is Phase.FAILED:
                failed += each.replicas
            else:
                leaving += each.leaving
                starting += each.replicas - each.leaving if each.phase is Phase.STARTING else 0
        counts = {"starting": starting, "leaving": leaving, "failed": failed}
        return {phase: count for phase, count in counts.items() if count}


def times_in(stamps: Mapping[str, str] | None) -> dict[str, float]:
    return {name: parse_time(text) for name, text in stamps.items()} if stamps else {}
