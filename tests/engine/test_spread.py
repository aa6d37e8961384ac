"""The heaps of the spread picker against the rule as the docs word it."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine.facts import Cluster, Scores
from app.engine.fleet import Fleet
from app.engine.plan import Past, Run
from app.engine.planner import make_plan
from app.engine.policy import policy_of
from app.engine.stages import spread
from app.model.values import replace
from app.model.views import viewed
from tests.scheduled import BY_SCORE

KEYS = ("region", "zone", "rack")
CLUSTERS = st.lists(
    st.tuples(
        st.tuples(*[st.sampled_from(["a", "a", "b", "c", None])] * 3), st.integers(-2, 2), st.booleans()
    ),
    max_size=14,
)
CONSTRAINTS = st.lists(
    st.tuples(st.sampled_from(KEYS), st.integers(1, 3), st.booleans()), min_size=1, max_size=3
)


def fleet_of(labels, scores):
    fleet = Fleet()
    fleet.put_set("all", ())
    fleet.put_binding("ns", "all", exists=True)
    for name in labels:
        fleet.put_cluster(name, Cluster(name, True, False, labels[name], {}, {}, {}))
        fleet.put_scores(name, "s", Scores({"v": scores.get(name, 0)}))
    return fleet


def policy(constraints, count):
    listed = [
        {
            "topologyKey": key,
            "topologyKeyType": "Label",
            "maxSkew": skew,
            "whenUnsatisfiable": "DoNotSchedule" if strict else "ScheduleAnyway",
        }
        for key, skew, strict in constraints
    ]
    spec = {"numberOfClusters": count, "spreadPolicy": {"spreadConstraints": listed}, **BY_SCORE}
    spec["prioritizerPolicy"] = {
        "mode": "Exact",
        "configurations": [{**BY_SCORE["prioritizerPolicy"]["configurations"][0], "weight": 1}],
    }
    return policy_of("ns", viewed({**spec, "sortBy": "ClusterName", "scoreRateLimit": "1m"}))


def naive_next(labels, scores, constraints, selected, refused=()):
    offers = []
    for name in labels.keys() - {*selected, *refused}:
        peers, excesses = list(labels), []
        for key, skew, _ in constraints:
            own = labels[name].get(key)
            domains = {labels[peer].get(key) for peer in peers} - {None}
            counts = {d: sum(labels[p].get(key) == d and p in selected for p in peers) for d in domains}
            excesses.append(99 if own is None else max(counts[own] + 1 - min(counts.values()) - skew, 0))
            peers = [peer for peer in peers if labels[peer].get(key) == own]
        if not any(excess and strict for excess, (_, _, strict) in zip(excesses, constraints, strict=True)):
            offers.append((excesses, -scores[name], name))
    return min(offers)[2] if offers else None


def drawn(clusters):
    named = {f"c{number:02}": each for number, each in enumerate(clusters)}
    labels = {name: {k: v for k, v in zip(KEYS, each[0], strict=True) if v} for name, each in named.items()}
    return labels, {name: each[1] for name, each in named.items()}, [name for name in named if named[name][2]]


@settings(max_examples=200)
@given(CLUSTERS, CONSTRAINTS, st.none() | st.integers(0, 12), st.booleans())
def test_the_selection_is_that_of_the_naive_rule(clusters, constraints, count, afresh):
    labels, scores, held = drawn(clusters)
    wanted = len(labels) if count is None else count
    expected, lenient = [], [(key, skew, False) for key, skew, _ in constraints]
    while not afresh and len(expected) < min(wanted, len(held)):
        expected.append(naive_next({name: labels[name] for name in held}, scores, lenient, expected))
    while len(expected) < wanted and (name := naive_next(labels, scores, constraints, expected)):
        expected.append(name)
    run = Run(fleet_of(labels, scores), policy(constraints, count), dict.fromkeys(held, 1), 0, {})
    decision = make_plan(replace(run, past=Past(new_spread=afresh)))
    assert decision.replicas.keys() == set(expected)


@settings(max_examples=100)
@given(CLUSTERS, CONSTRAINTS)
def test_clusters_without_room_are_passed_over_but_their_domains_still_count(clusters, constraints):
    labels, scores, full = drawn(clusters)
    fleet, rules = fleet_of(labels, scores), policy(constraints, None)
    ranking = make_plan(Run(fleet, rules, {}, 0, {})).ranking
    picker = spread.SpreadPicker(
        ranking.keys, spread.topology_of(fleet, rules.constraints, fleet.everyone, ranking.slots)
    )
    selected = []
    while (position := picker.offer()) is not None:
        if (name := fleet.names[ranking.slots[position]]) in full:
            picker.skip(np.array([position]))
        else:
            assert name == naive_next(labels, scores, constraints, selected, full)
            picker.take(position)
            selected.append(name)
    assert naive_next(labels, scores, constraints, selected, full) is None
