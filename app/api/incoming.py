"""A request as it comes in. Its body is read at the pace of its token's share, and only up to its limit."""

import asyncio

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope

from app import metrics
from app.fairness import shares
from app.model.errors import TooLarge, TooManyRequests

LARGE_BODY = 128 * 1024
MOST_WAITING = 2000


class Incoming:
    """A token has one request with a large body under way at a time.

    The others stay unread in their connections, so a flood of them takes no memory.
    """

    def __init__(self, scope: Scope, receive: Receive, largest: int) -> None:
        self.method: str = scope["method"]
        self.query_string: bytes = scope["query_string"]
        self.headers: dict[str, str] = {
            name.decode("latin-1"): value.decode("latin-1") for name, value in reversed(scope["headers"])
        }
        """By lower-case name. Of a header that is given twice, the first counts."""
        self._receive, self._received, self._largest = receive, 0, largest
        self._body: bytes | None = None
        self._seat: asyncio.Lock | None = None

    def require_size(self, size: int) -> None:
        if size > self._largest:
            raise TooLarge(f"the body of this request may have at most {self._largest} bytes")

    async def receive(self) -> Message:
        message = await self._receive()
        if body := message.get("body"):
            before, self._received = self._received, self._received + len(body)
            self.require_size(self._received)
            if share := shares.current.get():
                if before <= LARGE_BODY < self._received:
                    await self._sit_down(share)
                await share.wait()
        return message

    async def body(self) -> bytes:
        pieces = []
        while self._body is None:
            if (message := await self.receive())["type"] == "http.disconnect":
                raise ClientDisconnect
            pieces.append(message.get("body", b""))
            if not message.get("more_body"):
                self._body = b"".join(pieces)
        return self._body

    def close(self) -> None:
        if self._seat:
            self._seat.release()
            self._seat = None

    async def _sit_down(self, share: shares.Share) -> None:
        if share.large_bodies >= MOST_WAITING:
            metrics.THROTTLED.labels("bodies").inc()
            raise TooManyRequests(f"this token has {MOST_WAITING} large requests waiting; try again shortly")
        share.large_bodies += 1
        try:
            await (seat := share.seat("large body")).acquire()
        finally:
            share.large_bodies -= 1
        self._seat = seat
