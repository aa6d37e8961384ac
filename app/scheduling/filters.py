"""Which clusters a placement may have: for the whole fleet at once, and for one cluster."""

import math
from collections.abc import Mapping, Set
from dataclasses import dataclass
from enum import IntEnum

from app.model.selectors import matches
from app.scheduling.bits import Bits
from app.scheduling.facts import CelResult, Cluster, Taint
from app.scheduling.fleet import Fleet
from app.scheduling.policy import Policy, Predicate

Cel = Mapping[str, CelResult]
Flipped = Mapping[str, Set[str]]
"""By expression, the clusters for which its result may have changed."""
NO_FLIPS: Flipped = {}


@dataclass(frozen=True, slots=True)
class Funnel:
    """The clusters that are left after each filter."""

    candidates: Bits
    matching: Bits
    passing: Bits
    barred: dict[str, Bits]
    """By taint key, the matching clusters that the taint rules out. A cluster may be under several."""
    shunned: Bits
    """Those with a PreferNoSelect taint that is not tolerated."""


def candidates_of(fleet: Fleet, policy: Policy) -> Bits:
    members = 0
    for name in fleet.bound_sets(policy.namespace, policy.cluster_sets):
        members |= fleet.members[name]
    return members & fleet.eligible


def filter_fleet(fleet: Fleet, policy: Policy, held: Bits, now: float, cel: Cel) -> Funnel:
    candidates = candidates_of(fleet, policy)
    matching = 0 if policy.predicates else candidates
    for predicate in policy.predicates:
        matching |= _matching(fleet, predicate, candidates, held, cel)
    passing, shunned = matching, 0
    barred: dict[str, Bits] = {}
    for taint, tainted in fleet.tainted.items():
        if not tainted & matching:
            continue
        untolerated = _untolerated(fleet, policy, taint, now) & matching
        if taint.effect == "PreferNoSelect":
            shunned |= untolerated
        elif out := untolerated if taint.effect == "NoSelect" else untolerated & ~held:
            barred[taint.key] = barred.get(taint.key, 0) | out
            passing &= ~out
    return Funnel(candidates, matching, passing, barred, shunned & passing)


def _matching(fleet: Fleet, predicate: Predicate, among: Bits, held: Bits, cel: Cel) -> Bits:
    among = fleet.claims.select(predicate.claims, fleet.labels.select(predicate.labels, among))
    for expression in predicate.expressions:
        found, _, doubtful = cel[expression]
        among &= (found & ~doubtful) | (held & doubtful)
    return among


def _untolerated(fleet: Fleet, policy: Policy, taint: Taint, now: float) -> Bits:
    seconds = policy.tolerates_for(taint)
    if math.isinf(seconds):
        return 0 if seconds > 0 else fleet.tainted[taint]
    lapsed = 0
    for added, bits in fleet.taint_times[taint].items():
        if now >= added + seconds:
            lapsed |= bits
    return lapsed


class Standing(IntEnum):
    """How far one cluster gets through a placement's filters."""

    NOT_CANDIDATE = 0
    FAILS_PREDICATES = 1
    BARRED = 2
    BARRED_IF_NEW = 3
    SHUNNED = 4
    PASSES = 5


_STANDINGS = {
    "NoSelect": Standing.BARRED,
    "NoSelectIfNew": Standing.BARRED_IF_NEW,
    "PreferNoSelect": Standing.SHUNNED,
}


def standing_of(
    fleet: Fleet, policy: Policy, cluster: Cluster | None, now: float, cel: Cel, flipped: Flipped = NO_FLIPS
) -> Standing:
    """`cluster` may be an earlier version than the fleet's, which is how a change is judged.

    An expression counts as true where it has no result yet, or has just flipped.
    """
    sets = fleet.bound_sets(policy.namespace, policy.cluster_sets)
    if not (cluster and cluster.eligible and any(matches(fleet.sets[name], cluster.labels) for name in sets)):
        return Standing.NOT_CANDIDATE
    if policy.predicates and not any(
        predicate.selects(cluster)
        and all(
            text not in cel
            or cluster.name in flipped.get(text, ())
            or is_true(fleet, cel[text], cluster.name)
            for text in predicate.expressions
        )
        for predicate in policy.predicates
    ):
        return Standing.FAILS_PREDICATES
    return min(
        (_STANDINGS[t.effect] for t in untolerated_taints(policy, cluster, now)), default=Standing.PASSES
    )


def is_true(fleet: Fleet, result: CelResult, cluster: str) -> bool:
    return cluster in fleet.slots and bool(result.matches >> fleet.slots[cluster] & 1)


def untolerated_taints(policy: Policy, cluster: Cluster, now: float) -> list[Taint]:
    return [taint for taint, added in cluster.taints.items() if now >= added + policy.tolerates_for(taint)]
