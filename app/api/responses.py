"""JSON answers, and outcomes as Kubernetes `Status` objects."""

from typing import Any

import orjson
from starlette.responses import Response

from app.model.errors import ApiError
from app.model.objects import Json

NOT_CACHED = {"Cache-Control": "no-store"}


def json_response(content: Any, code: int = 200, headers: dict[str, str] | None = None) -> Response:
    """`content` is JSON already if it is bytes."""
    return Response(
        content if isinstance(content, bytes) else orjson.dumps(content), code, headers, "application/json"
    )


def success(details: Json) -> Json:
    return {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", "details": details}


def error_response(error: ApiError) -> Response:
    return json_response(
        error.status(), error.code, {"Retry-After": "1"} if error.code in (429, 503) else None
    )


def warning_header(text: str) -> tuple[bytes, bytes]:
    printable = "".join(c if " " <= c <= "~" else " " if c.isspace() else "?" for c in text[:1000])
    escaped = printable.replace("\\", "\\\\").replace('"', '\\"')
    return b"warning", f'299 - "{escaped}"'.encode()
