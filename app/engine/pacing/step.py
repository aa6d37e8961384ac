"""What a pacing step is. The rest of the scheduler knows the steps only by this interface."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field

from app.engine.assignments import Assignments, Replicas
from app.engine.pacing.deadlines import deadline_of
from app.engine.pacing.guards import Guard
from app.engine.pacing.removals import Removals
from app.engine.pacing.windows import Window
from app.engine.plan import Plan, Refusal, Run
from app.engine.policy import Policy
from app.model.causes import Cause
from app.model.objects import Json
from app.model.placements import TypedPlacement, Verdict
from app.model.values import Value, replace


class Scene(Value):
    """All that a step may look at."""

    run: Run
    """As the placement stands, before any step has changed it."""
    placement: TypedPlacement
    """Its status has all that a step left for its next run."""
    guards: Sequence[Guard]
    revision: int
    """The next one that will be written."""
    groups: Callable[[], Mapping[str, str]]
    """Gives the group of each held cluster that is in a named one."""
    windows: Sequence[Window] = ()
    """Those that hold for its namespace."""


@dataclass(slots=True)
class Move:
    """The steps change it in turn, and then it is written."""

    run: Run
    """As the engine saw it."""
    steps: Sequence["Step"]
    wanted: Plan
    """Where the placement is heading."""
    plan: Plan
    """The same, unless removals are held back. Then it is the plan for staying."""
    replicas: Replicas
    """What the pages get."""
    removals: Removals | None = None
    """Set by the step that keeps failed clusters, for a placement that holds any cluster."""
    is_chosen: bool = False
    """A rebalance made the plan, so the placement would rather be where it is heading."""
    is_held_back: bool = False
    """By any step."""
    held_back: set[str] = field(default_factory=set)
    """What `hold_back` keeps. It goes into the status, so a later run and a new leader go on with it."""
    keeping_groups: Collection[str] = ()
    """The clusters that must stay in the decision groups that they are in."""
    frozen: Mapping[str, float] = field(default_factory=dict)
    """The clusters that may lose nothing yet, not even what earlier runs gave up, each with the time when it may."""
    pinned: Replicas = field(default_factory=dict)
    """What must stay, whatever else a later step holds back."""
    cause: Cause | None = None
    """For the history, where a step knows better than whatever put the placement in the queue."""
    unapproved: Mapping[str, int] = field(default_factory=dict)
    """By guard, the removals that go ahead without approval."""
    is_own: bool = False
    """Whether the placement's own namespace caused those."""
    assignments: Assignments | None = None
    """Set by a step that knows more of them than which clusters are down."""
    obstacles: list[Refusal] = field(default_factory=list)
    """The limits that keep the move from going on."""
    wishes: list[Refusal] = field(default_factory=list)
    """Further limits for whose room it is woken."""
    due: float = math.inf
    """When time alone may take it further."""

    @property
    def refusals(self) -> list[Refusal]:
        """Every limit whose room could change the move."""
        return [*self.wanted.refusals, *self.plan.refusals, *self.obstacles, *self.wishes]

    @property
    def kept_failed(self) -> Replicas:
        """The failed clusters that stay, since nothing replaces them."""
        return self.removals.kept_failed if self.removals else {}

    def hold_back(self, clusters: Set[str], *, by_admin: bool = False) -> None:
        """Keeps these of `removals`. The placement still fails over, and follows its count.

        Unless an admin asked for the wait, a forced drain ends it, and so does losing the right to the cluster.
        """
        now = self.run.now
        deadlines = {
            name: math.inf if by_admin else deadline_of(self.run, name, now, is_approved=True)
            for name in clusters
        }
        if kept := {name for name, deadline in deadlines.items() if deadline > now}:
            self.run_again_at(min(deadlines[name] for name in kept))
            self.held_back |= kept
            self.keep(kept)

    def keep(self, clusters: Set[str]) -> None:
        """As `hold_back`, for a step that notes its removals in `status.pendingMove`."""
        assert self.removals and not self.assignments, (
            "a step that holds back belongs between Failover and Overlap"
        )
        self.plan, self.is_held_back = self.removals.hold_back(clusters), True
        self.replicas = {**self.plan.replicas, **self.kept_failed}
        if lost := {
            name: count for name, count in self.pinned.items() if self.replicas.get(name, -1) < count
        }:
            self.plan = replace(self.plan, replicas={**self.plan.replicas, **lost})
            self.replicas = {**self.replicas, **lost}

    def run_again_at(self, time: float) -> None:
        self.due = min(self.due, time)

    def fate(self, cluster: str) -> str | None:
        """For a held cluster that the move has yet to take away, or to take replicas from."""
        return next(filter(None, (step.fate(self, cluster) for step in reversed(self.steps))), None)


class Step:
    """One instance serves one run, so it may keep what it works out for the methods that are called later."""

    holds_back = False
    """It delays removals. The placement then keeps a failed cluster until that is replaced, and `Move.removals` is set."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene

    @classmethod
    def is_asked_for(cls, policy: Policy) -> bool:
        """Whether the spec turns it on. No shortcut then predicts the placement's moves without a run."""
        return False

    @classmethod
    def applies(cls, scene: Scene) -> bool:
        return cls.is_asked_for(scene.run.policy)

    @classmethod
    def recast(cls, scene: Scene) -> Scene:
        """For a step that is asked for: the placement as the engine and every step must see it."""
        return scene

    def before(self, run: Run) -> Run:
        """The run as the engine must see it."""
        return run

    def let_go(self, plan: Plan) -> Replicas:
        """What earlier runs gave up, and this step still keeps on the pages. The other steps count it as gone."""
        return {}

    def after(self, move: Move) -> None:
        """Changes the move. `Move.hold_back` and `Move.run_again_at` do for most steps."""

    def entries(self, move: Move, stored: Callable[[], Mapping[str, Json]]) -> Mapping[str, Json]:
        """By cluster, further fields of its entry on the pages. It is called before `status`, and only for a write."""
        return {}

    def status(self, move: Move) -> Json:
        """Its fields of the placement's status. An empty one is left out."""
        return {}

    def conditions(self, move: Move) -> Iterable[tuple[str, Verdict]]:
        """Each with its type. Of two with one type, the later step's counts."""
        return ()

    def fate(self, move: Move, cluster: str) -> str | None:
        """For explain: why a held cluster has not gone yet."""
        return None

    @classmethod
    def delays_failover(cls, placement: TypedPlacement) -> bool:
        """Whether the status shows a failover that waits on purpose, so that the audit must not mind."""
        return False

    @classmethod
    def is_under_way(cls, placement: TypedPlacement) -> bool:
        """Whether the status shows work, other than `Move.hold_back`, that a new leader must go on with."""
        return False

    @classmethod
    def wakes(cls, old: TypedPlacement, new: TypedPlacement) -> Cause | None:
        """For a placement with a move under way: why this write of it, by someone else, calls for a run."""
        return None
