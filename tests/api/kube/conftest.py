import itertools

import pytest

from tests import build
from tests.harness import Hub

_numbers = itertools.count()


@pytest.fixture(scope="package")
def shared_hub(tmp_path_factory, new_database):
    """One hub for this whole folder."""
    hub = Hub(tmp_path_factory.mktemp("hub") / "data", new_database(), "--no-health-checks")
    try:
        yield hub.start()
    finally:
        hub.kill()


@pytest.fixture
def space(shared_hub):
    """A namespace of the test's own."""
    return shared_hub.create(build.namespace(f"space-{next(_numbers)}"))["metadata"]["name"]


@pytest.fixture
def client_for(shared_hub, space):
    """Call it for the HTTP client of a new token, which has the name of the test's namespace."""

    def create(role, **fields):
        made = shared_hub.call("POST", "/berth/v1/tokens", {"name": space, "role": role, **fields})
        return shared_hub.client(made["token"])

    return create
