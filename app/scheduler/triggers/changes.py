"""Puts in the queue the placements that read what has changed, or what time has changed, and no others."""

import math
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import filterfalse

from app.engine import inputs
from app.engine.bits import Bits
from app.engine.facts import NO_SCORES, CelResult, Scores
from app.engine.inputs import Input
from app.engine.policy import Policy
from app.engine.rule import Context
from app.engine.rules import FILTERS
from app.engine.stages.filtering import filter_clusters
from app.fairness.slices import pausing
from app.index.facts import cluster_of, scores_of, set_selector_of
from app.index.listings import clusters_on, owner_of
from app.index.records import Change
from app.index.state import State
from app.index.waiters import Spot
from app.model.causes import Cause, Happening
from app.model.copies import is_copy
from app.model.objects import Key
from app.model.registry import BINDING, CLUSTER, CLUSTER_SET, DECISION, GUARD, PLACEMENT, SCORE, WINDOW, Kind
from app.scheduler.offers import hand_on, withdraw
from app.scheduler.prechecks import may_pass
from app.scheduler.queue import Queue, Request, Urgency
from app.scheduler.triggers import capacity, cel, moves, related
from app.scheduler.triggers.budget import over_budget
from app.scheduler.triggers.clusters import ClusterChange, Comparison, Effect, NewResults, cluster_cause
from app.scheduler.triggers.deadlines import lapsed_deadlines, lapsed_scores
from app.store.transaction import Progress


@dataclass
class Memory:
    """What one pass of the triggers leaves for the next."""

    rule_due: float = -math.inf
    score_due: float = -math.inf
    """No deadline of a rule passes, and no score expires, before these times."""
    victims_due: float = math.inf
    """When a placement's minRunSeconds are next over, while another waits for room."""
    passing: dict[Policy, Bits] = field(default_factory=dict)
    """The clusters that may pass each policy's filters, so that a change of score runs no filter."""
    score_deleted: int = 0
    """The last revision at which a score was deleted."""
    ran: dict[Key, int] = field(default_factory=dict)
    """By placement, the revision that its last run under an earlier leader allowed for."""


