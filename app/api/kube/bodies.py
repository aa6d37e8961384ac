"""Request bodies: JSON, YAML or protobuf, and what becomes of fields that Berth does not know."""

import json
from typing import Any

import orjson
from starlette.requests import Request

from app.api.incoming import Incoming
from app.api.kube.exchange import Exchange
from app.api.kube.target import Target
from app.fairness.shares import in_thread
from app.manifests.yaml_text import read_yaml
from app.model.errors import MOST_CAUSES, BadRequest, Invalid, Mistake, UnsupportedMediaType, quoted
from app.model.objects import Json
from app.model.registry import Kind
from app.model.shapes import shape_of
from app.model.validation import UnknownField, undecodable

JSON, YAML, PROTOBUF = "application/json", "application/yaml", "application/vnd.kubernetes.protobuf"


def media_type_of(request: Incoming | Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower() or JSON


def parse_json(raw: bytes) -> Any:
    try:
        value = orjson.loads(raw)
        if len(raw) > 500 and raw.count(b"{") + raw.count(b"[") > 250:
            orjson.dumps(value)  # refuses what is nested too deeply for the recursion that follows
    except orjson.JSONDecodeError as error:
        raise BadRequest(f"the body is not valid JSON: {error}") from None
    except orjson.JSONEncodeError:
        raise BadRequest("the body is nested more than 254 levels deep") from None
    return value


async def parse_yaml(raw: bytes) -> Any:
    """YAML is slow to read, so a long text is read off the event loop."""
    if len(raw) > 8192:
        return await in_thread(read_yaml, raw, "body")
    return read_yaml(raw, "body")


def as_object(value: Any) -> Json:
    if not isinstance(value, dict) or not isinstance(value.get("metadata") or {}, dict):
        raise BadRequest("the body and its metadata must be objects")
    return value


async def read_object(request: Incoming | Request, kind: str) -> Json:
    media_type, raw = media_type_of(request), await request.body()
    if media_type == JSON:
        return as_object(parse_json(raw))
    if media_type == YAML:
        return as_object(await parse_yaml(raw))
    if media_type == PROTOBUF:
        from app.api.kube import protobuf  # the library is slow to load, and few requests need it

        return protobuf.decode(raw, kind)
    raise UnsupportedMediaType(
        f"send a {kind} with the Content-Type {JSON} or {YAML}, not {quoted(media_type)}"
    )


def addressed(body: Json, target: Target, kind: Kind | None = None) -> Json:
    """Checks the body against the URL. Typed clients leave out the kind and the API version."""
    kind, metadata = kind or target.kind, body.get("metadata") or {}
    for field, expected in (("kind", kind.name), ("apiVersion", kind.api_version)):
        if (body.get(field) or expected) != expected:
            raise BadRequest(
                f"the {field} of the object is {quoted(body[field])}, and this URL takes {expected}"
            )
    if target.name and metadata.get("name") != target.name:
        raise BadRequest("the name of the object does not match the name on the URL")
    if target.namespace and (metadata.get("namespace") or target.namespace) != target.namespace:
        raise BadRequest("the namespace of the object does not match the namespace on the URL")
    return {**body, "metadata": {**metadata, "namespace": target.namespace}}


class FieldCheck:
    """Does what `fieldValidation` asks. The warnings are of the last run, since a write may run again."""

    def __init__(self, exchange: Exchange, *, patch: bool = False) -> None:
        self._mode, self._patch = exchange.query.get("fieldValidation"), patch
        self._warnings = exchange.call.warnings

    def __call__(self, kind: Kind, body: Json, unknown: list[UnknownField]) -> None:
        name = body["metadata"].get("name", "")
        if not self._mode:  # dropped, a mistyped selector or limit would select more, or limit less
            meant = [each for each in unknown if _is_for_spec(kind, each) and each.value not in ("", [], {})]
            if meant:
                raise Invalid.of(
                    kind,
                    name,
                    *(Mistake.forbidden(each.field, "unknown field") for each in meant[:MOST_CAUSES]),
                )
        self._report(kind, name, "unknown", [each.field for each in unknown[:MOST_CAUSES]])

    def duplicates(self, kind: Kind, name: str, raw: bytes) -> None:
        """For a JSON body. It takes a second, slower parse, so only a client that asks gets it."""
        if self._mode not in ("Strict", "Warn"):
            return
        twice = []

        def note(pairs: list[tuple[str, Any]]) -> None:
            seen = set()
            for key, _ in pairs:
                if key in seen:
                    twice.append(key)
                seen.add(key)

        json.loads(raw, object_pairs_hook=note)
        if twice:
            self._report(kind, name, "duplicate", twice)

    def _report(self, kind: Kind, name: str, what: str, fields: list[str]) -> None:
        faults = {field: f"{what} field {quoted(field, 400)}" for field in fields[:MOST_CAUSES]}
        if self._mode == "Strict":
            if self._patch:
                causes = (
                    Mistake(field, f"strict decoding error: {fault}") for field, fault in faults.items()
                )
                raise Invalid.of(kind, name, *causes)
            raise undecodable(kind, f"strict decoding error: {', '.join(faults.values())}")
        if self._mode != "Ignore":
            self._warnings += [fault for fault in faults.values() if fault not in self._warnings]


def _is_for_spec(kind: Kind, unknown: UnknownField) -> bool:
    """Also one that is only indented too little."""
    return unknown.path[0] == "spec" or (
        len(unknown.path) == 1 and unknown.path[0] in (shape_of(kind).at("spec").fields or ())
    )
