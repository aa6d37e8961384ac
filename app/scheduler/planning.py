"""Gathers what the engine needs to know of one placement from the state, and asks it. Nothing is written."""

from collections.abc import Collection
from functools import partial

from app.engine.bits import Bits
from app.engine.pacing.move import next_move
from app.engine.pacing.step import Move, Scene
from app.engine.plan import Mode, Past, Plan, Replicas, Run
from app.engine.planner import make_plan
from app.engine.policy import Policy
from app.engine.rule import Cel
from app.index.listings import clusters_on
from app.index.peers import PlacementPeers
from app.index.placements import picking_settings
from app.index.records import Record
from app.index.state import State
from app.model.errors import Mistake
from app.model.objects import Key
from app.model.registry import DECISION
from app.model.values import replace
from app.model.views import json_of
from app.quota.keys import DECISIONS
from app.scheduler.remnants import former_clusters

NOT_WRITTEN = 1 << 62
"""Stands for the revision of a move that is only looked at. No approval reaches that far."""


def run_for(
    state: State,
    placement: Record,
    now: float,
    *,
    mode: Mode = "usual",
    cel: Cel | None = None,
    grown: Collection[str] = (),
    back_to: Replicas | None = None,
) -> Run:
    """For a placement that the scheduler manages. `cel`, or else the state, must have its expressions.

    With `grown`, the keys by which its demand has just grown, it gives up the clusters that it has outgrown.
    With `back_to`, it returns to those clusters and replicas, as far as they pass its filters and have room.
    """
    key = placement.key
    entry, held = state.placements.entries[key], state.holdings.held_by(key)
    strict = [*state.ledger.demand(key).keys, DECISIONS] if back_to is not None else grown
    if (headroom := state.headroom(key, strict)) and grown:
        headroom.reset([])
        held = {cluster: held[cluster] for cluster in sorted(held) if not headroom.take(cluster)}
    typed = placement.placement
    past, status = Past(edited=typed.is_edited, lost=entry.lost), typed.status
    if before := json_of(status.picked_under):
        changed = {field for field, digest in picking_settings(entry.spec).items() if before[field] != digest}
        past = replace(
            past, new_spread="spreadPolicy" in changed, new_prioritizers="prioritizerPolicy" in changed
        )
    cel, peers = state.cel if cel is None else cel, PlacementPeers(state, key)
    return Run(
        state.fleet,
        entry.policy,
        held,
        now,
        cel,
        headroom,
        past,
        mode,
        peers,
        cycle_in(state, key),
        back_to=back_to,
        seniority=state.seniority(key),
        former=_former(state, key, entry.policy, held),
    )


def _former(state: State, key: Key, policy: Policy, held: Replicas) -> Bits:
    if sum(held.values()) >= (policy.asked or 0):
        return 0
    if policy.count is None and not all(held.values()):
        return state.fleet.bits(held)
    # One that goes where its scores or spec.rebalance would rather have it would only move again.
    is_settled = policy.is_steady and policy.spec.rebalance is None
    names = former_clusters(state, key) if is_settled and state.guards.covering(key) else ()
    return state.fleet.bits(names) if names else 0


def plan_for(
    state: State,
    placement: Record,
    now: float,
    *,
    mode: Mode = "usual",
    cel: Cel | None = None,
    back_to: Replicas | None = None,
) -> Plan:
    """What the placement should hold, whatever guards and disruption may hold back."""
    return make_plan(run_for(state, placement, now, mode=mode, cel=cel, back_to=back_to))


def move_for(
    state: State,
    placement: Record,
    now: float,
    revision: int = NOT_WRITTEN,
    *,
    mode: Mode = "usual",
    cel: Cel | None = None,
    grown: Collection[str] = (),
    back_to: Replicas | None = None,
) -> Move:
    """What the placement may hold now. No guard delays giving up what it has beyond `back_to`."""
    run = run_for(state, placement, now, mode=mode, cel=cel, grown=grown, back_to=back_to)
    guards = state.guards.for_run(placement.key, now)
    groups, windows = partial(_groups, state, placement), state.windows_for(placement.namespace)
    return next_move(Scene(run, placement.placement, guards, revision, groups, windows))


def cycle_in(state: State, key: Key) -> tuple[Mistake, ...]:
    if key in state.relations.terms and key in state.relations.leaders(key):
        return (Mistake("spec.placementAffinity", "it follows a placement that follows it in turn"),)
    return ()


def _groups(state: State, placement: Record) -> dict[str, str]:
    return {
        cluster: group.decision_group_name
        for group in placement.placement.status.decision_groups or ()
        if group.decision_group_name
        for name in group.decisions or ()
        if (page := state.objects.get(DECISION, placement.namespace, name))
        for cluster in clusters_on(page.body)
    }
