"""What goes into one run of a placement, and what comes out."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

from app.engine.assignments import Replicas as Replicas
from app.engine.bits import Bits, Ints
from app.engine.fleet import Fleet
from app.engine.policy import Policy
from app.engine.rule import Cel, Peers
from app.engine.seniority import Cohorts
from app.engine.stages.filtering import Funnel
from app.engine.stages.ranking import Ranking
from app.model.errors import Mistake
from app.model.values import Value

Mode = Literal["usual", "rebalance", "restore", "stay"]
"""A rebalance has no preference for the held clusters. "restore" gives them up only for an earlier tier, a smaller
skew or the weights. With "stay", no score moves the placement."""


class Refusal(NamedTuple):
    """Why there is no room on a cluster."""

    limit: str
    """As in the placement's `status.waitingFor`."""
    reason: str
    message: str
    scope: Bits
    """Every cluster that is refused for the same reason, so that they need not be tried one by one."""


class Budget(NamedTuple):
    """How much one limit lets a placement use in all, on the clusters of `refusal.scope`."""

    per_cluster: int
    per_replica: int
    most: int
    refusal: Refusal


class Headroom(Protocol):
    """The quota and capacity that are left for one placement. It keeps a draft of what the placement would hold."""

    @property
    def may_bar_growth(self) -> bool:
        """Whether a quota may refuse it growth despite room: one that is Strict, or on a resource left out of its demand."""

    def reset(self, kept: list[str], replacements: int = 0) -> None:
        """Starts a draft with only these of the held clusters. Its first `replacements` gains replace lost ones."""

    def take(self, cluster: str) -> Refusal | None:
        """Adds the cluster to the draft, or says why it does not fit."""

    def budgets(self, clusters: int, replicas: int, replacements: int) -> list[Budget]:
        """Those that could stop a placement from having so many clusters and replicas."""

    @property
    def may_add_nodes(self) -> bool:
        """Whether some of the room may be on nodes that do not exist yet."""

    def replicas_fitting(self, slots: Ints, *, on_built: bool = False) -> Ints:
        """How many replicas each cluster could take if the placement held nothing there. It may be one too many.

        With `on_built`, only the nodes that exist count.
        """

    def exactly_fitting(self, cluster: str) -> int: ...

    def lack_of_capacity(self, cluster: str, scope: Bits) -> Refusal:
        """For a cluster that can take no further replica."""


class Lost(Value):
    """What was lost and has not been replaced."""

    clusters: int = 0
    replicas: int = 0
    """Only for a placement that has replicas."""

    def less(self, kept: Replicas) -> "Lost":
        """A cluster that it keeps though the plan does not, failed or leaving, counts as lost again in its next run."""
        clusters = self.clusters - len(kept)
        return Lost(clusters, max(self.replicas - sum(kept.values()), 0)) if clusters > 0 else Lost()


class Past(Value):
    """What a run needs to know of the runs before it, besides the clusters that they chose."""

    edited: bool = False
    new_spread: bool = False
    new_prioritizers: bool = False
    lost: Lost = Lost()


class Run(Value):
    fleet: Fleet
    policy: Policy
    held: Replicas
    now: float
    cel: Cel
    """It has a result for each of the policy's expressions."""
    headroom: Headroom | None = None
    """None when nothing can hold the placement back."""
    past: Past = Past()
    mode: Mode = "usual"
    peers: Peers | None = None
    mistakes: Sequence[Mistake] = ()
    """Those that lie in this placement's relation to others, such as a cycle of affinity."""
    pinned: Bits = 0
    """Held clusters that stay, whatever the filters and the settings for one cluster say."""
    only: Bits = -1
    """The clusters that it may gain, or add replicas to."""
    short_by: int = 0
    """How much of what it asks for it must not make up."""
    may_not_grow: bool = False
    """A pacing step may come to set `short_by`, so what it loses must be remembered."""
    lingers: bool = False
    """A pacing step may keep it on clusters that fail its filters."""
    unready: Bits = 0
    """Or else cheap to give up. A lower count takes from these first."""
    back_to: Replicas | None = None
    """What an undo returns it to."""
    seniority: Cohorts = ()
    former: Bits = 0
    """The clusters that it had before it was deleted or scaled to zero, for as long as it grows back."""
    preferred: Bits = 0
    """What it gains goes to these first, whatever the tiers and scores."""
    avoided: Bits = 0
    """And to these last."""

    @property
    def afresh(self) -> bool:
        return self.mode in ("rebalance", "restore")

    @property
    def had(self) -> int:
        """What it holds and what it has yet to replace, in replicas or else in clusters."""
        lost = self.past.lost
        return sum(self.held.values()) + (lost.replicas if self.policy.division else lost.clusters)

    @property
    def never_had(self) -> int:
        """The part of what it asks for that would be growth. As `short_by`, it lets the placement only recover."""
        return max((self.policy.asked or 0) - self.had, 0)

    @property
    def asked(self) -> int | None:
        """In replicas, or else in clusters."""
        asked = self.policy.asked
        if asked is None or not self.short_by:
            return asked
        return max(asked - self.short_by, min(asked, sum(self.held.values())))

    @property
    def cluster_count(self) -> int | None:
        return self.policy.count if self.policy.division else self.asked


class Plan(Value, dict=True):
    """What the placement should hold, and why. Nothing has been written yet."""

    replicas: Replicas
    scores: Mapping[str, int]
    """The total score of each of those clusters."""
    funnel: Funnel
    contenders: Ranking | None = None
    """It has at least the held and the chosen clusters that pass, with their true scores."""
    refusals: Sequence[Refusal] = ()
    mistakes: Sequence[Mistake] = ()
    lost: Lost = Lost()
    withheld: int = 0
    """The clusters or replicas that it could have had, but leaves because it is allOrNothing."""
    attainable: Bits = 0
    """The clusters that it would then have had."""
    rank_all: Callable[[], Ranking | None] | None = None
    """A plan that was made from a shortlist ranks the other clusters only when asked."""

    @cached_property
    def ranking(self) -> Ranking | None:
        """Of all passing clusters, or None when the placement is misconfigured. Read it before the fleet changes."""
        return self.rank_all() if self.rank_all else self.contenders
