"""The two ports."""

import asyncio
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import orjson
import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.model.errors import ApiError
from app.store.database import CannotStart

LARGEST_HEAD = 64 * 1024
DRAIN_SECONDS = 10
UNREAD_SECONDS = 60
GOODBYE_SECONDS = 0.2


class HeadTooLarge(ApiError):
    code, reason = 431, "RequestHeaderFieldsTooLarge"


class _Gathering:
    """A transport that sends the writes of one turn of the loop as one.

    uvicorn writes an answer's head and body apart, and each write costs a TLS record and wakes the client.
    """

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop = transport, loop
        self._unsent: list[bytes] = []
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._unsent:
            self._loop.call_soon(self.flush)
        self._unsent.append(data)

    def flush(self) -> None:
        if self._unsent:
            data, self._unsent = b"".join(self._unsent), []
            if not self.is_closing():
                self._transport.write(data)

    def close(self) -> None:
        self.flush()
        self._transport.close()


class _Protocol(HttpToolsProtocol):
    """uvicorn would keep a request's line and headers in memory however long they grew."""

    _head: int | None = 0
    """The bytes read of the present request's head. None during its body."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._gathering = _Gathering(transport, self.loop)
        self.transport = cast(asyncio.Transport, self._gathering)

    def on_response_complete(self) -> None:
        self._gathering.flush()
        super().on_response_complete()

    def data_received(self, data: bytes) -> None:
        if self._head is not None:
            room = LARGEST_HEAD - self._head
            self._head += min(len(data), room)
            if len(data) > room:
                super().data_received(data[:room])
                if self.transport.is_closing():
                    return None
                return self._refuse() if self._head == LARGEST_HEAD else self.data_received(data[room:])
        return super().data_received(data)

    def on_headers_complete(self) -> None:
        self._head = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head = 0
        super().on_message_complete()

    def shutdown(self) -> None:
        super().shutdown()
        self._hang_up(was_sent=False)

    def _hang_up(self, was_sent: bool) -> None:
        """Closing TLS waits for the client's goodbye, and an idle client sends none."""
        if was_sent:
            self.transport.abort()
        elif self in self.connections:
            is_sent = self.transport.is_closing() and not self.transport.get_write_buffer_size()
            self.loop.call_later(GOODBYE_SECONDS, self._hang_up, is_sent)

    def _refuse(self) -> None:
        body = orjson.dumps(
            HeadTooLarge(f"the URL and headers may have at most {LARGEST_HEAD} bytes").status()
        )
        head = b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-type: application/json\r\nconnection: close"
        self.transport.write(b"%b\r\ncontent-length: %d\r\n\r\n%b" % (head, len(body), body))
        self.transport.close()


class Server(uvicorn.Server):
    def __init__(self, app: ASGIApp, tls: ssl.SSLContext | None = None) -> None:
        config = uvicorn.Config(
            app,
            http=_Protocol,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=120,
            timeout_graceful_shutdown=DRAIN_SECONDS,
        )
        config.load()
        config.ssl = tls
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Two servers share the process, so the signals are handled for both in `hub.serve`."""
        yield


def bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
    except (OSError, OverflowError, ValueError) as error:
        raise CannotStart(
            f"cannot listen on {host} port {port}: {error}; see --port and --tls-port"
        ) from None
    # Connections inherit it. Closing one whose client has stopped reading would otherwise wait for ever.
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, UNREAD_SECONDS * 1000)
    return listener


def reachable(host: str) -> str:
    """How this machine reaches a port that is bound to `host`."""
    return "127.0.0.1" if host in ("0.0.0.0", "::", "") else host


def url_of(scheme: str, host: str, listener: socket.socket) -> str:
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
