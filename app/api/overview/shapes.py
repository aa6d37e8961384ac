"""The questions and answers of the overview routes, as OpenAPI shows them."""

from typing import Any, Generic, Literal, TypeVar

from pydantic import ConfigDict, Field

from app.model.base import Model
from app.model.cluster import Taint
from app.model.cluster_health import Health

Item = TypeVar("Item")
Amounts = dict[str, str]
PlacementState = Literal["misconfigured", "unsatisfied", "pending", "paused", "satisfied"]


class Search(Model):
    model_config = ConfigDict(strict=False, frozen=True)

    search: str = Field("", max_length=1024)
    """Words that must all occur. For clusters and placements, a label selector if it has any of `=!(`."""


class Paged(Search):
    offset: int = Field(0, ge=0)
    """How many rows to skip. Past the end, it gives the last page."""
    limit: int = Field(25, ge=1, le=200)


class ClusterFilter(Search):
    health: Health | None = None
    cluster_set: str | None = Field(None, max_length=253)
    """Only the members of this set."""


class ClusterQuery(ClusterFilter, Paged):
    sort: Literal[
        "name", "-name", "health", "-health", "cpu", "-cpu", "memory", "-memory", "placements", "-placements"
    ] = "name"


class MapQuery(ClusterFilter):
    group_by: str | None = Field(None, max_length=317)
    """A label's key. Without it, the clusterset label."""
    color_by: Literal["health", "reserved"] = "health"


class PlacementQuery(Paged):
    state: PlacementState | None = None
    namespace: str | None = Field(None, max_length=253)
    cluster: str | None = Field(None, max_length=253)
    """Only those that hold this cluster."""
    sort: Literal["name", "-name", "state", "-state", "selected", "-selected", "created", "-created"] = (
        "state"
    )


class SetQuery(Paged):
    sort: Literal["name", "-name", "clusters", "-clusters", "quota", "-quota"] = "name"


class QuotaQuery(Paged):
    sort: Literal["name", "-name", "used", "-used"] = "-used"


class Page(Model, Generic[Item]):
    total: int
    """How many rows match, on all pages."""
    offset: int
    limit: int
    items: list[Item]


class HealthCounts(Model):
    total: int
    available: int
    unavailable: int
    unreachable: int
    pending: int
    """Not accepted yet."""


class StateCounts(Model):
    total: int
    satisfied: int
    unsatisfied: int
    misconfigured: int
    pending: int
    """Not scheduled yet for their current spec."""
    paused: int
    """Left alone by the scheduler: annotated so, or being deleted."""


class ClusterItem(Model):
    name: str
    health: Health
    labels: dict[str, str]
    taints: list[Taint]
    placements: int
    """How many of the placements that the caller may see hold it."""
    shares: dict[str, float]
    """By resource, what is reserved over what is allocatable."""


class ClusterPage(Page[ClusterItem]):
    counts: HealthCounts
    """Of the clusters that match all but the `health` filter."""


class ClusterDetail(ClusterItem):
    message: str
    """Why it is not available."""
    terminating: bool
    created: str
    cluster_sets: list[str]
    allocatable: Amounts
    reserved: Amounts
    claims: dict[str, str]
    annotations: dict[str, str]
    version: str | None
    urls: list[str]


class MapGroup(Model):
    value: str | None
    """The label's value. Null for the clusters without the label, and for the rest."""
    rest: bool
    """True of the one group that holds the rarest values, when there are too many."""
    total: int
    down: int
    names: list[str]
    values: list[Health | int | None]
    """For each name: its health, or else the percentage reserved of its fullest resource."""


class FleetMap(Model):
    total: int
    omitted: int
    """How many matching clusters have no tile."""
    counts: HealthCounts
    group_by: str
    color_by: str
    label_keys: list[str]
    """The commonest keys, to group by."""
    groups: list[MapGroup]


class PlacementItem(Model):
    namespace: str
    name: str
    state: PlacementState
    reason: str
    message: str
    """What is wrong, if it is unsatisfied or misconfigured."""
    selected: int
    wanted: int | None
    created: str


class PlacementPage(Page[PlacementItem]):
    counts: StateCounts
    """Of the placements that match all but the `state` filter."""


class DecisionGroup(Model):
    index: int
    name: str
    total: int
    clusters: list[str]
    """The first of them."""


class PlacementDetail(PlacementItem):
    spec: dict[str, Any]
    cluster_sets: list[str]
    """The bound sets that it selects from."""
    groups: list[DecisionGroup]
    group_count: int


class Fullest(Model):
    key: str
    share: float


class SetItem(Model):
    name: str
    health: HealthCounts
    namespaces: list[str]
    """The first of those that it is bound to."""
    namespace_count: int
    fullest: Fullest | None
    """The key that is nearest to its limit, over all its quotas."""


class SetQuotaSummary(Model):
    name: str
    hard: Amounts
    used: Amounts
    remaining: Amounts
    exceeded: list[str]


class SetSummary(Model):
    cluster_set: str
    clusters: int
    placements: int
    decisions: int
    health: HealthCounts
    allocatable: Amounts
    reserved: Amounts
    quotas: list[SetQuotaSummary]
    """Fullest first."""
    quota_count: int
    waiting_count: int


class SetQuotaDetail(SetQuotaSummary):
    namespaces: list[dict[str, Any]]
    """As in the quota's status, those that use most first."""
    namespace_count: int


class SetDetail(SetSummary):
    selector: str
    quotas: list[SetQuotaDetail]  # type: ignore[assignment]
    waiting: list[dict[str, Any]]
    """The first in line, each with namespace, name and message."""
    namespaces: list[str]
    namespace_count: int


class QuotaItem(Model):
    kind: str
    namespace: str
    name: str
    cluster_set: str | None
    hard: Amounts
    used: Amounts


class Move(Model):
    namespace: str
    name: str
    revision: int
    time: str
    gains: list[str]
    loses: list[str]
    gained: int
    lost: int
    cause: str


class SetSummaries(Model):
    total: int
    items: list[SetSummary]
    """Those with a quota first, and then the largest."""


class Overview(Model):
    clusters: HealthCounts
    placements: StateCounts
    decisions: int
    brake: bool
    """Whether so many clusters are silent that none is failed over."""
    cluster_sets: SetSummaries
    attention: list[PlacementItem]
    """The first of the misconfigured and unsatisfied placements."""
    changes: list[Move]
    """The latest changes of decision, newest first."""
