"""Holds back the removals that nobody asked for, until a guard's delay is over or a person approves."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence, Set

from app.engine.pacing.guards import MAX_REMOVALS, MIN_REMAINING, MOST_LISTED
from app.engine.pacing.removals import Removals
from app.engine.pacing.step import Move, Scene, Step
from app.engine.pages import named_groups
from app.engine.plan import Replicas, Run
from app.model.causes import Cause, Happening
from app.model.kinds.pacing import PendingMove
from app.model.names import MOVE_PENDING
from app.model.objects import Json, labels_of
from app.model.placements import DELAYED, NEEDS_APPROVAL, PINNED, TypedPlacement, Verdict
from app.model.times import parse_time, timestamp
from app.model.values import replace
from app.model.views import viewed
from app.model.wording import few

_CAUSES = {
    MAX_REMOVALS: "more removals are pending or recent than its maxRemovals",
    MIN_REMAINING: "this placement, or one of its decision groups, would keep less than its minRemaining",
}


class Guarding(Step):
    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._old: PendingMove = scene.placement.status.pending_move or viewed({})
        self._is_built_in = any(guard.is_built_in for guard in scene.guards)
        self._pending: Json = {}
        self.holds_back = bool(scene.guards)

    @classmethod
    def applies(cls, scene: Scene) -> bool:
        """Also once the guard is gone, to finish a rebalance that it held."""
        return bool(scene.guards or scene.placement.status.pending_move)

    def before(self, run: Run) -> Run:
        if self._old and run.mode in ("usual", "stay") and run.back_to is None:
            run = replace(run, mode="rebalance" if self._old.rebalance else "usual")
        return run if self._is_built_in else replace(run, may_not_grow=run.policy.asked is not None)

    def after(self, move: Move) -> None:
        scene, removals = self.scene, move.removals
        # While a pinned placement waits, all that it gives up has been approved by name.
        if not (removals and scene.guards) or move.is_held_back:
            return
        if is_undo := move.run.back_to is not None:
            # An undo takes back its own moves at once. The removals that other changes ask for still wait.
            removals = move.removals = Removals(move.run, move.plan, removals.holdings)
            move.replicas = removals.wanted
        # Only the built-in guard lets a placement grow meanwhile by more than its count was raised.
        removals.may_grow |= self._is_built_in and not is_undo
        removals.short_by = self._short_by(removals.run)
        old_groups = scene.groups()
        groups = _new_groups(removals) if old_groups else {}
        regrouped = {name for name, group in old_groups.items() if groups.get(name, group) != group}
        lowered = () if removals.best.mistakes else scene.placement.status.lowered or ()
        if not (regrouped or lowered or self._may_hold_back(removals, afresh=move.is_chosen)):
            return
        sizes = _sizes(removals, old_groups, groups) + (
            self._of_lowering(removals, lowered) if lowered else []
        )
        bettered = _bettered(removals, removals.voluntary, removals.kept, afresh=move.is_chosen)
        losing = {*removals.voluntary, *regrouped, *removals.requested} - (
            bettered if self._is_built_in else set()
        )
        # What it let through earlier, and a later step has kept, was judged and counted then.
        if not (losing := losing.difference(scene.placement.held_back)):
            return
        is_own = move.run.past.edited or is_undo or losing <= bettered or _only_follows(removals, losing)
        self._judge(move, removals, sorted(losing), sizes, is_own=is_own)
        if waiting := set(self._pending.get("revisions", ())):
            move.keep(waiting)
            held = removals.run.held.keys()
            move.keeping_groups = waiting & held if self._is_built_in else held - (regrouped - waiting)
            self._note_rest(move, removals, sorted({old_groups[name] for name in regrouped & waiting}))

    def _may_hold_back(self, removals: Removals, *, afresh: bool) -> bool:
        """Where it can, it answers without the plan for staying, which costs as much as the first plan."""
        if not (dropped := removals.dropped):
            return False
        if (
            self._is_built_in
            and _bettered(removals, dropped, removals.run.held, afresh=afresh) == dropped.keys()
        ):
            return False
        return bool(removals.voluntary)

    def _short_by(self, run: Run) -> int:
        if self._is_built_in or (self.scene.placement.is_satisfied and not self._old):
            return 0
        return self._old.short_by or 0 if self._old else replace(run, held=run.back_to or run.held).never_had

    def _of_lowering(self, removals: Removals, lowered: Collection[str]) -> list[tuple[int, int]]:
        """A lowered count that would leave too little may be a slip, so what it gives up is judged too."""
        # With what a failover has just gained, since that stands in for a cluster that the guard holds.
        staying, had = removals.before_lowering(lowered)
        keeps = len(removals.staying.replicas) + len(removals.kept.keys() & removals.awaited)
        is_held = self._old.requested and not removals.run.past.edited
        if not (is_held or any(guard.finds_too_few(len(had), keeps) for guard in self.scene.guards)):
            return []
        removals.question(lowered, staying, had)
        return [(len(had), len(removals.wanted))]

    def _judge(
        self,
        move: Move,
        removals: Removals,
        losing: list[str],
        sizes: Sequence[tuple[int, int]],
        *,
        is_own: bool,
    ) -> None:
        """`sizes` has, of the placement and of each of its named groups, how much there is and would be left."""
        old, guards, now, requested = self._old, self.scene.guards, move.run.now, removals.requested
        known = self._known(losing, removals)
        revisions = {name: known.get(name, self.scene.revision) for name in losing}
        has_new = len(known) < len(losing)
        since = now if has_new else parse_time(old.since)
        move.is_own = (is_own or not has_new) and bool(old.own or not known)
        generations = sum(guard.generation for guard in guards)
        # A move that needed approval goes on needing it. Otherwise mending a slip step by step would let the last through.
        # An imported one has lost its revisions, and its guards count their generations anew.
        is_imported = old.revisions is None
        is_same = is_imported or (any(known.values()) and old.guard_generations == generations)
        earlier, familiar = old.causes if is_same else None, old.loses if is_imported else known
        waiting: set[str] = set()
        causes: set[str] = set()
        holding, due, unapproved = "", -math.inf, {}
        for guard in guards:
            if not (open_ := {name for name in losing if revisions[name] > guard.approved_until}):
                continue
            counted = unapproved[guard.name] = open_ - requested
            own: set[str] = (
                set(earlier or ()) if old.guard == guard.name and not open_.isdisjoint(familiar) else set()
            )
            own |= {MAX_REMOVALS} if counted and len(counted) > guard.allowance(move.is_own) else set()
            own |= {MIN_REMAINING} if any(guard.finds_too_few(*each) for each in sizes) else set()
            # The stored time is rounded down to a second.
            over = math.floor(since) + 1 + guard.delay if guard.delay else now
            if own or now < over:
                waiting |= open_
                holding = guard.name if not causes and (own or over > due) else holding
                causes, due = causes | own, max(due, over)
        move.unapproved = {
            name: count for name, counted in unapproved.items() if (count := len(counted - waiting))
        }
        until = min(guard.approved_until for guard in guards)
        removals.approved = {name for name in losing if revisions[name] <= until}
        if names := sorted(waiting):
            move.run_again_at(math.inf if causes else due)
            self._pending = {
                "loses": names[:MOST_LISTED],
                "lost": len(names),
                "since": timestamp(since),
                "guard": holding,
                "revisions": {name: revisions[name] for name in names},
                "guardGenerations": generations,
                **({"causes": sorted(causes)} if causes else {"until": timestamp(math.ceil(due))}),
            }

    def _known(self, losing: list[str], removals: Removals) -> dict[str, int]:
        """The revisions of the removals that were pending already."""
        stored = self.scene.placement.pending_revisions
        known = {name: stored[name] for name in losing if name in stored}
        if self._old.requested and not removals.run.past.edited:
            # A cordon or a failure can change which clusters a lowered count gives up, and is not what takes them away.
            vacated = sorted(stored[name] for name in stored.keys() - known.keys())
            known |= dict(zip(sorted(removals.requested - known.keys()), reversed(vacated), strict=False))
        return known

    def _note_rest(self, move: Move, removals: Removals, groups: list[str]) -> None:
        staying = move.plan.replicas
        gains = sorted(
            name for name, count in removals.best.replicas.items() if count > staying.get(name, -1)
        )
        optional = {
            "requested": len(removals.waiting & removals.requested),
            "own": move.is_own,
            "shortBy": removals.short_by,
            # The built-in guard has let the rebalance through, and later runs must not make it again.
            "rebalance": move.run.mode == "rebalance" and not self._is_built_in,
            "groups": groups,
        }
        self._pending |= {"gains": gains[:MOST_LISTED], "gained": len(gains)}
        self._pending |= {field: value for field, value in optional.items() if value}

    def status(self, move: Move) -> Json:
        if not self.scene.guards:
            return {}
        old = self.scene.placement.status
        return {
            "pendingMove": self._pending,
            "lowered": old.lowered if move.plan.mistakes or "requested" in self._pending else None,
        }

    def conditions(self, move: Move) -> Iterator[tuple[str, Verdict]]:
        if self._pending:
            yield MOVE_PENDING, verdict_on(viewed(self._pending))

    def fate(self, move: Move, cluster: str) -> str | None:
        pending: PendingMove = viewed(self._pending)
        if not pending or cluster in move.kept_failed:
            return None
        if move.replicas.get(cluster, -1) > move.wanted.replicas.get(cluster, -1):
            return f"its removal is pending under the guard {pending.guard}"
        if pending.groups and cluster in pending.loses:
            return f"its removal from its decision group is pending under the guard {pending.guard}"
        return None

    @classmethod
    def is_under_way(cls, placement: TypedPlacement) -> bool:
        return placement.status.pending_move is not None

    @classmethod
    def wakes(cls, old: TypedPlacement, new: TypedPlacement) -> Cause | None:
        pending, was, now = new.status.pending_move, old.pending_revisions, new.pending_revisions
        if pending and pending.revisions is None:
            return Cause(Happening.IMPORTED_MOVING)
        if labels_of(old.body) != labels_of(new.body):
            return Cause(Happening.RELABELLED)
        if pending and pending.requested and old.status.lowered != new.status.lowered:
            return Cause(Happening.SCALED)
        if any(was.get(name) and not revision for name, revision in now.items()):
            return Cause(Happening.APPROVED)
        # A rebalance, on any replica, may have begun a move that the leader must time.
        return Cause(Happening.MOVE_WENT_ON) if pending and pending.rebalance and was != now else None


def verdict_on(pending: PendingMove) -> Verdict:
    more = pending.lost - len(shown := pending.loses[:3])
    move = f"Removal from {', '.join(shown)}{f' and {more} more' if more else ''}"
    if pending.groups:
        move += f" (leaving the decision group {few(pending.groups)})"
    if pending.causes == [PINNED]:
        return Verdict(
            "True", NEEDS_APPROVAL, f"{move} needs an approval that names this placement, since it is pinned"
        )
    if pending.causes:
        why = " and ".join(_CAUSES[cause] for cause in pending.causes)
        message = f"{move} needs approval under the guard {pending.guard}: {why}. Mend the cause, or run `berth approve`"
        return Verdict("True", NEEDS_APPROVAL, message)
    return Verdict(
        "True", DELAYED, f"{move} waits until {pending.until}, for the delay of the guard {pending.guard}"
    )


def _new_groups(removals: Removals) -> dict[str, str]:
    """Of each cluster in the best plan."""
    run, best = removals.run, removals.best
    return (
        {}
        if best.mistakes
        else dict.fromkeys(best.replicas, "") | named_groups(run.fleet, run.policy, best.replicas)
    )


def _sizes(removals: Removals, old: Mapping[str, str], groups: Mapping[str, str]) -> list[tuple[int, int]]:
    well = {name: count for name, count in removals.kept.items() if name in removals.holdings.well}
    wanted = removals.best.replicas
    has, keeps = Counter(old[name] for name in well if name in old), Counter(groups.values())
    whole = (sum(well.values()), sum(wanted.values())) if any(well.values()) else (len(well), len(wanted))
    return [whole, *((count, keeps[group]) for group, count in has.items() if not removals.best.mistakes)]


def _bettered(removals: Removals, among: Replicas, kept: Replicas, *, afresh: bool) -> set[str]:
    """Those removals by which it only moves to where its own spec, or a rebalance, would rather have it."""
    run, best = removals.run, removals.best
    by_scores = not (run.policy.is_steady or run.past.new_spread)
    has = sum(kept[name] for name in kept.keys() & removals.holdings.well)
    if not (afresh or by_scores) or sum(best.replicas.values()) < has:
        return set()
    allowed = best.funnel.context.held & best.funnel.passing
    found = {
        name for name in among if run.fleet.contains(allowed, name) and (afresh or name not in best.replicas)
    }
    return found if afresh else found - _tied(removals, found)


def _tied(removals: Removals, lost: Set[str]) -> set[str]:
    """Those that lose to the gains only by name, as all do when a score's name is mistyped or its add-on is gone."""
    fleet, best = removals.run.fleet, removals.best
    if not (lost and (gains := best.replicas.keys() - removals.run.held.keys()) and best.contenders):
        return set()
    highest = max(best.contenders.merits(fleet, gains).values())
    return {name for name, merit in best.contenders.merits(fleet, lost).items() if merit == highest}


def _only_follows(removals: Removals, losing: Set[str]) -> bool:
    """Whether it is only the other placements of its namespace that rule these clusters out."""
    funnel, clusters = removals.best.funnel, removals.run.fleet.bits(losing)
    return not clusters & funnel.passing and all(
        stage.rule.keep(funnel.context, clusters) == clusters
        for stage in funnel.stages
        if not stage.rule.needs_peers
    )
