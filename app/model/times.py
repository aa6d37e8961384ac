"""Times are seconds since the epoch inside Berth, and RFC 3339 text in objects."""

from datetime import UTC, datetime
from functools import lru_cache


def timestamp(seconds: float) -> str:
    return _timestamp(int(seconds))


@lru_cache(maxsize=8)
def _timestamp(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def parse_time(text: str) -> float:
    moment = datetime.fromisoformat(text)
    if moment.tzinfo is None:
        raise ValueError("no time zone")
    return moment.timestamp()
