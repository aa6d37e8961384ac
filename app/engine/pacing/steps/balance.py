"""Whether a placement is where it prefers to be, and when it may move back there by itself."""

import math
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from app.engine.assignments import times_in
from app.engine.bits import slots_of
from app.engine.options import Division
from app.engine.pacing.step import Move, Scene, Step
from app.engine.plan import Plan, Refusal, Replicas, Run
from app.engine.planner import make_plan
from app.engine.policy import Policy
from app.engine.rule import Rung
from app.engine.rules.weighted import weighed
from app.engine.stages.domains import replica_skew, skew_of
from app.engine.stages.filtering import Funnel
from app.engine.stages.spread import topology_of
from app.model.names import BALANCED
from app.model.objects import Json
from app.model.placements import TypedPlacement, Verdict
from app.model.times import parse_duration, timestamp
from app.model.values import replace

MOST_CANDIDATES = 1000


class Imbalance(NamedTuple):
    """Smaller is better, and tiers count first."""

    tiers: int = 0
    """Over all clusters or replicas, how many tiers each is below the first."""
    skew: int = 0
    """By how much the domains are past maxSkew."""


class Restoring(NamedTuple):
    plan: Plan
    candidates: Mapping[str, float] = {}
    """The clusters that would mend the imbalance, and since when each could have."""
    due: float = math.inf
    refusals: tuple[Refusal, ...] = ()
    """What keeps it from a better place, so that it is woken when there is room."""
    is_restored: bool = False


class Balance(Step):
    _restoring: Restoring | None = None

    @classmethod
    def is_asked_for(cls, policy: Policy) -> bool:
        return policy.spec.rebalance is not None

    @classmethod
    def applies(cls, scene: Scene) -> bool:
        policy = scene.run.policy
        return policy.has_tiers or bool(policy.constraints) or cls.is_asked_for(policy)

    def after(self, move: Move) -> None:
        run, rebalance = move.run, move.run.policy.spec.rebalance
        if rebalance and not run.afresh and run.back_to is None:
            known = times_in(self.scene.placement.status.rebalance_candidates)
            restoring = self._restoring = _restore(run, move.plan, known, parse_duration(rebalance.after))
            move.wanted = move.plan = restoring.plan
            move.replicas, move.is_chosen = restoring.plan.replicas, restoring.is_restored
            move.wishes += restoring.refusals
            move.run_again_at(restoring.due)

    def status(self, move: Move) -> Json:
        if not (restoring := self._restoring) or (restoring.is_restored and not move.is_held_back):
            return {}
        return {
            "rebalanceCandidates": {
                name: timestamp(time) for name, time in sorted(restoring.candidates.items())
            }
        }

    def conditions(self, move: Move) -> Iterator[tuple[str, Verdict]]:
        policy, restoring = move.run.policy, self._restoring
        if move.plan.mistakes or not (policy.has_tiers or policy.constraints or restoring):
            return
        tiers, skew = imbalance(policy, move.plan.funnel, move.plan.replicas)
        is_timed = restoring and restoring.candidates and not restoring.is_restored
        later = "; spec.rebalance will move it once that has lasted" if is_timed else ""
        if tiers:
            verdict = "False", "OffFirstTier", f"It has clusters outside its first tier{later}"
        elif skew:
            verdict = (
                "False",
                "SkewExceeded",
                f"Its {'replicas' if policy.division else 'clusters'} are spread less evenly than maxSkew allows{later}",
            )
        elif later:
            verdict = "False", "OffWeights", f"Its replicas could be divided better{later}"
        else:
            verdict = "True", "Balanced", "It is where it prefers to be"
        yield BALANCED, Verdict(*verdict)

    @classmethod
    def is_under_way(cls, placement: TypedPlacement) -> bool:
        return placement.status.rebalance_candidates is not None


