"""Refuses a user's write that takes usage over a quota, or over a cluster's capacity."""

from collections.abc import Iterator
from contextlib import contextmanager

from app.model.errors import Forbidden
from app.model.kinds import CLUSTER, DECISION, Kind
from app.quota.accounts import NOTHING, Journal, Quota
from app.quota.keys import CLUSTERS, COUNT_KEYS, DECISIONS, Amounts, format_amount
from app.quota.ledger import Ledger
from app.quota.terms import Excess
from app.store.state import placement_of
from app.store.transaction import Transaction


@contextmanager
def within_limits(tx: Transaction, kind: Kind, name: str) -> Iterator[None]:
    """Judges the net effect of the block. Writes of other kinds can only change a quota's scope, which is free."""
    if not (kind in COUNT_KEYS or kind is CLUSTER or kind is DECISION):
        yield
        return
    ledger, start = tx.state.ledger, tx.revision
    outer, journal = ledger.journal, Journal()
    ledger.journal = journal
    try:
        yield
    finally:
        ledger.journal = outer

    for quota in sorted(journal.quotas, key=lambda each: each.id):
        growth = journal.quotas[quota]
        if kind is CLUSTER:
            # What runs on a cluster comes along when it changes sets, and may end up above a limit.
            growth = {CLUSTERS: growth.get(CLUSTERS, 0)}
        if ledger.quotas.get(quota.id) is not quota:
            continue
        why = _exceeded(quota, growth)
        if kind is DECISION and growth.get(DECISIONS, 0) > 0:
            owner = placement_of(tx.since(start)[0].new)
            why = quota.terms.unspecified(ledger.demands.get(owner, NOTHING) if owner else NOTHING) or why
        if why:
            raise Forbidden.of(kind, name, why)
    for cluster in sorted(journal.clusters):
        if why := _overbooked(ledger, cluster, journal.clusters[cluster]):
            raise Forbidden.of(kind, name, why)


def _exceeded(quota: Quota, growth: Amounts) -> str | None:
    excesses = [
        Excess(limit, more, used - more)
        for limit in quota.terms.limits
        if (more := growth.get(limit.key, 0)) > 0 and (used := quota.used.get(limit.key, 0)) > limit.amount
    ]
    return quota.terms.exceeded(excesses) if excesses else None


def _overbooked(ledger: Ledger, cluster: str, growth: Amounts) -> str | None:
    key = ledger.capacity.lacking(cluster, {key: 0 for key, more in growth.items() if more > 0})
    if key is None:
        return None
    requested, used, limited = (
        format_amount(key, amount)
        for amount in (
            growth[key],
            ledger.reserved(cluster).get(key, 0) - growth[key],
            ledger.capacity.allocatable[cluster].get(key, 0),
        )
    )
    return (
        f"exceeded capacity of cluster {cluster}, requested: {key}={requested}, used: {key}={used}, "
        f"limited: {key}={limited}"
    )
