"""Says in plain words what a short placement lacks. It is worked out from the hub as it is now.

The message of the condition stays as the last run wrote it, so its figures can be older.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from app.engine.bits import slots_of
from app.engine.explain.conditions import remarks, satisfaction, tallied
from app.engine.plan import Plan, Replicas, Run
from app.engine.planner import make_plan
from app.index.records import Record
from app.index.state import State
from app.model.kinds.placement import PlacementSpec
from app.model.objects import Key
from app.model.times import timestamp
from app.model.values import replace
from app.quota.accounts import Quota
from app.quota.capacity import CAPACITY
from app.quota.keys import Amounts, add
from app.quota.terms import HUB, Limit
from app.reporting.amounts import amount_of, counted, figure
from app.reporting.refusals import all_refusals, roomiest_first
from app.reporting.report import PlacementReport
from app.scheduler.planning import run_for
from app.scheduler.prechecks import may_preempt_from
from app.scheduler.status import PREEMPTED


class Gap(NamedTuple):
    """A limit that the rest of a placement would pass."""

    quota: Quota
    limit: Limit
    more: int
    used: int


class Nearest(NamedTuple):
    """The cluster that lacks least, and the resource that it lacks."""

    cluster: str
    key: str
    needed: int
    free: int


@dataclass
class Shortfall:
    state: State
    placement: Record
    run: Run
    plan: Plan

    @property
    def key(self) -> Key:
        return self.placement.key

    @property
    def spec(self) -> PlacementSpec:
        return self.placement.placement.spec

    @property
    def lacks(self) -> tuple[int, str]:
        """How many replicas or clusters are missing. A placement that asks for no number needs one more."""
        policy, planned = self.run.policy, self.plan.replicas
        if policy.division and (replicas := policy.division.total - sum(planned.values())) > 0:
            return replicas, "replica"
        return max((policy.count or 0) - len(planned), 1), "cluster"

    @cached_property
    def without_quotas(self) -> Plan:
        headroom = self.state.headroom(self.key)
        return make_plan(replace(self.run, headroom=headroom and headroom.without_quotas(), mode="stay"))

    @cached_property
    def gaps(self) -> list[Gap]:
        if all(each.limit == CAPACITY for each in self.plan.refusals):
            return []
        return list(self._gaps(self.without_quotas.replicas))

    def _gaps(self, wished: Replicas) -> Iterator[Gap]:
        for account, quotas in self.state.ledger.covering(self.key[0]).items():
            more = self._charge(account, wished)
            add(more, self._charge(account, self.run.held), -1)
            for quota in quotas:
                for limit in (*quota.terms.limits, *quota.terms.guaranteed):
                    part, used = limit.part_of(more), limit.part_of(quota.used)
                    if part > 0 and used + part > limit.amount:
                        yield Gap(quota, limit, part, used)

    def _charge(self, account: str, replicas: Replicas) -> Amounts:
        ledger = self.state.ledger
        demand = ledger.demand(self.key)
        inside = [
            n
            for name, n in replicas.items()
            if account == HUB or account in ledger.accounts_for(demand, name)
        ]
        return demand.charge(len(inside), sum(inside), bool(inside))

    @cached_property
    def full(self) -> list[str]:
        """The clusters that pass its filters and lack capacity, nearest first."""
        if not self.plan.ranking:
            return []
        fleet, bits = self.state.fleet, 0
        for refusal in all_refusals(self.state, self.key, self.plan):
            bits |= refusal.scope if refusal.limit == CAPACITY else 0
        slots = roomiest_first(self.state, self.key, self.plan.ranking, bits)
        return [fleet.names[slot] for slot in slots.tolist()]

    def lack_on(self, cluster: str) -> Nearest | None:
        ledger, division = self.state.ledger, self.run.policy.division
        is_new = cluster not in self.run.held
        step = ledger.demand(self.key).booked(is_new, division.least if division and is_new else 1)
        if key := ledger.capacity.lacking(cluster, step):
            return Nearest(cluster, key, step[key], max(ledger.capacity.free(cluster, key) or 0, 0))
        return None

    def sentence(self) -> str:
        preempted = "It was preempted. " * (PlacementReport.of(self.placement.body).reason == PREEMPTED)
        why = (
            self._of_terms()
            or self._of_quota()
            or self._of_gang()
            or self._of_spread()
            or self._of_capacity()
            or self._of_filters()
        )
        return preempted + why + self._of_min_run()

    def _of_min_run(self) -> str:
        now, passing = self.run.now, self.plan.funnel.passing
        if not self.plan.refusals or (time := may_preempt_from(self.state, self.key, now, passing)) is None:
            return ""
        return f" It may preempt from {timestamp(time)}, when the minRunSeconds of others are over."

    def _needs(self) -> str:
        if self.run.policy.asked is None:
            return "Needs more clusters" if self.plan.replicas else "Needs a cluster"
        return f"Needs {counted(*self.lacks, more=bool(self.plan.replicas))}"

    def _refusing(self) -> Iterator[Quota]:
        return filter(None, (self.state.ledger.quotas.get(each.limit) for each in self.plan.refusals))

    def _of_terms(self) -> str | None:
        """It comes first, since no amount of room would help."""
        for quota in self._refusing():
            if missing := sorted(quota.terms.required - self.state.ledger.demand(self.key).keys):
                return f"{self._needs()}. Quota {quota.terms.name} gives none until spec.demand has {' and '.join(missing)}."
        return None

    def _of_quota(self) -> str | None:
        if self.gaps:
            quota, limit, more, used = self.gaps[0]
            left, whole = (
                limit.amount - used,
                f"{'its guaranteed ' * limit.is_firm}{figure(limit.key, limit.amount)}",
            )
            has = (
                f"has {figure(limit.key, left)} of {whole} left"
                if left >= 0
                else f"is already {figure(limit.key, -left)} over {'its limit of ' * (not limit.is_firm)}{whole}"
            )
            borrowing = ", and only a preemptible placement may borrow" * limit.is_firm
            others = f" It would also pass {counted(len(self.gaps) - 1, 'other limit')}." * (
                len(self.gaps) > 1
            )
            still = " Even with more quota it would be short." * self.run.policy.is_short(
                self.without_quotas.replicas
            )
            needs = amount_of(limit.key, more, more=bool(self.run.held))
            return f"Needs {needs}. Quota {quota.terms.name} {has}{borrowing}.{others}{still}"
        for quota in self._refusing():
            if quota.terms.is_strict and self.state.waiters.is_behind(self.key, quota):
                return f"{self._needs()}. Quota {quota.terms.name} keeps its room for a placement that is ahead in line."
        return None

    def _of_gang(self) -> str | None:
        if not (self.plan.withheld and self.plan.refusals and self.run.policy.division):
            return None
        needs, each = self.lacks[0], self.state.ledger.demand(self.key).booked(0, 1)
        if len(each) != 1:
            return f"{self._needs()}. There is room for {self.plan.withheld:,}, and it takes all or nothing."
        [(key, amount)] = each.items()
        free = self.state.ledger.capacity.column(key)[slots_of(self.plan.funnel.passing)].clip(min=0).sum()
        usable = (
            ""
            if free == amount * self.plan.withheld
            else f", of which it could use {figure(key, amount * self.plan.withheld)}"
        )
        has = (
            f"Its clusters have {figure(key, int(free))} free{usable}"
            if free < math.inf
            else f"There is room for {self.plan.withheld:,}"
        )
        return f"{self._needs()}, with {amount_of(key, needs * amount)} in all. {has}, and it takes all or nothing."

    def _of_spread(self) -> str | None:
        """For replicas that have room, but only in domains that are ahead already."""
        policy = self.run.policy
        if not (policy.division and (keys := [each.key for each in policy.constraints if each.strict])):
            return None
        lenient = replace(
            policy, constraints=tuple(each._replace(strict=False) for each in policy.constraints)
        )
        could_have = sum(make_plan(replace(self.run, policy=lenient)).replicas.values())
        if (more := could_have - sum(self.plan.replicas.values()) - self.plan.withheld) <= 0:
            return None
        return f"{self._needs()}. There is room for {more:,}, but not within its strict spread over {' and '.join(keys)}."

    def _of_capacity(self) -> str | None:
        if not (self.full and (nearest := self.lack_on(self.full[0]))):
            return None
        cluster, key, needed, free = nearest
        if self.lacks[1] == "replica":
            needs = f"{self._needs()}, and the next takes {amount_of(key, needed)}"
        else:
            needs = f"{self._needs()} with {amount_of(key, needed)} free"
        nothing_less = f" It takes none of the {self.plan.withheld} that fit, since it is allOrNothing."
        has = (
            f"The nearest, {cluster}, has {figure(key, free)} free."
            if free
            else f"No {'other ' * bool(self.run.held)}cluster that it may use has any free."
        )
        return f"{needs}. {has}{nothing_less * bool(self.plan.withheld)}"

    def _of_filters(self) -> str:
        funnel = self.plan.funnel
        division, planned = self.run.policy.division, self.plan.replicas
        if self.plan.withheld:
            why = f"Only {self.plan.withheld:,} could be had, and it takes all or nothing"
        elif division and planned and min(planned.values()) >= division.most:
            why = f"It has {counted(len(planned), 'cluster')}, and maxPerCluster allows {division.most:,} on each"
        elif not funnel.candidates:
            why = satisfaction(self.run.policy, self.plan).message
        elif obstacles := tallied(self.run.policy, self.plan):
            why = "; ".join([f"Of its {obstacles}", *remarks(self.run.policy, self.plan)])
        else:
            why = f"Its sets have only {counted(funnel.candidates.bit_count(), 'accepted cluster')}"
        return f"{self._needs()}. {why}."


def shortfall_of(state: State, placement: Record, now: float) -> Shortfall | None:
    """None unless a run would leave it short now. A misconfigured placement has a mistake to mend first."""
    entry = state.placements.entries.get(placement.key)
    if not entry or entry.policy.asked == 0 or not entry.policy.expressions.keys() <= state.cel.keys():
        return None
    if placement.placement.ended:  # the engine alone would count what has ended as missing
        return None
    run = run_for(state, placement, now)
    plan = make_plan(run)
    if plan.mistakes or satisfaction(run.policy, plan).status == "True":
        return None
    return Shortfall(state, placement, run, plan)
