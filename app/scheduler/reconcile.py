"""Runs one placement: first a move, which changes nothing, and then the writes that carry it out."""

from collections.abc import Collection

from app.engine.pacing.step import Move
from app.engine.plan import Mode, Replicas
from app.engine.rule import Cel
from app.index.records import Record
from app.model.causes import Cause
from app.model.values import replace
from app.scheduler.planning import move_for
from app.scheduler.preemption.preempt import preempt
from app.scheduler.writing import Outcome, write_move
from app.store.transaction import Transaction


def reconcile(
    tx: Transaction,
    placement: Record,
    cause: Cause,
    *,
    mode: Mode = "usual",
    cel: Cel | None = None,
    grown: Collection[str] = (),
    back_to: Replicas | None = None,
    may_evict: bool = False,
) -> Outcome:
    """The options are those of `run_for`. With `may_evict`, a placement that does not fit may preempt others."""

    def next_move() -> Move:
        revision = tx.revision + 1
        return move_for(
            tx.state, placement, tx.now, revision, mode=mode, cel=cel, grown=grown, back_to=back_to
        )

    move = next_move()
    if may_evict and (preempted := preempt(tx, placement, move, next_move)):
        move, remark = preempted
        return replace(write_move(tx, placement, move, cause, remark=remark), freed=True, has_evicted=True)
    return write_move(tx, placement, move, cause, rebalance=mode == "rebalance" or back_to is not None)
