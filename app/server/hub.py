"""Starts the parts of a hub in order, and stops them in reverse."""

import asyncio
import secrets
import signal
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import uvicorn

from app.admission import rules, tokens
from app.admission.bootstrap import bootstrap
from app.api.app import create_app
from app.client.kubeconfig import Credentials, kubeconfig_text, read_kubeconfig
from app.controllers.leader import lead
from app.server import certificates
from app.server.folder import claimed, write_private
from app.server.settings import Settings
from app.store.database import CannotStart
from app.store.lease import Lease
from app.store.private import PrivatePostgres
from app.store.store import Store
from app.store.tasks import running


class Started(NamedTuple):
    store: Store
    url: str
    credentials: Credentials
    kubeconfig: Path


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Two servers share the process, so the signals are handled for both in `serve`."""
        yield


async def serve(settings: Settings, on_start: Callable[[Started], Awaitable[None]]) -> None:
    """Until SIGINT or SIGTERM. `on_start` runs before the first request is answered."""
    folder = settings.data_dir.absolute()
    async with AsyncExitStack() as stack:
        stack.enter_context(claimed(folder))
        plain, secure = (
            stack.enter_context(_bind(settings.host, port)) for port in (settings.port, settings.tls_port)
        )
        url = (
            settings.database_url
            or (await stack.enter_async_context(PrivatePostgres(folder / "postgres").serve())).url
        )
        store = await stack.enter_async_context(Store(url, settings.options, rules.settle).open())
        await store.write(bootstrap)

        host = "127.0.0.1" if settings.host in ("0.0.0.0", "::") else settings.host
        authority = certificates.issue(folder, [host, socket.gethostname()]).decode()
        kubeconfig = folder / "kubeconfig"
        credentials = Credentials(
            _url("https", host, secure), await _admin_token(store, kubeconfig), authority
        )
        write_private(kubeconfig, kubeconfig_text(credentials).encode())
        await on_start(Started(store, _url("http", host, plain), credentials, kubeconfig))

        lease = Lease(store.database)
        await stack.enter_async_context(
            running({"lease": partial(lease.campaign, partial(lead, store, lease.holder))})
        )
        config = partial(
            uvicorn.Config,
            create_app(store),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=120,
            timeout_graceful_shutdown=2,
        )
        servers = {plain: _Server(config()), secure: _Server(config(ssl_certfile=folder / "server.pem"))}

        def stop() -> None:
            for server in servers.values():
                server.should_exit = True

        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop)
        await asyncio.gather(*(server.serve([listener]) for listener, server in servers.items()))


def _bind(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise CannotStart(f"cannot listen on {host} port {port}: {error}") from None


def _url(scheme: str, host: str, listener: socket.socket) -> str:
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


async def _admin_token(store: Store, kubeconfig: Path) -> str:
    """The one in the kubeconfig while it is valid, and otherwise a new one."""
    with suppress(OSError, ValueError):
        token = read_kubeconfig(kubeconfig).token
        if tokens.find(store.mirror.objects, token):
            return token
    return await store.write(
        lambda tx: tokens.mint(tx, {"name": f"admin-{secrets.token_hex(3)}", "role": "admin"})
    )
