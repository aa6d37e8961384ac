"""Merge patch (RFC 7386), JSON patch (RFC 6902) and Kubernetes' strategic merge patch.

None of them changes its arguments.
"""

from typing import Any

import orjson

from app.model.errors import BadRequest, Invalid, TooLarge, quoted
from app.model.objects import Json
from app.model.schemas import child_of, list_keys

MOST_OPERATIONS = 1000
MOST_COPIED_BYTES = 1024 * 1024


def merge_patch(target: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge_patch(merged.get(key), value)
    return merged


def json_patch(target: Json, operations: Any) -> Any:
    from jsonpatch import JsonPatch, JsonPatchException
    from jsonpointer import JsonPointerException, resolve_pointer

    if not isinstance(operations, list) or not all(isinstance(each, dict) for each in operations):
        raise BadRequest('a JSON patch is a list such as [{"op": "remove", "path": "/spec/predicates"}]')
    if len(operations) > MOST_OPERATIONS:
        raise TooLarge(f"a JSON patch may have at most {MOST_OPERATIONS} operations")
    (result, operations), copied = orjson.loads(orjson.dumps([target, operations])), 0
    for index, operation in enumerate(operations):
        try:
            # A few copies of the whole into itself would fill the memory.
            if operation.get("op") == "copy":
                copied += len(orjson.dumps(resolve_pointer(result, operation.get("from", ""))))
                if copied > MOST_COPIED_BYTES:
                    raise TooLarge(f"a JSON patch may copy at most {MOST_COPIED_BYTES} bytes")
            result = JsonPatch(_as_kubernetes_reads(operation, result)).apply(result, in_place=True)
        except (JsonPatchException, JsonPointerException, TypeError, ValueError, LookupError, RecursionError):
            # The library's own message would quote the whole object.
            why = (
                "the test failed"
                if operation.get("op") == "test"
                else "it is malformed, or its path does not exist"
            )
            raise Invalid(f"operation {index} of the JSON patch, {quoted(operation)}: {why}") from None
    return result


def _as_kubernetes_reads(operation: Json, target: Any) -> list[Json]:
    """Unlike the RFC, it lets `replace` set a field that is absent, and `test` find such a field to be null."""
    from jsonpointer import JsonPointer

    if operation.get("op") in ("replace", "test") and isinstance(operation.get("path"), str):
        parent, field = JsonPointer(operation["path"]).to_last(target)
        if isinstance(parent, dict) and field is not None and field not in parent:
            if operation["op"] == "replace":
                return [{**operation, "op": "add"}]
            if operation["value"] is None:
                return []
    return [operation]


def strategic_patch(target: Any, patch: Any, schema: Json) -> Any:
    """A merge patch in which keyed lists and sets merge too, and keys that start with `$` give orders."""
    if isinstance(patch, list) and (keys := list_keys(schema)) is not None:
        return _merged_list(target if isinstance(target, list) else [], patch, keys, schema["items"])
    if not isinstance(patch, dict):
        return patch
    if (order := patch.get("$patch", "merge")) not in ("merge", "replace", "delete"):
        raise BadRequest(f"$patch must be merge, replace or delete, not {quoted(order)}")
    if order == "delete":
        return {}
    merged = dict(target) if isinstance(target, dict) and order == "merge" else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        elif not key.startswith("$"):
            merged[key] = strategic_patch(merged.get(key), value, child_of(schema, key))
    for key, value in patch.items():
        if key.startswith("$") and key != "$patch":
            field = key.partition("/")[2]
            merged = _obey(merged, key, value, list_keys(child_of(schema, field)) or [])
    return merged


def _identity(item: Any, keys: list[str]) -> bytes:
    return orjson.dumps([item.get(key) for key in keys] if keys and isinstance(item, dict) else item)


def _merged_list(target: list[Any], patch: list[Any], keys: list[str], schema: Json) -> list[Any]:
    replace = {"$patch": "replace"}
    items = {} if replace in patch else {_identity(item, keys): item for item in target}
    for item in patch:
        identity = _identity(item, keys)
        if isinstance(item, dict) and item.get("$patch") == "delete":
            items.pop(identity, None)
        elif item != replace:
            items[identity] = strategic_patch(items.get(identity), item, schema)
    return list(items.values())


def _obey(merged: Json, directive: str, listed: Any, keys: list[str]) -> Json:
    order, _, field = directive.partition("/")
    if order not in ("$retainKeys", "$deleteFromPrimitiveList", "$setElementOrder") or not isinstance(
        listed, list
    ):
        raise BadRequest(f"{quoted(directive)} is not a directive of a strategic merge patch, with a list")
    places = {_identity(item, keys): place for place, item in enumerate(listed)}
    if order == "$retainKeys":
        return {key: value for key, value in merged.items() if _identity(key, keys) in places}
    if not isinstance(items := merged.get(field), list):
        return merged
    if order == "$deleteFromPrimitiveList":
        return {**merged, field: [item for item in items if _identity(item, keys) not in places]}
    return {**merged, field: sorted(items, key=lambda item: places.get(_identity(item, keys), len(places)))}
