"""Passes the whole fleet through a placement's filters."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from app.engine.bits import Bits
from app.engine.facts import CelResult
from app.engine.fleet import Fleet
from app.engine.policy import Policy
from app.engine.rule import Cap, Cel, Context, Demotion, Filter, Tally
from app.model.values import Value


class Stage(NamedTuple):
    rule: Filter
    among: Bits
    kept: Bits


class Funnel(Value):
    """The clusters that are left after each filter."""

    context: Context
    stages: list[Stage]
    candidates: Bits
    """Those that the placement has a right to."""
    passing: Bits

    def tallies(self) -> Iterator[Tally]:
        for rule, among, kept in self.stages:
            yield from (tally for tally in rule.tallies(self.context, among, kept) if tally.clusters)

    def demotions(self) -> list[Demotion]:
        return [each for stage in self.stages for each in stage.rule.demotions(self.context, self.passing)]

    def caps(self) -> list[Cap]:
        return [each for stage in self.stages for each in stage.rule.caps(self.context, self.passing)]


def failed_among(context: Context, policy: Policy, among: Bits) -> Bits:
    """The clusters that the placement must leave because they are down."""
    failed = 0
    for rule in policy.filters if among & context.fleet.down else ():
        failed |= rule.failed(context, among)
    return failed


def filter_clusters(
    context: Context, policy: Policy, among: Bits | None = None, *, access_only: bool = False
) -> Funnel:
    """`access_only` leaves out every filter that a misconfigured placement is not held to."""
    candidates = passing = context.fleet.everyone if among is None else among
    stages = []
    for rule in policy.filters:
        if rule.bounds_access or not access_only:
            stages.append(Stage(rule, passing, passing := rule.keep(context, passing)))
            if rule.bounds_access:
                candidates = passing
    return Funnel(context, stages, candidates, passing)


def possible_matches(fleet: Fleet, policy: Policy, cel: Cel) -> dict[str, Bits]:
    """By expression. One with no result yet may be true anywhere."""
    return {text: cel[text].matches if text in cel else fleet.everyone for text in policy.expressions}


def filter_assuming(fleet: Fleet, policy: Policy, matches: Mapping[str, Bits], now: float) -> Funnel:
    """As if the expressions had these matches, and the placement held every cluster."""
    cel = {text: CelResult(bits) for text, bits in matches.items()}
    return filter_clusters(Context(fleet, fleet.everyone, now, cel), policy)
