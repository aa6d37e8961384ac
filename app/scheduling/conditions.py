"""A decision in the words of a placement's conditions."""

from collections.abc import Sequence
from typing import NamedTuple

from app.model.cluster_health import NEVER_REPORTED_ADVICE
from app.model.errors import Cause, quoted
from app.model.names import UNREACHABLE_TAINT
from app.scheduling.engine import Decision
from app.scheduling.fleet import Fleet
from app.scheduling.policy import Policy

MOST_NAMED = 3


class Verdict(NamedTuple):
    status: str
    reason: str
    message: str


SATISFIED = Verdict("True", "AllDecisionsScheduled", "All cluster decisions scheduled")
WELL_CONFIGURED = Verdict("False", "Succeedconfigured", "Placement configurations check pass")


def misconfiguration(mistakes: Sequence[Cause]) -> Verdict:
    if not mistakes:
        return WELL_CONFIGURED
    return Verdict("True", "Misconfigured", few([str(mistake)[:600] for mistake in mistakes], "; "))


def satisfaction(fleet: Fleet, policy: Policy, decision: Decision) -> Verdict:
    selected, namespace = len(decision.selected), quoted(policy.namespace)
    if not decision.funnel.candidates:
        if not fleet.bound_sets(policy.namespace):
            message = f"No cluster set is bound to namespace {namespace}; create a ManagedClusterSetBinding"
            return Verdict("False", "NoManagedClusterSetBindings", message)
        if not (sets := fleet.bound_sets(policy.namespace, policy.cluster_sets)):
            message = f"None of the sets {few(sorted(policy.cluster_sets))} is bound to namespace {namespace}"
            return Verdict("False", "NoIntersection", message)
        return Verdict("False", "AllManagedClusterSetsEmpty", f"No accepted cluster in {few(sorted(sets))}")

    short = selected < (policy.count or 0)
    # Without a count, capacity is a plain filter for as long as any cluster fits.
    by_quota = [refusal for refusal in decision.refusals if refusal.reason == "QuotaExceeded"]
    if decision.refusals and (short or not selected or (policy.count is None and by_quota)):
        first = (by_quota or decision.refusals)[0]
        return Verdict("False", first.reason, f"{first.message}; {summary(fleet, policy, decision)}")
    if not selected:
        return Verdict("False", "NoManagedClusterMatched", summary(fleet, policy, decision))
    return (
        Verdict("False", "NotAllDecisionsScheduled", summary(fleet, policy, decision)) if short else SATISFIED
    )


def summary(fleet: Fleet, policy: Policy, decision: Decision) -> str:
    """Such as "2 of 3 selected; of 40 candidates 31 fail the predicates, 7 have the taint maintenance"."""
    funnel, selected = decision.funnel, len(decision.selected)
    head = f"{selected} selected" if policy.count is None else f"{selected} of {policy.count} selected"
    if decision.mistakes:
        return f"{head}; nothing is added while the placement is misconfigured"
    parts = []
    if failing := (funnel.candidates & ~funnel.matching).bit_count():
        parts.append(f"{failing} {'fails' if failing == 1 else 'fail'} the predicates")
    for key, bits in sorted(funnel.barred.items()):
        who = f"1 ({fleet.names_in(bits)[0]}) has" if bits.bit_count() == 1 else f"{bits.bit_count()} have"
        parts.append(f"{who} the taint {key}")
    refused = 0
    for refusal in decision.refusals:
        refused |= refusal.scope
    left = funnel.passing & ~fleet.bits(decision.selected)
    if full := (left & refused).bit_count():
        parts.append(f"{full} {'has' if full == 1 else 'have'} no room")
    if (policy.count is None or selected < policy.count) and (skewed := (left & ~refused).bit_count()):
        parts.append(f"{skewed} would break the spread")
    candidates = funnel.candidates.bit_count()
    counted = f"{candidates} candidate{'' if candidates == 1 else 's'}"
    message = f"{head}; of {counted} {few(parts, most=6)}" if parts else f"{head}; {counted}"
    unreported = funnel.barred.get(UNREACHABLE_TAINT, 0) & fleet.never_reported
    for key in funnel.barred.keys() - {UNREACHABLE_TAINT}:
        unreported &= ~funnel.barred[key]
    return f"{message}; {NEVER_REPORTED_ADVICE}" if unreported and selected < (policy.count or 1) else message


def few(items: list[str], separator: str = ", ", most: int = MOST_NAMED) -> str:
    return separator.join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")
