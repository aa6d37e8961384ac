"""`berth serve`."""

import logging
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from app.client.kubeconfig import default_data_dir
from app.model.times import parse_duration


def serve(
    data_dir: Annotated[
        Path | None, typer.Option(envvar="BERTH_DATA_DIR", help="Where the hub keeps its files.")
    ] = None,
    database_url: Annotated[
        str | None,
        typer.Option(envvar="BERTH_DATABASE_URL", help="Use this PostgreSQL instead of a private one."),
    ] = None,
    host: Annotated[str, typer.Option(envvar="BERTH_HOST", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(envvar="BERTH_PORT", help="For browsers and curl.")] = 8480,
    tls_port: Annotated[int, typer.Option(envvar="BERTH_TLS_PORT", help="For kubectl and the CLI.")] = 8443,
    apply: Annotated[
        Path | None, typer.Option(envvar="BERTH_APPLY", help="Load this file at start, statuses included.")
    ] = None,
    sync_period: Annotated[
        str, typer.Option(envvar="BERTH_SYNC_PERIOD", help="How often the audit runs.")
    ] = "5m",
    no_health_checks: Annotated[
        bool,
        typer.Option(
            "--no-health-checks", envvar="BERTH_NO_HEALTH_CHECKS", help="Never taint a silent cluster."
        ),
    ] = False,
) -> None:
    """Run the hub."""
    import uvloop

    from app.cli.startup import on_start
    from app.model.errors import ApiError
    from app.model.options import HubOptions
    from app.server import hub
    from app.server.settings import Settings
    from app.store.database import CannotStart

    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("app").setLevel(logging.INFO)
    options = HubOptions(health_checks=not no_health_checks, sync_period=parse_duration(sync_period))
    try:
        uvloop.run(
            hub.serve(
                Settings(data_dir or default_data_dir(), database_url, host, port, tls_port, options),
                partial(on_start, apply=apply),
            )
        )
    except (CannotStart, ApiError) as error:
        raise SystemExit(f"error: {error}") from None
