"""Finds what a move takes away that nobody asked for, and plans without that for the steps that hold it back.

It compares the best plan with a second one, which only fails over and follows the count. What the best plan gives up
beyond that is voluntary. While a removal is held back, the second plan is the one that is written.
"""

from collections.abc import Collection, Set
from functools import cached_property

from app.engine.assignments import Replicas
from app.engine.pacing.failures import awaited_among, is_full, unreplaced
from app.engine.plan import Past, Plan, Run
from app.engine.planner import make_plan
from app.model.objects import without
from app.model.placements import COUNT, TOTAL
from app.model.values import Value, replace


class Holdings(Value):
    """The held clusters that still exist."""

    well: Set[str]
    """Also those that have failed, if they are unwanted as well and nothing replaces them."""
    failed: Replicas
    failures: Collection[str]
    """All that have failed, with those that were leaving anyway."""


class Removals:
    def __init__(self, run: Run, best: Plan, holdings: Holdings) -> None:
        self.run, self.best, self.holdings = run, best, holdings
        self.kept_failed = self.failed_beside(run, best)
        self.wanted = {**best.replicas, **self.kept_failed} if self.kept_failed else best.replicas
        self.requested: Set[str] = frozenset()
        """Those that a lowered count gives up, once `question` has been called."""
        self.waiting: set[str] = set()
        self.approved: Set[str] = frozenset()
        self.short_by, self.may_grow = 0, run.policy.asked is not None
        """For the plan for staying. Set them before anything is asked that needs it."""
        self._lowered: Collection[str] = ()

    @cached_property
    def awaited(self) -> Set[str]:
        """The clusters that have only failed."""
        return awaited_among(self.best, self.holdings.failures)

    @cached_property
    def staying(self) -> Plan:
        return self._staying(self.run)

    @cached_property
    def kept(self) -> dict[str, int]:
        """What the plan for staying keeps. Whatever that gives up too, the placement has asked to be rid of."""
        stays = {**self.staying.replicas, **self.failed_beside(self.run, self.staying)}
        return {name: min(count, stays[name]) for name, count in self.run.held.items() if name in stays}

    @cached_property
    def dropped(self) -> Replicas:
        """All that the best plan takes from clusters that are well, whether or not the placement has asked for it."""
        return _removed(self.run.held, self.wanted, self.holdings.well)

    @cached_property
    def voluntary(self) -> Replicas:
        """In replicas. Holding one back takes it out."""
        return _removed(self.kept, self.wanted, self.holdings.well) if self.dropped else {}

    def before_lowering(self, lowered: Collection[str]) -> tuple[Plan, Replicas]:
        """The plan for staying if these numbers had not been lowered, and all that it would have under that."""
        before = as_before(self.run, lowered)
        plan = self._staying(before)
        return plan, {**plan.replicas, **self.failed_beside(before, plan)}

    def question(self, lowered: Collection[str], staying: Plan, had: Replicas) -> None:
        """With what `before_lowering` gave. What the lower numbers give up can then be held back as well."""
        self.requested = _removed(had, self.wanted, had).keys() - self.voluntary.keys()
        self._lowered, self.staying = lowered, staying

    def hold_back(self, clusters: Set[str]) -> Plan:
        self.waiting |= clusters
        self.voluntary = {name: count for name, count in self.voluntary.items() if name not in self.waiting}
        run, staying, granted = self.run, self.staying, self.requested - self.waiting
        if self.requested:
            run = as_before(replace(run, held=reduced(run.held, granted, self.wanted)), self._lowered)
        if released := {*self.voluntary, *granted}:
            run = replace(run, held=reduced(run.held, released, self.wanted), only=~run.fleet.bits(released))
            staying = self._staying(run)
        self.kept_failed = self.failed_beside(run, staying)
        return staying

    def _staying(self, run: Run) -> Plan:
        pinned = run.fleet.bits(name for name in run.held if name in self.holdings.well)
        past = Past(edited=run.past.edited, lost=run.past.lost)
        only = run.only if self.may_grow else run.fleet.bits(run.back_to or ())
        return make_plan(
            replace(run, mode="stay", past=past, pinned=pinned, only=only, short_by=self.short_by)
        )

    def failed_beside(self, run: Run, plan: Plan) -> dict[str, int]:
        """All that failed share the gains, so that none replaces two clusters. The unwanted ones are not listed."""
        if not (failed := self.holdings.failed):
            return {}
        target = without(plan.replicas, *failed)
        if is_full(run, target):
            return {}
        stranded = failed.keys() & self.holdings.well
        held = {**run.held, **{name: failed[name] for name in stranded}}
        pinned = {name: plan.replicas[name] for name in stranded if name in plan.replicas}
        kept = unreplaced(replace(run, held=held), target, failed.keys() & held, self.awaited, pinned)
        return {name: count for name, count in kept.items() if name not in stranded}


def less(held: Replicas, gone: Replicas) -> Replicas:
    if not gone:
        return held
    left = ((name, count - gone.get(name, 0)) for name, count in held.items())
    return {name: count for name, count in left if count > 0 or name not in gone}


def _removed(held: Replicas, wanted: Replicas, among: Collection[str]) -> dict[str, int]:
    return {
        name: count - wanted.get(name, 0)
        for name, count in held.items()
        if wanted.get(name, -1) < count and name in among
    }


def reduced(held: Replicas, released: Set[str], wanted: Replicas) -> Replicas:
    return {
        name: wanted[name] if name in released else count
        for name, count in held.items()
        if name not in released or name in wanted
    }


def as_before(run: Run, lowered: Collection[str]) -> Run:
    """As if the lowered numbers still asked for all that the placement has."""
    policy = run.policy
    if COUNT in lowered and policy.count is not None:
        policy = replace(policy, count=max(policy.count, len(run.held)))
    if TOTAL in lowered and (division := policy.division):
        policy = replace(
            policy, division=division._replace(total=max(division.total, sum(run.held.values())))
        )
    return replace(run, policy=policy)
