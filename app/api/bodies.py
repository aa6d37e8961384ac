"""What the gate asks of any request's body."""

from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import msgspec
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.types import Message, Receive, Scope

from app.api.kube.bodies import parse_json
from app.fairness.slices import pausing, sliced
from app.model.errors import BadRequest, TooLarge
from app.model.sizes import require_few_values
from app.model.validation import has_nul

M = TypeVar("M", bound=BaseModel)

LARGE_BYTES = 256 * 1024
MOST_OBJECTS = 1_000_000
"""Above every route's own limit, so that a route words the refusal of a request that is merely too long."""
_PARSED = "berth.json"
_OBJECT_LISTS = {"items", "manifests", "apply", "inventory"}
"""Fields that carry many objects, each of which is checked by itself later."""


async def refuse_body(request: Request) -> None:
    """For a write that takes none, so that `{"dryRun": ["All"]}` in a body does not become a real write."""
    if (await request.body()).strip() not in (b"", b"{}", b"null"):
        raise BadRequest("this request takes no body; to store nothing, add ?dryRun=All")


def parse_large_json(raw: bytes) -> Any:
    """As `parse_json`, with a pause before each object of the lists that carry many. Call it in `sliced`."""
    if len(raw) <= LARGE_BYTES:
        return parse_json(raw)
    try:
        # This finds where each value ends, and no more.
        fields = msgspec.json.decode(raw, type=dict[str, msgspec.Raw])
    except msgspec.ValidationError:
        raise BadRequest("the body must be a JSON object") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadRequest(f"the body is not valid JSON: {error}") from None
    body = {}
    for field, text in pausing(fields.items()):
        if field in _OBJECT_LISTS and bytes(memoryview(text)[:1]) == b"[":
            items = msgspec.json.decode(text, type=list[msgspec.Raw])
            if len(items) > MOST_OBJECTS:
                raise TooLarge(f"a request may carry at most {MOST_OBJECTS} objects, not {len(items)}")
            body[field] = [parse_json(bytes(each)) for each in pausing(items)]
        else:
            body[field] = parse_json(bytes(text))
    return body


def validated(model: type[M], value: object, *path: str | int) -> M:
    """For a route that checks its body itself, and refuses as FastAPI would. `path` leads to the value in the body."""
    try:
        return model.model_validate(value)
    except ValidationError as error:
        faults = [{**each, "loc": ("body", *path, *each["loc"])} for each in error.errors(include_url=False)]
        raise RequestValidationError(faults) from None


class _ParsedRequest(Request):
    async def json(self) -> Any:
        await self.body()
        return self.scope.pop(_PARSED) if _PARSED in self.scope else await super().json()


class LargeBodyRoute(APIRoute):
    """A `route_class` that takes the body as the gate parsed it. FastAPI would parse it again, in one piece."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_parsed(request: Request) -> Response:
            return await handle(_ParsedRequest(request.scope, request.receive))

        return handle_parsed


def strictly_json(scope: Scope, receive: Receive) -> Receive:
    """For FastAPI, whose parser lets NaN, lone surrogates, NUL and any depth through to the route."""
    pieces = []

    async def receive_checked() -> Message:
        message = await receive()
        pieces.append(message.get("body", b""))
        if not message.get("more_body") and (raw := b"".join(pieces)):
            pieces.clear()
            body = await sliced(lambda: parse_large_json(raw)) if len(raw) > LARGE_BYTES else parse_json(raw)
            scope[_PARSED] = body
            if isinstance(body, dict):
                require_few_values({key: body[key] for key in body.keys() - _OBJECT_LISTS}, len(raw))
            if has_nul(raw):
                raise BadRequest("the body holds a NUL character")
        return message

    return receive_checked