def imbalance(policy: Policy, funnel: Funnel, replicas: Replicas) -> Imbalance:
    fleet, tiers, skew = funnel.context.fleet, 0, 0
    selected = fleet.bits(replicas) & funnel.passing
    for step, clusters, _, level in funnel.demotions() if policy.has_tiers else ():
        if step is Rung.TIER and clusters & selected:
            tiers += level * sum(replicas[name] for name in fleet.names_in(clusters & selected))
    if policy.constraints and selected and not (policy.division and policy.count is None):
        slots = fleet.memo(("all slots", funnel.passing), lambda: slots_of(funnel.passing))
        levels = topology_of(fleet, policy.constraints, funnel.passing, slots)
        skew = skew_of(levels, np.searchsorted(slots, slots_of(selected)))
    return Imbalance(tiers, skew + replica_skew(policy, funnel, replicas))


def _restore(run: Run, plan: Plan, known: Mapping[str, float], after: float) -> Restoring:
    """For a placement with spec.rebalance. `known` has the candidates of its last run.

    Each candidate has its own clock, which starts again when the cluster drops out. So one that flaps attracts nothing.
    """
    policy, fleet = run.policy, run.fleet
    if plan.mistakes:
        return Restoring(plan)
    if not ((is_off := any(imbalance(policy, plan.funnel, plan.replicas))) or policy.division):
        return Restoring(plan)
    healthy = plan.funnel.passing & ~(fleet.late | fleet.down)
    afresh = replace(run, mode="restore", only=healthy)
    best = make_plan(afresh)
    refusals = tuple(best.refusals) if is_off or (policy.division and policy.division.weights) else ()
    if not _is_better(policy, best, plan):
        return Restoring(plan, refusals=refusals)
    candidates = {name: since for name, since in known.items() if fleet.contains(healthy, name)}
    for name, count in best.replicas.items():
        if count > plan.replicas.get(name, -1) and len(candidates) < MOST_CANDIDATES:
            candidates.setdefault(name, math.ceil(run.now) if after else math.floor(run.now))
    due = min((since + after for since in candidates.values() if since + after > run.now), default=math.inf)
    if ripe := fleet.bits(name for name, since in candidates.items() if since + after <= run.now):
        restored = make_plan(replace(afresh, only=ripe))
        if _is_better(policy, restored, plan):
            # The whole funnel, so that the status counts the clusters as any other run would.
            return Restoring(
                replace(restored, funnel=plan.funnel, rank_all=lambda: plan.ranking),
                candidates,
                due,
                refusals,
                is_restored=True,
            )
    return Restoring(plan, candidates, due, refusals)


def _is_better(policy: Policy, new: Plan, old: Plan) -> bool:
    if len(new.replicas) < len(old.replicas) and not (policy.division and policy.count is None):
        return False
    if sum(new.replicas.values()) < sum(old.replicas.values()):
        return False
    before, after = (imbalance(policy, old.funnel, each.replicas) for each in (old, new))
    if before != after or not policy.division:
        return after < before
    if policy.division.strategy == "Packed":
        return len(new.replicas) < len(old.replicas)
    if policy.division.strategy == "Ranked":
        scores = {**old.scores, **new.scores}
        return (
            sum(
                score * (new.replicas.get(name, 0) - old.replicas.get(name, 0))
                for name, score in scores.items()
            )
            > 0
        )
    if policy.division.weights:
        return _unevenness(policy.division, new) < _unevenness(policy.division, old)
    # Free room shifts with every other decision, so a difference of one step is not worth a move.
    return _occupied(new) > _occupied(old) or any(
        abs(new.replicas.get(name, 0) - old.replicas.get(name, 0)) > policy.division.least
        for name in {*new.replicas, *old.replicas}
    )


def _occupied(plan: Plan) -> int:
    return sum(map(bool, plan.replicas.values()))


def _unevenness(division: Division, plan: Plan) -> Fraction:
    """The sum that the Sainte-Laguë method makes least. Two divisions that differ only by ties have the same."""
    fleet, found = plan.funnel.context.fleet, Fraction()
    for index, (clusters, weight) in enumerate(weighed(fleet, division.weights, fleet.bits(plan.replicas))):
        counts = [plan.replicas[name] for name in fleet.names_in(clusters)]
        if weight:
            found += Fraction(
                sum(counts) ** 2 if index in division.shared else sum(n**2 for n in counts), weight
            )
    return found
