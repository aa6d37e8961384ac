"""Paces a move: the new clusters are added at once, and the old ones go when the rest provide minAvailable."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from app.engine.assignments import Assignments
from app.engine.options import Disruption
from app.engine.pacing.deadlines import deadline_of
from app.engine.pacing.removals import Removals, less
from app.engine.pacing.step import Move, Scene, Step
from app.engine.plan import Budget, Plan, Refusal, Replicas, Run
from app.engine.policy import Policy
from app.model.causes import Cause, Happening
from app.model.names import MOVE_IN_PROGRESS
from app.model.objects import Json
from app.model.placements import TypedPlacement, Verdict
from app.model.times import parse_time, timestamp
from app.model.values import replace
from app.model.wording import few


class Departure(NamedTuple):
    replicas: int
    is_outranked: bool
    """Otherwise the cluster fails a filter."""
    is_queued: bool = True
    until: float = math.inf
    """When it goes, whatever is available."""


class Paced(NamedTuple):
    replicas: dict[str, int]
    departures: dict[str, Departure]
    """Those that are not over yet."""
    ready_since: dict[str, float]
    refusals: list[Refusal]
    """The quotas that have no room for the overlap."""
    due: float


class Overlap(Step):
    holds_back = True

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        run, stored = scene.run, scene.placement.status.departures
        self._standing = Assignments.of(run.fleet, run.held, scene.placement)
        assert self._standing.rules
        self._rules = self._standing.rules
        self._departures = {
            name: Departure(
                each.replicas,
                each.reason == "Outranked",
                bool(each.queued),
                parse_time(each.until) if each.until else math.inf,
            )
            for name, each in (stored.items() if stored and run.back_to is None else ())
        }
        self._paced: Paced

    @classmethod
    def is_asked_for(cls, policy: Policy) -> bool:
        return policy.spec.disruption is not None

    def before(self, run: Run) -> Run:
        unready = (name for name in run.held if not self._standing.is_available(name, run.now))
        # A cluster that lost to a better one competes as a newcomer. One that was ruled out is wanted once it passes.
        outranked = {name: each.replicas for name, each in self._departures.items() if each.is_outranked}
        return replace(run, held=less(run.held, outranked), unready=run.unready | run.fleet.bits(unready))

    def let_go(self, plan: Plan) -> Replicas:
        fleet, passing = self.scene.run.fleet, plan.funnel.passing
        self._departures = {
            name: each
            for name, each in self._departures.items()
            if each.is_outranked or not fleet.contains(passing, name)
        }
        return {name: each.replicas for name, each in self._departures.items()}

    def after(self, move: Move) -> None:
        run, removals = self.scene.run, move.removals
        departures, failures = (
            (self._due(move, removals), len(removals.holdings.failures)) if removals else ({}, 0)
        )
        pacer = _Pacer(
            run, self._rules, move.plan.replicas, departures, self._standing.ready_since, move.frozen
        )
        paced = self._paced = pacer.pace(failures, move.kept_failed)
        leaving = {name: each.replicas for name, each in paced.departures.items()}
        move.assignments = Assignments(run.fleet, paced.replicas, self._rules, paced.ready_since, leaving)
        move.replicas = paced.replicas
        move.obstacles += paced.refusals
        move.run_again_at(paced.due)

    def _due(self, move: Move, removals: Removals) -> dict[str, Departure]:
        """The departures of earlier runs, and those that this move begins."""
        run, voluntary, due = self.scene.run, removals.voluntary, {}
        if removals.run.back_to is not None:
            # No guard is asked about what an undo takes back, but that overlaps too.
            voluntary = Removals(
                replace(move.run, held=run.held, back_to=None), move.plan, removals.holdings
            ).voluntary
        for name in (voluntary.keys() | self._departures.keys()) & removals.holdings.well:
            old = self._departures.get(
                name, Departure(0, run.fleet.contains(move.wanted.funnel.passing, name))
            )
            count = min(
                old.replicas + voluntary.get(name, 0), run.held[name] - move.plan.replicas.get(name, 0)
            )
            until = deadline_of(run, name, old.until, is_approved=name in removals.approved)
            until = max(until, move.frozen.get(name, until))
            if count > 0 and until > run.now:
                due[name] = old._replace(replicas=count, until=until)
        return due

    def status(self, move: Move) -> Json:
        old, ready_since = self.scene.placement.status, self._paced.ready_since
        departures = sorted(self._paced.departures.items())
        reports = {
            "unready": [name for name in old.unready or () if name in move.replicas],
            "unreadySince": {
                name: time for name, time in (old.unready_since or {}).items() if name in move.replicas
            },
            "readyByHeartbeat": [name for name in old.ready_by_heartbeat or () if name in ready_since],
        }
        return {
            "leaving": [name for name, each in departures if not each.is_queued],
            "departures": {
                name: {"replicas": replicas, "reason": "Outranked" if outranked else "RuledOut"}
                | ({"queued": True} if queued else {})
                | ({"until": timestamp(until)} if until < math.inf else {})
                for name, (replicas, outranked, queued, until) in departures
            },
            "readySince": {name: timestamp(ready_since[name]) for name in sorted(ready_since)},
            **(reports if self._rules.is_reported else {}),
        }

    def conditions(self, move: Move) -> Iterator[tuple[str, Verdict]]:
        policy, paced = move.run.policy, self._paced
        needed = self._rules.needed(policy.asked)
        leaving = f"Leaving {few(sorted(paced.departures))}" if paced.departures else "The move"
        if (until := min((each.until for each in paced.departures.values()), default=math.inf)) < math.inf:
            leaving += f", by {timestamp(until)} at the latest,"
        if paced.refusals:
            reason, waits = paced.refusals[0].reason, f"for room for the overlap: {paced.refusals[0].message}"
        elif paced.departures.keys() <= move.frozen.keys():
            return
        elif sum(move.plan.replicas.values()) < needed:
            reason, waits = "NoReplacement", f"for a replacement, since {needed} must stay available"
        else:
            wanted = (
                f"{needed} {'replica' if policy.division else 'cluster'}{' is' if needed == 1 else 's are'}"
            )
            ready = "reported ready" if self._rules.is_reported else "available"
            reason, waits = "WaitingForReadiness", f"until {wanted} {ready} elsewhere"
        yield MOVE_IN_PROGRESS, Verdict("True", reason, f"{leaving} waits {waits}")

    def fate(self, move: Move, cluster: str) -> str | None:
        return "it is leaving, once the rest are available" if cluster in self._paced.departures else None

    @classmethod
    def is_under_way(cls, placement: TypedPlacement) -> bool:
        return placement.status.departures is not None

    @classmethod
    def wakes(cls, old: TypedPlacement, new: TypedPlacement) -> Cause | None:
        if old.status.ready_since != new.status.ready_since:
            return Cause(Happening.READY)
        # A rebalance or an undo, on any replica, may have begun a move that the leader must time.
        is_leaving = set(new.status.departures or ()).difference(old.status.departures or ())
        return Cause(Happening.MOVE_WENT_ON) if is_leaving else None


class _Pacer:
    """`target` lists its clusters best first. What is held, and neither wanted, leaving nor kept, goes at once."""

    def __init__(
        self,
        run: Run,
        rules: Disruption,
        target: Replicas,
        departures: Mapping[str, Departure],
        ready_since: Mapping[str, float],
        frozen: Collection[str],
    ) -> None:
        self._frozen = frozen
        self._run, self._rules, self._target, self._ready_since = run, rules, target, ready_since
        self._needed = rules.needed(run.policy.asked)
        self._least = run.policy.division.least if run.policy.division else 1
        standing = Assignments(run.fleet, run.held, rules, ready_since, {})
        self._ready = {name for name in run.held if standing.is_available(name, run.now)}
        self._newcomers = replace(standing, ready_since={})
        self._is_instant = not (rules.is_reported or rules.min_ready)
        # Those that have started come first, and then those whose loss costs the least.
        order = sorted(departures, key=lambda name: (departures[name].is_queued, name in self._ready, name))
        self._departures = {name: departures[name] for name in order}
        self._replicas: dict[str, int] = {}
        self._gains: list[tuple[str, int]] = []
        self._available = 0

    def pace(self, failed: int, kept_failed: Replicas) -> Paced:
        run, held = self._run, self._run.held
        gains = {name: count for name, count in self._target.items() if count > held.get(name, -1)}
        refusals: dict[str, Refusal] = {}
        budgets = (
            self._budgets(len(held) + len(gains), sum(held.values()) + sum(gains.values()), failed)
            if gains
            else []
        )
        # A gain that does not fit may keep an old cluster from going, and so leave less room for the other gains.
        while True:
            left = self._attempt(gains, kept_failed)
            if not (cut := self._overspent(budgets, gains, refusals)):
                break
            gains = {
                name: count
                for name, count in (gains | cut).items()
                if name not in cut or count > held.get(name, 0)
            }
        ready_since = self._new_ready_since(restart=bool(left))
        times = (since + self._rules.min_ready for since in ready_since.values())
        due = min((time for time in times if time > run.now), default=math.inf) if left else math.inf
        due = min([due, *(each.until for each in left.values())])
        return Paced(self._replicas, left, ready_since, list(refusals.values()), due)

    def _attempt(self, gains: Replicas, kept_failed: Replicas) -> dict[str, Departure]:
        """Fills in the replicas with these gains. Returns the departures that are not over."""
        held = self._run.held
        self._replicas = {
            name: min(count, held[name]) for name, count in self._target.items() if name in held
        }
        self._replicas |= kept_failed
        for name, departure in self._departures.items():
            self._replicas[name] = self._replicas.get(name, 0) + departure.replicas
        self._available = sum(count for name, count in self._replicas.items() if name in self._ready)
        self._gains = [(name, count - held.get(name, 0)) for name, count in reversed(list(gains.items()))]

        # The replacements of the departures that have yet to start wait with them, but what it lacks never waits.
        queued = sum(each.replicas for each in self._departures.values() if each.is_queued)
        lacking = (self._run.policy.asked or 0) - sum(self._replicas.values()) + sum(kept_failed.values())
        self._gain(max(sum(count for _, count in self._gains) - queued, lacking))
        left: dict[str, Departure] = {}
        moving = 0
        for name, departure in self._departures.items():
            if departure.is_queued and moving >= self._rules.max_moving:
                left[name] = departure
                continue
            self._gain(departure.replicas if departure.is_queued else 0)
            if not self._release(name):
                left[name], moving = departure._replace(is_queued=False), moving + 1
        return {name: each for name, each in left.items() if each.is_queued or not self._release(name)}

    def _gain(self, replicas: int) -> None:
        while self._gains and (replicas > 0 or not self._gains[-1][1]):
            name, wanted = self._gains.pop()
            count = min(wanted, max(replicas, self._least - self._replicas.get(name, 0)))
            if count < wanted:
                self._gains.append((name, wanted - count))
            self._replicas[name], replicas = self._replicas.get(name, 0) + count, replicas - count
            if self._is_instant and self._newcomers.is_available(name, self._run.now):
                self._available += count

    def _release(self, name: str) -> bool:
        count = self._departures[name].replicas
        rest = self._available - (count if name in self._ready else 0)
        if rest < self._needed or name in self._frozen:
            return False
        self._available = rest
        self._replicas[name] -= count
        if name not in self._target and not self._replicas[name]:
            del self._replicas[name]
        return True

    def _budgets(self, clusters: int, replicas: int, replacements: int) -> list[Budget]:
        headroom = self._run.headroom
        due = replacements + len(self._departures) + self._run.past.lost.clusters
        return headroom.budgets(clusters, replicas, due) if headroom else []

    def _overspent(
        self, budgets: list[Budget], gains: Replicas, refusals: dict[str, Refusal]
    ) -> dict[str, int]:
        """Lower counts for the worst of the gains, enough to bring the first overspent budget within its limit."""
        fleet, held, cut = self._run.fleet, self._run.held, {}
        for per_cluster, per_replica, most, refusal in budgets:
            inside = {
                name: count for name, count in self._replicas.items() if fleet.contains(refusal.scope, name)
            }
            over = per_cluster * len(inside) + per_replica * sum(inside.values()) - most
            for name in reversed(list(gains)):
                if over > 0 and inside.get(name, -1) > held.get(name, -1):
                    refusals.setdefault(refusal.limit, refusal)
                    cut[name] = held.get(name, 0)
                    over -= per_replica * (inside[name] - cut[name]) + (0 if name in held else per_cluster)
                    if over < 0 and per_replica and (name in held or -over > per_cluster):
                        back = (-over - (0 if name in held else per_cluster)) // per_replica
                        cut[name] += back if cut[name] + back >= self._least else 0
            if cut:
                break
        return cut

    def _new_ready_since(self, *, restart: bool) -> dict[str, float]:
        """While something is leaving, a cluster that gets more replicas must become ready again."""
        held, rules, now = self._run.held, self._rules, self._run.now
        fresh = {
            name
            for name, count in self._replicas.items()
            if name not in held or (restart and count > held[name])
        }
        kept = {
            name: since
            for name, since in self._ready_since.items()
            if name in self._replicas and name not in fresh
        }
        if rules.is_reported:
            return kept
        warming = {name: since for name, since in kept.items() if since + rules.min_ready > now}
        return warming | dict.fromkeys(fresh, math.ceil(now)) if rules.min_ready else {}
