"""Small changes that may mend a short placement. They are only candidates until a simulation confirms them."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from difflib import get_close_matches
from itertools import islice

from app.engine.explain.conditions import satisfaction
from app.engine.plan import Plan
from app.engine.planner import make_plan
from app.engine.policy import policy_of
from app.engine.rules.predicates import selectors_in
from app.fairness.slices import pausing
from app.index.records import Record
from app.index.state import State
from app.model.maintenance import MAINTENANCE
from app.model.names import UNAVAILABLE_TAINT, UNREACHABLE_TAINT
from app.model.objects import Json, Key, dig, merge_patch_between
from app.model.patches import merge_patch
from app.model.registry import AUTOSCALER, BINDING, CLUSTER, PLACEMENT
from app.model.selectors import selector_of, text_of
from app.model.values import replace
from app.model.views import json_of, viewed
from app.model.wording import few
from app.quota.keys import Amounts, fold, format_amount, resource_of, total_of
from app.reporting.amounts import amount_of, counted
from app.reporting.shortfall import Gap, Shortfall
from app.simulation.advice import room
from app.simulation.advice.remedy import MOST_CLUSTERS, MOST_TRIED, Edit, Remedy, Sees

MOST_AHEAD = 200


def remedies(short: Shortfall, sees: Sees) -> list[list[Remedy]]:
    """Each inner list is one kind of change, smallest first. `sees` says which namespaces may be named."""
    kinds = [
        _raise_quotas(short),
        room.share_fairly(short, sees),
        room.grow_further(short),
        _free_quota(short, sees),
        _free_capacity(short, sees),
        _borrow(short),
        _mend_sets(short, sees),
        _uncordon(short),
        _accept(short),
        _tolerate(short),
        _relax(short),
        room.split_pods(short),
        _lower_demand(short),
        _ask_for_less(short),
    ]
    return [found for kind in kinds if (found := list(islice(kind, 2)))]


def _own(short: Shortfall, text: str, spec: Json) -> Remedy:
    return Remedy.of(text, Edit(PLACEMENT, *short.key, {"spec": spec}))


def _whole_under(short: Shortfall, patch: Json) -> Plan | None:
    """The plan for an edited spec, if that lacks nothing. It is far cheaper than a simulation."""
    policy = policy_of(short.key[0], viewed(merge_patch(json_of(short.spec), patch)))
    plan = make_plan(replace(short.run, policy=policy))
    return plan if satisfaction(policy, plan).status == "True" else None


def _raise_quotas(short: Shortfall) -> Iterator[Remedy]:
    if not short.gaps or any(_is_overpromised(short.state, gap) for gap in short.gaps):
        return
    yield _raising(short.gaps, {}, "")
    # The new room goes first to those that are ahead in line, so there must be enough for them too.
    state, turn = short.state, short.state.waiters.turn_of(short.key)
    waiting = {key for gap in short.gaps for key in state.placements.waiting.get(gap.quota.id, ())}
    ahead = [key for key in pausing(waiting) if state.waiters.turn_of(key) < turn]
    if 0 < len(ahead) <= MOST_AHEAD:
        theirs = total_of(_still_to_charge(state, key) for key in ahead)
        yield _raising(short.gaps, theirs, ", which also serves those that are ahead in line")


def _is_overpromised(state: State, gap: Gap) -> bool:
    """Whether a guarantee that covered the gap would make the set's guarantees add up to more than it has."""
    quota, limit, more, used = gap
    if not (limit.is_firm and resource_of(limit.key)):
        return False
    others = (each for each in state.ledger.quotas_on(quota.terms.cluster_set) if each is not quota)
    promised = sum(
        each.amount for other in others for each in other.terms.guaranteed if each.key == limit.key
    )
    return promised + used + more > quota.account.bookable(limit.key)


def _still_to_charge(state: State, key: Key) -> Amounts:
    clusters, replicas = state.waiters.missing(key)
    return state.ledger.demand(key).charge(clusters, replicas, not state.holdings.held_by(key))


