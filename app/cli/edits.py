"""Small changes to objects that exist."""

from collections.abc import Callable
from copy import deepcopy

from app.client.errors import HubError
from app.client.hub import Client
from app.model.kinds import Kind
from app.model.objects import Json

ATTEMPTS = 10


def change(
    client: Client, kind: Kind, name: str, namespace: str, edit: Callable[[Json], None], *, dry_run: bool
) -> tuple[Json, bool]:
    """Reads, edits in place and writes, again if another write came between. Also says if anything changed."""
    for attempts_left in reversed(range(ATTEMPTS)):
        old = client.get(kind, name, namespace)
        new = deepcopy(old)
        edit(new)
        try:
            stored = old if new == old else client.replace(kind, new, dry_run=dry_run)
            break
        except HubError as error:
            if error.code != 409 or not attempts_left:
                raise
    return stored, stored != old
