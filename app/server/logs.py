"""The hub's log: lines for a terminal, or one JSON object a line."""

import json
import logging
import os
import sys
from datetime import UTC, datetime
from functools import lru_cache
from time import localtime, strftime

_COLOURS = {"DEBUG": "2", "INFO": "36", "WARNING": "33", "ERROR": "31", "CRITICAL": "31"}
# A message may quote a caller, who must not be able to forge a line or drive the terminal.
_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160))} | {10: "\n    "}
# What uvicorn says of a watcher that the hub dropped, and of each stray connection from a port scan.
_NOISE = (
    "ASGI callable returned without completing",
    "Invalid HTTP request",
    "Unsupported upgrade",
    "No supported Web",
)


@lru_cache(maxsize=1)
def _local_time(second: int) -> str:
    return strftime("%Y-%m-%d %H:%M:%S", localtime(second))


class TextFormat(logging.Formatter):
    def __init__(self, *, colour: bool) -> None:
        super().__init__()
        self._colour = colour

    def format(self, record: logging.LogRecord) -> str:
        time, level = _local_time(int(record.created)), f"{record.levelname.lower():7}"
        if self._colour:
            time, level = (
                f"\x1b[2m{time}\x1b[0m",
                f"\x1b[{_COLOURS.get(record.levelname, '0')}m{level}\x1b[0m",
            )
        text = super().format(record)
        return f"{time} {level} {text if text.isprintable() else text.translate(_ESCAPES)}"


class JsonFormat(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def set_up(*, as_json: bool, level: str) -> None:
    handler = logging.StreamHandler()
    colour = sys.stderr.isatty() and not os.environ.get("NO_COLOR")
    handler.setFormatter(JsonFormat() if as_json else TextFormat(colour=colour))
    logging.basicConfig(
        level=logging.ERROR if level == "error" else logging.WARNING, handlers=[handler], force=True
    )
    logging.captureWarnings(True)
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging.getLogger("app").setLevel(level.upper())
    logging.getLogger("uvicorn.error").addFilter(lambda record: not str(record.msg).startswith(_NOISE))
