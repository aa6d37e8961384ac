"""Keeps a cluster's latest report at hand, so that a slow cluster does not make its agent fall silent."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable

from app.agent import metrics
from app.agent.survey import Problems
from app.model.objects import Json

logger = logging.getLogger(__name__)

Survey = Callable[[], Awaitable[tuple[Json, Problems]]]


class Surveyor:
    def __init__(
        self, survey: Survey, prefix: str = "", known: Json | None = None, *, can_expire: bool = True
    ) -> None:
        """`prefix` begins each line of the log. `can_expire` says that silence would fail the cluster over."""
        self._survey, self._prefix, self._can_expire = survey, prefix, can_expire
        self._running: asyncio.Task[None] | None = None
        self.health: Json = known or {}
        """What was last known."""
        self._latest: Json = {}
        self._problems: Problems = []
        self._taken = -math.inf
        self._state = "unknown"
        metrics.CLUSTERS.labels(self._state).inc()

    async def report(self, seconds: float) -> Json:
        """One no older than that, if it comes within as long. Otherwise at most what was last known of health.

        That is repeated only where silence would do harm, since it overwrites what others have said meanwhile.
        """
        if not (is_fresh := time.monotonic() - self._taken < seconds):
            self._running = self._running or asyncio.create_task(self._run())
            done, _ = await asyncio.wait([self._running], timeout=seconds)
            is_fresh = bool(done)
        if is_fresh and self._latest:
            return self._latest
        return self.health if self._can_expire else {}

    async def _run(self) -> None:
        try:
            report, problems = await self._survey()
        except Exception as fault:  # such as a node's malformed quantity; it says nothing about the cluster
            report, problems = {}, [f"cannot survey the cluster: {fault!r}"]
        for problem in problems:
            if problem not in self._problems:
                logger.warning("%s%s", self._prefix, problem)
        if self._problems and not problems:
            logger.info("%sthe cluster can be read in full again", self._prefix)
        metrics.CLUSTERS.labels(self._state).dec()
        is_down = report.get("available") is False
        self._state = "available" if "status" in report else "unavailable" if is_down else "unknown"
        metrics.CLUSTERS.labels(self._state).inc()
        self._latest, self.health, self._problems = report, bare(report) or self.health, problems
        self._running, self._taken = None, time.monotonic()


def bare(report: Json) -> Json:
    return {"available": report["available"]} if report else {}
