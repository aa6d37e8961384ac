"""From a method and a target to the handler of that verb."""

from starlette.responses import Response

from app.api.access.policy import Action, authorize
from app.api.call import Call
from app.api.incoming import Incoming
from app.api.kube import deletes, events, patches, reads, scale, watches, writes
from app.api.kube.exchange import Exchange
from app.api.kube.filters import Filter
from app.api.kube.query import Query
from app.api.kube.target import ON_COLLECTION, ON_OBJECT, VERBS, Target
from app.model.errors import MethodNotAllowed
from app.model.registry import EVENT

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
_EVENT_HANDLERS = {"get": events.get, "list": events.list_events, "watch": events.watch}
_SCALE_HANDLERS = {"get": scale.get, "update": scale.replace, "patch": scale.patch}


def _verb(method: str, target: Target, query: Query) -> str | None:
    if method == "GET" and query.flag("watch"):
        return "watch"
    if method != "GET" and target.kind.namespaced and not target.namespace:
        return None
    return (ON_OBJECT if target.name else ON_COLLECTION).get(method)


async def handle(call: Call, request: Incoming, target: Target) -> Response:
    query, name = Query.parse(request.query_string), target.name
    verb = _verb(request.method, target, query)
    if verb is None or verb not in VERBS[target.kind][target.subresource]:
        raise MethodNotAllowed(f"{request.method} is not allowed on this path of {target.resource}")
    if verb in ("list", "watch") and "fieldSelector" in query:
        name = Filter(target, query).name
    authorize(call.caller, Action(verb, target.resource, target.namespace, name))
    query.check(verb)
    handlers = _EVENT_HANDLERS if target.kind is EVENT else _HANDLERS
    if target.subresource == "scale":
        handlers = _SCALE_HANDLERS
    return await handlers[verb](Exchange(call, request, target, query))
