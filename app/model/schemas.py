"""A model as a structural OpenAPI 3.0 schema, the form in which Kubernetes describes its kinds."""

from functools import cache
from typing import TYPE_CHECKING

from app.model.objects import Json

if TYPE_CHECKING:
    from pydantic import BaseModel


@cache
def schema_of(model: "type[BaseModel]") -> Json:
    """With no references and no nulls. It is shared: do not change it."""
    schema = model.model_json_schema()
    return _structural(schema, schema.get("$defs", {}))


def list_keys(schema: Json) -> list[str] | None:
    """The fields that tell a list's items apart: none for a set. None for a list that is replaced whole."""
    if schema.get("x-kubernetes-list-type") not in ("map", "set"):
        return None
    keys: list[str] = schema.get("x-kubernetes-list-map-keys", [])
    return keys


def child_of(schema: Json, field: str) -> Json:
    child: Json = schema.get("properties", {}).get(field) or schema.get("additionalProperties") or {}
    return child


def _structural(given: Json | bool, definitions: Json) -> Json:
    if isinstance(given, bool):
        return {}
    schema = dict(given)
    if reference := schema.pop("$ref", None):
        return _structural(definitions[reference.rpartition("/")[2]] | schema, definitions)
    if choices := [each for each in schema.pop("anyOf", ()) if each != {"type": "null"}]:
        if len(choices) == 1:
            return _structural(choices[0] | schema, definitions)
        schema["anyOf"] = [_structural(each, definitions) for each in choices]
    for unwanted in ("$defs", "title", "propertyNames"):
        schema.pop(unwanted, None)
    if schema.get("default") is None:
        schema.pop("default", None)
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if "description" in schema:
        schema["description"] = " ".join(schema["description"].split())
    if "properties" in schema:
        schema["properties"] = {k: _structural(v, definitions) for k, v in schema["properties"].items()}
    if "items" in schema:
        schema["items"] = _structural(schema["items"], definitions)
    if values := schema.pop("additionalProperties", None):
        schema["additionalProperties"] = _structural(values, definitions)
    # OpenAPI 3.0 and 3.1 spell exclusive bounds differently, and the bounds here are all on integers.
    if "exclusiveMaximum" in schema:
        schema["maximum"] = schema.pop("exclusiveMaximum") - 1
    if "exclusiveMinimum" in schema:
        schema["minimum"] = schema.pop("exclusiveMinimum") + 1
    return schema
