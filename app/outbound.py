"""HTTP clients for the requests that Berth makes of other services."""

import os
import ssl
from functools import cache

import httpx

from app.model.names import LOOPBACK


@cache
def trusting(authority: str | None = None) -> ssl.SSLContext:
    """The certificates in that PEM text, or else the system's. Reading those takes tens of milliseconds and a megabyte."""
    return ssl.create_default_context(cadata=authority)


def new_client(url: str, authority: str | None = None) -> httpx.AsyncClient:
    """It follows no redirect and has no time limit, so give each use one. Raises an `httpx.HTTPError`."""
    # A proxy from the environment cannot reach this machine's loopback.
    is_remote = httpx.URL(url).host not in LOOPBACK
    try:
        return httpx.AsyncClient(verify=trusting(authority), trust_env=is_remote, timeout=None)
    except (ImportError, ValueError, httpx.InvalidURL):
        raise httpx.ProxyError("the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY cannot be used") from None


def trouble(fault: BaseException) -> str:
    """The system's word for it where there is one, since httpx says only that all connection attempts failed."""
    cause: BaseException | None = fault
    while cause and not isinstance(cause, ConnectionError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ConnectionError) and cause.errno:
        return os.strerror(cause.errno)
    return str(fault)[:300] or type(fault).__name__
