"""Membership and usage added up from the objects alone, sharing no sums with the ledger that it checks."""

from collections.abc import Iterator

from app.model.objects import Json, Key
from app.model.selectors import Selector, matches
from app.quota.demand import NO_DEMAND, Demand
from app.quota.keys import CLUSTERS, ONE, Amounts, add
from app.quota.namespaces import tags_of
from app.quota.terms import HUB, Terms

Steps = Iterator[None]
"""Work that pauses after each small part."""


class Recount:
    """Fill in the first group of fields, and then run `steps` to its end."""

    def __init__(self) -> None:
        self.namespaces: dict[str, Json] = {}
        self.cluster_labels: dict[str, dict[str, str]] = {}
        self.selectors: dict[str, Selector] = {}
        self.demands: dict[Key, Demand] = {}
        self.held: dict[Key, dict[str, int]] = {}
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
            for cluster, replicas in clusters.items():
                if amounts := self.demands.get(placement, NO_DEMAND).booked(1, replicas):
                    add(self.reserved.setdefault(cluster, {}), amounts)
            yield
        for account, cluster_set in {(terms.account, terms.cluster_set) for terms in self.quotas.values()}:
            yield from self._quotas_on(account, cluster_set)

    def _quotas_on(self, account: str, cluster_set: str) -> Steps:
        members = self.members.get(cluster_set, set())
        by_namespace = {name: dict(counts) for name, counts in self.stored.items()} if account == HUB else {}
        for placement, clusters in self.held.items():
            demand = self.demands.get(placement, NO_DEMAND)
            counted = [
                replicas for cluster, replicas in clusters.items() if cluster_set == HUB or cluster in members
            ]
            if counted and (account == cluster_set or account in demand.scopes):
                add(by_namespace.setdefault(placement[0], {}), demand.charge(len(counted), sum(counted), 1))
            yield
        for id, terms in self.quotas.items():
            if terms.account != account:
                continue
            used = self.used[id] = {CLUSTERS: len(members) * ONE} if members else {}
            for name in [terms.namespace] if terms.namespace else by_namespace:
                if terms.labels is None or (
                    name in self.namespaces and terms.selects(*tags_of(self.namespaces[name]))
                ):
                    add(used, by_namespace.get(name, {}))
                yield
