"""What scheduling reads from clusters, sets and scores. A change that leaves these equal concerns nobody."""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from app.engine.bits import Bits
from app.model.names import UNAVAILABLE_TAINT, UNREACHABLE_TAINT
from app.model.values import Value

RANKED_RESOURCES = ("cpu", "memory")

FieldPath = tuple[str, ...]
"""Such as ("status", "version", "kubernetes")."""


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


class Cluster(Value):
    name: str
    accepted: bool
    terminating: bool
    labels: dict[str, str]
    claims: dict[str, str]
    taints: dict[Taint, float]
    """Each with the time at which it was added."""
    ranked: dict[str, float]
    """Allocatable cpu and memory, where the cluster reports their capacity too."""
    never_reported: bool = False
    late: bool = False
    fields: Mapping[FieldPath, str] = MappingProxyType({})
    """Those of the rules' `cluster_fields` that it has."""

    @property
    def down(self) -> bool:
        return bool(self.taints) and any(
            taint.key in (UNREACHABLE_TAINT, UNAVAILABLE_TAINT) for taint in self.taints
        )

    @property
    def eligible(self) -> bool:
        return self.accepted and not self.terminating


class Scores(NamedTuple):
    """One AddOnPlacementScore."""

    values: dict[str, int]
    valid_until: float = math.inf

    def value(self, name: str, now: float) -> int:
        return self.values.get(name, 0) if now < self.valid_until else 0


NO_SCORES = Scores({})


class CelResult(NamedTuple):
    """What one CEL expression gives over the fleet. It is worked out elsewhere, away from the event loop."""

    matches: Bits = 0
    mistake: str | None = None
    """Why the expression cannot be used: it does not compile, or costs too much to compile."""
    doubtful: Bits = 0
    """Clusters that have changed since. A placement neither gains nor loses one of these by this expression."""
    costly: Bits = 0
    """Clusters on which it broke a limit. They do not match."""
    too_costly: Mapping[Any, str] = MappingProxyType({})
    """By `Policy.access`, why it costs too much on those candidates as a whole."""

    def mistake_for(self, access: object) -> str | None:
        return self.mistake or (self.too_costly.get(access) if self.too_costly else None)
