"""An object as a set of fields that can be owned, named as `managedFields` names them.

A step of a path is `f:name` for a field, `k:{"type":"Ready"}` for an item of a keyed list, or `v:"a"` for a
member of a set.
"""

from collections.abc import Iterator, Set
from typing import Any

import orjson

from app.model.objects import Json
from app.model.schemas import child_of, list_keys

Path = tuple[str, ...]
PRESENT = object()
"""The value of a list's item or of an empty object, which is owned apart from what is in it."""


def _parts(value: Any, schema: Json) -> list[tuple[str, Any, Json]] | None:
    """The step, value and schema of each part. None for a value that is only set whole."""
    if isinstance(value, dict) and schema.get("type") == "object":
        if schema.get("x-kubernetes-map-type") != "atomic":
            return [(f"f:{name}", part, child_of(schema, name)) for name, part in value.items()]
    elif isinstance(value, list) and (keys := list_keys(schema)) is not None:
        return [(_step(item, keys), item, schema["items"]) for item in value]
    return None


def _step(item: Any, keys: list[str]) -> str:
    if keys and isinstance(item, dict):
        return "k:" + orjson.dumps({key: item.get(key) for key in sorted(keys)}).decode()
    return "v:" + orjson.dumps(item).decode()


def _is_omitted(value: Any, schema: Json) -> bool:
    """`labels:` with nothing under it says nothing about labels."""
    return value is None and schema.get("type") in ("object", "array")


def fields_of(value: Any, schema: Json, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    parts = _parts(value, schema)
    if parts is None:
        if not _is_omitted(value, schema):
            yield path, value
        return
    if path and (path[-1].startswith("k:") or value == {}):
        yield path, PRESENT
    for step, part, inner in parts:
        yield from fields_of(part, inner, (*path, step))


def merged(live: Any, applied: Any, schema: Json) -> Any:
    """`live` with every field of `applied` set. Changes neither."""
    parts = _parts(applied, schema)
    if parts is None:
        return live if _is_omitted(applied, schema) else applied
    result = {step: part for step, part, _ in _parts(live, schema) or ()}
    seen, repeated = set(), []
    for step, part, inner in parts:
        if step in seen:
            repeated.append(part)  # left in, for validation to refuse
        else:
            result[step] = merged(result.get(step), part, inner)
        seen.add(step)
    if isinstance(applied, dict):
        return {step[2:]: part for step, part in result.items()}
    return [*result.values(), *repeated]


def pruned(live: Json, schema: Json, dropped: Set[Path], kept: Set[Path]) -> Json:
    """`live` without the `dropped` fields, and without the items and objects that only they held up."""
    doomed, needed = (
        {path[:end] for path in paths for end in range(1, len(path) + 1)} for paths in (dropped, kept)
    )

    def prune(value: Any, schema: Json, path: Path, keys: list[str]) -> Any:
        result = []
        for step, part, inner in _parts(value, schema) or ():
            here = (*path, step)
            if here in doomed and step[2:] not in keys:
                divisible = _parts(part, inner) is not None
                # Maps, lists and the spec itself also hold what the hub put there, which nobody owns.
                shared = divisible and (not path or "properties" not in inner)
                if here not in needed and not shared:
                    continue
                if divisible:
                    part = prune(part, inner, here, list_keys(schema) or [])
                    if not part and here not in needed:
                        continue
            result.append((step[2:], part))
        return dict(result) if isinstance(value, dict) else [part for _, part in result]

    remaining: Json = prune(live, schema, (), [])
    return remaining


def to_tree(paths: Set[Path]) -> Json:
    tree: Json = {}
    for path in sorted(paths):
        node = tree
        for end, step in enumerate(path, 1):
            node = node.setdefault(step, {})
            if end < len(path) and path[:end] in paths:
                node["."] = {}
    return tree


def from_tree(tree: Any, path: Path = ()) -> Iterator[Path]:
    if path and (not tree or (isinstance(tree, dict) and "." in tree)):
        yield path
    for step, branch in tree.items() if isinstance(tree, dict) else ():
        if step != ".":
            yield from from_tree(branch, (*path, step))


def spelled(path: Path) -> str:
    """As in `.status.conditions[type="Ready"].reason`."""
    text = ""
    for step in path:
        if step.startswith("k:"):
            pairs = (f"{key}={orjson.dumps(value).decode()}" for key, value in orjson.loads(step[2:]).items())
            text += f"[{','.join(pairs)}]"
        else:
            text += f"[={step[2:]}]" if step.startswith("v:") else f".{step[2:]}"
    return text
