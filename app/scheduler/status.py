"""A placement's status, as a move and its pages give it."""

from app.engine.assignments import Assignments
from app.engine.explain.availability import availability
from app.engine.explain.conditions import misconfiguration, satisfaction
from app.engine.pacing.step import Move
from app.engine.pages import Page
from app.engine.planner import make_plan
from app.engine.policy import Policy
from app.fairness.slices import pausing
from app.index.records import Record
from app.index.state import State
from app.model.names import MISCONFIGURED, PLACEMENT_AVAILABLE, SATISFIED
from app.model.objects import Json, new_condition
from app.model.placements import TypedPlacement, Verdict
from app.model.times import timestamp
from app.model.values import replace
from app.model.views import json_of
from app.scheduler.planning import run_for

PREEMPTED = "Preempted"


def group_statuses(pages: dict[str, Page]) -> list[Json]:
    groups: dict[int, Json] = {}
    for name, (index, group_name, clusters) in pausing(pages.items()):
        empty = {
            "decisionGroupIndex": index,
            "decisionGroupName": group_name,
            "decisions": [],
            "clusterCount": 0,
        }
        group = groups.setdefault(index, empty)
        group["decisions"].append(name)
        group["clusterCount"] += len(clusters)
    return list(groups.values())


def status_of(state: State, record: Record, move: Move, pages: dict[str, Page], now: float) -> Json:
    """Call it before the pages are written."""
    placement, plan, policy = record.placement, move.plan, move.run.policy
    old, verdict = placement.status, satisfaction(policy, plan)
    preempted_by = old.preempted_by if verdict.status == "False" and plan.refusals else None
    if preempted_by:
        verdict = Verdict("False", PREEMPTED, f"It was preempted, and waits for room: {verdict.message}")
    of_steps = {field: value for step in move.steps for field, value in step.status(move).items() if value}
    # PlacementSatisfied is first because clusteradm shows only the first condition.
    verdicts = {
        SATISFIED: verdict,
        MISCONFIGURED: misconfiguration(plan.mistakes),
        PLACEMENT_AVAILABLE: availability(state.fleet, move.replicas, of_steps.get("unready", ())),
        **{type: each for step in move.steps for type, each in step.conditions(move)},
    }
    status: Json = {
        "conditions": [new_condition(record.body, type, *each, now) for type, each in verdicts.items()],
        "numberOfSelectedClusters": len(move.replicas),
        "decisionGroups": group_statuses(pages),
    }
    if policy.division:
        status["replicas"] = sum(move.replicas.values())
    if (lost := plan.lost).clusters:
        lost = lost.less({name: count for name, count in move.replicas.items() if name not in plan.replicas})
    optional: Json = {
        "phases": (move.assignments or Assignments(state.fleet, move.replicas, None, {}, {})).phases(),
        "waitingFor": sorted({refusal.limit for refusal in move.refusals}),
        "clustersToReplace": lost.clusters,
        "replicasToReplace": lost.replicas,
        "pickedUnder": (plan.mistakes or move.is_held_back) and json_of(old.picked_under),
        "preemptedBy": preempted_by,
        "queuedIn": plan.refusals and _queued_in(state, record, policy, move, now),
        "heldBack": move.held_back
        and {"clusters": sorted(move.held_back), "rebalance": move.run.mode == "rebalance"},
        **of_steps,
    }
    if placement.spec.preemptible and move.replicas:
        gains = not state.holdings.held_by(record.key).keys() >= move.replicas.keys()
        optional |= _of_protection(placement, now, gains=gains)
    return status | {field: value for field, value in optional.items() if value}


def _of_protection(placement: TypedPlacement, now: float, *, gains: bool) -> Json:
    old, seconds = placement.status, placement.spec.min_run_seconds or 0
    started = old.running_since or timestamp(now)
    protection = json_of(old.protection) or {"seconds": seconds, "since": started}
    if not gains:
        return {"runningSince": started, "protection": protection}
    # Otherwise a tenant could keep an owner waiting for ever, by scaling up and down.
    since = protection["since"] if placement.is_edited else timestamp(now)
    return {"runningSince": timestamp(now), "protection": {"seconds": seconds, "since": since}}


def _queued_in(state: State, placement: Record, policy: Policy, move: Move, now: float) -> list[str]:
    """The Strict quotas that keep room for it. One that could not fit even in the empty pool blocks nobody."""
    plan, members = move.plan, state.fleet.members
    quotas = [
        quota.id
        for name, covering in state.ledger.covering(placement.namespace).items()
        for quota in covering
        if quota.terms.is_strict and members.get(name, 0) & plan.funnel.passing
    ]
    if not (quotas and (policy.is_short(plan.replicas) or not plan.replicas)):
        return []
    run = run_for(state, placement, now, cel=plan.funnel.context.cel)
    alone = make_plan(
        replace(run, held={}, headroom=state.headroom(placement.key, in_empty_pool=True))
    ).replicas
    return sorted(quotas) if alone and not policy.is_short(alone) else []
