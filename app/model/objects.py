"""Reading and building objects in their JSON form, which is how they are stored and passed around."""

from collections.abc import Mapping
from typing import Any

import orjson

from app.model.names import LAST_APPLIED
from app.model.times import timestamp

Json = dict[str, Any]
Key = tuple[str, str]
"""An object's namespace (empty if it has none) and name."""


def dig(value: Any, *path: str) -> Any:
    """The value at `path`, or None where any step is missing."""
    for step in path:
        if not isinstance(value, dict):
            return None
        value = value.get(step)
    return value


def key_of(body: Json) -> Key:
    return body["metadata"].get("namespace", ""), body["metadata"]["name"]


def labels_of(body: Json) -> dict[str, str]:
    return body["metadata"].get("labels") or {}


def annotations_of(body: Json) -> dict[str, str]:
    return body["metadata"].get("annotations") or {}


def own_annotations(body: Json) -> dict[str, str]:
    """Without the note that an apply leaves."""
    return {key: value for key, value in annotations_of(body).items() if key != LAST_APPLIED}


def without(body: Mapping[str, Any], *fields: str) -> Json:
    rest = dict(body)
    for field in fields:
        rest.pop(field, None)
    return rest


def entries_on(page: Json) -> list[Json]:
    return (page.get("status") or {}).get("decisions") or []


def with_entries(page: Json, entries: list[Json]) -> Json:
    return {**page, "status": {**page.get("status", {}), "decisions": entries}}


def totals_of(quota: Json) -> Json:
    """The part of its status that has `hard` and `used`, whichever kind of quota it is."""
    return dig(quota, "status", "total") or quota.get("status") or {}


def is_terminating(body: Json) -> bool:
    return "deletionTimestamp" in body["metadata"]


def condition_of(body: Json, type: str) -> Json | None:
    conditions: list[Json] = (body.get("status") or {}).get("conditions") or []
    for condition in conditions:
        if condition["type"] == type:
            return condition
    return None


def has_condition(body: Json, type: str, status: str = "True") -> bool:
    condition = condition_of(body, type)
    return condition is not None and condition["status"] == status


def new_condition(body: Json, type: str, status: str, reason: str, message: str, now: float) -> Json:
    """A condition for `body`. It keeps its transition time unless the status changes."""
    old = condition_of(body, type)
    return {
        "type": type,
        "status": status,
        "observedGeneration": body["metadata"].get("generation", 1),
        "lastTransitionTime": old["lastTransitionTime"]
        if old and old["status"] == status
        else timestamp(now),
        "reason": reason,
        "message": message,
    }


def with_condition(body: Json, type: str, status: str, reason: str, message: str, now: float) -> Json:
    """A copy of `body` with that condition set, and the others left in their places."""
    conditions = {c["type"]: c for c in dig(body, "status", "conditions") or ()}
    conditions[type] = new_condition(body, type, status, reason, message, now)
    return {**body, "status": {**body.get("status", {}), "conditions": list(conditions.values())}}


def merge_patch_between(old: Json, new: Json) -> Json:
    patch: Json = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        if old.get(key) != value:
            both_maps = isinstance(value, dict) and isinstance(old.get(key, {}), dict)
            patch[key] = merge_patch_between(old.get(key, {}), value) if both_maps else value
    return patch


def last_applied(body: Json) -> Json:
    """The file from which the object was last applied."""
    try:
        last = orjson.loads(annotations_of(body).get(LAST_APPLIED, "{}"))
    except orjson.JSONDecodeError:
        return {}
    return last if isinstance(last, dict) else {}
