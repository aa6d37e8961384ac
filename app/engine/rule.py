"""What a filter and a prioritizer are. The rest of the scheduler knows them only by these interfaces.

An instance is one placement's settings for a rule. Make it a frozen dataclass: placements whose instances are
equal share their work.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from enum import IntEnum
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeVar

from app.engine.bits import Bits, Ints
from app.engine.facts import CelResult, Cluster, FieldPath
from app.engine.fleet import Fleet, Floats
from app.engine.inputs import Input
from app.engine.options import Term
from app.model.causes import Cause
from app.model.errors import Mistake
from app.model.kinds.placement import PlacementSpec, ScoreCoordinate
from app.model.values import Value

T = TypeVar("T")
Cel = Mapping[str, CelResult]


class Peers(Protocol):
    """What one particular placement sees of the others, in one run."""

    memos: dict[Hashable, Any]
    """A rule may keep here what it has worked out from them, since several stages of the run ask it."""

    def clusters_of(self, term: Term) -> Collection[str]:
        """The clusters held by the other placements that the term names."""

    def repelling(self) -> Iterable[tuple[Term, Collection[str]]]:
        """Each anti-affinity term of other placements that names this one, with the clusters that those hold."""

    def free_after(self, slots: Ints) -> Floats:
        """What each cluster would have left of its scarcest resource, in multiples of the placement's demand."""

    def requests(self) -> Mapping[str, float]:
        """What the placement asks of a cluster on which it has one replica, in cores, GiB or pieces."""

    def must_grow(self) -> Bits:
        """The clusters that lack room for the placement on the nodes that they have, and may add more."""


class Context(Value):
    """All that a filter may look at, besides its own settings."""

    fleet: Fleet
    held: Bits
    now: float
    cel: Cel
    peers: Peers | None = None
    """None when a whole policy is judged. A rule that needs it must then keep every cluster that might pass."""


class Rejection(NamedTuple):
    reason: str
    """A stable word for programs."""
    message: str


class Tally(NamedTuple):
    """Clusters that a filter rules out for one cause, as the placement's condition counts them."""

    clusters: Bits
    one: str
    """Follows the number 1, as in "fails the predicates"."""
    many: str
    names_one: bool = False
    """Whether a single cluster is also named."""
    is_advice: bool = False
    """The text is no count, but is added to the message of a placement that is short."""


class Rung(IntEnum):
    """How far down the ranking a cluster goes. Each step is below all those before it, whatever the scores."""

    UNBUILT_IF_TIED = -2
    """It would have to add nodes. Unlike every other step, this only breaks a tie of the scores."""
    UNBUILT = -1
    """It would have to add nodes. It may still get replicas beside the others, for the room that it has."""
    SHUNNED = 0
    """The spread still comes first. From the next step on, it does not."""
    TIER = 1
    """It has levels, and they also order the clusters within each later step."""
    UNFAMILIAR = 2
    """The placement comes back after a deletion or from zero, and did not have the cluster before."""
    CLOSED = 3
    """The cluster takes no newcomers. This only orders the clusters that the placement holds."""
    CROWDED = 4
    """It is held beside a rival, or with no node for the pod. It gets no more replicas, and is left in a rebalance."""
    PINNED = 5
    """It fails a filter, and stays only because a guard has yet to let it go."""
    UNREADY = 6
    LATE = 7
    DOWN = 8
    SURPLUS = 9
    ELSEWHERE = 10
    """It is not among the clusters that an undo returns the placement to."""


class Demotion(NamedTuple):
    step: Rung
    clusters: Bits
    why: str
    level: int = 0


class Cap(NamedTuple):
    """A placement may have only so many of these clusters."""

    clusters: Bits
    most: int
    why: Rejection


class Deadline(Hashable, Protocol):
    def lapses(self, fleet: Fleet) -> Iterable[tuple[float, Bits]]:
        """Each time at which the rule's verdict on some clusters changes."""

    def cause(self, cluster: str) -> Cause:
        """For the history of a placement that this moves."""


class Rule(ABC):
    cluster_fields: ClassVar[tuple[FieldPath, ...]] = ()
    """The fields of a ManagedCluster that `Fleet.fields` must have for this rule. Lists and maps are there as JSON."""

    @abstractmethod
    def reads(self) -> Iterable[Input]:
        """Everything whose change can change the rule's verdict on a cluster."""


