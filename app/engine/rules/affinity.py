"""Keeps a placement with other placements of its namespace, or apart from them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Self

from app.engine import inputs
from app.engine.bits import Bits
from app.engine.facts import Cluster
from app.engine.fleet import Fleet
from app.engine.inputs import Input
from app.engine.options import Term, terms_of
from app.engine.rule import Context, Demotion, Filter, Rejection, Rung, Tally
from app.model.errors import Mistake
from app.model.kinds.placement import PlacementSpec
from app.model.kinds.replicas import AffinityTerm
from app.model.selectors import selector_mistakes
from app.model.views import json_of

AFFINITY, ANTI_AFFINITY = "placementAffinity", "placementAntiAffinity"


@dataclass(frozen=True)
class Affinity(Filter):
    terms: tuple[Term, ...]

    stage, title = "affinity", "Near its placements"
    field, needs_peers = AFFINITY, True

    @classmethod
    def parse(cls, namespace: str, spec: PlacementSpec) -> Self | None:
        return cls(terms) if (terms := terms_of(spec.placement_affinity)) else None

    @classmethod
    def mistakes(cls, spec: PlacementSpec) -> Iterator[Mistake]:
        return _mistakes(spec.placement_affinity, AFFINITY)

    def reads(self) -> tuple[Input]:
        return (inputs.RELATED,)

    def keep(self, context: Context, among: Bits) -> Bits:
        for _, allowed in self._allowed(context):
            among &= allowed
        return among

    def why_not(self, context: Context, cluster: Cluster) -> Rejection:
        term = next(
            term
            for term, allowed in self._allowed(context)
            if not context.fleet.contains(allowed, cluster.name)
        )
        return Rejection("AffinityMismatch", f"{AFFINITY} needs {_named(term)} {_where(term)}")

    def tallies(self, context: Context, among: Bits, kept: Bits) -> tuple[Tally]:
        return (Tally(among & ~kept, f"fails the {AFFINITY}", f"fail the {AFFINITY}"),)

    def _allowed(self, context: Context) -> Iterator[tuple[Term, Bits]]:
        if peers := context.peers:
            for term in self.terms:
                # While its targets hold nothing, a follower gains nothing and keeps what it has.
                clusters = peers.clusters_of(term)
                yield term, _domains(context.fleet, term, clusters) if clusters else context.held


@dataclass(frozen=True)
class AntiAffinity(Filter):
    """Every placement has this filter, since another placement's term binds it too. It evicts nothing."""

    terms: tuple[Term, ...]

    stage, title = "antiAffinity", "Apart from its rivals"
    field, needs_peers = ANTI_AFFINITY, True

    @classmethod
    def parse(cls, namespace: str, spec: PlacementSpec) -> Self:
        return cls(terms_of(spec.placement_anti_affinity))

    @classmethod
    def mistakes(cls, spec: PlacementSpec) -> Iterator[Mistake]:
        return _mistakes(spec.placement_anti_affinity, ANTI_AFFINITY)

    @property
    def is_stated(self) -> bool:
        return bool(self.terms)

    def reads(self) -> tuple[Input]:
        return (inputs.RELATED,)

    def keep(self, context: Context, among: Bits) -> Bits:
        for _, _, barred in self._barred(context):
            among &= ~barred | context.held
        return among

    def why_not(self, context: Context, cluster: Cluster) -> Rejection:
        term, own, _ = next(
            each for each in self._barred(context) if context.fleet.contains(each[2], cluster.name)
        )
        if own:
            return Rejection(
                "AntiAffinity", f"{ANTI_AFFINITY} keeps it from {_named(term)}, which is {_where(term)}"
            )
        return Rejection(
            "AntiAffinity", f"another placement {_where(term)} has a {ANTI_AFFINITY} against this one"
        )

    def tallies(self, context: Context, among: Bits, kept: Bits) -> tuple[Tally]:
        return (Tally(among & ~kept, f"is barred by a {ANTI_AFFINITY}", f"are barred by a {ANTI_AFFINITY}"),)

    def demotions(self, context: Context, passing: Bits) -> Iterator[Demotion]:
        """A term that came later than the decisions, or a relabelled cluster, can leave rivals side by side."""
        for _, _, barred in self._barred(context) if context.held else ():
            if crowded := barred & context.held & passing:
                yield Demotion(Rung.CROWDED, crowded, f"a {ANTI_AFFINITY} is against it")

    def _barred(self, context: Context) -> list[tuple[Term, bool, Bits]]:
        """Each term, whether it is the placement's own, and the clusters that it bars."""
        if not (peers := context.peers):
            return []
        if (barred := peers.memos.get(self.terms)) is None:
            rivals = [(term, True, peers.clusters_of(term)) for term in self.terms]
            rivals += ((term, False, clusters) for term, clusters in peers.repelling())
            barred = [
                (term, is_own, _domains(context.fleet, term, clusters)) for term, is_own, clusters in rivals
            ]
            peers.memos[self.terms] = barred
        return barred


def _domains(fleet: Fleet, term: Term, clusters: Collection[str]) -> Bits:
    """The clusters that share a domain with one of these. A cluster without the key is a domain of its own."""
    found, key = fleet.bits(clusters), term.topology_key
    if key:
        known = (fleet.clusters[name] for name in clusters if name in fleet.clusters)
        for value in {each.labels.get(key, each.claims.get(key)) for each in known}:
            if value is not None:
                by_claim = fleet.claims.having(key, value) & ~fleet.labels.with_key.having(key)
                found |= fleet.labels.having(key, value) | by_claim
    return found


def _mistakes(terms: list[AffinityTerm] | None, field: str) -> Iterator[Mistake]:
    for index, term in enumerate(terms or ()):
        yield from selector_mistakes(json_of(term.label_selector), f"spec.{field}[{index}].labelSelector")


def _named(term: Term) -> str:
    return (
        f"the placement {term.placement}" if term.placement else "a placement that its labelSelector matches"
    )


def _where(term: Term) -> str:
    return f"in this {term.topology_key}" if term.topology_key else "on this cluster"
