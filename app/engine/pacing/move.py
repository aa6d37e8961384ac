"""Takes a run through the engine and the pacing steps."""

from app.engine.pacing.step import Move, Scene
from app.engine.pacing.steps import STEPS
from app.engine.planner import make_plan
from app.engine.policy import Policy
from app.model.causes import Cause, Happening
from app.model.placements import TypedPlacement
from app.model.values import replace
from app.model.views import json_of

_RECASTING = [step for step in STEPS if "recast" in vars(step)]
_ROUTINE = frozenset(("conditions", "numberOfSelectedClusters", "decisionGroups", "replicas"))
"""Most statuses have only these fields, and no step notes a move under way in them."""


def next_move(scene: Scene) -> Move:
    for recasting in _RECASTING:
        scene = recasting.recast(scene) if recasting.is_asked_for(scene.run.policy) else scene
    run, steps = scene.run, [step(scene) for step in STEPS if step.applies(scene)]
    if (
        (held := scene.placement.status.held_back)
        and held.rebalance
        and run.mode in ("usual", "stay")
        and run.back_to is None
    ):
        run = replace(run, mode="rebalance")
    if run.held and any(step.holds_back for step in steps):
        run = replace(run, lingers=True)
    for step in steps:
        run = step.before(run)
    plan = make_plan(run)
    move = Move(run, steps, plan, plan, plan.replicas, is_chosen=run.afresh)
    for step in steps:
        step.after(move)
    return move


def is_paced(policy: Policy) -> bool:
    """Whether its spec asks for a step, so that only a run can tell how it moves."""
    return any(step.is_asked_for(policy) for step in STEPS)


def delays_failover(placement: TypedPlacement) -> bool:
    return any(step.delays_failover(placement) for step in STEPS)


def is_moving(placement: TypedPlacement) -> bool:
    if json_of(placement.status).keys() <= _ROUTINE:
        return False
    return bool(placement.status.held_back) or any(step.is_under_way(placement) for step in STEPS)


def cause_to_go_on(old: TypedPlacement, new: TypedPlacement) -> Cause | None:
    if set(new.held_back).difference(old.held_back):
        # A rebalance or an undo, on any replica, may have begun a wait that the leader must time.
        return Cause(Happening.MOVE_WENT_ON)
    return next(filter(None, (step.wakes(old, new) for step in STEPS)), None)
