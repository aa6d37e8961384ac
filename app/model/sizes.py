"""A bound on how many values a document holds, which its size in bytes does not give."""

from typing import Any

from app.model.errors import TooLarge

MOST_VALUES = 50_000


def require_few_values(document: Any, size: int) -> None:
    """`size` is that of its JSON. Validation spends a kilobyte on each fault, and `{},` can be two of them."""
    if size <= 2 * MOST_VALUES:
        return
    left, waiting = MOST_VALUES, [document]
    while waiting:
        if isinstance(value := waiting.pop(), dict | list):
            if (left := left - len(value)) < 0:
                raise TooLarge(f"an object may hold at most {MOST_VALUES} values, at all depths together")
            waiting += value.values() if isinstance(value, dict) else value
