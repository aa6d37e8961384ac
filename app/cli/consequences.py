"""Ends every command that writes by saying what it took from placements, or what it would move."""

from __future__ import annotations

import sys
from collections import Counter
from contextlib import nullcontext, redirect_stdout
from typing import TYPE_CHECKING

from app.cli import output

if TYPE_CHECKING:
    from app.client.hub import Written
    from app.model.objects import Json

_writes: list[Written] = []
note = _writes.append
forget = _writes.clear
"""A command that has shown its moves itself calls this."""


def report_dry_runs() -> None:
    if not (questions := [write.moves for write in _writes if write.moves]):
        return
    from app.cli.what_if import show_prediction

    with output.progress("Working out the moves"):
        answers = [ask() for ask in questions]
    if not all("placements" in answer and "quotas" in answer for answer in answers):
        return  # an older hub ignores the question
    prediction = answers[0] if len(answers) == 1 else _side_by_side(answers)
    # What a program reads stays as it was.
    is_quiet = output.has_written_document() or not prediction["placements"]
    with redirect_stdout(sys.stderr) if is_quiet else nullcontext():
        show_prediction(prediction)
    if len(answers) > 1:
        output.warn(
            f"each of these {len(answers):,} changes was tried on its own, so together they may end otherwise"
        )


def _side_by_side(answers: list[Json]) -> Json:
    """A placement gets a row for each different outcome. No answer has the quotas' usage after all the writes."""
    outcomes = {repr(each): each for answer in answers for each in answer["placements"]}
    placements = sorted(outcomes.values(), key=lambda each: (each["namespace"], each["name"]))
    return {"placements": placements, "quotas": []}


def report_losses() -> None:
    counts: Counter[str] = Counter()
    for write in _writes:
        counts.update(write.losses)
    if counts["lost"]:
        gained = f", and gained {counts['gained']:,}" if counts["gained"] else ""
        output.warn(
            f"placements lost {output.counted(counts['lost'], 'assignment')}{gained}. See `berth changes`."
        )
    if counts["needsApproval"]:
        held = output.counted(counts["pending"], "removal")
        output.warn(
            f"a guard holds back {held}. See `berth get moves`, then mend the cause or run `berth approve`."
        )
    elif counts["pending"]:
        output.note(f"A guard delays {output.counted(counts['pending'], 'removal')}. See `berth get moves`.")
    if counts["leaving"]:
        output.note(
            f"{output.counted(counts['leaving'], 'assignment')} will go once the replacements are ready."
        )
    if any(write.losses.get("complete") is False for write in _writes):
        output.note(
            "The scheduler has yet to finish with this change. `berth changes` will show what it moved."
        )
