"""Random histories of a small pool. Each run is judged by arithmetic that shares nothing with the ledger.

For a longer search, run `python -m tests.pools.test_properties SEEDS`.
"""

import random
import sys
from collections import Counter
from unittest.mock import patch

import pytest

from app.admission import rules
from app.admission.kinds.pools import status_with_waiters
from app.model.causes import Cause, Happening
from app.model.errors import Forbidden
from app.model.names import UNREACHABLE_TAINT
from app.model.registry import CLUSTER, GUARD, PLACEMENT, SET_QUOTA
from app.scheduler.preemption import preempt
from app.scheduler.reconcile import reconcile
from tests import build
from tests.pools.helpers import GPU, TEAMS, Pool, gpu_cluster, job, share
from tests.scheduled import spread

STEPS = 60
CLUSTERS = ("c1", "c2", "c3", "c4")


def gpus_of(spec):
    return int((spec.get("replicas") or spec)["demand"][GPU])


def asked_by(spec):
    return spec["replicas"]["total"] if "replicas" in spec else spec.get("numberOfClusters")


class Checked(Pool):
    def __init__(self, seed):
        self.rng, self.seen, self.gained_at = random.Random(seed), Counter(), {}
        self.is_plain = seed % 3 != 0
        """Only then does fitting follow from the sums alone."""
        super().__init__(clusters=[8, 8, 4, 4])
        self.put(*(self.random_quota(team) for team in (*TEAMS, None)))
        if not self.is_plain and seed % 2:
            self.put(
                build.manifest(GUARD, "all", spec={"delay": "20s", "maxRemovals": 99, "minRemaining": 0})
            )

    def random_quota(self, team):
        rng = self.rng
        queueing = "Strict" if rng.random() < 0.25 else None
        if team is None:
            return share(None, hard=rng.choice([None, None, 16, 24]), queueing=queueing or "BestEffort")
        guaranteed = rng.choice([None, 0, 4, 8, 8, 12])
        return share(team, guaranteed, rng.choice([None, None, 12, 16]), queueing=queueing or "BestEffort")

    def random_job(self, key):
        rng = self.rng
        spec = {"priority": rng.choice([0, 0, 1, 2]), "allOrNothing": rng.random() < 0.35}
        if rng.random() < 0.75:
            spec |= {"preemptible": True, "minRunSeconds": rng.choice([0, 0, 0, 30])}
        if rng.random() < 0.2:
            spec["clusterNames"] = sorted(rng.sample(CLUSTERS, rng.randint(1, 3)))
        if not self.is_plain:
            other = [{"placement": f"p{(int(key[-1]) + rng.randint(1, 5)) % 6}"}]
            paced = {"disruption": {"minAvailable": 1, "minReadySeconds": rng.choice([0, 10])}}
            extras = [paced, paced, spread("zone", when="DoNotSchedule"), {"placementAntiAffinity": other}]
            spec |= rng.choice([{}, {}, {"placementAffinity": other}, *extras])
        if rng.random() < 0.3 and "spreadPolicy" not in spec:
            divisions = [{}, {"strategy": "Packed"}, {"minPerCluster": 2}, {"maxPerCluster": 3}]
            division = rng.choice(divisions[:2] if self.is_plain else divisions)
            return job(key, rng.choice([1, 2]), replicas=rng.randint(2, 8), division=division, **spec)
        return job(
            key, rng.choice([1, 2, 4, 4, 8]), rng.choice([1, 1, 2, 3, 1 if self.is_plain else None]), **spec
        )

    def step(self):
        rng, keys = self.rng, sorted("/".join(key) for key in self.state.placements.entries)
        what = rng.choices(["job", "end", "cluster", "quota", "wait", "restart"], [10, 4, 3, 1, 2, 1])[0]
        if what == "job":
            jobs = [
                self.random_job(f"{rng.choice(TEAMS)}/p{rng.randrange(6)}")
                for _ in range(rng.choice([1, 1, 3]))
            ]
            try:
                self.together(*jobs)
            except Forbidden:  # its demand outgrew its clusters
                self.settle()
        elif what == "end" and keys:
            self.end(rng.choice(keys))
        elif what == "cluster":
            taints = [build.taint(UNREACHABLE_TAINT)] if rng.random() < 0.35 else []
            zone = {"zone": rng.choice("xy")}
            self.put(gpu_cluster(rng.choice(CLUSTERS), rng.choice([4, 8, 8]), zone, taints=taints))
        elif what == "quota":
            self.put(self.random_quota(rng.choice([*TEAMS, None])))
        elif what == "wait":
            self.wait(rng.choice([5, 40]))
        elif what == "restart":
            self.check_restart()
        self.check_rest()

    def check_restart(self):
        """A new leader runs each pending move, to time it. That may bring its account of the room up to date."""
        revision, held, pending = self.tx.revision, self.holdings(), dict(self.state.guards.pending)
        self.restart()
        written = {each.record.key for each in self.tx.since(revision) if each.kind is not SET_QUOTA}
        assert self.holdings() == held and written <= pending.keys(), "a restart changed something"
        assert written or self.tx.revision == revision

    def spec(self, key):
        return self.state.objects.get(PLACEMENT, *key).body["spec"]

    def holdings(self):
        return {key: dict(self.state.holdings.held_by(key)) for key in self.state.placements.entries}

    def quotas(self):
        """Each as its teams, its hard limit and its guarantee."""
        for record in self.state.objects.each(SET_QUOTA):
            spec = record.body["spec"]
            limits = (int(spec[field][GPU]) if field in spec else None for field in ("hard", "guaranteed"))
            yield TEAMS if record.name == "pool" else (record.name,), *limits

    def used(self, held, teams=TEAMS, cluster=None, *, firm=False):
        return sum(
            gpus_of(self.spec(key)) * (count if "replicas" in self.spec(key) else 1)
            for key, clusters in held.items()
            for name, count in clusters.items()
            if key[0] in teams
            and cluster in (None, name)
            and not (firm and self.spec(key).get("preemptible"))
        )

    def size(self, cluster):
        return int(
            self.state.objects.get(CLUSTER, "", cluster).body["status"]["allocatable"]["nvidia.com/gpu"]
        )

    def settle(self):
        rules.settle(self.tx)
        before, evictions = self.holdings(), set()
        for number, turn in enumerate(self._loop.settle(self.tx)):
            assert number < 200, "the pool does not come to rest"
            assert not self.tx.get(PLACEMENT, *turn.key).placement.has_failed
            after = self.holdings()
            self.check_limits(before, after)
            self.check_gang(turn.key, before[turn.key], after[turn.key])
            leaders = self.state.relations.leaders(turn.key)
            if victims := [
                key for key in before if before[key] != after[key] and key not in (turn.key, *leaders)
            ]:
                self.check_eviction(turn.key, victims, before, after)
                assert not any((victim, turn.key) in evictions for victim in victims), "they evict in turn"
                evictions.update((turn.key, victim) for victim in victims)
            for key in after:
                if after[key].keys() - before[key].keys():
                    self.gained_at[key] = self.tx.now, self.spec(key).get("minRunSeconds", 0)
            before = after
        rules.settle(self.tx)

    def check_limits(self, before, after):
        """Usage can be above a limit that was lowered, but no run may take it there or further."""
        limits = [(self.size(name), {"cluster": name}) for name in self.state.fleet.clusters]
        for teams, hard, guaranteed in self.quotas():
            limits += [(hard, {"teams": teams}), (guaranteed, {"teams": teams, "firm": True})]
        for limit, part in limits:
            assert limit is None or self.used(after, **part) <= max(limit, self.used(before, **part)), part

    def check_gang(self, key, before, after):
        spec, had, has = self.spec(key), sum(before.values()), sum(after.values())
        if spec["allOrNothing"] and asked_by(spec) and has > had:
            is_moving = "disruption" in spec and had
            assert has == asked_by(spec) or is_moving, "a gang was partly started"
            self.seen["gang"] += 1

    def check_eviction(self, waiter, victims, before, after):
        spec, guarantees = (
            self.spec(waiter),
            {teams[0]: amount for teams, _, amount in self.quotas() if len(teams) == 1},
        )
        assert sum(after[waiter].values()) >= (asked_by(spec) or 1), "the waiter does not run"
        own = guarantees[waiter[0]]
        for victim in victims:
            theirs, guarantee = self.spec(victim), guarantees[victim[0]]
            assert theirs.get("preemptible")
            since, seconds = self.gained_at[victim]
            assert self.tx.now >= since + min(seconds, theirs["minRunSeconds"])
            borrows = guarantee is not None and self.used(before, victim[:1]) > guarantee
            reclaims = borrows and own is not None and self.used(after, waiter[:1]) <= own
            is_open = victim[0] == waiter[0] or guarantee is None or borrows
            assert (is_open and theirs["priority"] < spec["priority"]) or reclaims or not self.is_plain
            assert not (theirs["allOrNothing"] and after[victim])
            self.seen["reclaimed" if reclaims else "by priority"] += 1
            for spared in self.ways_to_spare(theirs, before[victim], after[victim]) if self.is_plain else ():
                assert not self.fits(waiter, {**after, waiter: before[waiter], victim: spared}), "needless"

    def ways_to_spare(self, spec, before, after):
        if spec["allOrNothing"]:
            return [before]
        return [
            {**after, name: after.get(name, 0) + 1} for name in before if after.get(name, 0) < before[name]
        ]

    def fits(self, key, held):
        spec, fleet = self.spec(key), self.state.fleet
        gpus, asked, room = gpus_of(spec), asked_by(spec), 0
        for name in spec.get("clusterNames", CLUSTERS):
            if not fleet.clusters[name].taints:
                fitting = (
                    held[key].get(name, 0) + max(self.size(name) - self.used(held, cluster=name), 0) // gpus
                )
                room += fitting if "replicas" in spec else min(fitting, 1)
        more = gpus * (asked - sum(held[key].values()))
        limits = [(hard, teams) for teams, hard, _ in self.quotas() if key[0] in teams and hard is not None]
        return room >= asked and all(
            more <= 0 or self.used(held, teams) + more <= hard for hard, teams in limits
        )

    def check_rest(self):
        """No wake-up was missed, and no quick test said no wrongly: running a waiter in full gets it nothing."""
        for quota in self.state.ledger.quotas.values():
            assert self.status(SET_QUOTA, quota.terms.name) == status_with_waiters(self.state, quota)
        held, start = self.holdings(), self.tx.revision
        with patch.object(preempt, "may_preempt", lambda *_: True):
            for key in sorted(self.state.placements.unsatisfied):
                reconcile(self.tx, self.tx.get(PLACEMENT, *key), Cause(Happening.REBALANCED), may_evict=True)
                assert self.holdings() == held, f"{key} was left waiting"
                self.tx.roll_back(start)


def history(seed):
    pool = Checked(seed)
    for _ in range(STEPS):
        pool.step()
    return pool.seen


@pytest.mark.lenient
def test_the_promises_of_a_pool_hold_through_random_histories():
    seen = sum(map(history, range(6)), Counter())
    assert min(seen[what] for what in ("gang", "reclaimed", "by priority")) >= 5, seen


@pytest.mark.lenient
def test_a_gang_that_cannot_pick_afresh_for_a_new_spread_grows_from_what_it_has():
    assert history(195)["gang"]


if __name__ == "__main__":
    total = Counter()
    for each in range(int(sys.argv[1])):
        print(f"seed {each}", end="\r", flush=True)
        total += history(each)
    print(dict(total))
