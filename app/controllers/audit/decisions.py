"""Checks that each decision is still valid. One that is valid stays, even where a better cluster exists."""

import asyncio
import time
from collections.abc import AsyncIterator
from functools import partial
from typing import NamedTuple

from sqlalchemy import select

from app import clock
from app.controllers.audit.faults import surviving
from app.engine.assignments import Assignments
from app.engine.pacing.move import delays_failover, is_moving, is_paced
from app.engine.planner import make_plan
from app.engine.policy import Policy
from app.engine.rule import Cel
from app.index.records import Record
from app.index.state import State
from app.limits import LIMITS
from app.model.causes import Cause, Happening
from app.model.objects import Key
from app.model.registry import PLACEMENT
from app.model.values import replace
from app.scheduler.planning import move_for, run_for
from app.scheduler.reconcile import reconcile
from app.store.cel_results import NotEvaluated, as_of_now
from app.store.store import Store
from app.store.tables import head
from app.store.transaction import Transaction

LOOKS_AGAIN = 2
CATCH_UP_SECONDS = 30.0
BLOCKED = "had not failed over, though there was room"


class Fault(NamedTuple):
    revision: int
    """The placement's revision when the fault was found."""
    why: str
    cluster: str = ""
    """The one that `why` names."""


async def check_decisions(store: Store, leader: str | None) -> AsyncIterator[str]:
    """Repairs the decisions that are invalid.

    Most that look wrong are only waiting for the scheduler, so a fault counts only if it is still there after the
    scheduler has caught up.
    """
    faults = await _faults(store, await store.read(lambda state: list(state.placements.entries)))
    for _ in range(LOOKS_AGAIN):
        if not (faults and await _scheduler_catches_up(store)):
            return
        again = await _faults(store, list(faults))
        faults = {key: fault for key, fault in faults.items() if again.get(key) == fault}
    for key in await store.inspect(partial(_in_turn, keys=list(faults))):
        with surviving(subject := f"placement {key[0]}/{key[1]}"):
            if await store.write(partial(_repair, store, key=key, fault=faults[key]), leader=leader):
                yield f"{subject} {faults[key].why}"
            elif faults[key].why == BLOCKED:
                raise RuntimeError(f"it {BLOCKED}, and a run does not mend that")


async def _faults(store: Store, keys: list[Key]) -> dict[Key, Fault]:
    found: dict[Key, Fault] = {}

    def look(state: State, key: Key) -> None:
        with surviving(f"placement {key[0]}/{key[1]}"):
            if fault := _fault(store, state, key, clock.now()):
                found[key] = fault

    await store.inspect_each(look, keys)
    return found


def _fault(store: Store, state: State, key: Key, now: float) -> Fault | None:
    placement, entry = state.objects.get(PLACEMENT, *key), state.placements.entries.get(key)
    if not (placement and entry) or (cel := _certain_results(store, state, entry.policy)) is None:
        return None
    if placement.placement.has_failed:
        # Its status already reports the failure, and the scheduler keeps retrying it.
        return None
    fleet, policy, held = state.fleet, entry.policy, state.holdings.held_by(key)
    fault = partial(Fault, placement.revision)
    if not placement.placement.is_scheduled:
        return fault("was never scheduled for its current spec")
    stated = [(status := placement.placement.status).number_of_selected_clusters, status.replicas]
    counted = [len(held), sum(held.values()) if policy.division else None]
    if key not in state.holdings.pages or stated != counted:
        return fault("had a status that disagreed with its pages")

    # With "stay", no score moves the placement, so only what is wrong shows as a difference.
    move = move_for(state, placement, now, mode="stay", cel=cel)
    if move.replicas == held:
        if is_failover_blocked(state, placement, now, cel):
            return fault(BLOCKED)
        if move.is_held_back and not is_moving(placement.placement):
            return fault("had a removal that no guard had been asked about")
        return None
    if forbidden := set(held).difference(fleet.names_in(move.plan.funnel.passing), move.replicas):
        return fault(f"held cluster {min(forbidden)}, which it may not", min(forbidden))
    if len(held) > len(move.replicas):
        return fault("held more clusters than it asks for")
    if len(held) < len(move.replicas):
        return fault(f"held {len(held)} clusters, though {len(move.replicas)} were to be had")
    return (
        fault("held other clusters or replicas than it should")
        if policy.division or is_paced(policy)
        else None
    )


def is_failover_blocked(state: State, placement: Record, now: float, cel: Cel) -> bool:
    """Asks the engine alone, with no pacing step, whether the placement could get back more of what it has lost."""
    if not state.is_failing_over(placement.key) or delays_failover(placement.placement):
        return False
    run = run_for(state, placement, now, mode="stay", cel=cel)
    well = run.fleet.bits(run.held) & ~run.fleet.down
    if run.policy.all_or_nothing:  # with nothing left but what is leaving, it starts again whole
        well &= ~run.fleet.bits(placement.placement.status.departures or ())
    plan = make_plan(replace(run, pinned=well, short_by=run.never_had))
    has, could_have = (
        sum(Assignments(run.fleet, replicas, None, {}, {}).lasting.values())
        for replicas in (run.held, plan.replicas)
    )
    return run.asked is not None and could_have > has


def _certain_results(store: Store, state: State, policy: Policy) -> Cel | None:
    """The CEL results for a policy, or None if any is in doubt. The placement is then left for the next audit."""
    try:
        results = as_of_now(store, state, [policy])
    except NotEvaluated:
        return None
    return None if any(result.doubtful for result in results.values()) else results


async def _scheduler_catches_up(store: Store) -> bool:
    revision, deadline = store.mirror.revision, time.monotonic() + CATCH_UP_SECONDS
    while time.monotonic() < deadline:
        await asyncio.sleep(LIMITS.audit_poll_seconds)
        if (await store.database.run(select(head.c.scheduled_revision))).scalar_one() >= revision:
            return True
    return False


def _in_turn(state: State, keys: list[Key]) -> list[Key]:
    entries = state.placements.entries
    return sorted((key for key in keys if key in entries), key=lambda key: entries[key].turn)


def _repair(store: Store, tx: Transaction, key: Key, fault: Fault) -> bool:
    placement, start = tx.get(PLACEMENT, *key), tx.revision
    # A controller's write is always the first in its batch, so there are no uncommitted changes that the CEL results
    # could miss.
    if placement and _fault(store, tx.state, key, tx.now) == fault:
        cel = _certain_results(store, tx.state, tx.state.placements.entries[key].policy)
        reconcile(tx, placement, Cause(Happening.REPAIRED, fault.cluster, names=(fault.why,)), cel=cel)
    return tx.revision > start
