"""Carries out a move. The pages, the status, the history and the usage commit together."""

import math
from collections.abc import Mapping
from functools import partial

from app.engine.pacing.step import Move
from app.engine.pages import groups_of
from app.engine.policy import Policy
from app.engine.seniority import after_move
from app.index.guards import Made
from app.index.records import Record
from app.model.causes import Cause, Happening
from app.model.names import SATISFIED, SCHEDULING_FAILED
from app.model.objects import Json, with_condition
from app.model.placements import TypedPlacement
from app.model.registry import PLACEMENT
from app.model.shifts import Shifts, grows
from app.model.times import parse_time, timestamp
from app.model.values import Value
from app.model.views import json_of
from app.scheduler import remnants
from app.scheduler.allowances import count_removals
from app.scheduler.pages import group_names, kept_groups, pages_for, stored_scores, write_pages
from app.scheduler.status import PREEMPTED, group_statuses, status_of
from app.store import history
from app.store.transaction import Transaction

MOST_MARKS = 20


class Outcome(Value):
    shifts: Shifts
    freed: bool = False
    """Whether any room came free."""
    scores_due: float | None = None
    """When to run again, to write scores that `scoreRateLimit` has held back."""
    move_due: float = math.inf
    """When to run again, to take a move further."""
    has_evicted: bool = False


def write_move(
    tx: Transaction,
    placement: Record,
    move: Move,
    cause: Cause,
    *,
    rebalance: bool = False,
    remark: Cause | None = None,
) -> Outcome:
    """A move that changes nothing writes nothing. `remark` is added to the cause in its history."""
    state, selected, plan = tx.state, move.replicas, move.plan
    policy, stored = state.placements.entries[placement.key].policy, state.pages(placement.key)
    held, typed = dict(state.holdings.held_by(placement.key)), placement.placement
    totals = (
        plan.scores if selected is plan.replicas else {name: plan.scores.get(name, 0) for name in selected}
    )
    # A cluster that only a guard or a move keeps on the pages also keeps its group.
    is_whole = selected is plan.replicas and not move.is_held_back
    staying = set() if is_whole else selected.keys() - plan.replicas.keys() | set(move.keeping_groups)
    is_frozen = (
        held.keys() >= selected.keys() if plan.mistakes else move.is_held_back and staying >= selected.keys()
    )
    if is_frozen:
        groups = kept_groups(stored, selected)
    else:
        groups = groups_of(
            state.fleet, policy, totals, group_names(kept_groups(stored, staying)) if staying else None
        )

    scores: Mapping[str, int] = {}
    scores_due, scored_at = None, typed.status.last_score_update_time
    if policy.sort_by_score:
        scores, due = stored_scores(stored), score_deadline(policy, typed)
        if not (is_frozen or (scores == totals and scored_at)):
            same_groups = group_names(groups) == group_names(kept_groups(stored, held))
            if same_groups and typed.is_scheduled and not rebalance and tx.now < due:
                groups, scores_due = kept_groups(stored, selected), due
            else:
                scores, scored_at = totals, timestamp(tx.now)

    pages = pages_for(placement, policy, groups, stored)
    further: dict[str, Json] = {}
    for step in move.steps:
        further |= step.entries(move, partial(state.rollout_entries, placement.key))
    status = status_of(state, placement, move, pages, tx.now)
    seniority = after_move(move.run.seniority, held, selected) if state.guards.covering(placement.key) else ()
    write_pages(
        tx, placement, stored, pages, scores, selected if policy.division else None, further, seniority
    )
    if policy.sort_by_score and scored_at:
        status["lastScoreUpdateTime"] = scored_at
    written = (
        tx.put(PLACEMENT, {**placement.body, "status": status})
        if status != json_of(typed.status)
        else placement
    )
    shifts = Shifts.between(held, selected)
    begun = _begun(typed, written.placement) if written is not placement else {}
    if begun or (shifts and (policy.division or selected.keys() != held.keys())):
        # Whatever else put the placement in the queue, a new spec is what decided.
        if not typed.has_run:
            cause = Cause(Happening.CREATED)
        elif typed.is_edited and not rebalance:
            cause = Cause(Happening.SPEC_CHANGED)
        cause = move.cause or cause
        history.note(tx, written, shifts, [cause, remark] if remark else [cause], begun)
    for guard, count in move.unapproved.items():
        count_removals(tx, guard, Made(placement.namespace, move.is_own, int(tx.now), count))
    if policy.count == 0 and not selected and state.guards.covering(placement.key):
        remnants.remember(tx, placement.key, held)
    elif not held.keys() >= selected.keys():
        remnants.forget_once_back(tx, placement.key, selected)
    unbooked = set(typed.status.booked or ()).difference(status.get("booked", ()), selected)
    return Outcome(shifts, bool(unbooked) or not all(map(grows, shifts.values())), scores_due, move.due)


