"""A pinned placement loses no cluster, and gains no replacement, until an approval names it."""

from collections.abc import Iterator, Set

from app.engine.assignments import Replicas
from app.engine.pacing.guards import MOST_LISTED
from app.engine.pacing.removals import as_before, reduced
from app.engine.pacing.step import Move, Scene, Step
from app.engine.pacing.steps.failover import Failover
from app.engine.pacing.steps.guarding import verdict_on
from app.engine.plan import Past
from app.engine.planner import make_plan
from app.engine.policy import Policy
from app.model.names import MOVE_PENDING
from app.model.objects import Json
from app.model.placements import COUNT, PINNED, TOTAL, TypedPlacement, Verdict
from app.model.times import timestamp
from app.model.values import replace
from app.model.views import viewed


class Pinned(Step):
    holds_back = True

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._known = scene.placement.pending_revisions if scene.placement.is_pin_pending else {}
        self._released: Set[str] = frozenset()
        self._pending: Json = {}

    @classmethod
    def is_asked_for(cls, policy: Policy) -> bool:
        return bool(policy.spec.pinned)

    @classmethod
    def applies(cls, scene: Scene) -> bool:
        return scene.placement.is_pinned

    def after(self, move: Move) -> None:
        placement, run, wanted = self.scene.placement, self.scene.run, move.replicas
        existing = run.fleet.lasting_among(run.held)
        losing = _losing(run.held, wanted) & existing
        approved = (name for name, revision in self._known.items() if not revision)
        self._released = losing & {*approved, *(placement.status.released or ())}
        waiting = losing - self._released
        if not placement.spec.pinned:  # removing the field releases nothing that was pending
            waiting &= {*self._known, *placement.pending_losses}
        if waiting:
            is_rebalance = move.run.mode == "rebalance"
            self._stay(move, existing, losing - waiting)
            self._note(move, sorted(waiting), wanted, is_rebalance=is_rebalance)
        staying = (existing - self._released) & move.replicas.keys()
        move.pinned = {name: min(run.held[name], move.replicas[name]) for name in sorted(staying)}

    def _stay(self, move: Move, existing: Set[str], going: Set[str]) -> None:
        """It still follows a higher count, and replaces what it may leave."""
        run, fleet = move.run, move.run.fleet
        held = reduced(self.scene.run.held, going, move.replicas)
        staying = replace(
            run,
            held=held,
            mode="stay",
            back_to=None,
            past=Past(edited=False, lost=run.past.lost),
            pinned=fleet.bits(held.keys() & existing),
            only=0 if run.policy.asked is None else run.only & ~fleet.bits(going),
        )
        move.run = as_before(staying, (COUNT, TOTAL))
        move.plan = make_plan(move.run)
        move.replicas, move.is_held_back, move.keeping_groups = move.plan.replicas, True, held.keys()
        Failover(self.scene).after(move)

    def _note(self, move: Move, waiting: list[str], wanted: Replicas, *, is_rebalance: bool) -> None:
        old = self.scene.placement.status.pending_move
        gains = sorted(name for name, count in wanted.items() if count > move.replicas.get(name, -1))
        self._pending = {
            "loses": waiting[:MOST_LISTED],
            "lost": len(waiting),
            "gains": gains[:MOST_LISTED],
            "gained": len(gains),
            "since": old.since if old and self._known.keys() >= {*waiting} else timestamp(move.run.now),
            "guard": "",
            "causes": [PINNED],
            "revisions": {name: self._known.get(name, self.scene.revision) for name in waiting},
            **({"rebalance": True} if is_rebalance else {}),
        }

    def status(self, move: Move) -> Json:
        going = (
            name
            for name in self._released
            if move.replicas.get(name, -1) > move.wanted.replicas.get(name, -1)
        )
        return {"pendingMove": self._pending, "released": sorted(going)}

    def conditions(self, move: Move) -> Iterator[tuple[str, Verdict]]:
        if self._pending:
            yield MOVE_PENDING, verdict_on(viewed(self._pending))

    def fate(self, move: Move, cluster: str) -> str | None:
        is_waiting = cluster in self._pending.get("revisions", ())
        return "the placement is pinned, so its removal waits for an approval" if is_waiting else None

    @classmethod
    def delays_failover(cls, placement: TypedPlacement) -> bool:
        return placement.is_pin_pending


def _losing(held: Replicas, wanted: Replicas) -> set[str]:
    """To have fewer replicas on a cluster that keeps some is no loss, unless they go elsewhere."""
    has_gains = any(count > held.get(name, 0) for name, count in wanted.items())
    return {
        name
        for name, count in held.items()
        if wanted.get(name, -1) < count and (has_gains or not wanted.get(name))
    }
