"""Applies a list of objects in dependency order."""

from app.admission import writes
from app.model.errors import BadRequest, quoted
from app.model.kinds import KINDS, SERVED, Kind
from app.model.names import DEFAULT_NAMESPACE
from app.model.objects import Json, dig
from app.store.records import Record
from app.store.transaction import Transaction


def kind_of(body: Json) -> Kind:
    if not (kind := SERVED.get(str(body.get("kind")))):
        raise BadRequest(f"Berth does not serve the kind {quoted(body.get('kind'))}")
    return kind


def apply_objects(tx: Transaction, objects: list[Json], part: writes.Part = "main") -> list[Record]:
    records = []
    for body in sorted(objects, key=lambda each: KINDS.index(kind_of(each))):
        kind = kind_of(body)
        namespace = (dig(body, "metadata", "namespace") or DEFAULT_NAMESPACE) if kind.namespaced else ""
        body = {**body, "metadata": {**body.get("metadata", {}), "namespace": namespace}}
        old = tx.get(kind, namespace, body["metadata"].get("name", ""))
        records.append(
            writes.update(tx, old, body, part=part) if old else writes.create(tx, kind, body, part=part)
        )
    return records
