from threading import Event

import pytest

from app.agent.backoff import backoff
from app.agent.reporter import Reporter, Surveyor
from app.client.errors import HubError
from app.client.hub import Client
from app.client.kubeconfig import Credentials
from app.model.cluster_health import health_of
from app.model.kinds import CLUSTER
from tests.build import cluster


def test_backoff_doubles_up_to_a_limit_with_jitter():
    for failures, most in {1: 0.5, 2: 1, 4: 4, 10**6: 30}.items():
        pauses = {backoff(failures, 30) for _ in range(20)}
        assert len(pauses) > 1
        assert most / 2 <= min(pauses) <= max(pauses) <= most


def test_a_slow_survey_neither_holds_up_a_beat_nor_repeats_old_usage():
    finished, full = Event(), {"available": True, "usage": []}

    def survey():
        finished.wait()
        finished.clear()
        return full, []

    surveyor = Surveyor(survey)
    assert surveyor.report(0) == {}
    finished.set()
    assert surveyor.report(30) == full
    assert surveyor.report(0) == {"available": True}
    finished.set()


def test_a_refused_report_still_counts_as_a_beat_but_a_bad_token_or_name_ends_the_agent(start_hub):
    hub, stop = start_hub(health_checks=True), Event()
    hub.create(cluster("odd"))

    def survey():
        stop.set()
        return {"available": True, "status": {"capacity": {"cpu": "lots"}}}, []

    Reporter(Client(hub.credentials), "odd", survey).run(stop)
    assert health_of(hub.get(CLUSTER, "odd")) == "available"

    stop.clear()
    with pytest.raises(HubError, match="RFC 1123"):
        Reporter(Client(hub.credentials), "Not_a_name", survey).run(stop)
    stop.clear()
    with pytest.raises(HubError, match="token"):
        Reporter(Client(Credentials(hub.url, "wrong")), "odd", survey).run(stop)
