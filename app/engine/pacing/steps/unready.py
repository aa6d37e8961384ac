"""Fails over from a cluster on which the workload has been unready for too long, unless the workload is at fault."""

from collections.abc import Iterator

from app.engine.assignments import Replicas, times_in
from app.engine.pacing.removals import less
from app.engine.pacing.step import Move, Scene, Step
from app.engine.plan import Plan, Refusal, Run
from app.engine.planner import make_plan
from app.engine.policy import Policy
from app.model.causes import Cause, Happening
from app.model.names import PLACEMENT_AVAILABLE
from app.model.objects import Json
from app.model.placements import TypedPlacement, Verdict
from app.model.times import timestamp
from app.model.values import replace
from app.model.wording import few

SHUNNED_SECONDS = 3600


class Unready(Step):
    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        run, status, disruption = scene.run, scene.placement.status, scene.placement.spec.disruption
        assert disruption and disruption.unready_seconds
        since = times_in(status.unready_since)
        self._due = {name: since[name] + 1 + disruption.unready_seconds for name in since.keys() & run.held}
        self._overdue = sorted((due, name) for name, due in self._due.items() if due <= run.now)
        self._shunned = {name: until for name, until in times_in(status.shunned).items() if until > run.now}
        self._stand_ins = set(status.stand_ins or ())
        self._unproven = self._stand_ins.difference(status.ready_since or ())
        self._failed: Replicas = {}
        self._refusals: list[Refusal] = []

    @classmethod
    def is_asked_for(cls, policy: Policy) -> bool:
        return (disruption := policy.spec.disruption) is not None and disruption.unready_seconds is not None

    @property
    def _is_at_fault(self) -> bool:
        is_everywhere = 1 < len(self.scene.run.held) == len(self._due)
        return bool(self._overdue) and (
            is_everywhere or any(name in self._stand_ins for _, name in self._overdue)
        )

    def before(self, run: Run) -> Run:
        """One cluster at a time, and the next only once its replacement is ready, so a bad image cannot walk."""
        run, going = (
            replace(run, avoided=run.fleet.bits(self._shunned)),
            self.scene.placement.status.departures or (),
        )
        names = [name for _, name in self._overdue if name in run.held and name not in going]
        if not names or self._is_at_fault or self._unproven or run.back_to is not None:
            return run
        failed = {names[0]: run.held[names[0]]}
        without = replace(run, held=less(run.held, failed), only=run.only & ~run.fleet.bits(failed))
        plan = make_plan(without)
        if sum(plan.replicas.values()) < sum(make_plan(run).replicas.values()):
            self._refusals += plan.refusals
            return run
        self._failed = failed
        return without

    def let_go(self, plan: Plan) -> Replicas:
        """Not one that a pin has put back, or a later step that holds a removal would plan without it."""
        return {name: count for name, count in self._failed.items() if name not in plan.replicas}

    def after(self, move: Move) -> None:
        run, planned = self.scene.run, move.plan.replicas
        if not self._shunned:
            self._stand_ins = self._unproven
        for name in self._failed.keys() - move.replicas.keys():
            self._shunned[name] = run.now + SHUNNED_SECONDS
            self._stand_ins |= {each for each, count in planned.items() if count > run.held.get(each, 0)}
            move.cause = Cause(Happening.UNREADY, name)
        move.wishes += self._refusals
        for time in (*self._due.values(), *self._shunned.values()):
            if time > run.now:
                move.run_again_at(time)

    def status(self, move: Move) -> Json:
        return {
            "shunned": {name: timestamp(until) for name, until in sorted(self._shunned.items())},
            "standIns": sorted(self._stand_ins & move.plan.replicas.keys()),
        }

    def conditions(self, move: Move) -> Iterator[tuple[str, Verdict]]:
        if self._is_at_fault:
            where = "its replacement too" if self._stand_ins & self._due.keys() else "every cluster"
            message = (
                f"It is unready on {where}, so it is itself at fault and stays: {few(sorted(self._due))}"
            )
            yield PLACEMENT_AVAILABLE, Verdict("False", "WorkloadAtFault", message)

    @classmethod
    def is_under_way(cls, placement: TypedPlacement) -> bool:
        disruption, status = placement.spec.disruption, placement.status
        return bool(disruption and disruption.unready_seconds and (status.unready_since or status.stand_ins))

    @classmethod
    def wakes(cls, old: TypedPlacement, new: TypedPlacement) -> Cause | None:
        is_news = cls.is_under_way(new) and old.status.unready_since != new.status.unready_since
        return Cause(Happening.READINESS_CHANGED) if is_news else None
