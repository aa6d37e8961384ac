"""One request about a kind, as its handler gets it."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import NamedTuple

from starlette.responses import Response

from app.api.call import Call
from app.api.incoming import Incoming
from app.api.kube.forms import Form, form_for, indented
from app.api.kube.query import Query
from app.api.kube.streams import Stream, runs
from app.api.kube.target import Target
from app.api.responses import json_response
from app.index.records import Record
from app.model.objects import Json


class Exchange(NamedTuple):
    call: Call
    request: Incoming
    target: Target
    query: Query

    def form(self) -> Form:
        return form_for(self.request.headers.get("accept", ""))(self.target.kind, self.query)

    def answer(self, json: bytes, code: int = 200) -> Response:
        return json_response(indented(json) if self.query.flag("pretty") else json, code)


def list_response(form: Form, records: Sequence[Record], metadata: Json) -> Response:
    parts = list(runs(records))
    if len(parts) <= 1:
        return json_response(form.head(metadata) + form.items(records) + b"]}")

    async def each() -> AsyncGenerator[Sequence[Record], None]:
        for part in parts:
            yield part

    return streamed_list(form, each(), metadata)


def streamed_list(form: Form, parts: AsyncGenerator[Sequence[Record], None], metadata: Json) -> Response:
    """No part may be empty. A fault on the way leaves broken JSON, which no client takes for a short list."""

    async def pieces() -> AsyncGenerator[bytes, None]:
        yield form.head(metadata)
        comma = b""
        async with aclosing(parts):
            async for part in parts:
                yield comma + form.items(part)
                comma = b","
        yield b"]}"

    return Stream(pieces())
