"""A placement's spec, parsed once into the form that the engine reads."""

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakValueDictionary

from app.engine import inputs
from app.engine.access import Access
from app.engine.facts import Cluster
from app.engine.inputs import Input
from app.engine.matching import ClusterSelector
from app.engine.options import Division
from app.engine.rule import Cel, Filter, Prioritizer
from app.engine.rules import DEFAULT_WEIGHTS, FILTERS, PRIORITIZERS
from app.engine.rules.balance import Balance
from app.engine.rules.cheapest import Cheapest
from app.model.errors import Mistake
from app.model.kinds.placement import (
    GroupStrategy,
    PlacementSpec,
    PrioritizerPolicy,
    ScoreCoordinate,
    SpreadConstraint,
)
from app.model.sizes import MOST_VALUES, count_values
from app.model.times import parse_duration
from app.model.values import Value
from app.model.views import json_of, viewed

MODES = ("Additive", "Exact")


class Constraint(NamedTuple):
    key: str
    of_claims: bool
    max_skew: int
    strict: bool

    def domain(self, cluster: Cluster) -> str | None:
        return (cluster.claims if self.of_claims else cluster.labels).get(self.key)


@dataclass(frozen=True, eq=False)
class Outline:
    """The part of a policy that tells two versions of a cluster apart. Equal ones are one object, quick to look up."""

    filters: tuple[Filter, ...]
    constraints: tuple[Constraint, ...]
    groups: tuple[tuple[str, ClusterSelector], ...]
    has_mistakes: bool


_outlines: WeakValueDictionary[Hashable, Outline] = WeakValueDictionary()


class Policy(Value, eq=False, dict=True, weakref=True):
    """Placements of one namespace with equal specs share a Policy, so a change is judged once for them all."""

    namespace: str
    spec: PlacementSpec
    """Placements that share the policy may differ in `priority`, which it lacks, and in `demand`, which is emptied."""
    count: int | None
    filters: tuple[Filter, ...]
    weights: dict[Prioritizer, int]
    constraints: tuple[Constraint, ...]
    groups: tuple[tuple[str, ClusterSelector], ...]
    group_size: str
    sort_by_score: bool
    score_rate_limit: float
    expressions: dict[str, str]
    """Each CEL expression, with the field in which it first stands."""
    mistakes: tuple[Mistake, ...]
    division: Division | None
    has_tiers: bool
    all_or_nothing: bool
    values: int
    """How many its spec holds, which is about what judging a change costs."""

    @property
    def asked(self) -> int | None:
        """How many replicas it asks for, or else how many clusters."""
        return self.division.total if self.division else self.count

    def is_short(self, replicas: Mapping[str, int]) -> bool:
        return len(replicas) < (self.count or 0) or (
            self.division is not None and sum(replicas.values()) < self.division.total
        )

    def reads(self) -> set[Input]:
        """What decides which clusters pass, and how they are spread and grouped."""
        return {
            *(each for rule in self.filters for each in rule.reads()),
            *(each for _, selector in self.groups for each in selector.reads()),
            *((inputs.claim if each.of_claims else inputs.label)(each.key) for each in self.constraints),
        }

    def ranks_by(self) -> set[Input]:
        """Empty when scores cannot show in its decision."""
        return {each for rule in self.weights for each in rule.reads()} if self.ranks else set()

    @property
    def ranks(self) -> bool:
        return self.asked is not None or self.sort_by_score or bool(self.constraints)

    @cached_property
    def is_steady(self) -> bool:
        """True when no score can outweigh holding a cluster, as with the default prioritizers."""
        return sum(rule.holding_bonus(weight) for rule, weight in self.weights.items()) > 0

    @property
    def names_prioritizers(self) -> bool:
        return self.weights != DEFAULT_WEIGHTS

    @cached_property
    def is_restless(self) -> bool:
        """True when holding a cluster counts against it, so that each run may move the placement."""
        return any(-math.inf < rule.holding_bonus(weight) < 0 for rule, weight in self.weights.items())

    @cached_property
    def can_drift(self) -> bool:
        """True when a second run can move the placement, though nothing that wakes it has changed."""
        if self.count is None or self.constraints or self.is_steady:
            return False
        return self.is_restless or any(rule.reads_load for rule in self.weights)

    @cached_property
    def outline(self) -> Outline:
        filters = tuple(rule for rule in self.filters if not rule.needs_peers)
        parts = filters, self.constraints, self.groups, bool(self.mistakes)
        return _outlines.setdefault(parts, Outline(*parts))

    @cached_property
    def access(self) -> Access:
        return Access(self.namespace, tuple(rule for rule in self.filters if rule.bounds_access))

    def all_mistakes(self, cel: Cel) -> tuple[Mistake, ...]:
        if not self.expressions:
            return self.mistakes
        mistakes = (
            (field, text, cel[text].mistake_for(self.access))
            for text, field in self.expressions.items()
            if text in cel
        )
        return (*self.mistakes, *(Mistake.invalid(field, text, why) for field, text, why in mistakes if why))


