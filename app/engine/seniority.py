"""The order in which a placement gained its clusters, so that a lower count gives up the newest first.

The oldest copy of a workload is the one that has the data.
"""

from collections.abc import Collection, Iterable, Sequence

MOST_COHORTS = 100

Cohorts = Sequence[Sequence[str]]
"""As in `status.seniority` of the first page, which a move usually rewrites anyway. The largest cohort is left empty,
so that a large placement's list stays small."""


def after_move(stored: Cohorts, held: Collection[str], selected: Collection[str]) -> Cohorts:
    kept, gained = set(held).intersection(selected), set(selected).difference(held)
    if not held or (len(kept) == len(held) and not gained):
        return stored if held else ()
    unnamed = kept.difference(*stored)
    cohorts = [kept.intersection(cohort) if cohort else unnamed for cohort in stored or [()]]
    cohorts = list(filter(None, [*cohorts, gained]))
    if len(cohorts) > MOST_COHORTS:
        # The order matters most at the two ends.
        middle = MOST_COHORTS // 2
        cohorts[middle : middle + 2] = [cohorts[middle] | cohorts[middle + 1]]
    largest = max(cohorts, key=len, default=None)
    return [[] if each is largest else sorted(each) for each in cohorts] if len(cohorts) > 1 else ()


def places(stored: Cohorts, clusters: Iterable[str]) -> list[int]:
    """For each cluster the number of its cohort, where 0 is the oldest."""
    named = {name: place for place, cohort in enumerate(stored) for name in cohort}
    rest = next((place for place, cohort in enumerate(stored) if not cohort), 0)
    return [named.get(name, rest) for name in clusters]
