"""Authorization. What no grant here allows is denied."""

from collections.abc import Iterable
from typing import NamedTuple

from app.admission import storage
from app.api.access.caller import Caller
from app.api.access.changes import fault_in
from app.index.records import Change
from app.model.errors import Forbidden, quoted
from app.model.registry import KINDS, TOKEN, Kind
from app.store.transaction import Transaction


class Action(NamedTuple):
    verb: str
    """get, list, watch, create, update, patch, delete or deletecollection."""
    resource: str
    """A plural, with its subresource if any: "placements", "placements/status", "placements/explain"."""
    namespace: str = ""
    name: str = ""


READ = ("get", "list", "watch")
WRITE = ("create", "update", "patch", "delete", "deletecollection")

Grants = frozenset[tuple[str, str]]
"""Pairs of a verb and a resource."""


def _grants(verbs: Iterable[str], *resources: str) -> Grants:
    return frozenset((verb, resource) for verb in verbs for resource in resources)


def _reads(*plurals: str) -> Grants:
    return _grants(READ, *plurals) | _grants(["get"], *(f"{plural}/status" for plural in plurals))


HELD_UNDO = "undo/held"
"""In place of a route's resource: someone on call takes back a change whose moves are pending, whoever made it."""

EVERYONE = _grants(["get"], "discovery") | _grants(["create"], "selfreviews")
# In the caller's namespaces. A list or a watch may span all namespaces, and shows only those.
TEAM_READS = (
    _reads("placements", "placementdecisions", "horizontalpodautoscalers")
    | _reads("managedclustersetbindings", "resourcequotas")
    | _grants(READ, "events")
    | _grants(["list"], "usage")
    | _grants(["get"], "placements/scale", "placements/explain", "placements/history", "placements/inputs")
    | _grants(["get"], "placements/rollout")
)
TEAM_WRITES = (
    _grants(WRITE, "placements", "horizontalpodautoscalers")
    | _grants(["update", "patch"], "placements/scale")
    | _grants(
        ["create"], "placements/rebalance", "placements/readiness", "placements/rollout", "moves/approve"
    )
)
# Each object that these write is authorized on its own.
TEAM_ROUTES = _grants(["create"], "apply", "batch", "undo")
# These belong to no namespace. What they show passes through the caller's view.
FLEET_READS = (
    _reads("namespaces", "managedclusters", "managedclustersets", "clustersetquotas", "clusterresourcequotas")
    | _reads("maintenancewindows")
    | _grants(["get"], "managedclustersets/quota", "overview")
    | _grants(["get", "list"], "changes")
    | _grants(["list"], "moves")
    | _grants(["create"], "what-if", "footprint", "sign-in-codes")
)
HUB_READS = (
    TEAM_READS
    | FLEET_READS
    | _reads(*(kind.plural for kind in KINDS if not kind.admin_only))
    | _grants(["get"], "export", "metrics", "check/retire")
)
# What a write may then change in a cluster is judged in `changes.py`.
ON_CALL = _grants(["update", "patch"], "managedclusters") | _grants(
    ["create"], "batch", "undo", "placements/rebalance", "placements/rollout", "moves/approve"
)
OWN_CLUSTER = _reads("managedclusters") | _grants(["create"], "managedclusters", "managedclusters/heartbeat")
OWN_SCORES = (
    _reads("addonplacementscores")
    | _grants(WRITE, "addonplacementscores")
    | _grants(["update", "patch"], "addonplacementscores/status")
)
# Each item that these carry is authorized on its own.
AGENT_ROUTES = _grants(["create"], "batch", "placements/readiness", "scores")


def is_allowed(caller: Caller, action: Action) -> bool:
    """It reads no object, so a refusal says nothing of what exists."""
    return _role_allows(caller, action) or any(_role_allows(each, action) for each in caller.other_roles)


def _role_allows(caller: Caller, action: Action) -> bool:
    verb, resource, namespace, name = action
    asked = verb, resource
    if caller.session_record and verb not in READ and asked != ("create", "what-if"):
        return False
    if caller.role == "admin" or asked in EVERYONE:
        return True
    spans_all = not namespace and verb in ("list", "watch")
    if caller.role == "agent":
        if asked in OWN_CLUSTER:
            return name in ("", caller.cluster)
        if asked in AGENT_ROUTES:
            return True
        return asked in OWN_SCORES and (spans_all or namespace == caller.cluster)
    if caller.role == "operator":
        return asked in HUB_READS or asked in ON_CALL
    if caller.role == "viewer" and not caller.namespaces:
        return asked in HUB_READS
    if caller.role not in ("viewer", "tenant"):
        return False
    if asked in TEAM_READS:
        return spans_all or namespace in caller.namespaces
    if asked in FLEET_READS:
        return resource.partition("/")[0] != "namespaces" or not name or name in caller.namespaces
    if asked in TEAM_WRITES:
        # An approval names its namespace in its body, and is authorized again with it.
        is_named_later = resource == "moves/approve" and not namespace
        return caller.role == "tenant" and (namespace in caller.namespaces or is_named_later)
    return caller.role == "tenant" and asked in TEAM_ROUTES


def authorize(caller: Caller, action: Action) -> None:
    if is_allowed(caller, action):
        return
    only_reads = caller.session_record and action.verb not in READ
    who = "a dashboard session can only read, and" if only_reads else _who(caller)
    name = f" {quoted(action.name)}" if action.name else ""
    where = f" in namespace {quoted(action.namespace)}" if action.namespace else ""
    raise Forbidden(f"{who} may not {action.verb} {action.resource}{name}{where}")


def authorize_object(caller: Caller, verb: str, kind: Kind, namespace: object, name: object) -> None:
    """For an object that a body names. Call it before looking the object up, and even if nothing will change."""
    authorize(
        caller, Action(verb, kind.plural, str(namespace or "") if kind.namespaced else "", str(name or ""))
    )


def authorize_write(caller: Caller, tx: Transaction, start: int, resource: str = "") -> None:
    """Judges what an operation did since the revision `start`, for rules that depend on the objects."""
    if caller.role == "admin" or resource == HELD_UNDO:
        return
    for change in tx.since(start):
        if change.revision in tx.derived or (change.kind is TOKEN and resource == "sign-in-codes"):
            continue
        authorize_change(caller, change, tx, resource)
    storage.check_tenants_write(
        tx,
        (
            each
            for each in tx.since(start)
            if each.revision not in tx.derived and each.record.namespace in caller.read_namespaces
        ),
    )


def authorize_change(caller: Caller, change: Change, tx: Transaction, resource: str = "") -> None:
    """One role must allow the whole change."""
    if caller.role != "admin" and all(
        faults := [fault_in(each, change, tx, resource) for each in caller.roles]
    ):
        raise Forbidden.of(change.kind, change.record.name, f"{_who(caller)} may not {faults[0]}")


def _who(caller: Caller) -> str:
    return f"the {' and '.join(each.role for each in caller.roles)} {quoted(caller.name)}"
