"""Fuzzes one parser with Atheris (pip install atheris): python -m tests.fuzz TARGET -max_total_time=60

Add each input that it finds to FOUND in test_targets.py.
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["app.model", "app.api.kube", "tests.fuzz"]):
    from tests.fuzz.targets import SEEDS, TARGETS

if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
    sys.exit(f"{__doc__}\nThe targets are {', '.join(TARGETS)}.")
target = TARGETS[sys.argv[1]]
corpus = Path(tempfile.mkdtemp(prefix="berth-fuzz-"))
for number, seed in enumerate(SEEDS[target]):
    (corpus / str(number)).write_bytes(seed)
limits = ["-max_len=512", "-timeout=5", "-rss_limit_mb=1024", f"-artifact_prefix={corpus}/"]
atheris.Setup([sys.argv[0], *limits, *sys.argv[2:], str(corpus)], target)
atheris.Fuzz()
