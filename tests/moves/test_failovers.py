"""Nothing that bars growth or delays a move may block a failover.

More seeds: BERTH_FAILOVERS=2000 pytest tests/moves/test_failovers.py
"""

import os
import random
from collections import Counter
from contextlib import suppress

import pytest

from app.admission import writes
from app.admission.kinds import guards
from app.controllers.audit import decisions
from app.engine.pacing import removals
from app.engine.pacing.steps import guarding
from app.model.errors import Forbidden
from app.model.names import BUILT_IN_GUARD, MOVE_TO_FIT
from app.model.registry import CLUSTER, GUARD, PLACEMENT
from app.model.values import replace
from tests import build
from tests.moves.helpers import guard
from tests.preferences.helpers import Site, replicas, sized
from tests.quota.helpers import quota

PROD = {"env": "prod"}


def prod(*names, cpu=8):
    return [sized(name, cpu, **PROD) for name in names]


def delete(site, *clusters):
    for name in clusters:
        writes.delete(site.tx, site.tx.get(CLUSTER, "", name), force=True)
    site.settle()


def test_one_that_asks_for_more_than_its_quota_still_fails_over():
    web = build.placement("web", 2, demand={"requests.cpu": "2"}, disruption={})
    site = Site(*prod(*"abcdef"), quota("cpu", {"requests.cpu": "4"}), web)
    site.respec("web", numberOfClusters=4)
    site.fail(*(dead := site.held("web")))
    assert len(site.held("web")) == 2 and set(site.held("web")).isdisjoint(dead)


@pytest.mark.parametrize("guards", [[], [guard()]], ids=["built-in", "custom"])
@pytest.mark.parametrize("lose", [Site.fail, delete])
def test_a_pending_move_never_blocks_a_failover(guards, lose):
    site = Site(*prod(*"abc"), *guards, build.placement("web", 3, match=PROD))
    lose(site, "a", "b")
    site.label("c", env="prdo")
    assert site.reason("web") == "NeedsApproval"
    site.put(*prod("d", "e"))
    assert site.held("web") == ["c", "d", "e"]


@pytest.mark.parametrize("spare_first", [True, False])
@pytest.mark.parametrize("lose", [Site.fail, delete])
@pytest.mark.parametrize("mark", [pytest.param(None), pytest.param(None, marks=pytest.mark.unguarded)])
def test_a_gang_replaces_what_it_lost_in_whatever_order_things_happen(spare_first, lose, mark):
    site = Site(*prod(*"abc"), build.placement("web", 3, allOrNothing=True))
    site.put(*prod("d") * spare_first)
    lose(site, "a", "b")
    site.restart()
    site.put(*prod("d") * (not spare_first))
    assert set(site.held("web")) - {"a", "b"} == {"c", "d"}


@pytest.mark.parametrize(("readiness", "moves"), [("Reported", False), ("Assumed", True)])
def test_a_move_to_fit_keeps_min_available_or_is_refused(readiness, moves):
    web = build.placement("web", 2, demand={"requests.cpu": "2"}, disruption={"readiness": readiness})
    web["metadata"]["annotations"] = {MOVE_TO_FIT: "true"}
    site = Site(*prod("a", "b", cpu=2), web, *prod("c", "d"))
    for name in "ab":
        site.ready("web", name)
    try:
        site.respec("web", demand={"requests.cpu": "4"})
    except Forbidden as refusal:
        assert "only 0 would be available at first, and its disruption.minAvailable needs 2" in str(refusal)
    assert site.held("web") == (["c", "d"] if moves else ["a", "b"])


def test_a_queued_departure_keeps_no_room_from_a_failover():
    web = build.placement(
        "web", match=PROD, replicas=replicas(4), disruption={"maxMoving": 1, "minReadySeconds": 60}
    )
    site = Site(*prod(*"abcd", cpu=1), quota("cpu", {"requests.cpu": "4"}), web, *prod("e", "f", "g", cpu=1))
    site.label("ab", env="gone")
    site.approve(BUILT_IN_GUARD)
    site.fail("c")
    assert site.shares() == {"a": 1, "b": 1, "d": 1, "e": 1}


def test_the_audit_finds_a_failover_that_a_step_blocks(monkeypatch):
    site = Site(*prod(*"ab"), guard(), build.placement("web", 2, match=PROD))
    site.fail("a")
    site.label("b", env="prdo")

    def is_blocked():
        return decisions.is_failover_blocked(
            site.state, site.tx.get(PLACEMENT, "default", "web"), site.tx.now, {}
        )

    assert not is_blocked()
    monkeypatch.setattr(guarding.Guarding, "_short_by", lambda *_: 2)
    monkeypatch.setattr(
        removals.Removals,
        "_staying",
        lambda self, run: removals.make_plan(replace(run, only=0, pinned=run.fleet.bits("b"))),
    )
    site.put(*prod("c"))
    assert (site.held("web"), is_blocked()) == (["a", "b"], True)


