"""Why a placement ran. A cause travels from the trigger through the queue into the history, and is worded on the way out."""

from collections.abc import Callable, Sequence
from enum import Enum, unique
from itertools import compress
from typing import NamedTuple

from app.model.objects import Json
from app.model.wording import few


@unique
class Happening(Enum):
    """The history stores a member's name, so never rename one. Its sentence may change freely."""

    CREATED = "the placement was created"
    SPEC_CHANGED = "its spec changed"
    TURNED_ON = "scheduling was turned on"
    SCALED = "it was scaled"
    RELABELLED = "it was relabelled"
    NAMESPACE_RELABELLED = "its namespace was relabelled"
    IMPORTED = "it was imported"
    IMPORTED_MOVING = "it was imported in the middle of a move"
    ADOPTED = "it was adopted from the OCM hub"
    SCHEDULED_HERE = "Berth scheduled it, after adopting it from the OCM hub"
    REBALANCED = "a rebalance was asked for"
    UNDONE = "a change was undone"
    DELETED = "the placement was deleted"
    PAGES_CHANGED = "its pages changed"

    CLUSTER_JOINED = "cluster {cluster} joined"
    CLUSTER_DELETED = "cluster {cluster} was deleted"
    CLUSTER_TERMINATING = "cluster {cluster} is being deleted"
    CLUSTER_ACCEPTED = "cluster {cluster} was accepted"
    CLUSTER_DENIED = "cluster {cluster} is no longer accepted"
    CLUSTER_TAINTED = "cluster {cluster} got the taint {names}"
    CLUSTER_UNTAINTED = "cluster {cluster} lost the taint {names}"
    CLUSTER_LATE = "cluster {cluster} missed two heartbeats"
    CLUSTER_REPORTED = "cluster {cluster} reported in again"
    CLUSTER_LABELS = "cluster {cluster} changed its label{s} {names}"
    CLUSTER_CLAIMS = "cluster {cluster} changed its claim{s} {names}"
    CLUSTER_DOMAIN = "cluster {cluster} changed its {names}"
    CLUSTER_RESIZED = "cluster {cluster} changed its allocatable resources"
    CLUSTER_CHANGED = "cluster {cluster} changed"
    CLUSTER_GIVEN_UP = "cluster {cluster} bars newcomers, and was given up"
    TOLERATION_LAPSED = "the toleration of a taint on cluster {cluster} ran out"
    SCORE_CHANGED = "the score {names} of cluster {cluster} changed"
    SCORE_EXPIRED = "the score {names} of cluster {cluster} expired"
    RESCORED = "scores changed"

    CEL_MATCHES = "cluster {cluster} now matches a CEL expression"
    CEL_FAILS = "cluster {cluster} no longer matches a CEL expression"
    CEL_CHANGED = "the result of a CEL expression changed"
    CEL_USABLE = "its CEL expression became usable"
    CEL_UNUSABLE = "its CEL expression became unusable"

    SET_CREATED = "set {cluster_set} was created"
    SET_CHANGED = "set {cluster_set} changed its selector"
    SET_DELETED = "set {cluster_set} was deleted"
    SET_BOUND = "set {cluster_set} was bound"
    SET_UNBOUND = "set {cluster_set} was unbound"

    PEER_MOVED = "the placement {names} moved"
    PEER_CHANGED = "the placement {names} changed"
    PEERS_CHANGED = "related placements changed"

    QUOTA_CHANGED = "{names} changed"
    QUOTA_DELETED = "{names} was deleted"
    QUOTA_CLUSTERS = "the clusters under {names} changed"
    QUOTA_LEFT = "its namespace left {names}"
    QUOTA_FREED = "room came free in {names}"
    CAPACITY_FREED = "capacity came free"
    LINE_MOVED = "the waiter ahead of it left the line"
    LINE_CHECKED = "its place in line was looked at again"
    VICTIMS_IN_REACH = "preemptible room came within its reach"
    PREEMPTED = "it preempted {placements}"
    EVICTED = "it was preempted"
    EVICTED_BY_PRIORITY = "it was preempted by {placements}, which has a higher priority"
    EVICTED_BY_OWNER = "it was preempted by {placements}, which was within its guarantee"
    EVICTED_FOR_FAIRNESS = "it was preempted by {placements}, whose team had borrowed less"

    APPROVED = "its move was approved"
    GUARD_CHANGED = "the guard {names} changed"
    GUARD_DELETED = "the guard {names} was deleted"
    OVER_ALLOWANCE = "too many removals were pending"
    READY = "a cluster became ready"
    UNREADY = "it had been unready on cluster {cluster} for too long"
    READINESS_CHANGED = "its readiness changed"
    STOPPED = "its old copy had stopped"
    JOB_ENDED = "its job ended"
    DEADLINE_PASSED = "its job passed its deadline"
    WINDOWS_CHANGED = "its maintenance windows changed"
    WINDOW_OVERRIDDEN = "an admin let it move outside its window"
    ROLLOUT_WENT_ON = "its rollout went on"
    MOVE_WENT_ON = "its move went on"
    WAITED = "the time that it had to wait was over"

    RETRIED = "a run that had failed was tried again"
    RESTATED = "its status was brought up to date"
    LOG_CUT = "the log was cut short"
    REPAIRED = "the audit found that it {names}"
    RECORDED = "{names}"
    """An earlier release stored only the sentence."""


class Cause(NamedTuple):
    what: Happening
    cluster: str = ""
    cluster_set: str = ""
    """A caller who may not see this set, or the cluster, is told only that something changed."""
    names: tuple[str, ...] = ()
    """Of what the placement's own team may always see: keys, quotas, guards, and the placements of its namespace."""
    strangers: int = 0
    """How many placements of other namespaces it concerns. Those are never named."""
    change: int = 0
    actor: str = ""
    """For an approval, its journal entry and who made that. The move itself belongs to the change that began it."""

    def stored(self) -> Json:
        return dict(compress(zip(self._fields, self, strict=True), self), what=self.what.name)

    @classmethod
    def from_stored(cls, stored: Json) -> "Cause":
        fields: Json = {"what": Happening[stored["what"]], "names": tuple(stored.get("names", ()))}
        return cls(**stored | fields)

    def __str__(self) -> str:
        names, s = few(list(self.names)), "s" * (len(self.names) > 1)
        others = (
            f"{self.strangers} placements of other namespaces"
            if self.strangers > 1
            else "a placement of another namespace"
        )
        placements = [f"the placement{s} {names}"] * bool(self.names) + [others] * bool(self.strangers)
        sentence: str = self.what.value
        return sentence.format(
            **self._asdict() | {"names": names, "s": s, "placements": " and ".join(placements)}
        )


def _anything(name: str) -> bool:
    return True


def sentence_of(
    stored: Sequence[Json],
    sees_cluster: Callable[[str], bool] = _anything,
    sees_set: Callable[[str], bool] = _anything,
) -> str:
    """For the causes of one entry of a history."""
    causes = list(map(Cause.from_stored, stored))
    for cause in causes:
        if cause.cluster and not sees_cluster(cause.cluster):
            return "a cluster changed, and is not in your view now"
        if cause.cluster_set and not sees_set(cause.cluster_set):
            return "a set changed, and is not in your view now"
    return ", and ".join(map(str, causes))
