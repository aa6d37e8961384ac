"""Outside its maintenance windows a cluster loses nothing, except to a failover or an autoscaler."""

import math
from collections.abc import Iterator

from app.engine.pacing.guards import MOST_LISTED
from app.engine.pacing.removals import Removals
from app.engine.pacing.step import Move, Scene, Step
from app.engine.pacing.windows import closed_among
from app.engine.plan import Run
from app.model.causes import Cause, Happening
from app.model.names import MOVE_IN_PROGRESS
from app.model.objects import Json
from app.model.placements import COUNT, TOTAL, TypedPlacement, Verdict
from app.model.times import timestamp
from app.model.values import replace
from app.model.wording import few


class Windows(Step):
    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        run, self._overridden = scene.run, scene.placement.status.outside_window or []
        among = run.fleet.bits(run.held) & ~run.fleet.bits(self._overridden)
        self._closed = closed_among(scene.windows, run.fleet, among, run.now)
        self.holds_back = bool(self._closed)
        self._waiting: list[str] = []

    @classmethod
    def applies(cls, scene: Scene) -> bool:
        return bool(scene.windows and scene.run.held)

    def before(self, run: Run) -> Run:
        """A lower count takes from the open clusters first."""
        if not self._closed:
            return run
        return replace(run, unready=run.unready | run.fleet.bits(run.held.keys() - self._closed.keys()))

    def after(self, move: Move) -> None:
        if not (self._closed and (removals := move.removals)):
            return
        waiting = {*removals.voluntary, *self._requested(removals)} & self._closed.keys()
        if waiting:
            move.hold_back(waiting, by_admin=True)
        move.frozen = self._closed
        departing = self._closed.keys() & (self.scene.placement.status.departures or ())
        self._waiting = sorted(waiting | departing)
        move.run_again_at(self._opens)

    def _requested(self, removals: Removals) -> set[str]:
        """Those that a lower count takes from."""
        held, closed = removals.run.held, self._closed.keys() & removals.holdings.well
        losing = [name for name in closed if name in held and removals.wanted.get(name, -1) < held[name]]
        if self.scene.placement.status.autoscaled or not losing:
            return set()
        if not removals.requested and any(removals.kept.get(name, -1) < held[name] for name in losing):
            removals.question((COUNT, TOTAL), *removals.before_lowering((COUNT, TOTAL)))
        return set(removals.requested) - removals.waiting

    @property
    def _opens(self) -> float:
        return min((self._closed[name] for name in self._waiting), default=math.inf)

    def status(self, move: Move) -> Json:
        wait: Json = {"clusters": self._waiting[:MOST_LISTED], "count": len(self._waiting)}
        wait |= {"opens": timestamp(self._opens)} if self._opens < math.inf else {}
        wanted = move.wanted.replicas
        return {
            "window": self._waiting and wait,
            "outsideWindow": [
                name for name in self._overridden if move.replicas.get(name, -1) > wanted.get(name, -1)
            ],
        }

    def conditions(self, move: Move) -> Iterator[tuple[str, Verdict]]:
        if self._waiting:
            message = f"Removal from {few(self._waiting)} {waits_until(self._opens)}"
            yield MOVE_IN_PROGRESS, Verdict("True", "OutsideWindow", message)

    def fate(self, move: Move, cluster: str) -> str | None:
        return f"its removal {waits_until(self._closed[cluster])}" if cluster in self._waiting else None

    @classmethod
    def is_under_way(cls, placement: TypedPlacement) -> bool:
        return placement.status.window is not None

    @classmethod
    def wakes(cls, old: TypedPlacement, new: TypedPlacement) -> Cause | None:
        added = set(new.status.outside_window or ()).difference(old.status.outside_window or ())
        return Cause(Happening.WINDOW_OVERRIDDEN) if added else None


def waits_until(opens: float) -> str:
    if opens == math.inf:
        return "waits for maintenance windows that are never all open at once"
    return f"waits for a maintenance window, which opens at {timestamp(opens)}"
