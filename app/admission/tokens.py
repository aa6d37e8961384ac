"""Bearer tokens. Only a token's hash is stored, as the name of its record."""

import hashlib
import secrets

from app.model.kinds import TOKEN
from app.model.objects import Json
from app.store.records import Objects, Record
from app.store.transaction import Transaction


def _digest(token: str) -> str:
    # 256 random bits cannot be guessed, so a slow hash would add nothing.
    return hashlib.sha256(token.encode()).hexdigest()


def find(objects: Objects, token: str) -> Record | None:
    return objects.get(TOKEN, "", _digest(token))


def mint(tx: Transaction, spec: Json) -> str:
    token = f"berth_{secrets.token_urlsafe(32)}"
    tx.put(TOKEN, {"kind": TOKEN.name, "metadata": {"name": _digest(token)}, "spec": spec})
    return token
