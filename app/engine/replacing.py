"""What a placement has lost and may replace. Whatever bars its growth, it may still get back to what it had."""

from app.engine.assignments import Replicas
from app.engine.bits import without
from app.engine.plan import Lost, Run
from app.engine.stages.filtering import Funnel


def replacements_due(run: Run, funnel: Funnel) -> int:
    """In clusters: those lost in earlier runs, and those that this run loses."""
    # A healthy cluster that an edit rules out was given up, not lost.
    return _lost(run, funnel, only_failed=run.past.edited)


def _lost(run: Run, funnel: Funnel, *, only_failed: bool) -> int:
    ruled_out = without(funnel.context.held, funnel.passing)
    deleted = len(run.held) - funnel.context.held.bit_count()
    return (
        run.past.lost.clusters
        + deleted
        + (ruled_out & run.fleet.down if only_failed else ruled_out).bit_count()
    )


def still_lost(run: Run, funnel: Funnel, planned: Replicas) -> Lost:
    """What the plan leaves to a later run. It need be remembered only where growth may be barred."""
    is_barred = bool(run.policy.all_or_nothing or (run.headroom and run.headroom.may_bar_growth))
    if not (is_barred or run.may_not_grow) or not (run.held or run.past.lost.clusters):
        return Lost()
    # To have lost a cluster gives the rights of a failover, which leaving a healthy one must not.
    if not (due := replacements_due(run, funnel) if is_barred else _lost(run, funnel, only_failed=True)):
        return Lost()
    left = due - len(planned.keys() - run.held.keys())
    if division := run.policy.division:
        # The lost replicas may need more clusters than they had, or none.
        replicas = min(run.had, division.total) - sum(planned.values())
        return Lost(max(left, 1), replicas) if replicas > 0 else Lost()
    return Lost(max(0, left if run.policy.count is None else min(left, run.policy.count - len(planned))))
