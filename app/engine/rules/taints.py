"""A taint keeps away the placements that do not tolerate it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

from app.engine import inputs
from app.engine.bits import Bits, without
from app.engine.facts import Cluster, Taint
from app.engine.fleet import Fleet
from app.engine.inputs import Input
from app.engine.rule import Context, Demotion, Filter, Rejection, Rung, Tally
from app.model.causes import Cause, Happening
from app.model.cluster_health import NEVER_REPORTED_ADVICE
from app.model.errors import Mistake
from app.model.kinds import placement
from app.model.kinds.placement import PlacementSpec
from app.model.names import UNAVAILABLE_TAINT, UNREACHABLE_TAINT
from app.model.times import timestamp

OPERATORS = ("Equal", "Exists")
_STEPS = {"PreferNoSelect": Rung.SHUNNED, "NoSelectIfNew": Rung.CLOSED}


class Toleration(NamedTuple):
    key: str
    value: str | None
    """None for the operator Exists."""
    effect: str
    seconds: float

    def matches(self, taint: Taint) -> bool:
        return (
            self.key in ("", taint.key)
            and self.effect in ("", taint.effect)
            and self.value in (None, taint.value)
        )

    def lapses(self, fleet: Fleet) -> Iterator[tuple[float, Bits]]:
        for taint, times in fleet.taint_times.items():
            if self.matches(taint):
                yield from ((added + self.seconds, clusters) for added, clusters in times.items())

    def cause(self, cluster: str) -> Cause:
        return Cause(Happening.TOLERATION_LAPSED, cluster)


@dataclass(frozen=True)
class Taints(Filter):
    tolerations: tuple[Toleration, ...]

    stage, title = "taints", "Taints tolerated"

    @classmethod
    def parse(cls, namespace: str, spec: PlacementSpec) -> Self:
        return cls(tuple(map(_toleration, spec.tolerations or ())))

    @classmethod
    def mistakes(cls, spec: PlacementSpec) -> Iterator[Mistake]:
        for index, toleration in enumerate(spec.tolerations or ()):
            field, operator = f"spec.tolerations[{index}]", toleration.operator or "Equal"
            if operator not in OPERATORS:
                yield Mistake.unsupported(f"{field}.operator", operator, OPERATORS)
            elif operator == "Equal" and not toleration.key:
                yield Mistake.required(f"{field}.key", "only the operator Exists can do without a key")
            elif operator == "Exists" and toleration.value:
                yield Mistake.forbidden(f"{field}.value", "the operator Exists takes no value")

    @classmethod
    def favours_holders(cls, fleet: Fleet) -> bool:
        return any(taint.effect == "NoSelectIfNew" for taint in fleet.tainted)

    def reads(self) -> Iterator[Input]:
        yield from (inputs.TAINTS, inputs.HEALTH)  # the advice is about clusters that never reported
        yield from (inputs.deadline(each) for each in self.tolerations if each.seconds < math.inf)

    def keep(self, context: Context, among: Bits) -> Bits:
        for _, barred in self._barred(context, among):
            among = without(among, barred)
        return among

    def failed(self, context: Context, among: Bits) -> Bits:
        failed = 0
        for taint, barred in self._barred(context, among & context.fleet.down):
            failed |= barred if taint.key in (UNREACHABLE_TAINT, UNAVAILABLE_TAINT) else 0
        return failed

    def keep_once_back(self, context: Context, among: Bits) -> Bits:
        for taint, barred in self._barred(context, among):
            among &= -1 if taint.key in (UNREACHABLE_TAINT, UNAVAILABLE_TAINT) else ~barred
        return among

    def demotions(self, context: Context, passing: Bits) -> Iterator[Demotion]:
        for taint, tainted in context.fleet.tainted.items():
            if taint.effect in _STEPS and tainted & passing:
                why = f"the taint {taint.key} ({taint.effect}) puts it last"
                yield Demotion(_STEPS[taint.effect], self._untolerated(context, taint) & passing, why)

    def tallies(self, context: Context, among: Bits, kept: Bits) -> Iterator[Tally]:
        by_key: dict[str, Bits] = {}
        for taint, barred in self._barred(context, among):
            by_key[taint.key] = by_key.get(taint.key, 0) | barred
        unreported = by_key.get(UNREACHABLE_TAINT, 0) & context.fleet.never_reported
        for key, barred in sorted(by_key.items()):
            yield Tally(barred, f"has the taint {key}", f"have the taint {key}", names_one=True)
            if key != UNREACHABLE_TAINT:
                unreported &= ~barred
        yield Tally(unreported, NEVER_REPORTED_ADVICE, NEVER_REPORTED_ADVICE, is_advice=True)

    def why_not(self, context: Context, cluster: Cluster) -> Rejection:
        barring = {taint for taint, _ in self._barred(context, context.fleet.bits([cluster.name]))}
        taint = next(taint for taint in cluster.taints if taint in barring)
        value = f"={taint.value[:63]}" if taint.value else ""
        named = f"has the taint {taint.key}{value} ({taint.effect})"
        if (seconds := self._tolerates_for(taint)) >= 0:
            return Rejection(
                "Tainted", f"{named}, tolerated until {timestamp(cluster.taints[taint] + seconds)}"
            )
        advice = (
            f"; {NEVER_REPORTED_ADVICE}" if taint.key == UNREACHABLE_TAINT and cluster.never_reported else ""
        )
        return Rejection("Tainted", f"{named}, which is not tolerated{advice}")

    def _barred(self, context: Context, among: Bits) -> Iterator[tuple[Taint, Bits]]:
        for taint, tainted in context.fleet.tainted.items():
            if tainted & among and taint.effect != "PreferNoSelect":
                exempt = context.held if taint.effect == "NoSelectIfNew" else 0
                if barred := without(self._untolerated(context, taint) & among, exempt):
                    yield taint, barred

    def _untolerated(self, context: Context, taint: Taint) -> Bits:
        seconds = self._tolerates_for(taint)
        if math.isinf(seconds):
            return 0 if seconds > 0 else context.fleet.tainted[taint]
        lapsed = 0
        for added, clusters in context.fleet.taint_times[taint].items():
            if context.now >= added + seconds:
                lapsed |= clusters
        return lapsed

    def _tolerates_for(self, taint: Taint) -> float:
        """Seconds from the time that the taint was added: infinity for always, and minus infinity for never."""
        return max((each.seconds for each in self.tolerations if each.matches(taint)), default=-math.inf)


def _toleration(given: placement.Toleration) -> Toleration:
    seconds = math.inf if given.toleration_seconds is None else given.toleration_seconds
    value = None if given.operator == "Exists" else given.value or ""
    return Toleration(given.key or "", value, given.effect or "", seconds)
