"""Rules for placements and their pages.

What the scheduler wrote is put back in the same transaction as a hand edit. The pages are the only record of
what a placement holds, so running it again later could move workloads, or slip past a quota.
"""

import time
from collections.abc import Collection, Iterable
from itertools import islice
from weakref import WeakKeyDictionary

from app.admission.kind_rules import KindRules
from app.admission.kinds import pinned, quotas
from app.admission.kinds.contradictions import warn_of_contradictions
from app.admission.lowering import note_lowering
from app.engine.facts import CelResult
from app.engine.rules.sets import Sets
from app.fairness.slices import pausing
from app.index.listings import owner_of
from app.index.placements import picking_settings, shared_policy
from app.index.records import Record
from app.model.errors import Forbidden, Invalid, Mistake
from app.model.maintenance import DRAIN
from app.model.names import MOVE_TO_FIT, PAGE_LABELS, PLACEMENT_LABEL
from app.model.objects import Json, Key, annotations_of, dig, labels_of, without
from app.model.placements import TypedPlacement
from app.model.registry import DECISION, PLACEMENT
from app.model.selectors import selector_mistakes
from app.model.views import json_of
from app.quota.demand import demand_in
from app.scheduler import remnants
from app.store.transaction import Transaction

CHECK_SECONDS = 0.015
TRANSACTION_CHECK_SECONDS = 0.05
"""For all the placements of one transaction, since other writes wait meanwhile."""
MOST_CHECKED_AHEAD = 1000
LONGEST_EXPRESSION = 4096
_checking: WeakKeyDictionary[Transaction, float] = WeakKeyDictionary()


def warn_of_mistakes(tx: Transaction, old: Json | None, new: Json) -> None:
    if old is None or old["spec"] != new["spec"]:
        policy = shared_policy(new)
        for mistake in policy.all_mistakes(_checked(tx, policy.expressions))[:5]:
            tx.warnings.append(
                f"{mistake}; until this is mended the placement keeps its clusters and gains none"
            )


def _checked(tx: Transaction, expressions: Collection[str]) -> dict[str, CelResult]:
    """As many as can be checked at once. The placement's condition names any mistake in the rest."""
    if not expressions or _checking.get(tx, 0.0) > TRANSACTION_CHECK_SECONDS:
        return {}
    from app.cel.check import quick_mistake  # a hub without CEL never loads the library

    quick_mistake("true")  # the first call sets the library up, and must not use up the time
    results, began = {}, time.thread_time()
    for text in expressions:
        results[text] = tx.state.cel.get(text) or CelResult(mistake=quick_mistake(text))
        if time.thread_time() > began + CHECK_SECONDS:
            break
    _checking[tx] = _checking.get(tx, 0.0) + time.thread_time() - began
    return results


def check_expressions_ahead(placements: Iterable[Json]) -> None:
    """Fills the cache of checked expressions before a write of many placements, which are not yet validated."""

    def listed(value: object, *path: str) -> list[object]:
        return found if isinstance(found := dig(value, *path), list) else []

    predicates = (each for body in placements for each in listed(body, "spec", "predicates"))
    path = "requiredClusterSelector", "celSelector", "celExpressions"
    texts = (text for each in pausing(predicates) for text in listed(each, *path))
    for text in pausing(islice(texts, MOST_CHECKED_AHEAD)):
        if isinstance(text, str) and len(text) <= LONGEST_EXPRESSION:
            from app.cel.check import quick_mistake

            quick_mistake(text)


def check_annotations(tx: Transaction, old: Json | None, new: Json) -> None:
    value = annotations_of(new).get(MOVE_TO_FIT, "false")
    if value not in ("true", "false") and not (old and annotations_of(old).get(MOVE_TO_FIT) == value):
        cause = Mistake.unsupported(f"metadata.annotations[{MOVE_TO_FIT}]", value, ["true", "false"])
        raise Invalid.of(PLACEMENT, new["metadata"]["name"], cause)


def refuse_growth_where_leaving(tx: Transaction, old: Json | None, new: Json) -> None:
    """A larger demand would book more of a cluster that an admin has told the placement to leave."""
    was = TypedPlacement(old or {})
    if not (going := was.going):
        return
    before, after = demand_in(was.spec), demand_in(TypedPlacement(new).spec)
    sizes = (1, 0), (0, 1)
    if all(
        amount <= before.booked(*size).get(key, 0)
        for size in sizes
        for key, amount in after.booked(*size).items()
    ):
        return
    fleet, metadata = tx.state.fleet, new["metadata"]
    allowed = Sets(metadata["namespace"], frozenset()).members(fleet) & fleet.eligible
    for name in sorted(fleet.clusters.keys() & going):
        if not fleet.contains(allowed, name) or any(
            each.key == DRAIN["key"] for each in fleet.clusters[name].taints
        ):
            why = f"its demand cannot grow until it has left the cluster {name}"
            raise Forbidden.of(PLACEMENT, metadata["name"], why)


