"""Membership and usage added up from the objects alone, sharing no sums with the ledger that it checks."""

from collections.abc import Iterator

from app.model.objects import Json, Key
from app.model.selectors import Selector, matches
from app.quota.capacity import booked
from app.quota.keys import CLUSTERS, DECISIONS, ONE, PLACEMENTS, Amounts, add
from app.quota.terms import HUB, Terms

Steps = Iterator[None]
"""Work that pauses after each small part."""


class Recount:
    """Fill in the first group of fields, and then run `steps` to its end."""

    def __init__(self) -> None:
        self.namespaces: dict[str, Json] = {}
        self.cluster_labels: dict[str, dict[str, str]] = {}
        self.selectors: dict[str, Selector] = {}
        self.demands: dict[Key, Amounts] = {}
        self.held: dict[Key, set[str]] = {}
        self.stored: dict[str, Amounts] = {}
        """By namespace, the counts of its objects."""
        self.quotas: dict[str, Terms] = {}

        self.members: dict[str, set[str]] = {}
        self.reserved: dict[str, Amounts] = {}
        self.used: dict[str, Amounts] = {}

    def steps(self) -> Steps:
        for name, selector in self.selectors.items():
            self.members[name] = {
                each for each, labels in self.cluster_labels.items() if matches(selector, labels)
            }
            yield
        for placement, clusters in self.held.items():
            if amounts := booked(self.demands.get(placement, {})):
                for cluster in clusters:
                    add(self.reserved.setdefault(cluster, {}), amounts)
            yield
        for cluster_set in {terms.cluster_set for terms in self.quotas.values()}:
            yield from self._quotas_on(cluster_set)

    def _quotas_on(self, cluster_set: str) -> Steps:
        members = self.members.get(cluster_set, set())
        by_namespace = (
            {name: dict(counts) for name, counts in self.stored.items()} if cluster_set == HUB else {}
        )
        for placement, clusters in self.held.items():
            if count := len(clusters if cluster_set == HUB else clusters & members):
                used = by_namespace.setdefault(placement[0], {})
                add(used, self.demands.get(placement, {}), count)
                add(used, {DECISIONS: count * ONE, PLACEMENTS: ONE})
            yield
        for id, terms in self.quotas.items():
            if terms.cluster_set != cluster_set:
                continue
            used = self.used[id] = {CLUSTERS: len(members) * ONE} if members else {}
            for name in [terms.namespace] if terms.namespace else by_namespace:
                if terms.labels is None or (name in self.namespaces and terms.selects(self.namespaces[name])):
                    add(used, by_namespace.get(name, {}))
                yield