class Filter(Rule):
    stage: ClassVar[str] = ""
    """Its public name in explain's funnel. Empty for a filter that only demotes clusters."""
    title: ClassVar[str] = ""
    """What the clusters that it keeps have in common, for the dashboard's funnel."""
    field: ClassVar[str] = ""
    """The field of the spec that holds it and nothing else. A short placement may be advised to drop that."""
    bounds_access: ClassVar[bool] = False
    """It says which clusters the placement has a right to, so it applies even to a misconfigured placement."""
    needs_peers: ClassVar[bool] = False
    """Without `Context.peers` it rules nothing out, so judging a change of a cluster can pass it over."""

    @classmethod
    @abstractmethod
    def parse(cls, namespace: str, spec: PlacementSpec) -> Self | None:
        """None when the placement does not use the filter."""

    @classmethod
    def mistakes(cls, spec: PlacementSpec) -> Iterable[Mistake]:
        """What the API accepts, but what makes the placement misconfigured."""
        return ()

    @property
    def most_clusters(self) -> int | None:
        """How many clusters it can keep, however large the fleet."""
        return None

    @classmethod
    def favours_holders(cls, fleet: Fleet) -> bool:
        """Whether some cluster may now pass only for the placements that hold it."""
        return False

    @abstractmethod
    def keep(self, context: Context, among: Bits) -> Bits:
        """Those of `among` that pass. The verdict on one cluster must not depend on the others."""

    def why_not(self, context: Context, cluster: Cluster) -> Rejection:
        """For a cluster that `keep` left out."""
        return Rejection("Filtered", f"it fails the {self.stage}")

    def tallies(self, context: Context, among: Bits, kept: Bits) -> Iterable[Tally]:
        yield Tally(among & ~kept, f"fails the {self.stage}", f"fail the {self.stage}")

    def why_none(self, context: Context) -> Rejection | None:
        """A reason of its own for the placement's condition, when it keeps no cluster."""
        return None

    def remark(self, context: Context, kept: Bits) -> str | None:
        """Something that the condition says even when the placement is satisfied."""
        return None

    def demotions(self, context: Context, passing: Bits) -> Iterable[Demotion]:
        """The passing clusters that must rank below the others."""
        return ()

    def caps(self, context: Context, passing: Bits) -> Iterable[Cap]:
        """No two of them may share a cluster."""
        return ()

    def failed(self, context: Context, among: Bits) -> Bits:
        """Those that it rules out because they are down. Leaving one is a failover, which nothing delays."""
        return 0

    def keep_once_back(self, context: Context, among: Bits) -> Bits:
        """As `keep`, if none of them were down."""
        return self.keep(context, among)

    def attributes(self, cluster: Cluster) -> Mapping[str, str]:
        """Further fields for the cluster's entry in explain and in the GitOps answers."""
        return {}

    @property
    def is_stated(self) -> bool:
        """False when the spec does not ask for it. Explain then shows its stage only if it rules something out."""
        return True

    def likeness(self, fleet: Fleet) -> Hashable:
        """Equal for two instances that treat this fleet alike. Override it when many do, to save work."""
        return self

    @property
    def expressions(self) -> Mapping[str, str]:
        """The CEL expressions whose results it needs, each with the field in which it first stands."""
        return {}


class Scoring(Value):
    """All that a prioritizer may look at. A position is an index into `slots`."""

    fleet: Fleet
    now: float
    passing: Bits
    slots: Ints
    """Of the passing clusters."""
    held_slots: Ints
    favoured: Ints
    """The positions of the held clusters, or none in a rebalance."""
    peers: Peers | None
    holds: Ints
    """The positions of the held clusters, in a rebalance too."""
    memos: dict[Hashable, Any]

    def shared(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Shares work among the placements that rank these same clusters, until a cluster changes."""
        if key not in self.memos:
            self.memos[key] = compute()
        value: T = self.memos[key]
        return value


class Scale(NamedTuple):
    """What a cluster's score depends on, besides the cluster itself, its AddOnPlacementScores and its load."""

    value: Hashable = None
    """While it is the same, a cluster that has not changed keeps its score."""
    witnesses: tuple[int, ...] = ()
    """The positions that set the value. Scoring any part of the clusters that has these gives the same value."""
    until: float = math.inf
    """When time alone may change a score."""


class Prioritizer(Rule):
    built_ins: ClassVar[tuple[str, ...]] = ()
    """The values of `scoreCoordinate.builtIn` that mean this rule."""
    adds_up: ClassVar[bool] = False
    """Whether two entries for it add their weights. Otherwise the last one counts."""
    replaces_balance: ClassVar[bool] = False
    """Naming it turns off the Balance that a placement has by default, which would undo its order."""
    reads_load: ClassVar[bool] = False
    """It reads other placements' decisions. Those wake nobody, or placements would chase each other."""

    @classmethod
    def parse(cls, coordinate: ScoreCoordinate) -> Self | None:
        """None when the scoreCoordinate means another prioritizer."""
        return cls() if coordinate.type == "BuiltIn" and coordinate.built_in in cls.built_ins else None

    @property
    def name(self) -> str:
        return self.built_ins[0]

    @abstractmethod
    def score(self, scoring: Scoring, weight: int) -> Ints:
        """By position, a value from -100 to 100, before weighting."""

    def scale(self, scoring: Scoring) -> Scale | None:
        """Override it to let runs in a large fleet score only a shortlist. With None, each scores every cluster."""
        return None

    def holding_bonus(self, weight: int) -> float:
        """The least by which a held cluster leads any other, after weighting."""
        return -math.inf
