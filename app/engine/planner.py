"""The engine turns a run into a plan, stage by stage. It reads no clock and changes nothing."""

import numpy as np

from app.engine.options import UNLIMITED
from app.engine.plan import Plan, Run
from app.engine.replacing import still_lost
from app.engine.rule import Context
from app.engine.stages.dividing import Divided, divide
from app.engine.stages.domains import replica_skew
from app.engine.stages.filtering import Funnel, filter_clusters
from app.engine.stages.fitting import Fit, fit
from app.engine.stages.ranking import Ranking
from app.engine.stages.selecting import over_caps, rank, rank_as_new, select
from app.engine.stages.shortlist import can_use_shortlist, keep_shortlist, new_shortlist, take_shortlist
from app.model.values import replace


def make_plan(run: Run) -> Plan:
    plan = _as_much_as_fits(run)
    return _all_or_nothing(run, plan) if run.policy.all_or_nothing and not plan.mistakes else plan


def _all_or_nothing(run: Run, plan: Plan) -> Plan:
    """A placement that cannot have everything does not grow. While any of it runs, it still replaces what it loses."""
    asked = run.policy.asked
    if not (plan.refusals if asked is None else run.policy.is_short(plan.replicas)):
        return plan
    if run.past.new_spread and run.held:
        # It does not pick afresh, then, and may yet be whole with the clusters that it keeps.
        return make_plan(replace(run, past=replace(run.past, new_spread=False)))
    held, down = plan.funnel.context.held, run.fleet.down
    # Through an outage it also still runs on the clusters that it is only being moved off.
    survivors = held & (plan.funnel.passing | (~down if run.lingers and held & down else 0))
    staying = replace(
        run, mode="stay", past=replace(run.past, new_spread=False, new_prioritizers=False), back_to=None
    )
    may_replace = (
        asked is not None and survivors and (survivors.bit_count() < len(run.held) or run.past.lost.clusters)
    )
    less = _as_much_as_fits(replace(staying, only=run.only if may_replace else 0, short_by=run.never_had))
    withheld = max(sum(plan.replicas.values()) - sum(less.replicas.values()), 0)
    return replace(
        plan,
        replicas=less.replicas,
        scores=less.scores,
        contenders=less.contenders,
        rank_all=lambda: plan.ranking,
        lost=less.lost,
        withheld=withheld,
        attainable=run.fleet.bits(plan.replicas) if withheld else 0,
    )


def _as_much_as_fits(run: Run) -> Plan:
    fleet, policy = run.fleet, run.policy
    mistakes = (*policy.all_mistakes(run.cel), *run.mistakes)
    funnel = _filter(run, access_only=bool(mistakes))
    if mistakes:
        # A spec that does not parse undeploys nothing.
        kept = {name: run.held[name] for name in fleet.names_in(funnel.passing & funnel.context.held)}
        return Plan(kept, dict.fromkeys(kept, 0), funnel, mistakes=mistakes, lost=run.past.lost)
    if policy.has_tiers and (over := over_caps(run, funnel)):
        return _as_much_as_fits(
            replace(
                run, held={name: count for name, count in run.held.items() if not fleet.contains(over, name)}
            )
        )
    return _by_shortlist(run, funnel) if can_use_shortlist(run, funnel) else _among(run, funnel)


def _by_shortlist(run: Run, funnel: Funnel) -> Plan:
    """The same plan as `_among` gives, at a cost that seldom depends on the size of the fleet."""
    shortlist = take_shortlist(run, funnel)
    if shortlist and (contenders := shortlist.contenders(funnel)):
        plan = _among(run, replace(funnel, passing=contenders))
        if plan.contenders and shortlist.proves(run, plan.contenders):
            keep_shortlist(run.fleet, shortlist)
            # A placement that was refused room looks further down the ranking, and counts all that have none.
            if plan.refusals:
                return _among(run, funnel)
            return replace(plan, funnel=funnel, rank_all=lambda: rank(run, funnel))
    plan = _among(run, funnel)
    if plan.contenders and (shortlist := new_shortlist(run, funnel, plan.contenders)):
        keep_shortlist(run.fleet, shortlist)
    return plan