def any_placement(rng, name):
    count = rng.randint(1, 3)
    size = rng.choice([{"count": count, "demand": {"cpu": "1"}}, {"replicas": replicas(2 * count)}])
    features = {
        "allOrNothing": True,
        "disruption": rng.choice([{}, {"readiness": "Reported"}, {"maxMoving": 1, "minReadySeconds": 60}]),
        "tiers": [{"name": "first", "labelSelector": {"matchLabels": {"id": "c1"}}}],
        "priority": rng.randint(0, 2),
    }
    chosen = {field: value for field, value in features.items() if rng.random() < 0.4}
    if "tiers" in chosen and rng.random() < 0.5:
        chosen["rebalance"] = {"after": "1m"}
    return build.placement(name, match=PROD, **size, **chosen)


class Walk:
    """Keeps its own account of what each placement has lost, and of the room."""

    def __init__(self, rng):
        self.rng, self.names = rng, ["p0", "p1", "p2"]
        self.cpus = {f"c{number}": rng.randint(2, 5) for number in range(5)}
        self.down, self.mislabelled, self.owed, self.limit = set(), set(), Counter(), rng.randint(4, 14)
        self.site = site = Site(*(sized(name, cpu, **PROD) for name, cpu in self.cpus.items()))
        self.guard = rng.choice([BUILT_IN_GUARD, "production", None])
        if self.guard is None:
            site.delete(GUARD, BUILT_IN_GUARD)
        site.put(*[guard()] * (self.guard == "production"), quota("cpu", {"requests.cpu": str(self.limit)}))
        site.put(*(any_placement(rng, name) for name in self.names))
        if rng.random() < 0.3:
            # A quota on a resource that no demand has bars all growth.
            site.put(quota("memory", {"requests.memory": "1Gi"}))

    def healthy(self, name):
        return {each: count for each, count in self.site.shares(name).items() if each not in self.down}

    def step(self):
        rng, site, name = self.rng, self.site, self.rng.choice(self.names)
        cluster, before = rng.choice(sorted(self.cpus)), {each: self.healthy(each) for each in self.names}
        action = rng.choice(
            ["fail"] * 3 + ["back", "delete", "join", "slip", "mend", "scale", "ready", "wait", "approve"]
        )
        if action == "fail":
            self.down.add(cluster)
            site.fail(cluster)
        elif action == "back":
            self.down.discard(cluster)
            site.clear(cluster)
        elif action == "delete" and len(self.cpus) > 2:
            del self.cpus[cluster]
            delete(site, cluster)
        elif action == "join":
            self.cpus[new := f"n{site.tx.revision}"] = rng.randint(1, 4)
            site.put(sized(new, self.cpus[new], **PROD))
        elif action in ("slip", "mend"):
            (self.mislabelled.add if action == "slip" else self.mislabelled.discard)(cluster)
            site.label([cluster], env="prdo" if action == "slip" else "prod")
        elif action == "scale":
            placement = site.tx.get(PLACEMENT, "default", name)
            with suppress(Forbidden):
                writes.scale(site.tx, placement, placement.placement.scaled_to(rng.randint(1, 6)), ())
            site.settle()
        elif action == "ready":
            for each in site.held(name):
                site.ready(name, each)
        elif action == "wait":
            site.wait(90)
        elif self.guard:
            guards.approve_guard(site.tx, site.tx.get(GUARD, "", self.guard), site.tx.revision)
            site.restart()
        for each, had in before.items():
            has = self.healthy(each)
            lost = had.get(cluster, 0) if cluster in self.down or cluster not in self.cpus else 0
            gained = sum(max(count - had.get(where, 0), 0) for where, count in has.items())
            wanted = site.tx.get(PLACEMENT, "default", each).placement.wanted
            self.owed[each] = max(min(self.owed[each] + lost - gained, wanted - sum(has.values())), 0)

    def blocked(self):
        held = {name: self.site.shares(name) for name in self.names}
        used = sum(map(Counter, held.values()), Counter())
        for name in self.names:
            placement, has = self.site.tx.get(PLACEMENT, "default", name), self.healthy(name)
            spec = placement.placement.spec
            assert not decisions.is_failover_blocked(self.site.state, placement, self.site.tx.now, {}), name
            if not self.owed[name] or (spec.all_or_nothing and has.keys() <= self.mislabelled):
                continue  # a gang of which nothing is left starts again whole
            is_within_quota = used.total() - (sum(held[name].values()) - sum(has.values())) < self.limit
            allowed = (
                self.cpus.keys() - self.down - self.mislabelled - (set() if spec.replicas else has.keys())
            )
            if is_within_quota and (roomy := [each for each in allowed if used[each] < self.cpus[each]]):
                yield name, roomy, placement.body["spec"], placement.body["status"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("BERTH_FAILOVERS", 25))))
def test_no_failover_is_blocked_while_a_healthy_allowed_cluster_has_room(seed):
    walk = Walk(random.Random(seed))
    for number in range(25):
        walk.step()
        assert list(walk.blocked()) == [], number


@pytest.mark.parametrize(
    "spec", [{"count": 1}, {"count": 2, "replicas": replicas(6)}, {"count": 2, "allOrNothing": True}]
)
def test_leaving_a_healthy_cluster_is_no_failover(spec):
    site = Site(
        *prod(*"ab"[: spec["count"]], cpu=3),
        guard(),
        build.placement("web", match=PROD, disruption={}, **spec),
    )
    site.label("a", env="gone")
    site.approve()
    site.restart()
    assert site.leaving("web") == ["a"] and not site.state.is_failing_over(("default", "web"))
