"""What lapses with time alone: tolerations with `tolerationSeconds`, and scores with `validUntil`."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from app.scheduling.fleet import Fleet
from app.scheduling.policy import Policy


class Lapses(NamedTuple):
    clusters: list[str]
    """Those with a taint whose toleration has run out for some placement."""
    scores: list[tuple[str, str]]
    """Cluster and AddOnPlacementScore name."""
    next_deadline: float


def lapses(fleet: Fleet, policies: Iterable[Policy], after: float, now: float) -> Lapses:
    """Derived from the fleet alone, so a new leader needs no timers from the last one."""
    upcoming, clusters, scores = math.inf, 0, []
    tolerations = {each for policy in policies for each in policy.tolerations} if fleet.tainted else set()
    for taint, times in fleet.taint_times.items():
        for seconds in {
            each.seconds for each in tolerations if each.seconds < math.inf and each.matches(taint)
        }:
            for added, bits in times.items():
                if added + seconds > now:
                    upcoming = min(upcoming, added + seconds)
                elif added + seconds > after:
                    clusters |= bits
    for resource, by_cluster in fleet.scores.items():
        for cluster, (_, valid_until) in by_cluster.items():
            if valid_until > now:
                upcoming = min(upcoming, valid_until)
            elif valid_until > after:
                scores.append((cluster, resource))
    return Lapses(fleet.names_in(clusters), scores, upcoming)
