"""The command's answer when a proxy in front of the hub gives up."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from tests.cli.runner import refusal


@pytest.mark.parametrize("body", ["<html>Gateway Timeout</html>", "", '{"message": "upstream timed out"}'])
async def test_a_write_that_a_proxy_gave_up_on_may_have_been_made(body):
    async def give_up(request):
        return web.Response(status=504, text=body)

    application = web.Application()
    application.router.add_route("*", "/{path:.*}", give_up)
    async with Server(application, host="127.0.0.1") as server:
        flags = f"--server http://127.0.0.1:{server.port} --token any"
        write, read = [
            await asyncio.to_thread(refusal, None, f"{line} {flags}")
            for line in ("create namespace shop", "get clusters")
        ]
    assert "may or may not have been made" in write and "may or may not" not in read
