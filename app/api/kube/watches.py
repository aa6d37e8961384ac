"""Watches: each follows the mirror's recent changes from a cursor of its own."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import orjson
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from app.api.call import Call
from app.api.kube.reads import filter_of
from app.api.kube.target import Target
from app.model.errors import BadRequest, Expired
from app.store.records import Record


def _event(type: str, json: bytes) -> bytes:
    return b'{"type":"%b","object":%b}\n' % (type.encode(), json)


def _number(request: Request, name: str) -> int:
    text = request.query_params.get(name) or "0"
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise BadRequest(f"{name} must be a whole number")
    return int(text)


async def watch(call: Call, request: Request, target: Target) -> Response:
    mirror, wanted = call.store.mirror, filter_of(request, target)
    start, seconds = _number(request, "resourceVersion"), _number(request, "timeoutSeconds") or 3600

    async def events() -> AsyncIterator[bytes]:
        cursor, wake, loop = start, asyncio.Event(), asyncio.get_running_loop()
        end = loop.time() + seconds

        def shown(record: Record | None) -> Record | None:
            return view.record(record) if record and wanted(record) else None

        mirror.subscribe(target.kind, wake)
        try:
            if not cursor:
                cursor, view = mirror.revision, call.view()
                yield b"".join(
                    _event("ADDED", r.json) for r in map(shown, mirror.objects.ordered(target.kind)) if r
                )
            while call.caller.is_valid(mirror.objects) and loop.time() < end:
                wake.clear()
                view, lines = call.view(), []
                for change in mirror.changes_after(target.kind, cursor):
                    cursor, old, new = change.revision, shown(change.old), shown(change.new)
                    if new:
                        lines.append(_event("MODIFIED" if old else "ADDED", new.json))
                    elif old:
                        metadata = {**old.body["metadata"], "resourceVersion": str(cursor)}
                        lines.append(_event("DELETED", orjson.dumps({**old.body, "metadata": metadata})))
                if lines:
                    yield b"".join(lines)
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(end):
                        await wake.wait()
        except Expired as error:
            yield _event("ERROR", orjson.dumps(error.status()))
        finally:
            mirror.unsubscribe(target.kind, wake)

    return StreamingResponse(events(), media_type="application/json")
