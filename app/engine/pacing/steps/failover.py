"""Keeps a failed cluster until something replaces it, and sorts the move's removals for the steps that follow."""

from collections.abc import Collection, Iterator

from app.engine.assignments import Replicas
from app.engine.bits import without
from app.engine.pacing.failures import awaited_among, is_full, unreplaced
from app.engine.pacing.removals import Holdings, Removals, less
from app.engine.pacing.step import Move, Scene, Step
from app.engine.plan import Plan, Run
from app.engine.stages.filtering import failed_among
from app.model.names import MOVE_IN_PROGRESS
from app.model.placements import Verdict
from app.model.values import replace
from app.model.wording import few


class Failover(Step):
    @classmethod
    def applies(cls, scene: Scene) -> bool:
        return bool(scene.run.held)

    def after(self, move: Move) -> None:
        if not move.run.lingers:
            return
        fleet, plan, held = move.run.fleet, move.plan, self.scene.run.held
        existing = fleet.lasting_among(held)
        for step in move.steps:
            held = less(held, step.let_go(plan))
        run = replace(move.run, held=held, back_to=None)
        ruled_out = fleet.down and without(fleet.bits(fleet.down_among(existing)), plan.funnel.passing)
        failed = fleet.names_in(failed_among(plan.funnel.context, run.policy, ruled_out)) if ruled_out else []
        stranded = self._stranded(run, plan, failed)
        on_failed = {name: held[name] for name in failed if name in held}
        holdings = Holdings(existing.difference(failed).union(stranded), on_failed, failed)
        move.removals = Removals(replace(run, held={**held, **stranded}) if stranded else run, plan, holdings)
        if move.kept_failed:
            move.replicas = {**plan.replicas, **move.kept_failed}

    def _stranded(self, run: Run, plan: Plan, failed: Collection[str]) -> Replicas:
        """To leave a failed cluster that is unwanted as well, with nothing in its place, is a removal like any other."""
        if (
            not failed
            or is_full(run, plan.replicas)
            or len(awaited := awaited_among(plan, failed)) == len(failed)
        ):
            return {}
        # That the placement which it follows has failed over is part of the outage.
        unwanted = set(failed) - awaited_among(plan, failed, wherever_others_are=True)
        # One that wants all that match would have made its gains anyway, so they replace nothing.
        wants_all = self.scene.guards and run.policy.asked is None
        kept = run.held if wants_all else unreplaced(run, plan.replicas, failed, awaited)
        return {name: count for name, count in kept.items() if name in unwanted}

    def conditions(self, move: Move) -> Iterator[tuple[str, Verdict]]:
        if move.kept_failed:
            message = f"It keeps the failed {few(sorted(move.kept_failed))}, as nothing replaces it"
            yield MOVE_IN_PROGRESS, Verdict("True", "NoReplacement", message)

    def fate(self, move: Move, cluster: str) -> str | None:
        return "it has failed, and stays until something replaces it" if cluster in move.kept_failed else None
