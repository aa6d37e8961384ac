"""The way in for every request: limit the body, authenticate, route, and turn errors into a `Status`."""

import logging

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.access.caller import Caller, authenticate
from app.api.call import Call
from app.api.kube import resources
from app.api.kube.target import target_of
from app.api.responses import error_response, warning_header
from app.model.errors import ApiError, TooLarge, Unauthorized
from app.store.store import Store

logger = logging.getLogger(__name__)

PUBLIC = frozenset({"/", "/healthz", "/readyz", "/version", "/version/", "/docs", "/openapi.json"})
PUBLIC_FOLDER = "/static/"
LARGEST_BODY = 3 * 1024 * 1024
MOST_WARNINGS = 20


class Gate:
    """Requests for kinds skip FastAPI's router, which would try a hundred patterns in turn for each."""

    def __init__(self, store: Store, routes: ASGIApp) -> None:
        self.store, self.routes = store, routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call: Call | None = None
        started, received = False, 0

        async def receive_limited() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > LARGEST_BODY:
                raise TooLarge(f"a request body may have at most {LARGEST_BODY} bytes")
            return message

        async def send_with_warnings(message: Message) -> None:
            nonlocal started
            if not started and call and call.warnings:
                message["headers"] = [
                    *message["headers"],
                    *map(warning_header, call.warnings[:MOST_WARNINGS]),
                ]
            started = True
            await send(message)

        try:
            path, app = scope["path"], self.routes
            if path not in PUBLIC and not path.startswith(PUBLIC_FOLDER):
                request, target = Request(scope, receive_limited), target_of(path)
                caller = await self._authenticate(
                    request, checked_at_commit=bool(target) and request.method != "GET"
                )
                call = scope["berth.call"] = Call(self.store, caller)
                if target:
                    app = await resources.handle(call, request, target)
            await app(scope, receive_limited, send_with_warnings)
        except ClientDisconnect:
            pass
        except Exception as error:
            if not isinstance(error, ApiError):
                logger.exception("%s %r failed", scope["method"], scope["path"])
                error = ApiError("the hub met a fault of its own; its log has the details")
            if not started:
                await error_response(error)(scope, receive, send_with_warnings)

    async def _authenticate(self, request: Request, *, checked_at_commit: bool) -> Caller:
        if checked_at_commit or "authorization" not in request.headers:
            try:
                return authenticate(self.store.mirror.objects, request.headers)
            except Unauthorized:
                if "authorization" not in request.headers:
                    raise
        # The token may have been made, or revoked, on another replica a moment ago.
        await self.store.sync()
        return authenticate(self.store.mirror.objects, request.headers)
