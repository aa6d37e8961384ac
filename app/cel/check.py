"""The check behind the Warning at a write. It runs in the hub, so it leaves out whatever could take long."""

from functools import lru_cache

from app.cel import language
from app.cel.fields import unknown_field


@lru_cache(maxsize=1024)
def quick_problem(text: str) -> str | None:
    try:
        found = language.survey(text)
        if language.is_quick_to_compile(found):
            language.compile_checked(text, found)
    except language.Mistake as mistake:
        return str(mistake)
    return unknown_field(found.fields)
