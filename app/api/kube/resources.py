"""From a method and a target to the handler of that verb."""

from starlette.requests import Request
from starlette.responses import Response

from app.api.access.policy import Action, authorize
from app.api.call import Call
from app.api.kube import reads, watches, writes
from app.api.kube.target import Target
from app.model.errors import MethodNotAllowed

_HANDLERS = {
    "get": reads.get,
    "list": reads.list_objects,
    "watch": watches.watch,
    "create": writes.create,
    "update": writes.replace,
    "patch": writes.patch,
    "delete": writes.delete,
}


def _verb(request: Request, target: Target) -> str | None:
    if request.method == "GET":
        if request.query_params.get("watch") in ("true", "True", "1"):
            return "watch"
        return "get" if target.name else "list"
    if target.kind.namespaced and not target.namespace:
        return None
    if not target.name:
        return {"POST": "create"}.get(request.method)
    return {"PUT": "update", "PATCH": "patch", "DELETE": None if target.subresource else "delete"}.get(
        request.method
    )


async def handle(call: Call, request: Request, target: Target) -> Response:
    if (verb := _verb(request, target)) is None:
        raise MethodNotAllowed(f"{request.method} is not allowed on this path of {target.resource}")
    authorize(call.caller, Action(verb, target.resource, target.namespace, target.name))
    return await _HANDLERS[verb](call, request, target)
