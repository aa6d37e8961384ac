"""The registry of kinds. Routes, discovery, OpenAPI, table columns and CLI names all follow from it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from app.model import names
from app.model.names import OCM
from app.model.objects import Json, condition_of, dig

if TYPE_CHECKING:
    from app.model.base import Resource


@dataclass(frozen=True)
class Column:
    """A column of the server-side table, after NAME."""

    name: str
    type: str
    cell: Callable[[Json], Any]


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    group: str
    version: str
    plural: str
    model_name: str
    """Resolved on first use, so that the CLI can know every kind without loading Pydantic."""
    namespaced: bool = False
    short_names: tuple[str, ...] = ()
    columns: tuple[Column, ...] = ()
    name_problem: Callable[[str], str | None] = names.subdomain_problem

    @cached_property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @cached_property
    def resource(self) -> str:
        """The plural with its group, as in messages and `count/` quota keys."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @cached_property
    def model(self) -> "type[Resource]":
        model: type[Resource] = resolve_name(f"app.model.{self.model_name}")
        return model

    @property
    def singular(self) -> str:
        return self.name.lower()

    @property
    def root(self) -> str:
        return f"/apis/{self.api_version}" if self.group else f"/api/{self.version}"

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        scope = f"/namespaces/{namespace}" if namespace and self.namespaced else ""
        return "/".join(part for part in (self.root + scope, self.plural, name, subresource) if part)

    def __repr__(self) -> str:
        return self.name


def _condition(column: str, condition: str, field: str = "status") -> Column:
    return Column(column, "string", lambda body: (condition_of(body, condition) or {}).get(field))


def _urls(cluster: Json) -> str | None:
    return ",".join(c["url"] for c in dig(cluster, "spec", "managedClusterClientConfigs") or ()) or None


AGE = Column("Age", "date", lambda body: body["metadata"]["creationTimestamp"])

NAMESPACE = Kind(
    "Namespace",
    "",
    "v1",
    "namespaces",
    "namespace:Namespace",
    short_names=("ns",),
    columns=(Column("Status", "string", lambda body: dig(body, "status", "phase")), AGE),
    name_problem=names.dns_label_problem,
)
CLUSTER = Kind(
    "ManagedCluster",
    OCM,
    "v1",
    "managedclusters",
    "cluster:ManagedCluster",
    short_names=("mcl", "mcls"),
    columns=(
        Column("Hub Accepted", "boolean", lambda body: dig(body, "spec", "hubAcceptsClient")),
        Column("Managed Cluster URLs", "string", _urls),
        _condition("Joined", "ManagedClusterJoined"),
        _condition("Available", names.AVAILABLE),
        AGE,
    ),
    # An accepted cluster gets a namespace of its name.
    name_problem=names.dns_label_problem,
)
CLUSTER_SET = Kind(
    "ManagedClusterSet",
    OCM,
    "v1beta2",
    "managedclustersets",
    "clusterset:ManagedClusterSet",
    short_names=("mclset", "mclsets"),
    columns=(_condition("Empty", "ClusterSetEmpty"), AGE),
)
BINDING = Kind(
    "ManagedClusterSetBinding",
    OCM,
    "v1beta2",
    "managedclustersetbindings",
    "clusterset:ManagedClusterSetBinding",
    namespaced=True,
    short_names=("mclsetbinding", "mclsetbindings"),
    columns=(AGE,),
)
SCORE = Kind(
    "AddOnPlacementScore",
    OCM,
    "v1alpha1",
    "addonplacementscores",
    "score:AddOnPlacementScore",
    namespaced=True,
    columns=(AGE,),
)
PLACEMENT = Kind(
    "Placement",
    OCM,
    "v1beta1",
    "placements",
    "placement:Placement",
    namespaced=True,
    columns=(
        _condition("Succeeded", names.SATISFIED),
        _condition("Reason", names.SATISFIED, "reason"),
        Column("SelectedClusters", "integer", lambda body: dig(body, "status", "numberOfSelectedClusters")),
    ),
    name_problem=names.labelling_name_problem,
)
DECISION = Kind(
    "PlacementDecision",
    OCM,
    "v1beta1",
    "placementdecisions",
    "decision:PlacementDecision",
    namespaced=True,
    columns=(AGE,),
)
RESOURCE_QUOTA = Kind(
    "ResourceQuota",
    "",
    "v1",
    "resourcequotas",
    "quota:ResourceQuota",
    namespaced=True,
    short_names=("quota",),
    columns=(AGE,),
)
CLUSTER_RESOURCE_QUOTA = Kind(
    "ClusterResourceQuota",
    "quota.openshift.io",
    "v1",
    "clusterresourcequotas",
    "quota:ClusterResourceQuota",
    short_names=("clusterquota",),
    columns=(AGE,),
)
SET_QUOTA = Kind(
    "ClusterSetQuota",
    "berth.dev",
    "v1",
    "clustersetquotas",
    "quota:ClusterSetQuota",
    short_names=("csq",),
    columns=(AGE,),
)
AUTOSCALER = Kind(
    "HorizontalPodAutoscaler",
    "autoscaling",
    "v2",
    "horizontalpodautoscalers",
    "autoscaler:HorizontalPodAutoscaler",
    namespaced=True,
    short_names=("hpa",),
    columns=(AGE,),
)

# The kinds that the API serves. Each comes after those that it depends on.
KINDS = (
    NAMESPACE,
    CLUSTER_SET,
    CLUSTER,
    BINDING,
    SCORE,
    RESOURCE_QUOTA,
    CLUSTER_RESOURCE_QUOTA,
    SET_QUOTA,
    PLACEMENT,
    DECISION,
    AUTOSCALER,
)

# Tokens are in the log, though not served as a kind, so that revoking one is ordered with every other write.
TOKEN = Kind("Token", "berth.dev", "v1", "tokens", "")

STORED = {kind.name: kind for kind in (*KINDS, TOKEN)}
SERVED = {kind.name: kind for kind in KINDS}
