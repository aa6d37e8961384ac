"""What a handler gets: the store, as one authorized caller may use it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from fastapi import Depends, Request

from app.admission import writes
from app.admission.losses import NO_LOSSES, Losses, losses_since
from app.api.access.audit import log_write
from app.api.access.caller import Caller
from app.api.access.policy import Action, authorize, authorize_write
from app.api.access.view import View
from app.api.reports import Previewed, Report, losses_header
from app.api.responses import warning_header
from app.index.records import Change
from app.journal import entries
from app.model.errors import BadRequest, Unauthorized
from app.simulation import simulate
from app.store import cel_results
from app.store.store import Store
from app.store.transaction import Transaction

T = TypeVar("T")
MOST_WARNINGS = 20


class _Written(NamedTuple):
    warnings: list[str]
    changes: list[Change]
    losses: Losses


@dataclass
class Call:
    store: Store
    caller: Caller
    report: Report | None = None
    warnings: list[str] = field(default_factory=list)
    """Sent as Warning headers."""
    resource: str = ""
    """What the route's rule names, on Berth's own routes."""
    undoes: Collection[int] = ()
    """The journal entries that its write takes back."""
    deed: entries.Deed | None = None
    urgent: bool = False
    """Its writes may start a failover, so they interrupt a long write."""
    _losses: Losses = NO_LOSSES
    _spans: list[tuple[int, int]] = field(default_factory=list)
    """The first and the last revision of each write. The first is the id of its journal entry."""

    def view(self) -> View:
        return View(self.caller, self.store.mirror.objects)

    async def write(self, operation: Callable[[Transaction], T], *, dry_run: bool = False) -> T:
        # A cluster's first heartbeat may remove an annotation, and no person wrote that.
        journalled = self.resource != "managedclusters/heartbeat"

        def as_caller(tx: Transaction) -> tuple[T, _Written]:
            if not self.caller.is_valid(tx.state.objects):
                raise Unauthorized("the token is no longer valid")
            start = tx.revision
            result = operation(tx)
            authorize_write(self.caller, tx, start, self.resource)
            if journalled and not dry_run:
                entries.record(tx, start, self.caller.name, self.undoes, self.deed)
            losses = losses_since(tx, start, with_edits=journalled and not self.report, is_stored=not dry_run)
            return result, _Written(tx.warnings, tx.since(start), losses)

        if self.report == "moves":
            if not dry_run:
                raise BadRequest("Berth-Report: moves goes only with dryRun=All")
            raise Previewed(await simulate.predict(self.store, _emptying(as_caller), self.view().namespace))
        result, written = await cel_results.retrying(
            self.store, lambda: self.store.write(as_caller, dry_run=dry_run, urgent=self.urgent)
        )
        self.warnings += written.warnings
        if written.losses is not NO_LOSSES:
            self._losses += written.losses
        if not dry_run and written.changes:
            log_write(self.caller, written.changes)
            self._spans.append((written.changes[0].revision, written.changes[-1].revision))
        return result

    @property
    def has_more_to_say(self) -> bool:
        return bool(self.warnings or self.report) or self._losses is not NO_LOSSES

    async def headers(self) -> list[tuple[bytes, bytes]]:
        """What the answer says of the call's writes."""
        warnings = self.warnings if self.report else [*self._losses.warnings(), *self.warnings]
        headers = [*map(warning_header, warnings[:MOST_WARNINGS])]
        if self.report and self._spans:
            ids, last = [first for first, _ in self._spans], self._spans[-1][1]
            headers.append(await losses_header(self.store, ids, last, self._losses.emptied, self.view()))
        return headers


def _emptying(operation: Callable[[Transaction], object]) -> simulate.Operation:
    def run(tx: Transaction) -> None:
        start = tx.revision
        operation(tx)
        writes.empty_namespaces(tx, start)

    return run


@dataclass(frozen=True)
class Rule:
    """Authorizes a FastAPI route, taking `namespace` and `name` from its path."""

    verb: str
    resource: str

    async def __call__(self, request: Request) -> Call:
        call: Call = request.scope["berth.call"]
        path = request.path_params
        authorize(
            call.caller, Action(self.verb, self.resource, path.get("namespace", ""), path.get("name", ""))
        )
        call.resource = self.resource
        return call


def allowed(verb: str, resource: str) -> Any:
    """For `call: Annotated[Call, allowed("get", "placements/explain")]`. The mirror is up to date by then."""
    return Depends(Rule(verb, resource))
