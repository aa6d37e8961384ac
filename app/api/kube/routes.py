from fastapi import APIRouter, FastAPI

router = APIRouter()


def document(routes: FastAPI) -> None:
    """Adds the routes of the kinds to the schema that /docs shows."""
