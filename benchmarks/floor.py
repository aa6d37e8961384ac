"""What the load of other scenarios costs a server that only stores each request. No change to Berth can beat it."""

import sys
from functools import partial
from unittest import mock

from benchmarks import comparison
from benchmarks.reports import Reports, cores_used, once_a_minute
from benchmarks.rig import Rig, meanwhile, timed
from benchmarks.steps import Figures
from tests import harness


async def floor(rig: Rig) -> Figures:
    with mock.patch.object(harness, "BERTH", [sys.executable, "-m", "benchmarks.bare_hub"]):
        async with rig.hubs(empty=True) as load:
            load.stop_following()
            seconds = await timed(load.each(partial(comparison.register, load), range(rig.size)))
            figures = {"writes_per_s": comparison.WRITES_A_CLUSTER * rig.size / seconds}
            await load.rest()
            before = load.cpu_seconds()
            await comparison.update_statuses(load, rig.size)
            figures["status_cpu_s"] = load.cpu_seconds() - before
            reports = Reports(load)
            async with meanwhile(
                [*once_a_minute(rig.size, 1, reports.beat), *once_a_minute(rig.size, 1, reports.score)]
            ):
                return figures | {"beats_and_scores_cores": await cores_used(load)}
