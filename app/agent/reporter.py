"""The agent's loop: survey the cluster, tell the hub, and outlive the absence of either."""

import logging
import math
import random
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from threading import Event, Thread

from app.agent.backoff import backoff
from app.client.errors import HubError
from app.client.hub import Client, segment
from app.model.cluster_health import DEFAULT_LEASE_SECONDS
from app.model.kinds import CLUSTER
from app.model.objects import Json

logger = logging.getLogger(__name__)

LONGEST_BACKOFF_SECONDS = 30
ACCEPTANCE_POLL_SECONDS = 5
HUB_PATIENCE_SECONDS = 15

Survey = Callable[[], tuple[Json, list[str]]]


class Surveyor:
    """Surveys in a thread, so that a slow cluster does not make its agent fall silent."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._results: SimpleQueue[tuple[Json, list[str]]] = SimpleQueue()
        self._running = False
        self._report: Json = {}
        self._problems: list[str] = []
        self._taken = -math.inf

    def report(self, seconds: float) -> Json:
        """One no older than that, if it comes within as long. Otherwise only what was last known of health."""
        if time.monotonic() - self._taken < seconds:
            return self._report
        if not self._running:
            self._running = True
            Thread(target=self._run, name="survey", daemon=True).start()
        try:
            report, problems = self._results.get(timeout=seconds)
        except Empty:
            return _bare(self._report)
        for problem in problems:
            if problem not in self._problems:
                logger.warning("%s", problem)
        if self._problems and not problems:
            logger.info("the cluster can be read in full again")
        self._running, self._report, self._problems, self._taken = False, report, problems, time.monotonic()
        return report

    def _run(self) -> None:
        try:
            self._results.put(self._survey())
        except Exception as fault:  # such as a credential plugin's; it says nothing about the cluster
            self._results.put((_bare(self._report), [f"cannot survey the cluster: {fault!r}"]))


def _bare(report: Json) -> Json:
    return {"available": report["available"]} if report else {}


class Reporter:
    def __init__(self, hub: Client, name: str, survey: Survey) -> None:
        self._hub, self._name, self._surveyor = hub, name, Surveyor(survey)
        self._path = f"/berth/v1/clusters/{segment(name)}/heartbeat"
        self._lease: float = DEFAULT_LEASE_SECONDS
        self._said = ""

    def run(self, stop: Event) -> None:
        """Until stopped. Raises HubError for what no waiting will mend: a bad token, or a bad name."""
        failures = 0
        while not stop.is_set():
            started = time.monotonic()
            try:
                self._report()
            except HubError as error:
                if error.code in (400, 401, 422):
                    raise
                self._say(logging.WARNING, f"{error}; trying again")
                failures += 1
                longest = ACCEPTANCE_POLL_SECONDS if error.code == 403 else LONGEST_BACKOFF_SECONDS
                stop.wait(backoff(failures, min(longest, self._lease)))
            else:
                failures = 0
                stop.wait(started + self._lease * random.uniform(0.8, 0.95) - time.monotonic())

    def _report(self) -> None:
        if not (report := self._surveyor.report(self._lease / 2)):
            return  # nothing is known yet, and an empty heartbeat would say "available"
        try:
            self._deliver(report)
        except HubError as error:
            if error.code not in (400, 413, 422):
                raise
            # Whatever is wrong with the details, the cluster must not be taken for dead.
            self._deliver(_bare(report))
            self._say(logging.ERROR, f"the hub refuses the report, so only health is sent: {error}")
        else:
            self._say(logging.INFO, f"reporting cluster {self._name} to the hub every {self._lease:g} s")

    def _deliver(self, report: Json) -> None:
        try:
            self._beat(report)
        except HubError as error:
            if error.code != 404:
                raise
            self._register()
            self._beat(report)

    def _beat(self, report: Json) -> None:
        answer = self._hub.request("POST", self._path, report, patience=HUB_PATIENCE_SECONDS)
        if "leaseDurationSeconds" not in answer:
            raise HubError(f"{self._hub.credentials.server} does not answer as Berth does")
        self._lease = answer["leaseDurationSeconds"]

    def _register(self) -> None:
        self._hub.create(CLUSTER, {"metadata": {"name": self._name}, "spec": {"hubAcceptsClient": False}})
        logger.info("registered cluster %s", self._name)

    def _say(self, level: int, message: str) -> None:
        """Once, and not at every beat."""
        if message != self._said:
            logger.log(level, "%s", message)
        self._said = message
