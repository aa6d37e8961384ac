"""The `continue` token, and the revision that a read shows."""

import base64
from typing import NamedTuple

from app.api.kube.query import Query
from app.model.errors import BadRequest, Expired
from app.model.objects import Key


class Position(NamedTuple):
    """A list goes on after this object, as of this revision. Any replica can take it up."""

    revision: int
    after: Key = ("", "")

    def token(self) -> str:
        return base64.urlsafe_b64encode("/".join((str(self.revision), *self.after)).encode()).decode()


def reached(revision: int, head: int) -> int:
    """A revision beyond the head comes from another database, or from before a restore."""
    if revision > head:
        raise Expired(f"too large resource version: {revision}, current: {head}")
    return revision


def position_of(query: Query, head: int) -> Position:
    asked, match = query.number("resourceVersion"), query.get("resourceVersionMatch")
    if token := query.get("continue"):
        if asked or match:
            raise BadRequest("continue cannot be combined with resourceVersion or resourceVersionMatch")
        try:
            revision, namespace, name = base64.urlsafe_b64decode(token).decode().split("/")
            return Position(reached(max(0, int(revision)), head), (namespace, name))
        except ValueError:
            raise BadRequest("continue key is not valid: pass metadata.continue of the last page") from None
    if match == "Exact" and not asked:
        raise BadRequest("resourceVersionMatch=Exact needs a resourceVersion other than 0")
    exact = match == "Exact" or (not match and query.number("limit"))
    return Position(asked if reached(asked, head) and exact else head)