def policy_of(namespace: str, spec: PlacementSpec) -> Policy:
    filters = tuple(found for rule in FILTERS if (found := rule.parse(namespace, spec)))
    strategy, spread = _strategy(spec), spec.spread_policy
    return Policy(
        namespace=namespace,
        spec=spec,
        count=spec.number_of_clusters,
        filters=filters,
        weights=_weights(spec.prioritizer_policy or viewed({})),
        constraints=tuple(map(_constraint, (spread and spread.spread_constraints) or ())),
        groups=tuple(
            (group.group_name, ClusterSelector.parse(group.group_cluster_selector))
            for group in strategy.decision_groups or ()
        ),
        group_size=str(strategy.clusters_per_decision_group or "100%"),
        sort_by_score=spec.sort_by == "Score",
        score_rate_limit=parse_duration(spec.score_rate_limit),
        expressions={text: field for rule in filters for text, field in rule.expressions.items()},
        mistakes=tuple(_mistakes(spec)),
        division=Division.parse(spec.replicas) if spec.replicas else None,
        all_or_nothing=bool(spec.all_or_nothing),
        has_tiers=bool(spec.tiers),
        values=count_values(json_of(spec), MOST_VALUES),
    )


def _strategy(spec: PlacementSpec) -> GroupStrategy:
    strategy: GroupStrategy = (spec.decision_strategy and spec.decision_strategy.group_strategy) or viewed({})
    return strategy


def _constraint(given: SpreadConstraint) -> Constraint:
    strict = given.when_unsatisfiable == "DoNotSchedule"
    return Constraint(given.topology_key, given.topology_key_type == "Claim", given.max_skew, strict)


def _prioritizer(coordinate: ScoreCoordinate) -> Prioritizer | None:
    return next((found for rule in PRIORITIZERS if (found := rule.parse(coordinate))), None)


def _weights(policy: PrioritizerPolicy) -> dict[Prioritizer, int]:
    weights: dict[Prioritizer, int] = {}
    for configuration in policy.configurations or ():
        if rule := _prioritizer(configuration.score_coordinate):
            weights[rule] = configuration.weight + (weights.get(rule, 0) if rule.adds_up else 0)
    defaults = {} if policy.mode == "Exact" else dict(DEFAULT_WEIGHTS)
    if any(weight and rule.replaces_balance for rule, weight in weights.items()):
        defaults.pop(Balance(), None)
    return {rule: weight for rule, weight in (defaults | weights).items() if weight}


def _mistakes(spec: PlacementSpec) -> Iterator[Mistake]:
    """What makes a placement misconfigured. The API accepts these, as OCM's does."""
    for rule in FILTERS:
        yield from rule.mistakes(spec)
    for index, group in enumerate(_strategy(spec).decision_groups or ()):
        field = f"spec.decisionStrategy.groupStrategy.decisionGroups[{index}].groupClusterSelector"
        yield from ClusterSelector.mistakes(group.group_cluster_selector, field)
    if not (policy := spec.prioritizer_policy):
        return
    if policy.mode and policy.mode not in MODES:
        yield Mistake.unsupported("spec.prioritizerPolicy.mode", policy.mode, MODES)
    has_demand = spec.demand is not None or bool(spec.replicas and spec.replicas.demand)
    for index, configuration in enumerate(policy.configurations or ()):
        field = f"spec.prioritizerPolicy.configurations[{index}].scoreCoordinate"
        coordinate = configuration.score_coordinate
        if configuration.weight and _prioritizer(coordinate) == Cheapest() and not has_demand:
            yield Mistake.required("spec.demand", "Cheapest ranks by what the demand costs")
        # OCM does not look at an entry that is turned off either.
        if not configuration.weight or _prioritizer(coordinate):
            continue
        if coordinate.type == "AddOn":
            yield Mistake.required(f"{field}.addOn", "the type AddOn needs it")
        else:
            known = [name for rule in PRIORITIZERS for name in rule.built_ins]
            yield Mistake.unsupported(f"{field}.builtIn", coordinate.built_in or "", known)