def check_lifetime(tx: Transaction, old: Json | None, new: Json) -> None:
    was, spec = TypedPlacement(old or {}), TypedPlacement(new).spec
    causes = [
        cause
        for index, wave in enumerate((spec.rollout and spec.rollout.waves) or ())
        for cause in selector_mistakes(
            json_of(wave.label_selector), f"spec.rollout.waves[{index}].labelSelector"
        )
    ]
    if spec.job is None and (was.ended or was.is_finished):
        causes.append(
            Mistake.required("spec.job", "its job has ended, and would run again; create another placement")
        )
    if was.spec.rollout and not spec.rollout and (rollout := was.status.rollout) and not rollout.is_settled:
        why = "its clusters do not all have one revision yet; let the rollout end, or abort it"
        causes.append(Mistake.required("spec.rollout", why))
    if causes:
        raise Invalid.of(PLACEMENT, new["metadata"]["name"], *causes)
    if was.is_finished and without(json_of(was.spec), "job") != without(json_of(spec), "job"):
        tx.warnings.append(
            "its job has finished, so this changes nothing; to run it again, create another placement"
        )


def forget_approvals(tx: Transaction, old: Json | None, new: Json) -> None:
    """An imported pending move names revisions of another hub, so its removals become pending anew."""
    pending = TypedPlacement(new).status.pending_move
    if pending and pending != TypedPlacement(old or {}).status.pending_move:
        json_of(pending).pop("revisions", None)


def note_picking_settings(tx: Transaction, old: Record | None, new: Record | None) -> None:
    """Under a spread, only an edit of these settings picks afresh. The note tells the next run what they were."""
    if not (old and new and _has_run(tx, new.key)) or new.placement.is_scheduled:
        return
    placement = new.placement
    before, after = picking_settings(old.placement.spec), picking_settings(placement.spec)
    if before != after and placement.spec.spread_policy is not None and not placement.status.picked_under:
        with tx.as_hub():
            tx.put(PLACEMENT, placement.with_status(picked_under=before))


def remove_pages(tx: Transaction, old: Record | None, new: Record | None) -> None:
    if old and not new:
        guards = tx.state.guards
        if (
            old.placement.wanted is not None
            and old.placement.is_managed
            and guards.that_would_cover(old.namespace, labels_of(old.body))
        ):
            remnants.remember(tx, old.key, tx.state.holdings.held_by(old.key))
        for page in tx.state.pages(old.key).values():
            tx.remove(page)


def restore_status(tx: Transaction, old: Record | None, new: Record | None) -> None:
    if (
        old
        and new
        and new.key in tx.state.placements.entries
        and old.body.get("status") != new.body.get("status")
    ):
        tx.put(PLACEMENT, _with_field_of(new.body, old.body, "status"))
        tx.warnings.append("the scheduler owns this status, and has put it back")


def refuse_page_finalizers(tx: Transaction, old: Json | None, new: Json) -> None:
    metadata = new["metadata"]
    if metadata.get("finalizers") and PLACEMENT_LABEL in labels_of(new):
        why = "a page that outlived its decision would go on naming its clusters"
        raise Invalid.of(DECISION, metadata["name"], Mistake.forbidden("metadata.finalizers", why))


def restore_page(tx: Transaction, old: Record | None, new: Record | None) -> None:
    if not (_has_run(tx, owner_of(old)) or _has_run(tx, owner_of(new))):
        return
    before = tx.revision
    if old and new:
        labels = without(labels_of(new.body), *PAGE_LABELS)
        labels |= {key: value for key, value in labels_of(old.body).items() if key in PAGE_LABELS}
        metadata = {
            **_with_field_of(new.body["metadata"], old.body["metadata"], "ownerReferences"),
            "labels": labels,
        }
        tx.put(DECISION, {**_with_field_of(new.body, old.body, "status"), "metadata": metadata})
    elif old:
        metadata = without(old.body["metadata"], "uid", "creationTimestamp")
        tx.put(DECISION, {**old.body, "metadata": metadata})
    elif new:
        tx.remove(new)
    if tx.revision != before:
        tx.warnings.append("the scheduler owns the pages of this placement, and has put them back")


def _has_run(tx: Transaction, placement: Key | None) -> bool:
    record = tx.get(PLACEMENT, *placement) if placement and placement in tx.state.placements.entries else None
    return record is not None and record.placement.has_run


def _with_field_of(body: Json, source: Json, field: str) -> Json:
    return {**body, field: source[field]} if field in source else without(body, field)


RULES = KindRules(
    prepare=(
        quotas.check_demand,
        refuse_growth_where_leaving,
        check_annotations,
        check_lifetime,
        forget_approvals,
        warn_of_mistakes,
        warn_of_contradictions,
    ),
    follow=(remove_pages, note_picking_settings, note_lowering),
    restore=restore_status,
    derives_status=True,
    restores_status=lambda body: not TypedPlacement(body).is_managed or bool(TypedPlacement(body).status.job),
    check_deletion=pinned.refuse_deleting,
)
PAGE_RULES = KindRules(
    prepare=(refuse_page_finalizers,),
    restore=restore_page,
    restores_status=lambda body: True,
    prunable=lambda record: False,
)
