"""From a method and a target to the handler of that verb."""

from starlette.requests import Request
from starlette.responses import Response

from app.api.access.policy import Action, authorize
from app.api.call import Call
from app.api.kube import deletes, patches, reads, watches, writes
from app.api.kube.exchange import Exchange
from app.api.kube.filters import Filter
from app.api.kube.query import Query
from app.api.kube.target import VERBS, Target
from app.model.errors import MethodNotAllowed, NotFound
from app.model.kinds import EVENT

_HANDLERS = {
    "get": reads.get,
    "list": reads.list_objects,
    "watch": watches.watch,
    "create": writes.create,
    "update": writes.replace,
    "patch": patches.patch,
    "delete": deletes.delete,
    "deletecollection": deletes.delete_collection,
}
ON_OBJECT = {"GET": "get", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
ON_COLLECTION = {"GET": "list", "POST": "create", "DELETE": "deletecollection"}


def _verb(method: str, target: Target, query: Query) -> str | None:
    if method == "GET" and query.flag("watch"):
        return "watch"
    if method != "GET" and target.kind.namespaced and not target.namespace:
        return None
    return (ON_OBJECT if target.name else ON_COLLECTION).get(method)


async def handle(call: Call, request: Request, target: Target) -> Response:
    query, name = Query.parse(request.scope["query_string"]), target.name
    verb = _verb(request.method, target, query)
    if verb is None or verb not in VERBS[target.kind][target.subresource]:
        raise MethodNotAllowed(f"{request.method} is not allowed on this path of {target.resource}")
    if verb in ("list", "watch") and "fieldSelector" in query:
        name = Filter(target, query).name
    authorize(call.caller, Action(verb, target.resource, target.namespace, name))
    query.check(verb)
    if target.kind is EVENT or target.subresource == "scale":
        raise NotFound("the server could not find the requested resource")
    return await _HANDLERS[verb](Exchange(call, request, target, query))
