"""The sums that the ledger keeps."""

from dataclasses import dataclass, field

from app.model.objects import Json, Key
from app.quota.keys import Amounts
from app.quota.terms import Terms

NOTHING: Amounts = {}


@dataclass(slots=True, eq=False)
class Account:
    """What is used on the members of one set, or on the whole hub."""

    members: set[str] = field(default_factory=set)
    held: dict[Key, int] = field(default_factory=dict)
    """How many of the clusters each placement holds."""
    allocatable: Amounts = field(default_factory=dict)
    by_namespace: dict[str, Amounts] = field(default_factory=dict)


@dataclass(slots=True)
class Shares:
    """A quota's `status.namespaces` as last worked out. A decision changes one entry of hundreds."""

    stale: set[str]
    entries: dict[str, Json] = field(default_factory=dict)
    """In order of name."""
    sizes: dict[str, int] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Quota:
    id: str
    terms: Terms
    account: Account
    namespaces: set[str] | None
    """Those that it covers. None for all."""
    used: Amounts = field(default_factory=dict)
    shares: Shares | None = None

    def covers(self, namespace: str) -> bool:
        return self.namespaces is None or namespace in self.namespaces


@dataclass(slots=True)
class Journal:
    """What changes while it is kept."""

    quotas: dict[Quota, Amounts] = field(default_factory=dict)
    clusters: dict[str, Amounts] = field(default_factory=dict)
