"""What lapses with time alone. It is derived from the fleet, so a new leader needs no timers from the last one."""

import math
from collections.abc import Collection

from app.scheduling.fleet import Fleet
from app.scheduling.policy import Toleration


def lapsed_tolerations(
    fleet: Fleet, tolerations: Collection[Toleration], after: float, now: float
) -> tuple[list[str], float]:
    """The clusters with a taint whose `tolerationSeconds` ran out for some placement, and the next deadline."""
    upcoming, clusters = math.inf, 0
    for taint, times in fleet.taint_times.items():
        for seconds in {
            each.seconds for each in tolerations if each.seconds < math.inf and each.matches(taint)
        }:
            for added, bits in times.items():
                if added + seconds > now:
                    upcoming = min(upcoming, added + seconds)
                elif added + seconds > after:
                    clusters |= bits
    return fleet.names_in(clusters), upcoming


def lapsed_scores(fleet: Fleet, after: float, now: float) -> tuple[list[tuple[str, str]], float]:
    """The cluster and the name of each AddOnPlacementScore that passed its `validUntil`, and the next deadline."""
    upcoming, scores = math.inf, []
    for resource, by_cluster in fleet.scores.items():
        for cluster, (_, valid_until) in by_cluster.items():
            if valid_until > now:
                upcoming = min(upcoming, valid_until)
            elif valid_until > after:
                scores.append((cluster, resource))
    return scores, upcoming
