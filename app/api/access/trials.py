"""What a caller may try out with what-if."""

from app.api.access.view import View
from app.model.errors import Forbidden
from app.model.kinds import AUTOSCALER, CLUSTER, PLACEMENT, RESOURCE_QUOTA, Kind
from app.model.objects import labels_of
from app.store.records import Change

_WHY = "this token may try out only placements, autoscalers and quotas of its namespaces, and clusters that it sees"


def authorize_trial(view: View, kind: Kind, namespace: str, name: str) -> None:
    """Call it before looking the object up. The refusal is the same whether or not the object exists."""
    own = kind in (PLACEMENT, AUTOSCALER, RESOURCE_QUOTA) and view.namespace(namespace)
    if not (view.everything or own or (kind is CLUSTER and view.cluster(name))):
        raise Forbidden.of(kind, name, _WHY)


def authorize_trial_changes(view: View, changes: list[Change]) -> None:
    """A cluster's labels decide its sets, so trying out new ones would probe the sets of others."""
    for _, kind, old, new in () if view.everything else changes:
        if kind is CLUSTER and old and new and labels_of(old.body) != labels_of(new.body):
            raise Forbidden.of(kind, new.name, "this token may not try out other labels on a cluster")
