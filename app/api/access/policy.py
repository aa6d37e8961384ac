"""Authorization. It denies by default."""

from typing import NamedTuple

from app.api.access.caller import Caller
from app.model.errors import Forbidden
from app.store.transaction import Transaction


class Action(NamedTuple):
    verb: str
    """get, list, watch, create, update, patch, delete or deletecollection."""
    resource: str
    """A plural, with its subresource if any: "placements", "placements/status", "placements/explain"."""
    namespace: str = ""
    name: str = ""


def authorize(caller: Caller, action: Action) -> None:
    if caller.role != "admin":
        raise Forbidden(f"{caller.name} may not {action.verb} {action.resource}")


def authorize_write(caller: Caller, tx: Transaction, start: int) -> None:
    """Judges what an operation did since the revision `start`, for rules that depend on the objects."""
    if caller.role != "admin":
        raise Forbidden(f"{caller.name} may not write")
