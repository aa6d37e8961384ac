import subprocess
import sys


def test_every_recorded_exchange_matches_kube_apiserver(hub, recorded):
    tool, cases = recorded / "tools/replay-protocol", recorded / "conformance/protocol.json"
    done = subprocess.run([sys.executable, tool, hub.kubeconfig, cases], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith("96 of 96 ")
