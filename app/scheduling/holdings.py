"""Which placement holds which cluster, as the stored pages have it."""

from collections.abc import Collection, Set
from typing import TypeVar

from app.model.objects import Key

K = TypeVar("K")
V = TypeVar("V")


def discard(index: dict[K, set[V]], key: K, value: V) -> None:
    """Empty entries go, so the index does not leak."""
    index[key].discard(value)
    if not index[key]:
        del index[key]


class Holdings:
    def __init__(self) -> None:
        self.pages: dict[Key, set[str]] = {}
        self.holders: dict[str, set[Key]] = {}
        # A cluster is on two pages for a moment while it moves from one to the other.
        self._page_counts: dict[Key, dict[str, int]] = {}

    def held_by(self, placement: Key) -> Collection[str]:
        """A live view: copy it to keep it across a write."""
        return self._page_counts.get(placement, {}).keys()

    def list_clusters(self, placement: Key, clusters: Set[str]) -> list[str]:
        """Notes that a page now lists these clusters. Returns those that the placement gains by it."""
        if not clusters:
            return []
        counts = self._page_counts.setdefault(placement, {})
        gained = [cluster for cluster in clusters if cluster not in counts]
        for cluster in clusters:
            counts[cluster] = counts.get(cluster, 0) + 1
        for cluster in gained:
            self.holders.setdefault(cluster, set()).add(placement)
        return gained

    def unlist_clusters(self, placement: Key, clusters: Set[str]) -> list[str]:
        """Notes that a page no longer lists these clusters. Returns those that the placement loses by it."""
        if not clusters:
            return []
        counts = self._page_counts[placement]
        for cluster in clusters:
            counts[cluster] -= 1
        lost = [cluster for cluster in clusters if not counts[cluster]]
        for cluster in lost:
            del counts[cluster]
            discard(self.holders, cluster, placement)
        if not counts:
            del self._page_counts[placement]
        return lost
