"""Sends what leaves a drained cluster to the one that replaces it, as far as it may go there and fits."""

from collections.abc import Iterator

from app.engine.bits import Bits
from app.engine.fleet import Fleet
from app.engine.pacing.step import Scene, Step
from app.engine.plan import Run
from app.model.maintenance import DRAIN_TO
from app.model.values import replace


class Successor(Step):
    @classmethod
    def applies(cls, scene: Scene) -> bool:
        return bool(scene.run.fleet.tainted) and any(_successions(scene.run.fleet))

    def before(self, run: Run) -> Run:
        held = run.fleet.bits([*self.scene.run.held, *(self.scene.placement.status.stopping or ())])
        return replace(
            run, preferred=run.fleet.bits(new for old, new in _successions(run.fleet) if old & held)
        )


def _successions(fleet: Fleet) -> Iterator[tuple[Bits, str]]:
    return ((old, taint.value) for taint, old in fleet.tainted.items() if taint.key == DRAIN_TO["key"])
