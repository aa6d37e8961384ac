"""The example fleet, as `make run` leaves it."""

from pathlib import Path

from tests.cli.runner import run

FLEET = Path(__file__).parents[1] / "examples" / "fleet.yaml"
EDITS = FLEET.with_name("fleet-edits.sh")


def make_edits(hub):
    """Runs the script's commands in this process, which spares each the start of an interpreter."""
    for line in EDITS.read_text().splitlines():
        if line.startswith("berth "):
            run(hub, line.removeprefix("berth ").removesuffix(' "$@"'))
