import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.scheduling.fleet import Fleet
from app.scheduling.pages import groups_of, write_order
from app.scheduling.policy import policy_of

LAYOUTS = st.dictionaries(st.sampled_from("abcdefghij"), st.sampled_from(["p1", "p2", "p3", "p4"]))


def pages(layout):
    return {page: [c for c in layout if layout[c] == page] for page in sorted(set(layout.values()))}


@given(LAYOUTS, LAYOUTS)
def test_a_cluster_that_stays_is_on_some_page_after_every_write(before, after):
    stored, wanted = pages(before), pages(after)
    for page, passing_through in write_order(pages(before), wanted):
        if page in wanted:
            stored[page] = wanted[page] + passing_through
        else:
            del stored[page]
        assert before.keys() & after.keys() <= {cluster for listed in stored.values() for cluster in listed}
    assert stored == wanted


@pytest.mark.parametrize(("size", "sizes"), [("50%", [50, 50]), ("34%", [34, 34, 32]), ("55%", [56, 44])])
def test_a_percentage_rounds_as_in_ocm(size, sizes):
    strategy = {"groupStrategy": {"clustersPerDecisionGroup": size}}
    policy = policy_of("a", {"sortBy": "ClusterName", "scoreRateLimit": "1m", "decisionStrategy": strategy})
    groups = groups_of(Fleet(), policy, dict.fromkeys(map(str, range(100)), 0))
    assert [len(group.clusters) for group in groups] == sizes
