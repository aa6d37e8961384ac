"""The way in for every request: limit the body, authenticate, route, and turn errors into a `Status`."""

import logging
from functools import cache
from time import perf_counter

from fastapi import FastAPI
from prometheus_client import Histogram
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app import metrics
from app.api.access.caller import identify
from app.api.berth.gitops import log_refusal
from app.api.berth.what_if import as_seen
from app.api.bodies import strictly_json
from app.api.call import Call
from app.api.incoming import Incoming
from app.api.kube import resources
from app.api.kube.bodies import media_type_of
from app.api.kube.target import target_of
from app.api.reports import Previewed, report_asked
from app.api.responses import error_response, json_response
from app.api.sso import routes as sso
from app.fairness import shares
from app.model.errors import ApiError, BadRequest
from app.store.store import Store

logger = logging.getLogger(__name__)

PUBLIC = frozenset(
    {
        "/",
        "/healthz",
        "/readyz",
        "/version",
        "/version/",
        "/docs",
        "/openapi.json",
        "/berth/v1/session",
        *sso.PATHS,
    }
)
PUBLIC_FOLDER = "/static/"
IMPORT = "/berth/v1/import"
LARGEST_BODY = 3 * 1024 * 1024
LARGEST_PUBLIC_BODY = 4 * 1024
LARGER_BODIES = {
    # Both take an issuer's code, which can be several KiB long.
    "/berth/v1/sso/tokens": 16 * 1024,
    "/berth/v1/session": 16 * 1024,
    "/berth/v1/apply": 16 * 1024 * 1024,
    "/berth/v1/diff": 16 * 1024 * 1024,
    "/berth/v1/batch": 64 * 1024 * 1024,
    "/berth/v1/connectors/ocm/sync": 256 * 1024 * 1024,
    IMPORT: 256 * 1024 * 1024,
}
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"})


class Gate:
    """Requests for kinds skip FastAPI's router, which would try a hundred patterns in turn for each."""

    def __init__(self, store: Store, routes: FastAPI) -> None:
        self.store, self.routes = store, routes
        self._shares = shares.Shares()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, path, method = perf_counter(), scope["path"], scope["method"]
        public = path in PUBLIC or path.startswith(PUBLIC_FOLDER)
        largest = LARGER_BODIES.get(path, LARGEST_PUBLIC_BODY if public else LARGEST_BODY)
        target = None if public else target_of(path)
        call: Call | None = None
        request = Incoming(scope, receive, largest)
        started, receive = False, request.receive

        async def send_with_warnings(message: Message) -> None:
            nonlocal started
            if not started:
                started = True
                request.close()
                if call and call.has_more_to_say:
                    message["headers"] = [*message["headers"], *await call.headers()]
                # Never the path itself: callers must not be able to make up label values.
                route = target.resource if target else getattr(scope.get("route"), "path", "other")
                timer = _timer(method if method in _METHODS else "other", route, message["status"])
                timer.observe(perf_counter() - began)
            await send(message)

        async def serve(call: Call) -> None:
            await shares.wait_for_share()
            try:
                app: ASGIApp = await resources.handle(call, request, target) if target else self.routes
                await app(scope, receive, send_with_warnings)
            except Previewed as ended:
                answer = json_response(as_seen(ended.prediction, call.view()))
                await answer(scope, receive, send_with_warnings)

        # A connection's next request may inherit the context of its last.
        shares.current.set(None)
        try:
            if "\0" in path or b"%00" in request.query_string:
                raise BadRequest("the URL holds a NUL character")
            if method != "GET":
                request.require_size(int(request.headers.get("content-length", 0)))
                if not target and path != IMPORT and media_type_of(request).endswith("json"):
                    receive = strictly_json(scope, receive)
            if public:
                await self.routes(scope, receive, send_with_warnings)
            else:
                # Metrics go by the tokens as last known: they matter most while the database is away.
                no_wait = method != "GET" if target else path == "/metrics"
                caller = await identify(
                    self.store, self.routes.state.sso, path, request.headers, checked_at_commit=no_wait
                )
                call = scope["berth.call"] = Call(
                    self.store, caller, None if method == "GET" else report_asked(request)
                )
                shares.current.set(share := self._shares.of(caller.token_record))
                await share.metered(serve(call))
        except ClientDisconnect:
            pass
        except Exception as error:
            if not isinstance(error, ApiError):
                logger.exception("%s %r failed", method, path)
                error = ApiError("the hub met a fault of its own; its log has the details")
            if not started:
                log_refusal(path, error)
                await error_response(error)(scope, receive, send_with_warnings)
        finally:
            request.close()


@cache
def _timer(method: str, route: str, code: int) -> Histogram:
    return metrics.REQUESTS.labels(method, route, code)
