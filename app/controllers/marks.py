"""Turns changes, and the passing of time, into marks on just the placements that read what changed."""

import math
from collections.abc import Iterable, Sequence, Set

from app.controllers import waiters
from app.controllers.backlog import Backlog, Mark, Urgency
from app.model.kinds import BINDING, CLUSTER, CLUSTER_SET, PLACEMENT, SCORE
from app.model.objects import Key
from app.scheduling.causes import CREATED, SPEC_CHANGED, cluster_cause
from app.scheduling.deadlines import lapses
from app.scheduling.facts import (
    NO_SCORES,
    RANKED_RESOURCES,
    CelResult,
    Cluster,
    Scores,
    cluster_of,
    scores_of,
    set_selector_of,
)
from app.scheduling.filters import NO_FLIPS, Flipped, Standing, filter_fleet, standing_of, untolerated_taints
from app.scheduling.placements import is_managed, is_scheduled
from app.scheduling.policy import AddOn, Policy, Prioritizer
from app.store.records import Change
from app.store.state import State
from app.store.transaction import Progress

KINDS_READ = (CLUSTER, CLUSTER_SET, BINDING, SCORE, PLACEMENT, *waiters.KINDS_READ)


class Marker:
    """For one pass, from the progress `since` up to the state as it is `now`."""

    def __init__(
        self,
        state: State,
        backlog: Backlog,
        since: Progress,
        revision: int,
        now: float,
        deadline: float = math.inf,
        flipped: Flipped = NO_FLIPS,
    ) -> None:
        self._state, self._backlog, self._since = state, backlog, since
        self._revision, self._now = revision, now
        self.flipped = flipped
        self._placements = state.placements
        self._marked: set[Policy] = set()
        self.deadline = deadline
        """Nothing lapses before this time."""

    def notice(self, changes: Sequence[Change]) -> None:
        for change in changes:
            old, new, name = change.old, change.new, change.record.name
            if change.kind is CLUSTER:
                before, after = (cluster_of(record.body) if record else None for record in (old, new))
                if before != after:
                    self._cluster(name, before, after, cluster_cause(name, before, after))
                    if after and after.taints:
                        self.deadline = -math.inf
            elif change.kind is SCORE:
                scores = [scores_of(record.body) if record else NO_SCORES for record in (old, new)]
                self._scores(change.record.namespace, name, scores[0], scores[1], "changed")
                self.deadline = min(self.deadline, scores[1].valid_until)
            elif change.kind is CLUSTER_SET:
                if not (old and new and set_selector_of(old.body) == set_selector_of(new.body)):
                    bound = {space for space, sets in self._state.fleet.bindings.items() if name in sets}
                    happening = (
                        "changed its selector" if old and new else "was created" if new else "was deleted"
                    )
                    self._reach(bound, name, f"set {name} {happening}")
            elif change.kind is BINDING:
                if not (old and new):
                    self._reach(
                        {change.record.namespace}, name, f"set {name} was {'bound' if new else 'unbound'}"
                    )
            elif change.kind is PLACEMENT:
                self._placement(change)
        self._flips()
        for keys, cause in waiters.woken(self._state, changes):
            self.mark(keys, Urgency.SHORT, cause)
        if self._now >= self.deadline:
            self._time()

    def mark(self, keys: Iterable[Key], urgency: Urgency, cause: str) -> None:
        self._backlog.add(keys, Mark(urgency, cause, self._since, self._revision, self._now))

    def mark_policy(self, policy: Policy, cause: str) -> None:
        """For a change in which clusters pass its filters."""
        keys = self._placements.by_policy[policy]
        wanting = keys if policy.count is None else keys & self._placements.unsatisfied
        self.mark(wanting, Urgency.SHORT, cause)
        self._rerank(policy, cause)
        self._marked.add(policy)

    def _rerank(self, policy: Policy, cause: str) -> None:
        if policy not in self._backlog.whole:
            marks = self._backlog.marks
            self.mark(
                [key for key in self._placements.by_policy[policy] if key not in marks], Urgency.RERANK, cause
            )
            self._backlog.whole.add(policy)

    def _mark_unsatisfied(self, policy: Policy, cause: str) -> None:
        """Their decisions stand, but their reasons and messages count the candidates."""
        self.mark(self._placements.by_policy[policy] & self._placements.unsatisfied, Urgency.RERANK, cause)

    def _unmarked(self) -> list[Policy]:
        return [policy for policy in self._placements.by_policy if policy not in self._marked]

    def _standing(self, policy: Policy, cluster: Cluster | None, now: float) -> Standing:
        standing = standing_of(self._state.fleet, policy, cluster, now, self._state.cel, self.flipped)
        # A misconfigured placement reads only whether a cluster is a candidate.
        return Standing.PASSES if standing and policy.all_mistakes(self._state.cel) else standing

    def _placement(self, change: Change) -> None:
        old, new, key = change.old, change.new, change.record.key
        if not (new and (entry := self._placements.entries.get(key))):
            return
        if (
            old
            and is_managed(old.body)
            and old.body["metadata"]["generation"] == new.body["metadata"]["generation"]
        ):
            return
        self._backlog.unpark([key])
        self._backlog.whole.discard(entry.policy)
        if entry.policy.tolerations:
            self.deadline = -math.inf
        current = self._state.objects.get(PLACEMENT, *key)
        if old and not is_managed(old.body):
            self.mark([key], Urgency.SHORT, "scheduling was turned on")
        elif current and not is_scheduled(current.body):
            self.mark([key], Urgency.SHORT, SPEC_CHANGED if old else CREATED)
        elif not old and is_scheduled(new.body):
            # It was imported with its decisions, which already allow for everything before it.
            self._backlog.remove(key)
            self._marked.discard(entry.policy)

    def _cluster(self, name: str, old: Cluster | None, new: Cluster | None, cause: str) -> None:
        if old and new and old.ranked != new.ranked:
            resources = {key for key, _ in old.ranked.items() ^ new.ranked.items()}
            self._ranks(new, [each for each, key in RANKED_RESOURCES.items() if key in resources], cause)
        if not (policies := self._filters_reading(old, new)):
            return
        entries, standings = self._placements.entries, {}
        for key in self._state.holdings.holders.get(name, ()):
            if (entry := entries.get(key)) and (policy := entry.policy) in policies:
                if policy not in standings:
                    standings[policy] = self._standing(policy, new, self._now)
                if standings[policy] <= Standing.BARRED:
                    self.mark([key], Urgency.LOST, cause)

        sets = {name for each in (old, new) if each for name in self._state.fleet.sets_of(each.labels)}
        bindings = self._state.fleet.bindings
        for policy in policies - self._marked:
            if sets.isdisjoint(bindings.get(policy.namespace, ())):
                continue
            before = self._standing(policy, old, self._since.time)
            after = self._standing(policy, new, self._now)
            if max(before, after) > Standing.BARRED and (
                before != after or _read(policy, old) != _read(policy, new)
            ):
                self.mark_policy(policy, cause)
            elif before != after or (
                before in (Standing.BARRED, Standing.BARRED_IF_NEW)
                and old
                and new
                and (old.never_reported, untolerated_taints(policy, old, self._since.time))
                != (new.never_reported, untolerated_taints(policy, new, self._now))
            ):
                self._mark_unsatisfied(policy, cause)

    def _filters_reading(self, old: Cluster | None, new: Cluster | None) -> Set[Policy]:
        """The policies that may filter, spread or group the two versions differently."""
        sets_of, by_tag = self._state.fleet.sets_of, self._placements.by_tag
        if (
            not (old and new)
            or old is new  # only time has passed
            or (old.eligible, old.taints, old.never_reported)
            != (new.eligible, new.taints, new.never_reported)
            or (old.labels != new.labels and sets_of(old.labels) != sets_of(new.labels))
        ):
            return self._placements.by_policy.keys()
        changed = (old.labels.items() ^ new.labels.items()) | (old.claims.items() ^ new.claims.items())
        return set[Policy]().union(*(by_tag.get(key, ()) for key, _ in changed))

    def _scores(self, name: str, resource: str, old: Scores, new: Scores, happening: str) -> None:
        changed = [
            AddOn(resource, score)
            for score in old.values.keys() | new.values.keys()
            if old.value(score, self._since.time) != new.value(score, self._now)
        ]
        if cluster := self._state.fleet.clusters.get(name):
            self._ranks(cluster, changed, f"the score {resource} of cluster {name} {happening}")

    def _ranks(self, cluster: Cluster, prioritizers: Iterable[Prioritizer], cause: str) -> None:
        for prioritizer in prioritizers:
            for policy in self._placements.by_prioritizer.get(prioritizer, set()) - self._backlog.whole:
                if policy.ranks and self._standing(policy, cluster, self._now) > Standing.BARRED:
                    self._rerank(policy, cause)

    def _flips(self) -> None:
        """Compares the filters' outcome with every flipped result true, and with every one false."""
        fleet, cel = self._state.fleet, self._state.cel
        flipped = {text: bits for text, names in self.flipped.items() if (bits := fleet.bits(names))}
        for policy in {policy for text in flipped for policy in self._placements.by_expression.get(text, ())}:
            if policy.all_mistakes(cel):
                continue
            # Where another of its expressions has no result yet, the worst is assumed.
            known = {
                text: cel[text].matches if text in cel else fleet.everyone for text in policy.expressions
            }
            high = {text: CelResult(bits | flipped.get(text, 0)) for text, bits in known.items()}
            low = {
                text: CelResult(bits & ~flipped.get(text, 0) if text in cel else 0)
                for text, bits in known.items()
            }
            actual = {text: CelResult(bits) for text, bits in known.items()}
            most, least, now = (
                filter_fleet(fleet, policy, fleet.everyone, self._now, each) for each in (high, low, actual)
            )
            moved, keys = most.passing & ~least.passing, self._placements.by_policy[policy]
            for name in fleet.names_in(moved & ~now.passing):
                if holders := keys & self._state.holdings.holders.get(name, set()):
                    self.mark(holders, Urgency.LOST, f"cluster {name} no longer matches a CEL expression")
            if gained := moved & now.passing:
                self.mark_policy(policy, f"cluster {fleet.first_in(gained)} now matches a CEL expression")
            elif moved:
                self.mark_policy(
                    policy, f"cluster {fleet.first_in(moved)} no longer matches a CEL expression"
                )
            elif most.matching != least.matching:
                self._mark_unsatisfied(policy, "the result of a CEL expression changed")

    def _reach(self, namespaces: set[str], cluster_set: str, cause: str) -> None:
        for policy in self._unmarked():
            if policy.namespace not in namespaces:
                continue
            if not policy.cluster_sets or cluster_set in policy.cluster_sets:
                self.mark_policy(policy, cause)
            else:
                self._mark_unsatisfied(policy, cause)

    def _time(self) -> None:
        fleet = self._state.fleet
        clusters, scores, self.deadline = lapses(
            fleet, self._placements.by_policy, self._since.time, self._now
        )
        for name in clusters:
            cluster = fleet.clusters[name]
            self._cluster(name, cluster, cluster, f"the toleration of a taint on cluster {name} ran out")
        for name, resource in scores:
            self._scores(
                name, resource, fleet.scores[resource][name], fleet.scores[resource][name], "expired"
            )


def _read(policy: Policy, cluster: Cluster | None) -> list[object]:
    """What spreading and grouping read from a cluster that passes the filters."""
    if cluster is None:
        return []
    return [
        *(constraint.domain(cluster) for constraint in policy.constraints),
        *(selector.selects(cluster) for _, selector in policy.groups),
    ]