class Triggers:
    """One pass, from the progress `since` up to the state as it is `now`."""

    def __init__(
        self, state: State, queue: Queue, memory: Memory, since: Progress, revision: int, now: float
    ) -> None:
        self._state, self._queue, self._memory = state, queue, memory
        self._since, self._revision, self._now = since, revision, now
        self._placements, self._passing = state.placements, memory.passing
        self._new_results: NewResults = {}
        # Changes of clusters and scores are gathered, and then judged together.
        self._cluster_changes: list[ClusterChange] = []
        self._changed: set[Input] = set()
        self._health_changed: dict[str, Cause] = {}
        self._relabelled: set[Key] = set()
        self._rescored: dict[Input, dict[str, Cause]] = {}
        """For an input that prioritizers read, the clusters on which it has changed, with the causes."""

    @cached_property
    def _favours_holders(self) -> bool:
        return any(rule.favours_holders(self._state.fleet) for rule in FILTERS)

    @cached_property
    def _ranked_resources(self) -> set[str]:
        """The names of the AddOnPlacementScores that some placement ranks by."""
        return {resource for resource, _ in self._placements.rankers.by_key(inputs.SCORE)}

    def notice(self, changes: Sequence[Change], new_results: NewResults | None = None) -> None:
        state, memory, self._new_results = self._state, self._memory, new_results or {}
        for change in pausing(changes):
            if handle := _HANDLERS.get(change.kind):
                handle(self, change)
        self._time()
        if new_results:
            self._passing.clear()
        self._judge_gathered()
        for name, cause in self._health_changed.items():
            # Even where no filter minds, their condition PlacementAvailable does.
            self.enqueue(state.holdings.holders.get(name, ()), Urgency.REFRESH, cause)
        rolling = (key for key in self._relabelled if self._placements.entries[key].spec.rollout)
        self.enqueue(rolling, Urgency.REFRESH, Cause(Happening.ROLLOUT_WENT_ON))
        if new_results:
            for found in cel.concerned(state, new_results, self._now, memory.score_deleted, memory.ran):
                self.enqueue(*found)
        for keys, urgency, cause in related.concerned(state, changes):
            self.enqueue(keys, urgency, cause)
        for keys, cause in moves.concerned(state, changes):
            self.enqueue(keys, Urgency.SHORT, cause)
        has_victims = self._have_victims_come_of_age()
        for woken in capacity.woken(state, changes, self._queue.is_due, self._now, more_victims=has_victims):
            if woken.is_offer:
                for key in woken.keys:
                    self.enqueue(
                        [key], Urgency.SHORT, woken.cause, for_room=True, spot=state.waiters.spot_of(key)
                    )
                    if self._queue.waits_as_large(key):
                        hand_on(state, self._queue, self._queue.requests[key], self._now)
            else:
                urgency = Urgency.SHORT if woken.is_urgent else Urgency.RERANK
                self.enqueue(woken.keys, urgency, woken.cause, for_room=woken.for_room)

    def _have_victims_come_of_age(self) -> bool:
        if not (self._placements.waiting and self._state.preemptibles):
            self._memory.victims_due = math.inf
            return False
        table = self._state.preemptibles.table(self._now)
        self._memory.victims_due = table.next_exposed(self._now)
        return table.next_exposed(self._since.time) <= self._now

    def enqueue(
        self,
        keys: Iterable[Key],
        urgency: Urgency,
        cause: Cause,
        *,
        for_room: bool = False,
        spot: Spot | None = None,
    ) -> None:
        self._queue.add(
            pausing(keys), Request(urgency, cause, self._since, self._revision, self._now, for_room, spot)
        )

    def enqueue_policy(self, policy: Policy, cause: Cause) -> None:
        """For a change in which clusters pass its filters."""
        keys = self._placements.by_policy[policy]
        short = keys if policy.asked is None else keys & self._placements.unsatisfied
        # Those behind the front of a line follow it if it gains.
        self.enqueue(filterfalse(self._state.waiters.is_following, short), Urgency.SHORT, cause)
        self._rerank(policy, cause)

    def _rerank(self, policy: Policy, cause: Cause) -> None:
        if policy not in self._queue.whole:
            self.enqueue(
                self._queue.lacking(policy, self._placements.by_policy[policy]), Urgency.RERANK, cause
            )

    def _enqueue_unsatisfied(self, policy: Policy, cause: Cause) -> None:
        """Their decisions stand, but their reasons and messages count the candidates."""
        self.enqueue(self._placements.by_policy[policy] & self._placements.unsatisfied, Urgency.RERANK, cause)

    def _cluster(self, change: Change) -> None:
        name, sets_of = change.record.name, self._state.fleet.sets_of
        old, new = (record.facts(cluster_of) if record else None for record in (change.old, change.new))
        if old == new:
            return
        cause = cluster_cause(name, old, new)
        changed = set(inputs.changed_between(old, new)) if old and new else {inputs.MEMBERSHIP}
        if old and new and old.labels != new.labels and sets_of(old.labels) != sets_of(new.labels):
            changed.add(inputs.MEMBERSHIP)
        for each in filter(self._placements.rankers.of, changed):
            self._rescored.setdefault(each, {})[name] = cause
        if read := set(filter(self._placements.readers.of, changed)):
            self._cluster_changes.append(ClusterChange(name, old, new, cause))
            self._changed |= read
        if old and new and old.taints != new.taints and (old.down or new.down):
            self._health_changed[name] = cause
        elif old and new and old.labels != new.labels and self._placements.moving:
            # Its labels may put it in another wave.
            self._relabelled.update(self._placements.moving & self._state.holdings.holders.get(name, set()))
        self._memory.rule_due = -math.inf

    def _score(self, change: Change) -> None:
        if not change.new:
            self._memory.score_deleted = change.revision
        record = change.record
        if record.name in self._ranked_resources or record.mentions("validUntil"):
            old, new = (scores_of(each.body) if each else NO_SCORES for each in (change.old, change.new))
            self._gather_scores(record.namespace, record.name, old, new, Happening.SCORE_CHANGED)
            self._memory.score_due = min(self._memory.score_due, new.valid_until)

    def _set(self, change: Change) -> None:
        old, new, name = change.old, change.new, change.record.name
        if not (old and new and set_selector_of(old.body) == set_selector_of(new.body)):
            what = (
                Happening.SET_CHANGED
                if old and new
                else Happening.SET_CREATED
                if new
                else Happening.SET_DELETED
            )
            for namespace, sets in self._state.fleet.bindings.items():
                if name in sets:
                    self._bound_set(namespace, name, Cause(what, cluster_set=name), shrinks=bool(old))

    def _binding(self, change: Change) -> None:
        if not (change.old and change.new):
            cause = Cause(
                Happening.SET_BOUND if change.new else Happening.SET_UNBOUND, cluster_set=change.record.name
            )
            self._bound_set(*change.record.key, cause, shrinks=bool(change.old))

    def _bound_set(self, namespace: str, name: str, cause: Cause, *, shrinks: bool) -> None:
        self._passing.clear()
        readers = self._placements.readers
        using = readers.of_any([inputs.bound_set(namespace, name), inputs.bound_set(namespace)])
        for policy in using:
            if shrinks:
                self.enqueue(self._holding_non_candidates(policy), Urgency.LOST, cause)
            self.enqueue_policy(policy, cause)
        for policy in readers.of(inputs.bindings(namespace)) - using:
            self._enqueue_unsatisfied(policy, cause)

    def _holding_non_candidates(self, policy: Policy) -> list[Key]:
        fleet, held_by = self._state.fleet, self._state.holdings.held_by
        others = fleet.everyone & ~policy.access.candidates(fleet)
        return [
            key for key in self._placements.by_policy[policy] if others and fleet.bits(held_by(key)) & others
        ]

    def _placement(self, change: Change) -> None:
        old, new, key = change.old, change.new, change.record.key
        # These caches collect deleted policies. Clear them when they grow too large; a miss only costs some work.
        if max(len(self._passing), len(self._queue.absent)) > 2 * len(self._placements.by_policy):
            self._passing.clear()
            self._queue.forget_policies()
        if not (new and (entry := self._placements.entries.get(key))):
            return
        if key not in self._queue.requests:
            self._queue.note_absent(key)
        if old and old.placement.is_managed and old.placement.generation == new.placement.generation:
            return
        self._queue.unpark([key])
        # No change was judged for this policy while no placement had it, so what is cached for it may be stale.
        self._passing.pop(entry.policy, None)
        self._memory.rule_due = -math.inf
        current = self._state.objects.get(PLACEMENT, *key)
        is_turned_on = old is not None and not old.placement.is_managed and new.placement.is_managed
        # A copy that adopts its decisions has run in the same write, and a second run could move it.
        if old and is_turned_on and not (is_copy(old.body) and new.placement.is_scheduled):
            self.enqueue([key], Urgency.SHORT, Cause(Happening.TURNED_ON))
        elif current and not current.placement.is_scheduled:
            if not old:
                # A request left by an earlier placement of this name would let it run on outdated CEL results.
                withdraw(self._state, self._queue, key, self._now)
            self.enqueue([key], Urgency.SHORT, Cause(Happening.SPEC_CHANGED if old else Happening.CREATED))
        elif not old and new.placement.status.job and key not in self._state.holdings.pages:
            self.enqueue(
                [key], Urgency.SHORT, Cause(Happening.CREATED)
            )  # an undo has brought back its outcomes alone
        elif not old and new.placement.is_scheduled:
            # It was imported with its decisions, which already allow for every change before it.
            self._judge_gathered()
            withdraw(self._state, self._queue, key, self._now)
        self._queue.note_absent(key)

    def _page(self, change: Change) -> None:
        """A cluster that passed only because it was held stops passing once given up, which rescales the scores."""
        if not (change.old and self._favours_holders and (key := owner_of(change.old))):
            return
        if not ((entry := self._placements.entries.get(key)) and entry.policy.ranks):
            return
        fleet, held = self._state.fleet, self._state.holdings.held_by(key)
        if given_up := fleet.bits(name for name in clusters_on(change.old.body) if name not in held):
            anywhere = dict.fromkeys(entry.policy.expressions, CelResult(fleet.everyone))
            as_holder, as_newcomer = (
                filter_clusters(Context(fleet, holding, self._now, anywhere), entry.policy, given_up).passing
                for holding in (given_up, 0)
            )
            if closed := as_holder & ~as_newcomer:
                cause = Cause(Happening.CLUSTER_GIVEN_UP, fleet.first_in(closed))
                self.enqueue([key], Urgency.RERANK, cause)

    def _time(self) -> None:
        fleet, memory, span = self._state.fleet, self._memory, (self._since.time, self._now)
        if self._now >= memory.rule_due:
            deadlines = self._placements.readers.by_key(inputs.DEADLINE)
            lapsed, memory.rule_due = lapsed_deadlines(fleet, deadlines, *span)
            self._changed.update(inputs.deadline(deadline) for _, deadline in lapsed)
            for name, deadline in dict(lapsed).items():
                cluster = fleet.clusters[name]
                self._cluster_changes.append(ClusterChange(name, cluster, cluster, deadline.cause(name)))
        # No time passes in a simulation, which is so spared a look at every score.
        if self._now >= memory.score_due and self._now != self._since.time:
            expired, memory.score_due = lapsed_scores(fleet, *span)
            for name, resource in expired:
                scores = fleet.scores[resource][name]
                self._gather_scores(name, resource, scores, scores, Happening.SCORE_EXPIRED)

    def _gather_scores(self, name: str, resource: str, old: Scores, new: Scores, what: Happening) -> None:
        for score in old.values.keys() | new.values.keys():
            # The stored progress can lag behind the runs, so a placement may have seen the old score at either time.
            value = new.value(score, self._now)
            if old.value(score, self._since.time) != value or old.value(score, self._now) != value:
                cause = Cause(what, name, names=(resource,))
                self._rescored.setdefault(inputs.score(resource, score), {})[name] = cause

    def _judge_gathered(self) -> None:
        if policies := self._placements.readers.of_any(self._changed):
            self._judge_clusters(self._cluster_changes, policies)
        fleet = self._state.fleet
        for each, causes in self._rescored.items():
            if rankers := self._placements.rankers.of(each) - self._queue.whole:
                changed = fleet.bits(causes)
                unjudged = over_budget(rankers)
                for policy in pausing(rankers):
                    if read := changed if policy in unjudged else self._ranked_by(policy) & changed:
                        self._rerank(policy, causes[fleet.names[_lowest(read)]])
        self._cluster_changes, self._changed, self._rescored = [], set(), {}

    def _judge_clusters(self, changes: list[ClusterChange], policies: Set[Policy]) -> None:
        state, entries = self._state, self._placements.entries
        comparison = Comparison(
            state.fleet, changes, self._since.time, self._now, state.cel, self._new_results
        )
        unjudged, every_change = over_budget(policies), (1 << len(changes)) - 1
        effect_on = cache(
            lambda policy: Effect(0, every_change) if policy in unjudged else comparison.effect_on(policy)
        )
        for slot, (name, _, _, cause) in enumerate(pausing(changes)):
            held = (
                (key, entries[key].policy) for key in state.holdings.holders.get(name, ()) if key in entries
            )
            lost = [
                key
                for key, policy in held
                if policy in policies and not effect_on(policy).allowed >> slot & 1
            ]
            self.enqueue(lost, Urgency.LOST, cause)
        short = {entries[key].policy for key in self._placements.unsatisfied}
        for policy in pausing(policies - comparison.unmoved(policies - unjudged - short)):
            all_satisfied = policy not in short
            if all_satisfied and policy in self._queue.whole and policy.asked is not None:
                continue  # at most it needs ranking again, and it is in the queue for that already
            _, moved, recounted = effect_on(policy)
            if moved:
                self.enqueue_policy(policy, changes[_lowest(moved)].cause)
            elif recounted and not all_satisfied:
                self._enqueue_unsatisfied(policy, changes[_lowest(recounted)].cause)
        self._passing.clear()

    def _ranked_by(self, policy: Policy) -> Bits:
        """The clusters whose scores can show in the decision."""
        if policy not in self._passing:
            self._passing[policy] = (
                0 if policy.all_mistakes(self._state.cel) else may_pass(self._state, policy, self._now)
            )
        return self._passing[policy]


def _lowest(bits: Bits) -> int:
    return (bits & -bits).bit_length() - 1


_HANDLERS: dict[Kind, Callable[[Triggers, Change], None]] = {
    CLUSTER: Triggers._cluster,
    SCORE: Triggers._score,
    CLUSTER_SET: Triggers._set,
    BINDING: Triggers._binding,
    PLACEMENT: Triggers._placement,
    DECISION: Triggers._page,
}
KINDS_READ = (*_HANDLERS, *capacity.KINDS_READ, GUARD, WINDOW)
