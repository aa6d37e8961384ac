"""The process: its flags, its log and its end."""

import gc
import json
import logging
import socket
import subprocess
from contextlib import closing
from http.client import HTTPConnection

import asyncpg
import httpx
import pytest
import typer

from app.cli.commands.hub.serve import serve
from app.limits import LIMITS
from app.model.registry import CLUSTER
from app.postgres import private
from app.server import collector
from app.server.logs import TextFormat
from tests import build
from tests.harness import BERTH, PATIENCE, eventually, sql
from tests.server.test_tls import issued

WAITING = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"


def test_every_flag_is_also_a_variable():
    app = typer.Typer(add_completion=False)
    app.command()(serve)
    flags = {each.opts[0]: each.envvar for each in typer.main.get_command(app).params}
    assert flags["--tls-port"] == "BERTH_TLS_PORT"
    assert all(variable == f"BERTH{flag[1:].upper().replace('-', '_')}" for flag, variable in flags.items())


async def test_sigterm_finishes_writes_ends_watches_and_gives_up_the_lease(start_hub, database_url, tmp_path):
    tls = issued(tmp_path, "localhost")
    own = f"--tls-cert={tls.certificate}", f"--tls-key={tls.key}", f"--tls-ca={tls.authority}"
    hub = start_hub("--log-format=json", "--host=127.0.0.1", *own)
    assert hub.credentials.authority == tls.authority.read_text()
    eventually(lambda: len(sql(database_url, "SELECT FROM lease WHERE holder IS NOT NULL")), 1)

    blocker = await asyncpg.connect(database_url)
    await blocker.execute("BEGIN; SELECT FROM head FOR UPDATE")
    with (
        closing(HTTPConnection("127.0.0.1", hub.port, timeout=PATIENCE)) as writer,
        hub.watch(CLUSTER) as events,
    ):
        headers = {"Authorization": hub.http.headers["Authorization"]}
        writer.request("POST", CLUSTER.path(), json.dumps(build.cluster("late")).encode(), headers)
        # The write has been sent, so the hub has read it by the time that it answers a later connection.
        assert httpx.get(f"http://127.0.0.1:{hub.port}/healthz", trust_env=False).is_success
        eventually(lambda: bool(sql(database_url, WAITING)))
        hub.process.terminate()
        assert list(events) == []
        eventually(lambda: sql(database_url, "SELECT holder FROM lease")[0]["holder"], None)
        await blocker.close()
        assert writer.getresponse().status == 201
    assert hub.process.wait(PATIENCE) == 0

    entries = [json.loads(line) for line in hub.log.read_text().splitlines() if line.startswith("{")]
    # A busy machine holds the event loop by itself.
    assert {entry["level"] for entry in entries if "loop was held" not in entry["message"]} == {"info"}
    assert any("created ManagedCluster late" in entry["message"] for entry in entries)


def test_sigterm_during_the_first_start_leaves_nothing_running_or_half_made(tmp_path):
    command = [*BERTH, "serve", f"--data-dir={tmp_path}", "--port=0", "--tls-port=0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        eventually((tmp_path / "postgres" / "log").exists)
        process.terminate()
        assert "Traceback" not in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 0
    assert not (tmp_path / "postgres" / "data" / "postmaster.pid").exists()


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = subprocess.run(
            [*BERTH, "serve", f"--data-dir={tmp_path}", f"--port={port}"], capture_output=True, text=True
        )
    assert done.returncode == 1
    assert done.stderr.startswith(f"error: cannot listen on 127.0.0.1 port {port}")


def test_a_small_answer_is_sent_in_one_piece_also_when_it_ends_the_connection(start_hub):
    hub = start_hub()
    with socket.create_connection(("127.0.0.1", hub.port), PATIENCE) as connection:
        for then in (b"keep-alive", b"close"):
            connection.sendall(b"GET /version HTTP/1.1\r\nhost: localhost\r\nconnection: %b\r\n\r\n" % then)
            head, _, body = connection.recv(65536).partition(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 200") and json.loads(body)["gitVersion"]
        assert not connection.recv(1)


def test_the_private_servers_log_is_cut_to_its_last_lines(tmp_path):
    postgres = private.PrivatePostgres(tmp_path)
    (tmp_path / "log").write_text("an old line\n" * 200_000 + "the last line\n")
    postgres._trim_log()
    postgres.close()
    text = (tmp_path / "log").read_text()
    assert len(text) < private.LARGEST_LOG
    assert text.startswith("an old line\n")
    assert text.endswith("the last line\n")


def test_a_message_cannot_forge_a_line_or_drive_the_terminal():
    record = logging.LogRecord("app", logging.WARNING, "", 0, "a\nb\x1b[2J", None, None)
    assert TextFormat(colour=False).format(record).endswith(" warning a\n    b\\x1b[2J")


@pytest.mark.parametrize(("slow", "walked_again"), [(0, False), (PATIENCE, True)])
def test_what_survives_a_slow_collection_is_not_walked_again(slow, walked_again):
    LIMITS.slow_collection_seconds = slow
    survivor = [[]]
    gc.callbacks.append(collector.Freezer())
    try:
        gc.collect()
        assert any(each is survivor for each in gc.get_objects()) == walked_again
    finally:
        gc.callbacks.pop()
        gc.unfreeze()
