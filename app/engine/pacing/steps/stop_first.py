"""Adds a new cluster only once the copy on the old one is known to have stopped. Its room is booked meanwhile."""

from collections.abc import Iterator

from app.engine.pacing.step import Move, Scene, Step
from app.engine.plan import Run
from app.engine.policy import Policy
from app.model.causes import Cause, Happening
from app.model.names import MOVE_IN_PROGRESS, SATISFIED
from app.model.objects import Json
from app.model.placements import TypedPlacement, Verdict
from app.model.times import timestamp
from app.model.values import replace
from app.model.wording import few


class StopFirst(Step):
    _stopping: dict[str, str]
    _booked: list[str]

    @classmethod
    def is_asked_for(cls, policy: Policy) -> bool:
        return (disruption := policy.spec.disruption) is not None and disruption.order == "StopFirst"

    @classmethod
    def applies(cls, scene: Scene) -> bool:
        """A file that lacks the field must not start the second copy that an earlier run held back."""
        return scene.placement.stops_first or scene.placement.status.stopping is not None

    def before(self, run: Run) -> Run:
        return replace(run, former=run.former | run.fleet.bits(self.scene.placement.status.booked or ()))

    def after(self, move: Move) -> None:
        placement, held = self.scene.placement, self.scene.run.held
        known = dict(placement.status.stopping or {})
        left = dict.fromkeys(held if placement.stops_first else (), timestamp(move.run.now)) | known
        # To return to a cluster whose copy may still run makes no second one.
        self._stopping = {name: left[name] for name in sorted(left) if name not in move.replicas}
        gains = [name for name in move.replicas if name not in held and name not in known]
        free = (move.run.policy.count or 0) - (len(move.replicas) - len(gains)) - len(self._stopping)
        self._booked = sorted(gains[max(free, 0) :]) if self._stopping else []
        if self._booked:
            move.replicas = {name: count for name, count in move.replicas.items() if name not in self._booked}
            move.assignments = move.assignments and replace(move.assignments, held=move.replicas)

    def status(self, move: Move) -> Json:
        seen = self.scene.placement.status.seen_running or ()
        return {
            "stopping": self._stopping,
            "booked": self._booked,
            "seenRunning": [name for name in seen if name in move.replicas or name in self._stopping],
        }

    def conditions(self, move: Move) -> Iterator[tuple[str, Verdict]]:
        if self._booked:
            message = (
                f"It starts on {few(self._booked)} once its copy on {few(list(self._stopping))} is reported "
                "stopped, or someone vouches for that with `berth approve --fenced`"
            )
            yield SATISFIED, Verdict("False", "WaitingForStop", message)
            yield MOVE_IN_PROGRESS, Verdict("True", "WaitingForStop", message)

    @classmethod
    def delays_failover(cls, placement: TypedPlacement) -> bool:
        return placement.status.booked is not None

    @classmethod
    def is_under_way(cls, placement: TypedPlacement) -> bool:
        return placement.status.booked is not None

    @classmethod
    def wakes(cls, old: TypedPlacement, new: TypedPlacement) -> Cause | None:
        stopped = set(old.status.stopping or ()).difference(new.status.stopping or ())
        return Cause(Happening.STOPPED) if stopped else None
