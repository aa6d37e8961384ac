"""Checks against answers recorded from OCM and Kubernetes, which lie in the folder that BERTH_RECORDED names."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def recorded():
    return Path(os.environ["BERTH_RECORDED"]).resolve()
