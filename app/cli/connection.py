"""How a command finds the hub."""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

import typer

from app.cli import output
from app.cli.errors import Failure
from app.model.errors import quoted
from app.model.names import DEFAULT_NAMESPACE

if TYPE_CHECKING:
    from app.client.hub import Client
    from app.client.kubeconfig import Credentials

_given: dict[str, str] = {}
_clients: list[Client] = []


def _remember(param: typer.CallbackParam, value: str | None) -> None:
    if value is not None:
        _given[str(param.name)] = value


def _flag(metavar: str, help: str) -> object:
    return typer.Option(metavar=metavar, help=help, callback=_remember, expose_value=False)


def flags(
    server: Annotated[str | None, _flag("URL", "The hub's address. Needs --token.")] = None,
    token: Annotated[str | None, _flag("TEXT", "The token to send.")] = None,
    kubeconfig: Annotated[str | None, _flag("FILE", "The hub's kubeconfig. Also BERTH_KUBECONFIG.")] = None,
    certificate_authority: Annotated[str | None, _flag("FILE", "The CA of an https --server.")] = None,
) -> None:
    """The flags that every level of the command line takes."""


def connect() -> Client:
    """A client for the hub that the flags point at. It prints each warning once, and closes by itself."""
    from app.client.hub import Client

    found = credentials()
    try:
        _clients.append(Client(found, cache(output.warn)))
    except (OSError, TypeError) as error:
        raise Failure(f"the certificate authority is not a PEM certificate: {error}") from None
    return _clients[-1]


def forget() -> None:
    _given.clear()
    while _clients:
        _clients.pop().close()


def credentials() -> Credentials:
    """Flags first, then the environment, then the default data folder. Never KUBECONFIG."""
    from app.client.kubeconfig import Credentials

    given = dict(_given)
    if "kubeconfig" not in given:
        for name in ("server", "token"):
            if value := os.environ.get(f"BERTH_{name.upper()}"):
                given.setdefault(name, value)
    server, token, authority = given.get("server"), given.get("token"), None
    if server is not None:
        server = _checked_address(server)
    if file := given.get("certificate_authority"):
        authority = Path(file).read_text(errors="replace")

    if server is None or "kubeconfig" in given:
        stored = _from_kubeconfig()
    elif token is None or (server.startswith("https") and not authority):
        stored = _stored_for(server)
    else:
        stored = Credentials(server, token)
    token = (stored.token if token is None else token).strip()
    if not token:
        raise Failure("no token was given", "Give one with --token, or use the hub's --kubeconfig.")
    if not (token.isascii() and token.isprintable()):
        raise Failure("the token has characters that no token has", "Copy it again.")
    server = server or _checked_address(stored.server)
    return Credentials(server, token, authority or stored.authority, stored.namespace)


def default_namespace() -> str:
    """The kubeconfig's, as with kubectl."""
    try:
        return credentials().namespace or DEFAULT_NAMESPACE
    except (Failure, OSError):
        return DEFAULT_NAMESPACE  # connecting will name the fault


def _checked_address(server: str) -> str:
    try:
        parts = urlsplit(server)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and server.isprintable():
            return server.rstrip("/")
    except ValueError:
        pass
    raise Failure(f"{quoted(server)} is not an address", "Write it as https://HOST:PORT.")


def _stored_for(server: str) -> Credentials:
    """A kubeconfig that was not named on the command line lends its token only to its own hub."""
    from app.client.kubeconfig import Credentials

    try:
        stored = _from_kubeconfig()
    except Failure:
        return Credentials(server, "")
    return stored if stored.server == server else Credentials(server, "", stored.authority)


def _from_kubeconfig() -> Credentials:
    from app.client.kubeconfig import default_data_dir, read_kubeconfig

    named = _given.get("kubeconfig", os.environ.get("BERTH_KUBECONFIG") or None)
    path = default_data_dir() / "kubeconfig" if named is None else Path(named).expanduser()
    where = "`berth serve` writes one in its data folder."
    try:
        return read_kubeconfig(path)
    except OSError as error:
        if named is None and isinstance(error, FileNotFoundError):
            advice = "Start one with `berth serve`, or use --kubeconfig, or --server and --token."
            raise Failure(f"no hub found: there is no {path}", advice) from None
        raise Failure(f"cannot read the kubeconfig {error.filename}: {error.strerror}", where) from None
    except ValueError as error:
        raise Failure(str(error), where) from None
