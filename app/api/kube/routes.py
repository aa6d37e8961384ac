"""The routes that go through FastAPI, and the description of those that do not."""

from functools import cache

from fastapi import APIRouter, FastAPI

from app.api.kube import discovery, openapi, reviews
from app.model.objects import Json

router = APIRouter()
for part in (discovery, openapi, reviews):
    router.include_router(part.router)


def document(routes: FastAPI) -> None:
    """Adds the routes of the kinds, and the token, to the schema that /docs shows. It is made on first use."""
    of_fastapi = routes.openapi

    @cache
    def whole() -> Json:
        own, kinds = of_fastapi(), openapi.document_of(list(discovery.RESOURCES))
        components = {
            "schemas": own["components"]["schemas"] | kinds["components"]["schemas"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        }
        # FastAPI describes its own form of a 422, and Berth answers with a Status.
        components["schemas"]["HTTPValidationError"] = {"$ref": "#/components/schemas/Status"}
        components["schemas"].pop("ValidationError", None)
        return {
            **own,
            "paths": kinds["paths"] | own["paths"],
            "components": components,
            "security": [{"token": []}],
        }

    routes.openapi = whole  # type: ignore[method-assign]
