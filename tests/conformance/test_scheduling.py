import subprocess
import sys


def test_every_recorded_scenario_is_decided_as_ocm_decided_it(hub, recorded):
    scenarios = recorded / "conformance" / "scheduling.jsonl"
    command = [sys.executable, recorded / "tools" / "replay-scheduling", hub.kubeconfig, scenarios]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    count = len(scenarios.read_text().splitlines())
    assert done.returncode == 0 and f"{count} of {count}" in done.stdout, done.stdout + done.stderr
