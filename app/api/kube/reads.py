"""Get and list, from the mirror."""

from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import Response

from app.api.call import Call
from app.api.kube.target import Target
from app.api.responses import json_response
from app.model.errors import BadRequest, NotFound
from app.model.objects import labels_of
from app.model.selectors import matches, parse_selector
from app.store.records import Record


def filter_of(request: Request, target: Target) -> Callable[[Record], bool]:
    try:
        selector = parse_selector(request.query_params.get("labelSelector", ""))
    except ValueError as error:
        raise BadRequest(f"labelSelector: {error}") from None
    return lambda record: (
        target.namespace in ("", record.namespace)
        and target.name in ("", record.name)
        and (not selector or matches(selector, labels_of(record.body)))
    )


async def get(call: Call, request: Request, target: Target) -> Response:
    found = call.store.mirror.objects.get(target.kind, target.namespace, target.name)
    if not (record := found and call.view().record(found)):
        raise NotFound.of(target.kind, target.name)
    return json_response(record.json)


async def list_objects(call: Call, request: Request, target: Target) -> Response:
    mirror, kind, wanted = call.store.mirror, target.kind, filter_of(request, target)
    seen = map(call.view().record, mirror.objects.ordered(kind, target.namespace or None))
    items = b",".join(record.json for record in seen if record and wanted(record))
    head = f'"kind":"{kind.name}List","apiVersion":"{kind.api_version}","metadata":{{"resourceVersion":"{mirror.revision}"}}'
    return json_response(b'{%b,"items":[%b]}' % (head.encode(), items))
