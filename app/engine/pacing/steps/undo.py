"""Returns a placement to the clusters that it had."""

from app.engine.pacing.step import Scene, Step
from app.engine.plan import Run
from app.model.values import replace


class Undo(Step):
    @classmethod
    def applies(cls, scene: Scene) -> bool:
        return scene.run.back_to is not None

    def before(self, run: Run) -> Run:
        """What it has gained since is judged as if it were new."""
        back_to = run.back_to or {}
        return replace(
            run, held={name: min(count, back_to[name]) for name, count in run.held.items() if name in back_to}
        )