def _raising(gaps: list[Gap], besides: Amounts, remark: str) -> Remedy:
    edits, texts = [], []
    for quota in dict.fromkeys(gap.quota for gap in gaps):
        terms = quota.terms
        limits: Json = {}
        own = [gap for gap in gaps if gap.quota is quota]
        for _, limit, more, used in own:
            raised = format_amount(limit.key, used + more + limit.part_of(besides))
            limits.setdefault("guaranteed" if limit.is_firm else "hard", {})[limit.spelling] = raised
            what = f"{'the guaranteed ' * limit.is_firm}{limit.spelling} of " * (
                len(gaps) > 1 or limit.is_firm
            )
            texts.append(f"{what}quota {terms.name} to {raised}")
        spec = {"quota": limits} if "quota" in terms.spec else limits
        edits.append(Edit(terms.kind, terms.namespace, terms.name, {"spec": spec}))
    return Remedy.of(f"Raise {few(texts, ', and ')}{remark}", *edits)


def _free_quota(short: Shortfall, sees: Sees) -> Iterator[Remedy]:
    if short.gaps:
        quota, limit, more, used = short.gaps[0]
        holders = (key for key in pausing(quota.account.held) if sees(key[0]) and quota.covers(key[0]))
        yield from _freeing(short, holders, limit.key, used + more - limit.amount, limit.part_of)


def _free_capacity(short: Shortfall, sees: Sees) -> Iterator[Remedy]:
    """On the cluster that lacks least. Only the simulation tells whether that is where the other one shrinks."""
    if short.gaps or not (short.full and (lack := short.lack_on(short.full[0]))):
        return
    number, unit = short.lacks
    needed = lack.needed * (number if unit == "replica" else 1)
    holders = (key for key in pausing(short.state.holdings.holders.get(lack.cluster, ())) if sees(key[0]))
    yield from _freeing(
        short, holders, lack.key, needed - lack.free, lambda amounts: amounts.get(lack.key, 0)
    )