def _among(run: Run, funnel: Funnel) -> Plan:
    """Ranks every cluster that passes the funnel."""
    if run.policy.division:
        return _with_replicas(run, funnel)
    fleet, ranking = run.fleet, rank(run, funnel)
    positions, refusals = _choose(run, funnel, ranking)
    names = ranking.names(fleet, positions)
    replicas, scores = (
        dict.fromkeys(names, 1),
        dict(zip(names, ranking.totals[positions].tolist(), strict=True)),
    )
    return Plan(replicas, scores, funnel, ranking, refusals, lost=still_lost(run, funnel, replicas))


def _filter(run: Run, *, access_only: bool) -> Funnel:
    context = Context(run.fleet, run.fleet.bits(run.held), run.now, run.cel, run.peers)
    funnel = filter_clusters(context, run.policy, access_only=access_only)
    if run.pinned or run.only != -1:
        return replace(funnel, passing=funnel.passing & (run.only | context.held) | run.pinned)
    return funnel


def _choose(run: Run, funnel: Funnel, ranking: Ranking) -> Fit:
    chosen = fit(run, funnel, ranking, select(run, funnel, ranking, afresh=run.afresh or run.past.new_spread))
    if run.past.new_prioritizers and not run.policy.is_steady:
        afresh = fit(run, funnel, ranking, select(run, funnel, ranking, afresh=True))
        return afresh if len(afresh.positions) >= len(chosen.positions) else chosen
    return chosen


def _with_replicas(run: Run, funnel: Funnel) -> Plan:
    """With a count the clusters are chosen first. Without one, every cluster that passes may get replicas."""
    ranking = as_new = rank_as_new(run, funnel, to_give_up=False)
    if run.cluster_count is None:
        replicas, refusals = divide(run, funnel, as_new, np.arange(len(as_new.slots)))
    else:
        ranking = rank(run, funnel)
        replicas, refusals = _on_chosen_clusters(run, funnel, ranking, as_new)
    totals = ranking.totals[np.searchsorted(ranking.slots, [run.fleet.slots[name] for name in replicas])]
    scores = dict(zip(replicas, totals.tolist(), strict=True))
    return Plan(
        replicas,
        scores,
        funnel,
        ranking,
        refusals,
        lost=still_lost(run, funnel, replicas),
    )


def _on_chosen_clusters(run: Run, funnel: Funnel, ranking: Ranking, as_new: Ranking) -> Divided:
    """If the best clusters cannot take all replicas, or not evenly, the roomiest replace the new and the unused."""

    def attempt(order: Ranking) -> Divided:
        chosen, refusals = _choose(run, funnel, order)
        replicas, lacking = divide(run, funnel, as_new, np.array(chosen, np.int64))
        return Divided(replicas, [*lacking, *refusals])

    def merit(divided: Divided) -> tuple[int, int]:
        return sum(divided.replicas.values()), -replica_skew(run.policy, funnel, divided.replicas)

    best = attempt(ranking)
    if not run.headroom:
        return best
    running = set() if run.afresh else {name for name in run.held if best.replicas.get(name)}
    if running.issuperset(best.replicas):
        return best
    placed, evenness = merit(best)
    if not (evenness if placed >= (run.asked or 0) else best.refusals):
        return best
    room = run.headroom.replicas_fitting(ranking.slots)
    room[ranking.positions(run.fleet.bits(running) & funnel.passing)] = UNLIMITED + 1
    roomiest = attempt(ranking.ordered_by(room))
    if merit(roomiest) <= (placed, evenness) or len(roomiest.replicas) < len(best.replicas):
        return best
    return Divided(roomiest.replicas, [*roomiest.refusals, *best.refusals])
