"""The self reviews. They ask the one function that authorizes requests, so they cannot disagree with it."""

from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import Annotated

from fastapi import APIRouter, Request, Response

from app.admission.writes import refuse_unknown
from app.api.access.caller import Caller
from app.api.access.policy import Action, is_allowed
from app.api.call import Call, allowed
from app.api.kube.bodies import addressed, read_object
from app.api.kube.discovery import RESOURCES
from app.api.kube.query import Query
from app.api.kube.target import Target
from app.api.responses import json_response
from app.model.errors import Cause, Invalid
from app.model.kinds import CLUSTER, CLUSTER_SET, NAMESPACE, PLACEMENT, Kind
from app.model.objects import Json
from app.model.reviews import ACCESS_REVIEW, REVIEWS, RULES_REVIEW, SELF_REVIEW
from app.model.validation import validate

router = APIRouter()

# Berth's own routes about one object, which are authorized as its subresources.
_OWN = {
    PLACEMENT: {"explain": ("get",), "history": ("get",), "inputs": ("get",), "rebalance": ("create",)},
    CLUSTER: {"heartbeat": ("create",)},
    CLUSTER_SET: {"quota": ("get",)},
}
_PATHS = {
    "discovery": ["/api", "/api/*", "/apis", "/apis/*", "/openapi/*", "/healthz", "/readyz", "/version"],
    "metrics": ["/metrics"],
}


def _may(caller: Caller, verb: str, kind: Kind, subresource: str, namespace: str, name: str) -> bool:
    resource = "selfreviews" if kind in REVIEWS else f"{kind.plural}/{subresource}".removesuffix("/")
    return is_allowed(caller, Action(verb, resource, namespace if kind.namespaced else "", name))


def _who(caller: Caller, spec: Json) -> Json:
    limits = {"berth.dev/namespaces": sorted(caller.namespaces), "berth.dev/cluster": [caller.cluster]}
    extra = {key: values for key, values in limits.items() if any(values)}
    return {"userInfo": {"username": caller.name, "groups": [f"berth:{caller.role}"], "extra": extra}}


def _access(caller: Caller, spec: Json) -> Json:
    if len(spec) != 1:
        why = "give either resourceAttributes or nonResourceAttributes"
        raise Invalid.of(ACCESS_REVIEW, "", Cause.required("spec", why))
    if is_allowed(caller, Action("*", "*")):
        return {"allowed": True}
    if asked := spec.get("nonResourceAttributes"):
        rules = (rule for rule, paths in _PATHS.items() if any(fnmatchcase(asked["path"], p) for p in paths))
        return {"allowed": any(is_allowed(caller, Action(asked["verb"], rule)) for rule in rules)}
    asked = spec["resourceAttributes"]
    kinds = (k for k in RESOURCES if k.plural == asked["resource"] and asked["group"] in (k.group, "*"))
    where = asked["subresource"], asked["namespace"], asked["name"]
    return {"allowed": any(_may(caller, asked["verb"], kind, *where) for kind in kinds)}


def _resource_rules(caller: Caller, namespace: str) -> Iterator[Json]:
    own_names = {CLUSTER: [caller.cluster] if caller.cluster else [], NAMESPACE: sorted(caller.namespaces)}
    for kind, parts in RESOURCES.items():
        for part, verbs in (parts | _OWN.get(kind, {})).items():
            if may := [verb for verb in verbs if _may(caller, verb, kind, part, namespace, "")]:
                names = {"resourceNames": own_names[kind]} if own_names.get(kind) else {}
                resource = f"{kind.plural}/{part}".removesuffix("/")
                yield {"verbs": may, "apiGroups": [kind.group], "resources": [resource], **names}


def _rules(caller: Caller, spec: Json) -> Json:
    paths = [path for rule in _PATHS if is_allowed(caller, Action("get", rule)) for path in _PATHS[rule]]
    return {
        "resourceRules": list(_resource_rules(caller, spec["namespace"])),
        "nonResourceRules": [{"verbs": ["get"], "nonResourceURLs": paths}],
        "incomplete": False,
    }


def _serve(kind: Kind, answer: Callable[[Caller, Json], Json]) -> None:
    # Its schema comes from `openapi.py`, with those of the other kinds.
    @router.post(kind.path(), include_in_schema=False, name=kind.singular)
    async def review(request: Request, call: Annotated[Call, allowed("create", "selfreviews")]) -> Response:
        Query.parse(request.scope["query_string"]).check("create")
        given = addressed(await read_object(request, kind.name), Target(kind, "", "", ""))
        body, unknown = validate(
            kind, {**given, "apiVersion": kind.api_version, "kind": kind.name, "status": None}
        )
        if unknown:
            refuse_unknown(kind, body, unknown)
        return json_response(
            {**body, "metadata": {}, "status": answer(call.caller, body.get("spec", {}))}, 201
        )


_serve(SELF_REVIEW, _who)
_serve(ACCESS_REVIEW, _access)
_serve(RULES_REVIEW, _rules)
