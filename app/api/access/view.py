"""What a caller may see."""

from collections.abc import Hashable

from app.api.access.caller import Caller
from app.store.records import Objects, Record


class View:
    """True of `objects` as they are now: make a new one after an await."""

    def __init__(self, caller: Caller, objects: Objects) -> None:
        self.everything = caller.role == "admin"
        self.key: Hashable = self.everything
        """Equal for callers who see the same, so it can key a cache."""

    def namespace(self, name: str) -> bool:
        return self.everything

    def cluster(self, name: str) -> bool:
        return self.everything

    def cluster_set(self, name: str) -> bool:
        return self.everything

    def record(self, record: Record) -> Record | None:
        """The record as the caller may see it, which may be less than all of it. None if not at all."""
        return record if self.everything else None
