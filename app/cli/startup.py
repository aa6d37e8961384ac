"""What `berth serve` does for the operator once the hub is up."""

from pathlib import Path

import yaml

from app.admission.apply import apply_objects
from app.server.hub import Started


async def on_start(started: Started, apply: Path | None) -> None:
    if apply:
        objects = [each for each in yaml.safe_load_all(apply.read_bytes()) if each]
        await started.store.write(lambda tx: apply_objects(tx, objects, "verbatim"))
    print(f"Berth is at {started.url} and {started.credentials.server}", flush=True)
