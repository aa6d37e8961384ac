"""Ends every command that writes by saying what it took from placements, or what it would move."""

from __future__ import annotations

import sys
from collections import Counter
from contextlib import nullcontext, redirect_stdout
from typing import TYPE_CHECKING

from app.cli import output

if TYPE_CHECKING:
    from collections.abc import Callable

    from app.client.hub import Written
    from app.model.objects import Json

_writes: list[Written] = []
note = _writes.append
forget = _writes.clear
"""A command that has shown its moves itself calls this."""


def report() -> None:
    if questions := [write.moves for write in _writes if write.moves]:
        _predict(questions)
    else:
        _count_losses()


def _predict(questions: list[Callable[[], Json]]) -> None:
    """The hub tries each dry run on its own, so the usage of quotas is true only if there is just one."""
    from app.cli.what_if import show_prediction

    with output.progress("Working out the moves"):
        answers = [ask() for ask in questions]
    # An older hub ignores the question.
    if all("placements" in answer and "quotas" in answer for answer in answers):
        by_key = {
            (each["namespace"], each["name"]): each for answer in answers for each in answer["placements"]
        }
        placements = list(by_key.values())
        # What a program reads stays as it was.
        is_quiet = output.has_written_document() or not placements
        with redirect_stdout(sys.stderr) if is_quiet else nullcontext():
            show_prediction({"placements": placements, "quotas": [] if answers[1:] else answers[0]["quotas"]})


def _count_losses() -> None:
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
