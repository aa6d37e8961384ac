"""Create, replace, patch and delete."""

import orjson
from starlette.requests import Request
from starlette.responses import Response

from app.admission import writes
from app.api.call import Call
from app.api.kube.target import Target
from app.api.responses import json_response
from app.model.errors import BadRequest, UnsupportedMediaType, details_of
from app.model.objects import Json
from app.model.patches import merge_patch
from app.store.records import Record
from app.store.transaction import Transaction


async def _body(request: Request, media_type: str = "application/json") -> Json:
    if request.headers.get("content-type", media_type).partition(";")[0].strip() != media_type:
        raise UnsupportedMediaType(f"the body must be {media_type}")
    try:
        body = orjson.loads(await request.body())
    except orjson.JSONDecodeError as error:
        raise BadRequest(f"the body is not valid JSON: {error}") from None
    if not isinstance(body, dict) or not isinstance(body.get("metadata", {}), dict):
        raise BadRequest("the body and its metadata must be objects")
    return body


def _addressed(body: Json, target: Target) -> Json:
    metadata = body.get("metadata", {})
    if body.get("kind") != target.kind.name or body.get("apiVersion") != target.kind.api_version:
        raise BadRequest(f"the body must be a {target.kind.name} of {target.kind.api_version}")
    if target.name and metadata.get("name") != target.name:
        raise BadRequest("the name of the object does not match the name on the URL")
    if target.namespace and (metadata.get("namespace") or target.namespace) != target.namespace:
        raise BadRequest("the namespace of the object does not match the namespace on the URL")
    return {**body, "metadata": {**metadata, "namespace": target.namespace}}


def _existing(tx: Transaction, target: Target) -> Record:
    return writes.existing(tx, target.kind, target.namespace, target.name)


def _update(tx: Transaction, target: Target, body: Json) -> Record:
    part: writes.Part = "status" if target.subresource else "main"
    return writes.update(tx, _existing(tx, target), _addressed(body, target), part=part)


async def create(call: Call, request: Request, target: Target) -> Response:
    body = _addressed(await _body(request), target)
    return json_response((await call.write(lambda tx: writes.create(tx, target.kind, body))).json, 201)


async def replace(call: Call, request: Request, target: Target) -> Response:
    body = await _body(request)
    return json_response((await call.write(lambda tx: _update(tx, target, body))).json)


async def patch(call: Call, request: Request, target: Target) -> Response:
    body = await _body(request, "application/merge-patch+json")
    record = await call.write(lambda tx: _update(tx, target, merge_patch(_existing(tx, target).body, body)))
    return json_response(record.json)


async def delete(call: Call, request: Request, target: Target) -> Response:
    if kept := await call.write(lambda tx: writes.delete(tx, _existing(tx, target))):
        return json_response(kept.json)
    details = details_of(target.kind, target.name)
    return json_response(
        {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", "details": details}
    )
