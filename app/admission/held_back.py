"""A quick look at whether a guard will hold an edit back, so that the answer to the write can say so.

It runs the filters alone, and only for a few placements. The scheduler has the last word.
"""

from collections.abc import Iterator
from itertools import islice

from app.engine.rule import Context
from app.index.records import Change, Record
from app.index.state import State
from app.model.names import UNAVAILABLE_TAINT, UNREACHABLE_TAINT
from app.model.objects import Key, labels_of
from app.model.placements import COUNT
from app.model.registry import CLUSTER, PLACEMENT
from app.store.transaction import Transaction

MOST_LOOKS = 200


def held_back_by(tx: Transaction, changes: list[Change]) -> int:
    """How many assignments these edits of clusters and placements would take away."""
    found: set[tuple[Key, str]] = set()
    for key, clusters in islice(_suspects(tx, changes), MOST_LOOKS):
        found.update((key, name) for name in _going(tx.state, key, clusters, tx.now))
    return len(found)


def _suspects(tx: Transaction, changes: list[Change]) -> Iterator[tuple[Key, list[str]]]:
    holdings, guards = tx.state.holdings, tx.state.guards
    for _, kind, old, new, _ in changes:
        if not (old and new):
            continue
        if kind is CLUSTER and (holders := holdings.holders.get(new.name)):
            if _standing(old) != _standing(new):
                yield from ((key, [new.name]) for key in holders if guards.covering(key))
        elif kind is PLACEMENT and guards.covering(new.key) and old.body["spec"] != new.body["spec"]:
            yield new.key, list(holdings.held_by(new.key))


def _standing(cluster: Record) -> tuple[object, ...]:
    """What an edit can change of it, but for the taints of a failure, which no guard holds back."""
    spec = cluster.body["spec"]
    taints = [
        each for each in spec.get("taints", ()) if each["key"] not in (UNREACHABLE_TAINT, UNAVAILABLE_TAINT)
    ]
    return {**spec, "taints": taints}, labels_of(cluster.body)


def _going(state: State, key: Key, clusters: list[str], now: float) -> list[str]:
    fleet, policy, placement = (
        state.fleet,
        state.placements.entries[key].policy,
        state.objects.get(PLACEMENT, *key),
    )
    assert placement
    if policy.mistakes or policy.expressions:
        return []
    status, held = placement.placement.status, state.holdings.held_by(key)
    least = max(min(guard.min_remaining.of(len(held)), len(held)) for guard in state.guards.covering(key))
    if COUNT in (status.lowered or ()) and policy.count is not None and policy.count < least <= len(clusters):
        return clusters[policy.count :]
    among = passing = fleet.bits(clusters)
    context = Context(fleet, among, now, {})
    for rule in policy.filters:
        passing = rule.keep_once_back(context, passing)
    known = placement.placement.going
    return (
        [name for name in fleet.names_in(among & ~passing) if name not in known] if passing != among else []
    )
