"""A quota's usage in the form of its `status`."""

from collections.abc import Iterable

import orjson

from app.model.kinds import RESOURCE_QUOTA, SET_QUOTA
from app.model.objects import Json
from app.quota.keys import Amounts, format_amount
from app.quota.ledger import NOTHING, Quota

MOST_SHARE_BYTES = 512 * 1024
"""A status is written with each decision, so it must never outgrow the limit on an object's size."""


def status_of(quota: Quota) -> Json:
    total = usage_of(quota, quota.used)
    if quota.terms.kind is RESOURCE_QUOTA:
        return total
    status: Json = total if quota.terms.kind is SET_QUOTA else {"total": total}
    names = listed_namespaces(quota)
    shares = _shares_that_fit(quota, names)
    if len(shares) == len(names):
        return {**status, "namespaces": shares}
    busy_first = sorted(names, key=lambda name: name not in quota.account.by_namespace)
    shares = sorted(_shares_that_fit(quota, busy_first), key=lambda share: share["namespace"])
    return {**status, "namespaces": shares, "omittedNamespaces": len(names) - len(shares)}


def usage_of(quota: Quota, used: Amounts) -> Json:
    limits = quota.terms.limits
    return {
        "hard": {limit.spelling: limit.text for limit in limits},
        "used": {limit.spelling: format_amount(limit.key, used.get(limit.key, 0)) for limit in limits},
    }


def listed_namespaces(quota: Quota) -> list[str]:
    """A ClusterResourceQuota lists all that it selects. A ClusterSetQuota lists those that are on the set."""
    if quota.terms.kind is not SET_QUOTA:
        return sorted(quota.namespaces or ())
    on_set = quota.account.by_namespace.keys()
    return sorted(on_set if quota.namespaces is None else on_set & quota.namespaces)


def share_of(quota: Quota, namespace: str) -> Json:
    used = quota.account.by_namespace.get(namespace, NOTHING)
    return {"namespace": namespace, "status": usage_of(quota, used)}


def _shares_that_fit(quota: Quota, namespaces: Iterable[str]) -> list[Json]:
    shares, left = [], MOST_SHARE_BYTES
    for namespace in namespaces:
        if (known := quota.shares.get(namespace)) is None:
            share = share_of(quota, namespace)
            known = quota.shares[namespace] = share, len(orjson.dumps(share))
        if (left := left - known[1]) < 0:
            break
        shares.append(known[0])
    return shares
