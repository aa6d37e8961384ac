"""Server-side apply: who owns which field, and what follows when a manager sets, omits or contests one.

Ownership is kept only from an object's first apply on, so that other objects stay small.
"""

from collections.abc import Set
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson

from app.model.base import MOST_ITEMS
from app.model.errors import MOST_CAUSES, ApiError, Cause, Conflict, Invalid, quoted
from app.model.fields import Path, fields_of, from_tree, merged, pruned, spelled, to_tree
from app.model.kinds import Kind
from app.model.objects import Json, annotations_of, dig
from app.model.schemas import schema_of
from app.model.times import timestamp
from app.model.validation import validate

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_LAST_APPLIED_PATH = ("f:metadata", "f:annotations", f"f:{LAST_APPLIED}")
_OWNABLE_METADATA = ("labels", "annotations", "finalizers", "ownerReferences", "generateName")


class Author(NamedTuple):
    """Who makes a write, and how."""

    manager: str
    subresource: str = ""
    applied: Json | None = None
    """In a server-side apply, everything that the manager wants to own."""
    force: bool = False

    @property
    def owner(self) -> "Owner":
        return Owner(self.manager, "Update" if self.applied is None else "Apply", self.subresource)


HUB = Author("berth")


class Owner(NamedTuple):
    manager: str
    operation: str
    subresource: str


@dataclass
class Share:
    paths: set[Path]
    time: str | None


def apply_to(kind: Kind, live: Json, author: Author) -> Json:
    """`live` with what the author sets, and without what only the author owned and now leaves out."""
    assert author.applied is not None
    schema, shares = schema_of(kind.model), _shares(live)
    wanted = _fields(kind, author.applied, author.subresource).keys()
    had = shares.pop(author.owner).paths if author.owner in shares else set()
    kept = set(wanted).union(*(share.paths for share in shares.values()))
    body: Json = merged(pruned(live, schema, had - kept, kept | {("f:metadata",)}), author.applied, schema)
    if author.manager == "kubectl" and LAST_APPLIED in annotations_of(live):
        # Kept current, so that a return to client-side apply removes the right fields.
        annotations = dig(body, "metadata", "annotations")
        if isinstance(annotations, dict) and not dig(author.applied, "metadata", "annotations", LAST_APPLIED):
            text = orjson.dumps(author.applied, option=orjson.OPT_SORT_KEYS).decode() + "\n"
            body["metadata"] = {**body["metadata"], "annotations": {**annotations, LAST_APPLIED: text}}
    return body


def record(kind: Kind, old: Json | None, new: Json, author: Author, now: float) -> None:
    """Sets the managedFields of `new`, which is valid. Refuses an apply that changes what others own."""
    metadata, time = new["metadata"], timestamp(now)
    # A client that does not know of managedFields keeps them, and one that sends `[{}]` clears them.
    shares = _shares(new if "managedFields" in metadata or old is None else old)
    metadata.pop("managedFields", None)
    if not _is_tracked(shares):
        if author.applied is None:
            return
        shares = _first_shares(kind, old, author.subresource, time) if old else {}

    before, after = _fields(kind, old or {}), _fields(kind, new)
    changed = {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}
    mine = shares.setdefault(author.owner, Share(set(), time))
    if author.applied is None:
        paths = mine.paths | changed if old else mine.paths
    else:
        paths = set(_fields(kind, author.applied, author.subresource))
        if old and not author.force:
            _refuse_conflicts(kind, shares, author, paths & changed)
        changed &= paths | mine.paths
    for owner, share in shares.items():
        if owner != author.owner:
            share.paths = (share.paths - changed if old else share.paths) & after.keys()
    paths &= after.keys()
    if changed or paths != mine.paths:
        mine.paths, mine.time = paths, time

    shares = {owner: share for owner, share in shares.items() if share.paths}
    if len(shares) > MOST_ITEMS:
        cause = Cause.forbidden("metadata.managedFields", f"an object may have at most {MOST_ITEMS} managers")
        raise Invalid.of(kind, metadata["name"], cause)
    if _is_tracked(shares):
        metadata["managedFields"] = [_entry(kind, owner, share) for owner, share in shares.items()]


