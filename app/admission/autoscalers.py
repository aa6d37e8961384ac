from app.model.objects import Json
from app.store.transaction import Transaction


def prepare(tx: Transaction, old: Json | None, new: Json) -> None:
    pass
