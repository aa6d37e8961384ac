"""A hub with promises broken on purpose, to show that the trial notices: `sabotage NAME,NAME serve ...`."""

import math
import sys
from unittest.mock import patch

from app.admission.kinds import guards
from app.cli.main import main
from app.controllers.health import leases
from app.engine import planner
from app.engine.options import Disruption
from app.engine.pacing import removals
from app.engine.pacing.steps import pinned, stop_first
from app.engine.pacing.steps.job import Job
from app.engine.rollout import advance
from app.engine.rules.affinity import AntiAffinity
from app.index.guards import Guards
from app.index.preemptibles import Preemptibles
from app.index.state import State
from app.journal import entries
from app.model.placements import TypedPlacement
from app.model.shares import Share
from app.model.values import replace
from app.model.views import json_of
from app.scheduler import planning, service
from app.store import log, outbox, writer
from app.store.mirror import Mirror
from app.store.store import Store
from tests.faults.pool import TEAMS
from tests.faults.workload import MARK


def _wrap(owner, name, wrapper):
    original = getattr(owner, name)
    setattr(
        owner, name, lambda *arguments, **named: wrapper(lambda: original(*arguments, **named), *arguments)
    )


def acknowledge_early():
    def run_jobs(original, _self, tx, batch):
        original()
        # Only the workload's writes, or the trial would not get past its set-up.
        is_marked = any(MARK.encode() in change.record.json for change in tx.changes)
        for job in batch:
            if is_marked and not job.leader:
                job.finish(job.error)

    _wrap(writer.Writer, "_run_jobs", run_jobs)


def deny_unknown_commits():
    writer.MaybeStored = writer.NotStored


def read_without_waiting():
    async def sync(self):
        self.database.require()

    Store.sync = sync


def drop_events():
    _wrap(Mirror, "changes_after", lambda original, *_: [each for each in original() if each.revision % 50])


def ignore_limits():
    _wrap(State, "headroom", lambda *_: None)


def _resume_with(missed):
    async def unscheduled(original, *_):
        return (await original())[0], missed

    _wrap(Store, "unscheduled", unscheduled)


def forget_missed_changes():
    _resume_with([])


def reschedule_on_failover():
    _resume_with(None)


def _guards_with(**fields):
    _wrap(Guards, "for_run", lambda original, *_: [replace(each, **fields) for each in original()])


def skip_delay():
    _guards_with(delay=0)


def approve_unasked():
    _guards_with(allowance=lambda is_own: 1000, min_remaining=Share.parse(0))


def _forget_at_start(field):
    """As if the replica kept this in memory, so that a new leader's first run of a placement lacks it."""
    seen = set()
    _wrap(service.Scheduler, "resume", lambda original, *_: seen.clear() or original())
    next_move = planning.next_move

    def forgetful(scene):
        if (uid := scene.placement.body["metadata"]["uid"]) not in seen:
            seen.add(uid)
            scene = replace(scene, placement=TypedPlacement(scene.placement.with_status(**{field: None})))
        return next_move(scene)

    planning.next_move = forgetful


def forget_pending_moves():
    _forget_at_start("pending_move")


def forget_readiness():
    _forget_at_start("ready_since")


def lose_approvals():
    def approve(original, tx, *_):
        start = tx.revision
        counts = original()
        tx.roll_back(start)
        return counts

    _wrap(guards, "approve_guard", approve)
    _wrap(guards, "approve_removals", approve)


def drop_failed_clusters():
    _wrap(removals, "unreplaced", lambda *_: {})


def skip_journal_entries():
    _wrap(entries, "record", lambda original, _tx, start, *_: start % 20 and original())


def skip_usage_notes():
    _wrap(log, "note_of", lambda original, tx: original() if tx.revision % 3 or tx.begins_counting else None)


def drop_webhook_events():
    _wrap(outbox, "post", lambda original, tx, _events: tx.revision % 10 and original())


def ignore_min_available():
    _wrap(Disruption, "needed", lambda original, *_: original() - 1)


def ignore_anti_affinity():
    _wrap(AntiAffinity, "keep", lambda _original, _self, _context, among: among)


def lose_a_replica():
    def divide(original, *_):
        divided = original()
        largest = max(divided.replicas, key=divided.replicas.get, default=None)
        fewer = {name: count - (name == largest and count > 1) for name, count in divided.replicas.items()}
        return divided._replace(replicas=fewer)

    _wrap(planner, "divide", divide)


def evict_anyone():
    def put(original, table, key):
        entry = table._entries.get(key)
        with patch.dict(json_of(entry.spec) if entry and key[0] in TEAMS else {}, preemptible=True):
            original()

    _wrap(Preemptibles, "put", put)


def split_gangs():
    _wrap(planner, "_all_or_nothing", lambda _original, _run, plan: plan)


def fail_pins_over():
    def after(original, step, _move):
        run = step.scene.run
        return run.fleet.bits(run.held) & run.fleet.down or original()

    _wrap(pinned.Pinned, "after", after)


def assume_stopped():
    _wrap(stop_first.StopFirst, "applies", lambda *_: False)


def start_before_stopping():
    def after(original, step, move):
        original()
        move.replicas = {**move.replicas, **dict.fromkeys([*step._stopping, *step._booked], 1)}
        step._booked = []

    _wrap(stop_first.StopFirst, "after", after)


def run_jobs_again():
    TypedPlacement.is_finished = False
    _wrap(Job, "status", lambda original, *_: {"job": original()["job"] | {"ended": {}}})


def keep_finished_jobs():
    def after(original, step, move):
        original()
        if step._end:
            move.replicas = dict.fromkeys(step.scene.placement.ended, 1)

    _wrap(Job, "after", after)


def skip_waves():
    _wrap(
        advance._Run, "_is_done", lambda original, _run, _wave, turns: bool(turns["succeeded"]) or original()
    )


def ignore_max_concurrent():
    _wrap(
        advance,
        "waves_in",
        lambda original, *_: [each._replace(most_at_once=math.inf) for each in original()],
    )


def ignore_windows():
    _wrap(advance, "closed_among", lambda *_: {})


def expire_early():
    leases.LEASES_UNTIL_UNREACHABLE = leases.LEASES_UNTIL_LATE


def ignore_the_brake():
    _wrap(leases, "calls_for_brake", lambda *_: False)


SABOTAGES = {
    each.__name__: each
    for each in (
        acknowledge_early,
        deny_unknown_commits,
        read_without_waiting,
        drop_events,
        ignore_limits,
        forget_missed_changes,
        reschedule_on_failover,
        skip_delay,
        approve_unasked,
        forget_pending_moves,
        forget_readiness,
        lose_approvals,
        drop_failed_clusters,
        skip_journal_entries,
        skip_usage_notes,
        drop_webhook_events,
        ignore_min_available,
        ignore_anti_affinity,
        lose_a_replica,
        evict_anyone,
        split_gangs,
        fail_pins_over,
        assume_stopped,
        start_before_stopping,
        run_jobs_again,
        keep_finished_jobs,
        skip_waves,
        ignore_max_concurrent,
        ignore_windows,
        expire_early,
        ignore_the_brake,
    )
}

if __name__ == "__main__":
    for name in sys.argv.pop(1).split(","):
        SABOTAGES[name]()
    main()
