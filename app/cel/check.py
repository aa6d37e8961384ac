"""Checks an expression when it is written, to warn of a mistake.

This runs in the hub's own process, so it skips whatever could take long.
"""

from functools import lru_cache

from app.cel import language
from app.cel.fields import unknown_field


@lru_cache(maxsize=1024)
def quick_mistake(text: str) -> str | None:
    try:
        found = language.survey(text)
        if language.is_quick_to_compile(found):
            language.compile_checked(text, found)
    except language.Mistake as mistake:
        return str(mistake)
    return unknown_field(found.fields)