def _fields(kind: Kind, body: Json, subresource: str | None = None) -> dict[Path, Any]:
    """Those that can be owned: all of them, or those that a write to the subresource can set."""
    metadata = body.get("metadata") or {}
    ownable = {
        "metadata": {field: metadata[field] for field in _OWNABLE_METADATA if metadata.get(field)} or None,
        "spec": body.get("spec"),
        "status": body.get("status"),
    }
    if subresource is not None:
        ownable = {k: v for k, v in ownable.items() if (k == "status") == (subresource == "status")}
    return dict(fields_of({k: v for k, v in ownable.items() if v}, schema_of(kind.model)))


def _is_tracked(shares: dict[Owner, Share]) -> bool:
    return any(owner.operation == "Apply" for owner in shares)


def _shares(body: Json) -> dict[Owner, Share]:
    shares: dict[Owner, Share] = {}
    for entry in body["metadata"].get("managedFields", ()):
        owner = Owner(entry["manager"], entry.get("operation", "Update"), entry.get("subresource", ""))
        shares.setdefault(owner, Share(set(), entry.get("time"))).paths.update(
            from_tree(entry.get("fieldsV1"))
        )
    return shares


def _first_shares(kind: Kind, old: Json, subresource: str, time: str) -> dict[Owner, Share]:
    """Owners for what was there before the first apply.

    kubectl takes over all fields of whoever owns its last-applied annotation, and then removes those that the
    file lacks. So that owner gets only what the annotation lists, and not a label that was added by hand.
    """
    existing, last = _fields(kind, old, None if subresource == "status" else ""), _last_applied(kind, old)
    listed = {path for path in existing if path == _LAST_APPLIED_PATH or last.get(path) == existing[path]}
    return {
        Owner("kubectl-client-side-apply", "Update", ""): Share(listed, time),
        Owner("before-first-apply", "Update", ""): Share(existing.keys() - listed, time),
    }


def _last_applied(kind: Kind, body: Json) -> dict[Path, Any]:
    try:
        last = orjson.loads(annotations_of(body).get(LAST_APPLIED, ""))
        # With its defaults, as it would have been stored.
        return _fields(kind, validate(kind, last)[0], "") if isinstance(last, dict) else {}
    except (orjson.JSONDecodeError, ApiError):
        return {}


def _refuse_conflicts(kind: Kind, shares: dict[Owner, Share], author: Author, taken: Set[Path]) -> None:
    # kubectl does not contest what it set itself, with client-side apply.
    excused = Owner("kubectl-client-side-apply", "Update", "") if author.manager == "kubectl" else None
    causes = [
        Cause(spelled(path), f"conflict with {_described(kind, owner)}", "FieldManagerConflict")
        for owner, share in shares.items()
        if owner not in (author.owner, excused)
        for path in sorted(share.paths & taken)
    ]
    if causes:
        count = f"{len(causes)} conflict{'s' if len(causes) > 1 else ''}"
        causes = causes[:MOST_CAUSES]
        raise Conflict(
            f"Apply failed with {count}: {'; '.join(f'{cause.message}: {cause.field}' for cause in causes)}",
            {"causes": [{"reason": c.reason, "message": c.message, "field": c.field} for c in causes]},
        )


def _described(kind: Kind, owner: Owner) -> str:
    subresource = f" with subresource {quoted(owner.subresource)}" if owner.subresource else ""
    return (
        quoted(owner.manager)
        + subresource
        + (f" using {kind.api_version}" if owner.operation == "Update" else "")
    )


def _entry(kind: Kind, owner: Owner, share: Share) -> Json:
    entry = {
        "manager": owner.manager,
        "operation": owner.operation,
        "apiVersion": kind.api_version,
        "time": share.time,
        "fieldsType": "FieldsV1",
        "fieldsV1": to_tree(share.paths),
        "subresource": owner.subresource or None,
    }
    return {field: value for field, value in entry.items() if value is not None}
