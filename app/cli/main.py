"""The `berth` command."""

import typer

from app.cli import serve

berth = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
berth.command()(serve.serve)


@berth.callback()
def _root() -> None:
    """Berth answers "which clusters should this run on?", and keeps the answer right as the fleet changes."""


def main() -> None:
    berth(prog_name="berth")
