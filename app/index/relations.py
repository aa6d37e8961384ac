"""Which placements name which others in their affinity and anti-affinity terms."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from app.engine.bits import Bits, slots_of
from app.engine.fleet import Tags
from app.engine.options import Term, terms_of
from app.fairness.slices import pause, pausing
from app.index.holdings import discard
from app.model.objects import Key, labels_of
from app.model.placements import TypedPlacement
from app.model.selectors import matches

Tag = tuple[str, str, str]
"""A namespace, and then a label's key and value. With no key the value is a name, and with neither it is anything."""


class Terms(NamedTuple):
    near: tuple[Term, ...]
    apart: tuple[Term, ...]


NO_TERMS = Terms((), ())


class _Namespace:
    """One namespace's placements as bit sets, so that a selector costs no more with thousands of them."""

    def __init__(self) -> None:
        self.labels: dict[str, Mapping[str, str]] = {}
        self._slots: dict[str, int] = {}
        self._names: list[str] = []
        self._free: list[int] = []
        self._tags, self._everyone = Tags(), 0

    def put(self, name: str, labels: Mapping[str, str] | None) -> None:
        if name not in self._slots:
            slot = self._slots[name] = self._free.pop() if self._free else len(self._names)
            self._names[slot : slot + 1] = [name]
            self._everyone |= 1 << slot
        self._tags.move(self._slots[name], self.labels.get(name, {}), labels or {})
        if labels is None:
            del self.labels[name]
            self._free.append(self._slots.pop(name))
            self._everyone ^= 1 << self._free[-1]
        else:
            self.labels[name] = labels

    def named_by(self, terms: Iterable[Term], stater: str) -> Bits:
        """The placements other than `stater` that any of the terms names."""
        found, others = 0, self._everyone & ~self._bit(stater)
        for term in terms:
            among = others & self._bit(term.placement) if term.placement else others
            found |= self._tags.select(term.selector, among)
        return found

    def names_in(self, bits: Bits) -> list[str]:
        return [self._names[slot] for slot in slots_of(bits).tolist()] if bits else []

    def _bit(self, name: str) -> Bits:
        return 1 << self._slots[name] if name in self._slots else 0


class Relations:
    """It has every placement, since one whose scheduling is disabled can be a target too."""

    def __init__(self) -> None:
        self.terms: dict[Key, Terms] = {}
        self.namespaces: Counter[str] = Counter()
        """How many placements with terms each has."""
        self.topology_keys: dict[str, set[Key]] = {}
        self._members: dict[str, _Namespace] = {}
        self._stated: dict[Tag, dict[tuple[Term, bool], set[str]]] = {}
        """By a tag that every target has: each term, whether it keeps apart, and the placements that state it."""
        self._sizes: Counter[Tag] = Counter()
        """Of the terms under each of those tags, for each placement that states them."""

    def put(self, key: Key, placement: TypedPlacement | None) -> None:
        labels, terms = (labels_of(placement.body), terms_in(placement)) if placement else (None, NO_TERMS)
        members = self._members.get(key[0]) or self._members.setdefault(key[0], _Namespace())
        if labels != members.labels.get(key[1]):
            members.put(key[1], labels)
        if terms != (old_terms := self.terms.get(key, NO_TERMS)):
            self._forget(key, old_terms)
            self._remember(key, terms)
        if not members.labels:
            del self._members[key[0]]

    def placements(self, namespace: str) -> list[Key]:
        return [(namespace, name) for name in self._of(namespace).labels]

    def targets(self, key: Key, *terms: Term) -> list[Key]:
        """The other placements that any of the terms names."""
        members = self._of(key[0])
        return [(key[0], name) for name in members.names_in(members.named_by(terms, key[1]))]

    def naming(
        self, key: Key, *, apart: bool, labels: Mapping[str, str] | None = None
    ) -> Iterator[tuple[Term, list[Key]]]:
        """Each term that names the placement, with the others that state it. `labels` stands in for its own."""
        labels = self._of(key[0]).labels.get(key[1], {}) if labels is None else labels
        for tag in _tags(key, labels) if key[0] in self.namespaces else ():
            for (term, is_apart), names in pausing(self._stated.get(tag, {}).items()):
                if is_apart == apart and matches(term.selector, labels):
                    yield term, [(key[0], name) for name in names if name != key[1]]

    def cost_of_naming(self, key: Key, labels: Mapping[str, str] | None = None) -> int:
        """At most how many terms, requirements and placements `naming` goes through."""
        labels = self._of(key[0]).labels.get(key[1], {}) if labels is None else labels
        return sum(self._sizes[tag] for tag in _tags(key, labels))

    def leaders(self, key: Key) -> list[Key]:
        """The placements that it follows, directly or not, the farthest first. In a cycle it is among them."""
        members, left, seen = self._of(key[0]), [key[1]], 0
        found: list[str] = []
        while left:
            pause()
            follower = left.pop()
            new = members.named_by(self.terms.get((key[0], follower), NO_TERMS).near, follower) & ~seen
            seen |= new
            # Slots differ between replicas, so they must not decide the order.
            names = sorted(members.names_in(new))
            found += names
            left += names
        return [(key[0], name) for name in reversed(found)]

    def _of(self, namespace: str) -> _Namespace:
        return self._members.get(namespace) or _Namespace()

    def _remember(self, key: Key, terms: Terms) -> None:
        if terms != NO_TERMS:
            self.terms[key] = terms
            self.namespaces[key[0]] += 1
        for term, apart in _each(terms):
            hook = _hook(key[0], term)
            self._stated.setdefault(hook, {}).setdefault((term, apart), set()).add(key[1])
            self._sizes[hook] += size_of(term)
        for topology_key in _topology_keys(terms):
            self.topology_keys.setdefault(topology_key, set()).add(key)

    def _forget(self, key: Key, terms: Terms) -> None:
        if self.terms.pop(key, None):
            self.namespaces[key[0]] -= 1
            if not self.namespaces[key[0]]:
                del self.namespaces[key[0]]
        for term, apart in _each(terms):
            discard(self._stated[hook := _hook(key[0], term)], (term, apart), key[1])
            self._sizes[hook] -= size_of(term)
            if not self._stated[hook]:
                del self._stated[hook], self._sizes[hook]
        for topology_key in _topology_keys(terms):
            discard(self.topology_keys, topology_key, key)


def terms_in(placement: TypedPlacement) -> Terms:
    spec = placement.spec
    near, apart = spec.placement_affinity, spec.placement_anti_affinity
    return Terms(terms_of(near), terms_of(apart)) if near or apart else NO_TERMS


def size_of(term: Term) -> int:
    return 1 + sum(1 + len(each.values) for each in term.selector)


def _each(terms: Terms) -> set[tuple[Term, bool]]:
    return {(term, False) for term in terms.near} | {(term, True) for term in terms.apart}


def _topology_keys(terms: Terms) -> set[str]:
    return {term.topology_key for term in (*terms.near, *terms.apart) if term.topology_key}


def _tags(key: Key, labels: Mapping[str, str]) -> list[Tag]:
    return [(key[0], "", key[1]), (key[0], "", ""), *((key[0], *pair) for pair in labels.items())]


def _hook(namespace: str, term: Term) -> Tag:
    """A tag that every target of the term has."""
    for key, operator, values in term.selector:
        if operator == "In" and len(values) == 1 and key:
            return namespace, key, next(iter(values))
    return namespace, "", term.placement
