"""How one placement's decision differs from another."""

from collections.abc import Callable, Mapping

Shift = tuple[int | None, int | None]
"""A placement's replicas on a cluster, before and after. None means that it does not have the cluster, which is not
the same as having it with no replica."""


def grows(shift: Shift) -> bool:
    before, after = shift
    return after is not None and (before is None or after > before)


class Shifts(dict[str, Shift]):
    """By cluster, in the order of their names. It has only the clusters that differ."""

    @classmethod
    def between(cls, before: Mapping[str, int], after: Mapping[str, int]) -> "Shifts":
        changed = {cluster for cluster, _ in before.items() ^ after.items()}
        return cls({cluster: (before.get(cluster), after.get(cluster)) for cluster in sorted(changed)})

    @property
    def gains(self) -> list[str]:
        return [cluster for cluster, (before, _) in self.items() if before is None]

    @property
    def loses(self) -> list[str]:
        return [cluster for cluster, (_, after) in self.items() if after is None]

    @property
    def replicas(self) -> dict[str, int]:
        """How many more or fewer each cluster has."""
        differences = ((cluster, (after or 0) - (before or 0)) for cluster, (before, after) in self.items())
        return {cluster: more for cluster, more in differences if more}

    def among(self, is_wanted: Callable[[str], bool]) -> "Shifts":
        return Shifts({cluster: shift for cluster, shift in self.items() if is_wanted(cluster)})