def _begun(old: TypedPlacement, new: TypedPlacement) -> dict[str, list[str]]:
    """For the history: the removals that have begun to wait."""
    pending = new.pending_losses if new.pending_losses != old.pending_losses else []
    leaving = sorted(set(new.status.leaving or ()).difference(old.status.leaving or ()))
    return {field: names for field, names in (("pending", pending), ("leaving", leaving)) if names}


def record_failure(tx: Transaction, placement: Record) -> None:
    """For a run that raised. It uses none of the engine, which may be what is at fault."""
    message = "The hub met a fault of its own, and will try again; its log has the details"
    body = with_condition(placement.body, SATISFIED, "False", SCHEDULING_FAILED, message, tx.now)
    held = tx.state.holdings.held_by(placement.key)
    gone = {cluster: count for cluster, count in held.items() if cluster not in tx.state.fleet.clusters}
    _take_away(tx, placement, body, gone, Cause(Happening.CLUSTER_DELETED, min(gone, default="")))


def write_eviction(
    tx: Transaction, victim: Record, replicas: Mapping[str, int], chain: list[str], cause: Cause
) -> None:
    """Takes these replicas from a preempted placement. Its own next run looks for room elsewhere.

    `chain` has the marks of the waiter and of those whose evictions led to its own.
    """
    placement, said = victim.placement, str(cause)
    marks = [each for each in placement.status.preempted_by or () if each not in chain]
    body = placement.with_status(preempted_by=[*marks, *chain][-MOST_MARKS:])
    if not placement.is_edited:  # or else its run for the new spec is still to come
        body = with_condition(body, SATISFIED, "False", PREEMPTED, said[0].upper() + said[1:], tx.now)
    _take_away(tx, victim, body, replicas, cause)


def _take_away(
    tx: Transaction, placement: Record, body: Json, replicas: Mapping[str, int], cause: Cause
) -> None:
    """Writes `body`, and pages that lack these replicas."""
    held, stored = dict(tx.state.holdings.held_by(placement.key)), tx.state.pages(placement.key)
    left = {
        name: count - replicas.get(name, 0) for name, count in held.items() if replicas.get(name) != count
    }
    if replicas:
        policy = tx.state.placements.entries[placement.key].policy
        pages, has_replicas = (
            pages_for(placement, policy, kept_groups(stored, left), stored),
            placement.placement.status.replicas is not None,
        )
        further = tx.state.rollout_entries(placement.key) if policy.spec.rollout else {}
        write_pages(
            tx,
            placement,
            stored,
            pages,
            stored_scores(stored),
            left if has_replicas else None,
            further,
            tx.state.seniority(placement.key),
        )
        body["status"] |= {"numberOfSelectedClusters": len(left), "decisionGroups": group_statuses(pages)}
        body["status"] |= {"replicas": sum(left.values())} if has_replicas else {}
    tx.put(PLACEMENT, body)
    if replicas:
        # A tenant is not shown the change or the actor behind an indirect entry.
        history.note(
            tx, placement, Shifts.between(held, left), [cause], {"indirect": True} if cause.strangers else {}
        )


def score_deadline(policy: Policy, placement: TypedPlacement) -> float:
    """The earliest time at which a change of scores alone may be written."""
    last = placement.status.last_score_update_time
    # The stored time is rounded down to a second.
    return parse_time(last) + 1 + policy.score_rate_limit if last and policy.score_rate_limit else 0.0
