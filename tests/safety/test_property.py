"""On a default hub no single write removes more than the guard allows, and no outage removes what it cannot replace.

More seeds: BERTH_SAFETY=200 pytest tests/safety/test_property.py
"""

import math
import os
import random

import pytest

from app.controllers.audit.checks import audit
from app.model.names import UNREACHABLE_TAINT
from app.model.objects import without
from app.model.placements import TypedPlacement
from app.model.quantity import parse_quantity
from app.model.registry import BINDING, CLUSTER, GUARD, PLACEMENT, RESOURCE_QUOTA
from tests import build
from tests.journal.fleet import labels, step
from tests.quota.helpers import quota
from tests.safety.helpers import approve, start, tune
from tests.scheduled import spread

TEAMS, ZONES = ("red", "blue"), ("north", "south", "west")
CLUSTERS = [f"c{number}" for number in range(9)]
NAMES = {f"p{number}": TEAMS[number % 2] for number in range(10)}
CANARY = {
    "groupName": "canary",
    "groupClusterSelector": {"labelSelector": {"matchLabels": {"zone": "north"}}},
}


def placement(rng, name):
    count = rng.randint(1, 4)
    size = rng.choice(
        [
            {},
            {"count": count},
            {"count": count, **spread("zone")},
            {"count": count, "allOrNothing": True},
            {
                "count": count,
                "tiers": [{"name": "near", "labelSelector": {"matchLabels": {"zone": "south"}}}],
            },
            {"replicas": {"total": 3 * count, "demand": {"requests.cpu": "500m"}}},
            {"count": count, "replicas": {"total": 2 * count, "strategy": "Packed"}},
        ]
    )
    more = rng.choice(
        [{}, {}, {"disruption": {}}, {"decisionStrategy": {"groupStrategy": {"decisionGroups": [CANARY]}}}]
    )
    match = rng.choice([{"env": "prod"}, {"zone": rng.choice(ZONES)}])
    return build.placement(
        name, namespace=NAMES[name], match=match, demand={"requests.cpu": "1"}, **size, **more
    )


def slip(rng):
    some, name = rng.sample(CLUSTERS, rng.choice([1, 1, 2, 5])), rng.choice(list(NAMES))
    change = rng.choice(
        [labels(env="prdo"), labels(zone=rng.choice(ZONES)), {"spec": {"hubAcceptsClient": False}}]
    )
    wrong = build.placement(name, match={"zone": rng.choice([*ZONES, "typo"])})["spec"]
    return rng.choice(
        [
            *[[step(CLUSTER, each, patch=change) for each in some]] * 3,
            [step(CLUSTER, each) for each in some],
            [step(PLACEMENT, name, NAMES[name], {"spec": wrong})],
            [step(BINDING, "global", rng.choice(TEAMS))],
        ]
    )


def end_window(tx):
    guard = tx.get(GUARD, "", "built-in").body
    tx.put(GUARD, {**guard, "status": without(guard.get("status", {}), "recentRemovals")})


def removed(before, after, names):
    return sum(
        after[name].get(cluster, -1) < count for name in names for cluster, count in before[name].items()
    )


# In the last, a team's removals shrink what its own allowance is a share of.
@pytest.mark.parametrize("seed", [*range(int(os.environ.get("BERTH_SAFETY", 8))), 171])
async def test_no_slip_and_no_outage_loses_a_workload(fleet, seed):
    rng, down = random.Random(seed), set()
    # Without its delay, all that the guard would ever let through of one write goes at once.
    await tune(fleet, delay="0")
    fleets = [
        build.cluster(name, {"env": "prod", "zone": rng.choice(ZONES)}, allocatable={"cpu": "9"})
        for name in CLUSTERS
    ]
    teams = [
        [
            build.namespace(each),
            build.binding("global", each),
            quota("cpu", {"requests.cpu": rng.randint(10, 30)}, each),
        ]
        for each in TEAMS
    ]
    await fleet.hub.apply(*fleets, *teams[0], *teams[1])
    before = await start(fleet, *(placement(rng, name) for name in NAMES))

    for _ in range(30):
        await fleet.store.write(end_window)
        choice = rng.choice(
            ["slip", "slip", "outage", "outage", "lowering", "recovery", "approval", "restart"]
        )
        leaving = {
            name: fleet.get(PLACEMENT, name, NAMES[name])["status"].get("departures", {}) for name in NAMES
        }
        if choice == "slip":
            await fleet.post("batch", {"items": slip(rng)})
        elif choice == "lowering":
            name = rng.choice(list(NAMES))
            await fleet.post(
                "batch",
                {
                    "items": [
                        step(PLACEMENT, name, NAMES[name], {"spec": {"numberOfClusters": rng.randint(0, 3)}})
                    ]
                },
            )
        elif choice == "outage":
            down |= set(some := rng.sample(CLUSTERS, rng.randint(1, 4)))
            for each in some:
                await fleet.post(
                    "batch",
                    {
                        "items": [
                            step(CLUSTER, each, patch={"spec": {"taints": [build.taint(UNREACHABLE_TAINT)]}})
                        ]
                    },
                )
        elif choice == "recovery":
            for each in rng.sample(CLUSTERS, 6):
                patch = {**labels(env="prod"), "spec": {"taints": None, "hubAcceptsClient": True}}
                await fleet.post("batch", {"items": [step(CLUSTER, each, patch=patch)]})
                down.discard(each)
        else:
            await (approve(fleet) if choice == "approval" else fleet.restart())
        after = await fleet.held()
        well = {
            name: {
                each: count for each, count in held.items() if each not in down and each not in leaving[name]
            }
            for name, held in before.items()
        }

        if choice == "slip":
            # The allowance is a share of what the guard covers, which the write's own gains add to.
            for names in (NAMES, *([name for name in NAMES if NAMES[name] == team] for team in TEAMS)):
                assert removed(well, after, names) <= math.ceil(
                    sum(len({**before[name], **after[name]}) for name in names) / 10
                )
        if choice in ("slip", "lowering"):
            for each, held in well.items():
                is_divided = (
                    "replicas" in fleet.get(PLACEMENT, each, NAMES[each])["spec"] and choice == "slip"
                )
                has, keeps = (sum(side.values()) if is_divided else len(side) for side in (held, after[each]))
                assert keeps >= has / 2, (each, before, after)
        if choice == "outage":
            for each, held in before.items():
                body = fleet.get(PLACEMENT, each, NAMES[each])
                # A copy whose removal was let through before stays only for an overlap, which its failure ends.
                stays = sum(held.values()) - sum(gone["replicas"] for gone in leaving[each].values())
                is_whole = sum(after[each].values()) >= min(stays, TypedPlacement(body).wanted or math.inf)
                # Replicas that run take the count or the quota of the failed ones, even if fewer of them fit.
                has_moved = "replicas" in body["spec"] and any(
                    count > held.get(name, 0) for name, count in after[each].items()
                )
                assert is_whole or (has_moved and body["status"].get("waitingFor")), (each, body["status"])
        if choice == "restart":
            assert after == before
        for team in TEAMS:
            totals = fleet.get(RESOURCE_QUOTA, "cpu", team)["status"]
            assert parse_quantity(totals["used"]["requests.cpu"]) <= parse_quantity(
                totals["hard"]["requests.cpu"]
            )
        before = after
    assert await audit(fleet.store, "test") == []
