"""Finds the placements that a change concerns through affinity or anti-affinity.

Every placement of a namespace can name every other, so judging each change against each term could hold up a pass for
minutes. Past its budget, a namespace has all the placements woken that any change could concern.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from app.engine.options import Term
from app.fairness.slices import pausing
from app.index.facts import cluster_of
from app.index.listings import clusters_on, owner_of
from app.index.records import Change
from app.index.relations import NO_TERMS, size_of, terms_in
from app.index.state import State
from app.limits import LIMITS
from app.model.causes import Cause, Happening
from app.model.objects import Key, labels_of
from app.model.registry import CLUSTER, DECISION, PLACEMENT
from app.scheduler.queue import Urgency

Concerned = tuple[Iterable[Key], Urgency, Cause]


def concerned(state: State, changes: Sequence[Change]) -> Iterator[Concerned]:
    return _Pass(state).concerned(changes)


class _Pass:
    def __init__(self, state: State) -> None:
        self._state, self._relations = state, state.relations
        self._spent: Counter[str] = Counter()
        self._followers: set[Key] = set()
        """Those that are woken already, with all that follow them in turn."""
        self._tags: set[str] = set()
        """The topology keys whose placements are woken already."""

    def concerned(self, changes: Sequence[Change]) -> Iterator[Concerned]:
        relations = self._relations
        moved: dict[Key, bool] = {}
        """The placements whose clusters have changed, and whether they lost any."""
        for change in pausing(changes):
            if change.kind is PLACEMENT:
                yield from self._placement(change)
            elif change.kind is DECISION and change.record.namespace in relations.namespaces:
                old, new = (
                    set(clusters_on(page.body)) if page else set() for page in (change.old, change.new)
                )
                if old != new and (owner := owner_of(change.record)):
                    moved[owner] = moved.get(owner, False) or bool(old - new)
            elif change.kind is CLUSTER and relations.topology_keys:
                yield from self._cluster(change)
        for key, has_lost in pausing(moved.items()):
            cause = Cause(Happening.PEER_MOVED, names=key[1:])
            yield self._stating(key, apart=False), Urgency.LOST if has_lost else Urgency.SHORT, cause
            if has_lost:
                own = relations.terms.get(key, NO_TERMS).apart
                rivals = [*self._stating(key, apart=True), *self._targets(key, own)]
                yield _wanting_more(self._state, rivals), Urgency.SHORT, cause
        losing = {key[0] for key, has_lost in moved.items() if has_lost}
        for namespace, spent in self._spent.items():
            if spent > LIMITS.judged_affinity_values:
                yield from self._unjudged(namespace, has_lost=namespace in losing)

    def _placement(self, change: Change) -> Iterator[Concerned]:
        """Its labels decide which terms name it, and its own terms may have made or broken a cycle."""
        key, old, new = change.record.key, change.old, change.new
        if key[0] not in self._relations.namespaces and not (old and any(terms_in(old.placement))):
            return
        versions = [(labels_of(each.body), terms_in(each.placement)) for each in (old, new) if each]
        if len(versions) == 2 and versions[0] == versions[1]:
            return
        cause = Cause(Happening.PEER_CHANGED, names=key[1:])
        left = [each for labels, _ in versions for each in self._stating(key, apart=False, labels=labels)]
        while left:
            if (follower := left.pop()) not in self._followers:
                self._followers.add(follower)
                yield [follower], Urgency.SHORT, cause
                left += self._stating(follower, apart=False)
        if old:
            labels, terms = versions[0]
            rivals = [*self._stating(key, apart=True, labels=labels), *self._targets(key, terms.apart)]
            yield _wanting_more(self._state, [*rivals, key]), Urgency.SHORT, cause

    def _cluster(self, change: Change) -> Iterator[Concerned]:
        if not (change.old and change.new):
            return
        old, new = change.old.facts(cluster_of), change.new.facts(cluster_of)
        differing = (old.labels.items() ^ new.labels.items()) | (old.claims.items() ^ new.claims.items())
        for tag in ({key for key, _ in differing} & self._relations.topology_keys.keys()) - self._tags:
            self._tags.add(tag)
            cause = Cause(Happening.CLUSTER_DOMAIN, new.name, names=(tag,))
            for key in pausing(self._relations.topology_keys[tag]):
                near, apart = self._relations.terms[key]
                yield [key] if near else [], Urgency.SHORT, cause
                yield _wanting_more(self._state, [key, *self._targets(key, apart)]), Urgency.SHORT, cause

    def _unjudged(self, namespace: str, *, has_lost: bool) -> Iterator[Concerned]:
        keys, terms = self._relations.placements(namespace), self._relations.terms
        cause = Cause(Happening.PEERS_CHANGED)
        followers = [key for key in keys if terms.get(key, NO_TERMS).near]
        yield followers, Urgency.LOST if has_lost else Urgency.SHORT, cause
        yield _wanting_more(self._state, keys), Urgency.SHORT, cause

    def _stating(self, key: Key, *, apart: bool, labels: dict[str, str] | None = None) -> list[Key]:
        """The placements that have a term which names this one."""
        if not self._affords(key, self._relations.cost_of_naming(key, labels)):
            return []
        return [each for _, keys in self._relations.naming(key, apart=apart, labels=labels) for each in keys]

    def _targets(self, key: Key, terms: Sequence[Term]) -> list[Key]:
        if not (terms and self._affords(key, sum(map(size_of, terms)))):
            return []
        found = self._relations.targets(key, *terms)
        self._spent[key[0]] += len(found)
        return found

    def _affords(self, key: Key, values: int) -> bool:
        self._spent[key[0]] += values
        return self._spent[key[0]] <= LIMITS.judged_affinity_values


def _wanting_more(state: State, keys: Iterable[Key]) -> list[Key]:
    """A satisfied placement is not woken for a cluster that a rival has left, or rivals could chase each other."""
    placements = state.placements
    return [
        key
        for key in keys
        if (entry := placements.entries.get(key))
        and (
            key in placements.unsatisfied
            or key in placements.moving
            or entry.policy.asked is None
            or entry.policy.spec.rebalance is not None
        )
    ]
