"""`berth serve`, with the least that any durable hub must do for a request, and nothing of Berth's own.

It takes any request over the same HTTP server and TLS, parses the body, and answers once a row has been committed.
Requests that arrive together share a commit. There are no tokens, validation, indexes, journal or controllers.
"""

import asyncio
from pathlib import Path

import asyncpg
import orjson
import typer
import uvloop
from starlette.types import Receive, Scope, Send

from app.client.kubeconfig import Credentials, kubeconfig_text
from app.server.listeners import Server, bind, url_of
from app.server.settings import TlsSettings
from app.server.tls import Tls

HOST = "127.0.0.1"


class Bare:
    def __init__(self) -> None:
        self._waiting: dict[asyncio.Future[None], str] = {}
        self._wake = asyncio.Event()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = orjson.dumps(orjson.loads((await receive())["body"] or b"{}"))
        self._waiting[stored := asyncio.get_running_loop().create_future()] = body.decode()
        self._wake.set()
        await stored
        headers = [(b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def commit(self, url: str) -> None:
        connection = await asyncpg.connect(url)
        await connection.execute("CREATE TABLE writes (revision bigserial PRIMARY KEY, body text)")
        while await self._wake.wait():
            self._wake.clear()
            batch, self._waiting = self._waiting, {}
            await connection.execute("INSERT INTO writes (body) SELECT unnest($1::text[])", [*batch.values()])
            for stored in batch:
                stored.set_result(None)


async def _serve(folder: Path, port: int, tls_port: int, url: str) -> None:
    app, tls = Bare(), Tls(folder, TlsSettings(), HOST)
    with bind(HOST, port) as plain, bind(HOST, tls_port) as secure:
        credentials = Credentials(url_of("https", HOST, secure), "unchecked", tls.authority)
        (folder / "kubeconfig").write_text(kubeconfig_text(credentials))
        await asyncio.gather(
            app.commit(url), Server(app).serve([plain]), Server(app, tls.context).serve([secure])
        )


def main(
    verb: str,
    data_dir: Path = Path(),
    port: int = 0,
    tls_port: int = 0,
    database_url: str = "",
    health_checks: bool = True,
) -> None:
    """It takes the arguments that the rig gives a hub."""
    data_dir.mkdir()
    uvloop.run(_serve(data_dir, port, tls_port, database_url))


typer.run(main)
