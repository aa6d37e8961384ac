"""Rules for webhooks.

A secret is taken out of its webhook before that is stored, and kept in a record of a kind that is not served.
So no read, watch, export or journal entry can hold it.
"""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress

import httpx
import orjson

from app.admission.kind_rules import KindRules
from app.index.records import Record
from app.model.errors import Cause, Forbidden, Invalid
from app.model.kinds import PARCEL, WEBHOOK, WEBHOOK_SECRET
from app.model.names import LAST_APPLIED
from app.model.objects import Json, annotations_of, dig
from app.model.selectors import selector_mistakes
from app.store.transaction import Transaction

MOST_WEBHOOKS = 100
KEY_PREFIX = "whsec_"
SHORTEST_KEY = 24
HIDDEN = "hidden"
SECRET_MISSING = "the hub does not have this webhook's secret, so it sends nothing until spec.secret is set"

_is_hidden = re.compile(rf"{HIDDEN}(:[0-9]+)?").fullmatch


def signing_key(secret: str) -> bytes:
    """From a secret as Standard Webhooks writes it. Raises ValueError."""
    if not secret.startswith(KEY_PREFIX):
        raise ValueError("it lacks the prefix")
    encoded = secret.removeprefix(KEY_PREFIX).rstrip("=")
    key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    if len(key) < SHORTEST_KEY:
        raise ValueError("it is too short")
    return key


def prepare(tx: Transaction, old: Json | None, new: Json) -> None:
    name, spec = new["metadata"]["name"], new["spec"]
    if not old and tx.state.objects.count(WEBHOOK) >= MOST_WEBHOOKS:
        raise Forbidden.of(WEBHOOK, name, f"a hub keeps at most {MOST_WEBHOOKS} webhooks")
    stored = tx.get(WEBHOOK_SECRET, "", name)
    kept = stored.body["spec"] if stored else {}
    secret = kept.get("value") if _is_hidden(spec.get("secret", "")) else spec.get("secret")
    if causes := [*_mistakes(spec), *_secret_mistakes(spec, secret)]:
        raise Invalid.of(WEBHOOK, name, *causes)

    if "secret" not in spec:
        if stored:
            tx.remove(stored)
    elif secret is None:  # it comes from an export, or its deletion was undone
        tx.warnings.append(SECRET_MISSING)
    else:
        if spec["secret"] not in (secret, HIDDEN, kept.get("shownAs")):
            tx.warnings.append("spec.secret stands for a secret that is gone; the present one stays")
        if secret != kept.get("value"):
            # A new number changes the spec, so that a rotation shows in watches and in the journal.
            kept = {"value": secret, "shownAs": f"{HIDDEN}:{tx.revision + 1}"}
            tx.put(WEBHOOK_SECRET, {"kind": WEBHOOK_SECRET.name, "metadata": {"name": name}, "spec": kept})
        spec["secret"] = kept["shownAs"]
    _hide_in_last_applied(new)

    status = old["status"] if old else {"waiting": 0, "dropped": 0}
    if old and new.get("status", status) != status:
        tx.warnings.append("the hub writes this status as it delivers, and has put it back")
    new["status"] = status


def remove_belongings(tx: Transaction, old: Record | None, new: Record | None) -> None:
    """A deleted webhook takes its secret and its waiting events along."""
    if old and not new:
        secret = tx.get(WEBHOOK_SECRET, "", old.name)
        for record in filter(None, [secret, *tx.state.objects.each(PARCEL, old.name)]):
            tx.remove(record)


def _hide_in_last_applied(webhook: Json) -> None:
    """Both `kubectl apply` and `berth apply` keep a copy of the file in an annotation."""
    annotations = annotations_of(webhook)
    with suppress(orjson.JSONDecodeError):
        applied = orjson.loads(annotations.get(LAST_APPLIED, "{}"))
        if dig(applied, "spec", "secret") is not None:
            applied["spec"]["secret"] = HIDDEN
            annotations[LAST_APPLIED] = orjson.dumps(applied, option=orjson.OPT_APPEND_NEWLINE).decode()


def _mistakes(spec: Json) -> Iterator[Cause]:
    # The message leaves the URL out, since Slack's and Flux's are secrets themselves.
    if why := _url_mistake(spec["url"]):
        yield Cause("spec.url", f"Invalid value: {why}")
    if spec.get("events") == []:
        yield Cause.required("spec.events", "name some events, or leave the field out")
    for field in ("namespaceSelector", "placementSelector"):
        yield from selector_mistakes(spec.get(field), f"spec.{field}")


def _url_mistake(text: str) -> str | None:
    if not text.isprintable() or " " in text:
        return "must have no spaces or control characters"
    try:
        url = httpx.URL(text)
        if url.scheme not in ("http", "https") or not url.host:
            return "must begin with https:// or http:// and a host"
    except (httpx.InvalidURL, ValueError):
        return "its host or port cannot be read"
    if url.port is not None and not 0 < url.port < 2**16:
        return "its port must be from 1 to 65535"
    if url.userinfo:
        return "must have no user name or password, since it can be read back; use spec.secret"
    return "must have no #fragment, which would not be sent" if url.fragment else None


def _secret_mistakes(spec: Json, secret: str | None) -> Iterator[Cause]:
    if "secret" in spec and spec["format"] == "slack":
        yield Cause.forbidden("spec.secret", "Slack checks no signature; its URL is the secret")
    elif secret == "":
        yield Cause.required("spec.secret", "it is empty; leave the field out to send unsigned requests")
    elif secret and spec["format"] == "json":
        try:
            signing_key(secret)
        except ValueError:
            why = f"must be {KEY_PREFIX} and then at least {SHORTEST_KEY} bytes in base64"
            yield Cause("spec.secret", f"Invalid value: {why}, as from `openssl rand -base64 32`")


RULES = KindRules(prepare=(prepare,), follow=(remove_belongings,))
