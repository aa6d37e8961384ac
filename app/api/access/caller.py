"""Authentication: from a request's token to who is calling."""

from collections.abc import Mapping
from dataclasses import dataclass

from app.admission import tokens
from app.model.errors import Unauthorized
from app.model.kinds import TOKEN
from app.store.records import Objects


@dataclass(frozen=True)
class Caller:
    name: str
    role: str
    token_record: str

    def is_valid(self, objects: Objects) -> bool:
        """False once the token is revoked. Writes check it as they commit, and watches as they go."""
        return objects.get(TOKEN, "", self.token_record) is not None


def authenticate(objects: Objects, headers: Mapping[str, str]) -> Caller:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise Unauthorized("send a token, as in: Authorization: Bearer TOKEN")
    if (record := tokens.find(objects, token.strip())) is None:
        raise Unauthorized("the token is not known to this hub")
    return Caller(record.body["spec"]["name"], record.body["spec"]["role"], record.name)
