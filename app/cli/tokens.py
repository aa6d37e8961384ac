"""`berth token`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from app.cli import output
from app.cli.connection import connect
from app.cli.errors import Failure
from app.cli.options import DryRun, Format, listed
from app.model.objects import Json

PATH = "/berth/v1/tokens"

token = typer.Typer(no_args_is_help=True, help="Create, list and revoke tokens.")


@token.command()
def create(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Who holds it. Their writes are logged so.")],
    role: Annotated[str, typer.Option("--role", metavar="ROLE", help="admin, viewer, tenant or agent.")],
    namespaces: Annotated[
        list[str] | None,
        typer.Option("--namespace", "--namespaces", "-n", metavar="A,B", help="A tenant's or a viewer's."),
    ] = None,
    cluster: Annotated[str | None, typer.Option(metavar="NAME", help="An agent's cluster.")] = None,
    expires_in: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Such as 12h or 90d. The default is never.")
    ] = None,
    format: Annotated[
        Literal["kubeconfig", "yaml", "json"] | None,
        typer.Option("--output", "-o", help="Print a kubeconfig, or the hub's whole answer."),
    ] = None,
    direct: Annotated[
        bool,
        typer.Option("--direct", help="Write to the hub's database. It needs no token and no running hub."),
    ] = False,
    data_dir: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="The hub's data folder. Implies --direct.")
    ] = None,
    database_url: Annotated[
        str | None, typer.Option(metavar="URL", help="The hub's database. Implies --direct.")
    ] = None,
    dry_run: DryRun = False,
) -> None:
    """Create a token, and print it. It cannot be shown again."""
    from app.client.kubeconfig import kubeconfig_text

    given = {"namespaces": listed(namespaces) or None, "cluster": cluster, "expiresIn": expires_in}
    request = {
        "name": name,
        "role": role,
        **{key: value for key, value in given.items() if value is not None},
    }
    if direct or data_dir or database_url:
        if format == "kubeconfig":
            advice = "Make an admin token without -o, then use it with --token to make the kubeconfig."
            raise Failure("the database does not know the hub's address, which a kubeconfig needs", advice)
        made = _create_directly(request, data_dir, database_url, dry_run)
    else:
        client = connect()
        made = client.request("POST", PATH, request, dryRun="All" if dry_run else None)
    if dry_run:
        output.done(f"token/{name} created", dry_run)
    elif format == "kubeconfig":
        if client.credentials.server.startswith("http:"):
            output.warn(
                "kubectl sends no token over plain HTTP; connect to the TLS port to make a kubeconfig"
            )
        namespace = next(iter(made.get("namespaces", ())), None)
        typer.echo(
            kubeconfig_text(replace(client.credentials, token=made["token"]), name, namespace), nl=False
        )
    elif format:
        output.document(made, format)
    else:
        output.note(f"token/{name} created. Keep it now: it cannot be shown again.")
        output.say(made["token"])


def _create_directly(request: Json, data_dir: Path | None, database_url: str | None, dry_run: bool) -> Json:
    import asyncio

    from app.client.kubeconfig import default_data_dir
    from app.server.tokens import mint_directly
    from app.store.database import CannotStart

    # A flag outranks both variables, so that it never mints in another hub's database.
    if not (data_dir or database_url):
        database_url = os.environ.get("BERTH_DATABASE_URL")
    folder = data_dir or Path(os.environ.get("BERTH_DATA_DIR") or default_data_dir())
    try:
        return asyncio.run(mint_directly(request, folder, database_url, dry_run=dry_run))
    except CannotStart as error:
        raise Failure(str(error)) from None


@token.command("list")
def list_tokens(format: Format = None) -> None:
    """List the tokens that are valid. Their secrets are not kept, so they are not shown."""
    answer = connect().request("GET", PATH)
    if format:
        return output.document(answer, format)
    rows = (
        (
            each["name"],
            each["role"],
            each.get("cluster") or output.shortened(each.get("namespaces", ())) or "*",
            each.get("expiresAt", "never"),
            output.age(each["createdAt"]),
        )
        for each in answer["items"]
    )
    return output.table(("NAME", "ROLE", "SCOPE", "EXPIRES", "AGE"), rows)


@token.command()
def revoke(name: Annotated[str, typer.Argument(metavar="NAME")], dry_run: DryRun = False) -> None:
    """Revoke a token at once. Its watches and dashboard sessions end."""
    from app.client.errors import HubError
    from app.client.hub import segment

    try:
        connect().request("DELETE", f"{PATH}/{segment(name)}", dryRun="All" if dry_run else None)
    except HubError as error:
        if error.code == 404:
            raise Failure(str(error), "See `berth token list`.") from None
        raise
    output.done(f"token/{name} revoked", dry_run)
