"""What the gate asks of any request's body."""

import re

from starlette.types import Message, Receive

from app.api.kube.bodies import parse_json
from app.model.errors import BadRequest, TooLarge
from app.model.sizes import require_few_values

_OBJECT_LISTS = {"items", "manifests", "apply"}
"""Fields that carry many objects, each of which is checked by itself later."""
_has_nul = re.compile(rb"(?<!\\)(?:\\\\)*+\\u0000").search


def require_size(size: int, largest: int) -> None:
    if size > largest:
        raise TooLarge(f"the body of this request may have at most {largest} bytes")


def limited(receive: Receive, largest: int) -> Receive:
    received = 0

    async def receive_limited() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        require_size(received, largest)
        return message

    return receive_limited


def strictly_json(receive: Receive) -> Receive:
    """For FastAPI, whose parser lets NaN, lone surrogates, NUL and any depth through to the route."""
    pieces = []

    async def receive_checked() -> Message:
        message = await receive()
        pieces.append(message.get("body", b""))
        if not message.get("more_body") and (raw := b"".join(pieces)):
            pieces.clear()
            if isinstance(body := parse_json(raw), dict):
                require_few_values({key: body[key] for key in body.keys() - _OBJECT_LISTS}, len(raw))
            if b"\\u0000" in raw and _has_nul(raw):
                raise BadRequest("the body holds a NUL character")
        return message

    return receive_checked
