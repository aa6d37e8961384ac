"""What a write does to placements, for a caller who asks with the header Berth-Report."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, cast, get_args

import orjson

from app.api.access.view import View
from app.api.incoming import Incoming
from app.fairness.slices import pausing, sliced
from app.journal import reading
from app.model.errors import BadRequest, Unavailable, quoted
from app.model.objects import Json
from app.model.registry import PLACEMENT
from app.model.shifts import Shifts
from app.reporting.report import PlacementReport
from app.simulation.simulate import Prediction
from app.store.store import Store

WAIT_SECONDS = 2.0
MOST_LISTED = 100
MOST_NAMED = 3

Report = Literal["moves", "losses"]


class Previewed(Exception):
    """Ends a dry run that asked for its moves. They are the answer, in place of the route's own."""

    def __init__(self, prediction: Prediction) -> None:
        self.prediction = prediction


def report_asked(request: Incoming) -> Report | None:
    if (asked := request.headers.get("berth-report")) is None:
        return None
    if asked in get_args(Report):
        return cast(Report, asked)
    raise BadRequest(f"the header Berth-Report takes moves or losses, not {quoted(asked)}")


async def losses_header(
    store: Store, entries: Sequence[int], revision: int, emptied: int, view: View
) -> tuple[bytes, bytes]:
    """Waits briefly for the scheduler, and counts what these journal entries have taken away, or put off."""
    try:
        complete = await store.handled.reaches(revision, WAIT_SECONDS)
        await store.sync()
        moves = await reading.moves(store.database, entries)
    except Unavailable:
        # The write is stored, so its answer must not become an error.
        complete, moves = False, []
    counts = await sliced(
        lambda: _counted(store, [each for each in moves if view.namespace(each.key[0])], view)
    )
    counts |= {"abandoned": abandoned} if (abandoned := counts.get("abandoned", 0) + emptied) else {}
    counts |= {"complete": complete, "changes": entries[:MOST_LISTED]}
    return b"berth-losses", orjson.dumps(counts)


def _counted(store: Store, moves: list[reading.Move], view: View) -> Json:
    counts = Counter(dict.fromkeys(("lost", "gained", "pending", "needsApproval", "leaving"), 0))
    named: list[str] = []
    for move in pausing(moves):
        shifts = Shifts(move.body["shifts"])
        if not store.mirror.objects.get(PLACEMENT, *move.key):
            counts.update(abandoned=len(shifts.loses))
            continue
        counts.update(lost=len(shifts.loses), gained=len(shifts.gains))
        named += (
            f"{'/'.join(move.key)} on {name}" for name in filter(view.cluster, shifts.loses[:MOST_NAMED])
        )
    for key in pausing({move.key for move in moves}):
        if placement := store.mirror.objects.get(PLACEMENT, *key):
            report = PlacementReport.of(placement.body)
            pending = report.pending.lost if report.pending else 0
            counts.update(
                pending=pending, needsApproval=pending * report.needs_approval, leaving=len(report.leaving)
            )
    return {**counts, **({"named": named[:MOST_NAMED]} if named else {})}
