"""Liveness and readiness."""

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse

router = APIRouter(tags=["probes"], default_response_class=PlainTextResponse)


@router.get("/healthz")
async def healthz() -> str:
    """The process is alive. It does not depend on the database."""
    return "ok"


@router.get("/readyz")
async def readyz(request: Request) -> str:
    """The database answers, and this replica has caught up with it."""
    await request.app.state.store.sync()
    return "ok"