def _freeing(
    short: Shortfall, holders: Iterator[Key], resource: str, excess: int, part_of: Callable[[Amounts], int]
) -> Iterator[Remedy]:
    """Scales down one of its own team's placements, or another team's of no higher priority. Preemptible ones come first."""
    state, options = short.state, []
    entries = state.placements.entries
    for key in holders:
        entry, demand, is_own = entries.get(key), state.ledger.demand(key), key[0] == short.key[0]
        if key == short.key or not (entry and entry.policy.asked):
            continue
        each = part_of(demand.charge(0, 1) if demand.has_replicas else demand.charge(1, 0))
        if each and (is_own or entry.priority <= entries[short.key].priority):
            fewer = -(-excess // each)
            left = sum(state.holdings.held_by(key).values()) - fewer
            if left >= (0 if demand.preemptible else 1):
                options.append((not demand.preemptible, not is_own, fewer * each, key, left))
    for *_, freed, key, left in sorted(options)[:MOST_TRIED]:
        text = f"Free {amount_of(resource, freed)}: scale {'/'.join(key)} down to"
        if scaling := _scaling(short, key, left, text):
            yield scaling


def _scaling(short: Shortfall, key: Key, number: int, text: str) -> Remedy | None:
    """None for a placement whose autoscaler would put the number back."""
    autoscalers = short.state.objects.each(AUTOSCALER, key[0])
    if any(dig(each.body, "spec", "scaleTargetRef", "name") == key[1] for each in autoscalers):
        return None
    if short.state.placements.entries[key].policy.division:
        noun, flag, spec = "replica", "--replicas", {"spec": {"replicas": {"total": number}}}
        return Remedy.of(
            f"{text} {counted(number, noun)}",
            Edit(PLACEMENT, *key, spec),
            command=f"berth scale placement {key[1]} -n {key[0]} {flag} {number}",
        )
    return Remedy.of(
        f"{text} {counted(number, 'cluster')}",
        Edit(PLACEMENT, *key, {"spec": {"numberOfClusters": number}}),
        command=f"berth scale placement {key[1]} -n {key[0]} --count {number}",
    )


def _borrow(short: Shortfall) -> Iterator[Remedy]:
    if short.gaps and all(gap.limit.is_firm for gap in short.gaps):
        yield _own(
            short, "Make it preemptible, so that it may borrow and may be evicted", {"preemptible": True}
        )


def _mend_sets(short: Shortfall, sees: Sees) -> Iterator[Remedy]:
    fleet, namespace = short.state.fleet, short.key[0]
    bound, named = sorted(fleet.bound_sets(namespace)), short.spec.cluster_sets or []
    # Only a caller who sees every namespace may learn which other sets exist.
    unbound = [name for name in named or sorted(fleet.sets) * (not bound) if name not in bound]
    for name in sorted(fleet.sets.keys() & unbound, key=lambda each: (fleet.members[each].bit_count(), each)):
        if sees("") and fleet.members[name].bit_count() >= (short.run.policy.count or 1) - len(
            short.plan.replicas
        ):
            yield Remedy.of(
                f"Bind the set {name} to the namespace {namespace}",
                Edit(BINDING, namespace, name, {"spec": {"clusterSet": name}}),
                command=f"berth clusterset bind {name} --namespace {namespace}",
            )
    for wrong in unbound[:MOST_TRIED] if named else ():
        for near in get_close_matches(wrong, bound, 1):
            spec = {"clusterSets": [near if each == wrong else each for each in named]}
            if _whole_under(short, spec):
                yield _own(short, f"Write {near} for {wrong} in clusterSets", spec)
    for name in [each for each in bound if each not in named][:MOST_TRIED] if named else ():
        if _whole_under(short, spec := {"clusterSets": [*named, name]}):
            yield _own(short, f"Add the set {name} to clusterSets", spec)


def _tolerating(short: Shortfall, keys: set[str]) -> Json:
    added = [{"key": key, "operator": "Exists"} for key in sorted(keys)]
    return {"tolerations": [*map(json_of, short.spec.tolerations or ()), *added]}


def _taints_in_the_way(short: Shortfall) -> set[str]:
    funnel = short.plan.funnel
    return {
        taint.key
        for taint, bits in short.state.fleet.tainted.items()
        if bits & funnel.candidates & ~funnel.passing
    }


def _cluster(short: Shortfall, name: str) -> Record:
    record = short.state.objects.get(CLUSTER, "", name)
    assert record
    return record


def _uncordon(short: Shortfall) -> Iterator[Remedy]:
    if not (
        _taints_in_the_way(short) & MAINTENANCE.keys()
        and (plan := _whole_under(short, _tolerating(short, set(MAINTENANCE))))
    ):
        return
    edits = []
    for name in sorted(plan.replicas.keys() - short.plan.replicas.keys()):
        taints = _cluster(short, name).body["spec"].get("taints", [])
        if (kept := [each for each in taints if each["key"] not in MAINTENANCE]) != taints:
            edits.append(Edit(CLUSTER, "", name, {"spec": {"taints": kept or None}}))
    if 0 < len(names := [edit.name for edit in edits]) <= MOST_CLUSTERS:
        yield Remedy.of(f"Uncordon {few(names)}", *edits, command=f"berth uncordon {' '.join(names)}")


def _accept(short: Shortfall) -> Iterator[Remedy]:
    fleet, funnel, waiting = short.state.fleet, short.plan.funnel, 0
    for name in fleet.bound_sets(short.key[0], short.spec.cluster_sets or ()):
        waiting |= fleet.members[name] & ~fleet.eligible
    for stage in funnel.stages:
        waiting = waiting if stage.rule.bounds_access else stage.rule.keep(funnel.context, waiting)
    fitting = (name for name in sorted(fleet.names_in(waiting)) if not short.lack_on(name))
    number, unit = short.lacks
    if names := list(islice(fitting, min(number if unit == "cluster" else 1, MOST_CLUSTERS))):
        edits = (Edit(CLUSTER, "", name, {"spec": {"hubAcceptsClient": True}}) for name in names)
        yield Remedy.of(f"Accept {few(names)}", *edits, command=f"berth accept --clusters {','.join(names)}")


def _tolerate(short: Shortfall) -> Iterator[Remedy]:
    """Never the taints of a cluster that is down or being emptied."""
    keys = _taints_in_the_way(short) - {*MAINTENANCE, UNAVAILABLE_TAINT, UNREACHABLE_TAINT}
    for key in sorted(keys)[:MOST_TRIED]:
        if _whole_under(short, spec := _tolerating(short, {key})):
            yield _own(short, f"Tolerate the taint {key}", spec)


def _relax(short: Shortfall) -> Iterator[Remedy]:
    spec = json_of(short.spec)
    for text, relaxed in islice(_relaxed(short, spec), MOST_TRIED):
        if _whole_under(short, patch := merge_patch_between(spec, relaxed)):
            yield _own(short, text, patch)


def _relaxed(short: Shortfall, spec: Json) -> Iterator[tuple[str, Json]]:
    """The spec with one constraint fewer, in every way."""
    if (division := short.run.policy.division) and short.plan.replicas:
        most = -(-division.total // len(short.plan.replicas))
        if most > division.most:
            yield f"Raise maxPerCluster to {most}", merge_patch(spec, {"replicas": {"maxPerCluster": most}})
    for index, constraint in enumerate(short.run.policy.constraints):
        if constraint.strict:
            relaxed = deepcopy(spec)
            relaxed["spreadPolicy"]["spreadConstraints"][index]["whenUnsatisfiable"] = "ScheduleAnyway"
            yield f"Let the spread over {constraint.key} be uneven", relaxed
    for index, each in enumerate(selectors_in(short.spec)):
        for field, selector in (
            ("labelSelector", each.label_selector),
            ("claimSelector", each.claim_selector),
        ):
            for text, rest in _without_one(json_of(selector)):
                relaxed = deepcopy(spec)
                relaxed["predicates"][index]["requiredClusterSelector"][field] = rest
                yield f"Drop the requirement {text}", relaxed
    for field in dict.fromkeys(rule.field for rule in short.run.policy.filters):
        if field in spec:
            yield f"Drop {field}", {name: value for name, value in spec.items() if name != field}


def _without_one(selector: Json) -> Iterator[tuple[str, Json]]:
    labels, expressions = selector.get("matchLabels", {}), selector.get("matchExpressions", [])
    for key, value in labels.items():
        yield (
            f"{key}={value}",
            merge_patch(selector, {"matchLabels": {key: None} if len(labels) > 1 else None}),
        )
    for each in expressions:
        rest = [other for other in expressions if other is not each]
        yield (
            text_of(selector_of({"matchExpressions": [each]})),
            merge_patch(selector, {"matchExpressions": rest or None}),
        )


def _lower_demand(short: Shortfall) -> Iterator[Remedy]:
    number, unit = short.lacks
    if unit != "cluster" or len(short.full) < number:
        return
    lack = short.lack_on(short.full[number - 1])
    for spelling in short.spec.demand or ():
        if lack and lack.free and fold(spelling) == lack.key:
            text = f"Ask for {amount_of(lack.key, lack.free)} on each cluster"
            yield _own(short, text, {"demand": {spelling: format_amount(lack.key, lack.free)}})


def _ask_for_less(short: Shortfall) -> Iterator[Remedy]:
    policy, within_reach = short.run.policy, sum(short.plan.replicas.values()) + short.plan.withheld
    if 0 < within_reach < (policy.asked or 0) and (
        scaling := _scaling(short, short.key, within_reach, "Ask for only")
    ):
        yield scaling
    if policy.division and 0 < (clusters := len(short.plan.replicas) or short.plan.attainable.bit_count()) < (
        policy.count or 0
    ):
        yield Remedy.of(
            f"Ask for only {counted(clusters, 'cluster')}",
            Edit(PLACEMENT, *short.key, {"spec": {"numberOfClusters": clusters}}),
            command=f"berth scale placement {short.key[1]} -n {short.key[0]} --count {clusters}",
        )
