"""A job is not moved while it runs, gives up each cluster on which it has ended, and is then finished for good."""

import math
from collections.abc import Iterator

from app.engine.pacing.step import Move, Scene, Step
from app.engine.plan import Past
from app.engine.policy import Policy
from app.model.causes import Cause, Happening
from app.model.names import FINISHED, MOVE_IN_PROGRESS, SATISFIED
from app.model.objects import Json
from app.model.placements import DEADLINE_EXCEEDED, TypedPlacement, Verdict
from app.model.times import parse_duration, parse_time, timestamp
from app.model.values import replace
from app.model.views import json_of
from app.model.wording import few


class Job(Step):
    holds_back = True

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._end, self._running = _end_of(scene), set[str]()

    @classmethod
    def is_asked_for(cls, policy: Policy) -> bool:
        return policy.spec.job is not None

    @classmethod
    def recast(cls, scene: Scene) -> Scene:
        """What has ended is neither held nor asked for, and is never run again in its place."""
        run, ended = scene.run, scene.placement.ended
        held = {name: count for name, count in run.held.items() if name not in ended}
        scene = replace(
            scene, run=replace(run, held=held, only=run.only & ~run.fleet.bits(ended), back_to=None)
        )
        if _end_of(scene):
            nothing = replace(_less(run.policy, math.inf, math.inf), count=0)
            return replace(scene, run=replace(scene.run, held={}, policy=nothing, past=Past()))
        rest = (
            _less(run.policy, len(ended), sum(each.replicas for each in ended.values()))
            if ended
            else run.policy
        )
        return replace(scene, run=replace(scene.run, policy=rest))

    def after(self, move: Move) -> None:
        if self._end:
            is_late = self._end.reason == DEADLINE_EXCEEDED
            move.cause = Cause(Happening.DEADLINE_PASSED if is_late else Happening.JOB_ENDED)
            return
        if move.removals and (voluntary := set(move.removals.voluntary)):
            move.hold_back(voluntary)
            self._running = voluntary & move.held_back
        move.run_again_at(_deadline(self.scene.placement, self._started_at(move)))

    def _started_at(self, move: Move) -> str | None:
        job = self.scene.placement.status.job
        return (job.started_at if job else None) or (timestamp(move.run.now) if move.replicas else None)

    def status(self, move: Move) -> Json:
        times = {"startedAt": self._started_at(move), "finishedAt": self._end and timestamp(move.run.now)}
        return {
            "job": json_of(self.scene.placement.status.job) | {name: at for name, at in times.items() if at}
        }

    def conditions(self, move: Move) -> Iterator[tuple[str, Verdict]]:
        if self._end:
            yield (
                SATISFIED,
                Verdict("True", f"Job{self._end.reason}", "It has finished, and needs no cluster"),
            )
            yield FINISHED, self._end
        elif self._running:
            message = f"It leaves {few(sorted(self._running))} once its job has ended there"
            yield MOVE_IN_PROGRESS, Verdict("True", "JobRunning", message)

    def fate(self, move: Move, cluster: str) -> str | None:
        return "its job is running, and is not moved" if cluster in self._running else None

    @classmethod
    def delays_failover(cls, placement: TypedPlacement) -> bool:
        """The engine alone would count what has ended as missing."""
        return bool(placement.ended)

    @classmethod
    def is_under_way(cls, placement: TypedPlacement) -> bool:
        job, spec = placement.status.job, placement.spec.job
        return bool(job and (job.ended or (spec and spec.deadline)))

    @classmethod
    def wakes(cls, old: TypedPlacement, new: TypedPlacement) -> Cause | None:
        """Also once a run has given up the last cluster that had no outcome, since it may then be finished."""
        is_emptied = new.ended and old.status.number_of_selected_clusters and not new.placed
        return Cause(Happening.JOB_ENDED) if is_emptied or len(new.ended) > len(old.ended) else None


def _less(policy: Policy, clusters: float, replicas: float) -> Policy:
    count, division = policy.count, policy.division
    return replace(
        policy,
        count=count and int(max(count - clusters, 0)),
        division=division and division._replace(total=int(max(division.total - replicas, 0))),
    )


def _deadline(placement: TypedPlacement, started_at: str | None) -> float:
    deadline = placement.spec.job.deadline if placement.spec.job else None
    # The stored time is rounded down to a second.
    return parse_time(started_at) + 1 + parse_duration(deadline) if deadline and started_at else math.inf


def _end_of(scene: Scene) -> Verdict | None:
    """For a scene without the clusters that have an outcome. A job that has yet to get all that it asks for goes on."""
    placement, ended, job = scene.placement, scene.placement.ended, scene.placement.status.job
    failed = sorted(name for name, each in ended.items() if each.outcome == "Failed")
    is_whole = sum(each.replicas for each in ended.values()) >= (placement.wanted or 0)
    if ended and not any(scene.run.held.values()) and (failed or is_whole):
        if failed:
            return Verdict("True", "Failed", f"It failed on {few(failed)}")
        return Verdict("True", "Succeeded", f"It succeeded on {few(sorted(ended))}")
    if job and scene.run.now >= _deadline(placement, job.started_at):
        return Verdict(
            "True", DEADLINE_EXCEEDED, f"It had not ended by its deadline, having started at {job.started_at}"
        )
    return None
