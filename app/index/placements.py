"""The placements, indexed by what can make them run again."""

import hashlib
from weakref import WeakValueDictionary

import orjson

from app.engine.inputs import EXPRESSION
from app.engine.pacing.move import is_moving
from app.engine.plan import Lost
from app.engine.policy import Policy, policy_of
from app.engine.rules import source
from app.index.holdings import discard
from app.index.readers import Readers
from app.index.records import encode
from app.model.kinds.placement import PlacementSpec, Protection
from app.model.objects import Json, Key, labels_of, without
from app.model.placements import TypedPlacement
from app.model.values import Value
from app.model.views import json_of, viewed

_policies: WeakValueDictionary[tuple[str, bytes], Policy] = WeakValueDictionary()
_NOTHING_LOST = Lost()


def shared_policy(placement: Json) -> Policy:
    namespace = placement["metadata"]["namespace"]
    spec = without(placement["spec"], "demand", "priority")
    if placement["spec"].get("demand"):
        spec["demand"] = {}
    spec |= source.settings_of(placement)
    key = namespace, encode(spec)
    if (policy := _policies.get(key)) is None:
        policy = _policies[key] = policy_of(namespace, viewed(spec))
    return policy


def picking_settings(spec: PlacementSpec) -> Json:
    """In the form of `status.pickedUnder`."""
    settings = {
        "spreadPolicy": json_of(spec.spread_policy).get("spreadConstraints") or None,
        "prioritizerPolicy": json_of(spec.prioritizer_policy) or None,
    }
    return {field: hashlib.sha256(orjson.dumps(value)).hexdigest()[:16] for field, value in settings.items()}


class Entry(Value):
    policy: Policy
    spec: PlacementSpec
    turn: tuple[int, int]
    """Sorts in the order in which room is offered: by priority, then oldest first."""
    waiting_for: tuple[str, ...]
    lost: Lost = _NOTHING_LOST
    selected: int = 0
    queued_in: tuple[str, ...] = ()
    running_since: str = ""
    protection: Protection | None = None
    is_special: bool = False
    """It cannot stand in line with others of its policy, since it waits for CEL or may not evict whom they may."""
    source: Json | None = None
    """What its policy takes from the metadata, which can change while the spec stays the same."""

    @property
    def priority(self) -> int:
        return -self.turn[0]


class Placements:
    """Only those that the scheduler manages."""

    def __init__(self) -> None:
        self.entries: dict[Key, Entry] = {}
        self.by_policy: dict[Policy, set[Key]] = {}
        self.readers, self.rankers = Readers(), Readers()
        """The policies by what their filters read, and by what their prioritizers read."""
        self.by_expression: dict[str, set[Policy]] = self.readers.by_key(EXPRESSION)
        self.labels: dict[Key, dict[str, str]] = {}
        self.moving: set[Key] = set()
        """Those with a move that is pending, under way or being timed."""
        self.unsatisfied: set[Key] = set()
        self.waiting: dict[str, set[Key]] = {}
        """By limit, the placements that skipped a cluster because of it."""
        self.expiries: dict[Key, float] = {}
        """The finished jobs, which are in no other index, and when each one's time to live is over."""
        self.stopping: dict[str, set[Key]] = {}
        """By cluster, the placements that wait to hear that their copy there has stopped."""
        self._stopping_on: dict[Key, list[str]] = {}

    def put(self, key: Key, placement: TypedPlacement | None, created: int) -> None:
        if old := self.entries.pop(key, None):
            self._forget(key, old)
        self._enter(key, placement, created, old)
        before, after = old.policy if old else None, self.entries[key].policy if key in self.entries else None
        if before is not after:
            self._change_policy(key, before, after)

    def _change_policy(self, key: Key, old: Policy | None, new: Policy | None) -> None:
        if old:
            discard(self.by_policy, old, key)
            if old not in self.by_policy:
                self.readers.remove(old, old.reads())
                self.rankers.remove(old, old.ranks_by())
        if new:
            if new not in self.by_policy:
                self.readers.add(new, new.reads())
                self.rankers.add(new, new.ranks_by())
            self.by_policy.setdefault(new, set()).add(key)

    def _enter(self, key: Key, placement: TypedPlacement | None, created: int, old: Entry | None) -> None:
        self.expiries.pop(key, None)
        for cluster in self._stopping_on.pop(key, ()):
            discard(self.stopping, cluster, key)
        if placement is None or not placement.is_managed:
            return
        if expiry := placement.expiry:
            self.expiries[key] = expiry
            return
        for cluster in placement.status.stopping or ():
            self._stopping_on.setdefault(key, []).append(cluster)
            self.stopping.setdefault(cluster, set()).add(key)
        body, status = placement.body, placement.status
        settings = source.settings_of(body) or None
        is_same = old and json_of(old.spec) is json_of(placement.spec) and old.source == settings
        policy = old.policy if old and is_same else shared_policy(body)
        waiting_for = tuple(dict.fromkeys(status.waiting_for or ()))
        self.labels[key] = labels_of(body)
        self.entries[key] = Entry(
            policy,
            placement.spec,
            (-(placement.spec.priority or 0), created),
            waiting_for,
            Lost(lost, status.replicas_to_replace or 0)
            if (lost := status.clusters_to_replace)
            else _NOTHING_LOST,
            status.number_of_selected_clusters or 0,
            tuple(dict.fromkeys(status.queued_in or ())),
            status.running_since or "",
            status.protection,
            is_special=bool(policy.expressions) or status.preempted_by is not None,
            source=settings,
        )
        if is_moving(placement):
            self.moving.add(key)
        for limit in waiting_for:
            self.waiting.setdefault(limit, set()).add(key)
        if not placement.is_satisfied:
            self.unsatisfied.add(key)

    def _forget(self, key: Key, entry: Entry) -> None:
        for limit in entry.waiting_for:
            discard(self.waiting, limit, key)
        self.unsatisfied.discard(key)
        self.moving.discard(key)
        del self.labels[key]
