from starlette.responses import Response

from app.admission import writes
from app.api.kube.bodies import FieldCheck, addressed, as_object, media_type_of, parse_json
from app.api.kube.exchange import Exchange
from app.api.kube.writes import existing, part_of, respond
from app.model.errors import UnsupportedMediaType
from app.model.patches import merge_patch
from app.store.records import Record
from app.store.transaction import Transaction


async def patch(exchange: Exchange) -> Response:
    _, request, target, _ = exchange
    if media_type_of(request) != "application/merge-patch+json":
        raise UnsupportedMediaType("the body must be application/merge-patch+json")
    body, check = as_object(parse_json(await request.body())), FieldCheck(exchange, patch=True)

    def operation(tx: Transaction) -> Record:
        old = existing(tx, target)
        new = addressed(merge_patch(old.body, body), target)
        return writes.update(tx, old, new, part=part_of(target), on_unknown=check)

    return await respond(exchange, operation)
