from hypothesis import given
from hypothesis import strategies as st

from app.scheduling.pages import write_order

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
