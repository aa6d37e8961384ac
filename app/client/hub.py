"""A client for the hub's REST API."""

import ssl
from collections.abc import Callable
from typing import Any

import httpx

from app.client.kubeconfig import Credentials
from app.model.kinds import Kind
from app.model.objects import Json


class HubError(Exception):
    """The hub refused, or could not be reached, in which case `code` is 0."""

    def __init__(self, message: str, code: int = 0, status: Json | None = None) -> None:
        super().__init__(message)
        self.code, self.status = code, status or {}


class Client:
    def __init__(
        self, credentials: Credentials, on_warning: Callable[[str], None] = lambda text: None
    ) -> None:
        self.credentials, self._on_warning = credentials, on_warning
        self._http = httpx.Client(
            base_url=credentials.server,
            headers={"Authorization": f"Bearer {credentials.token}"},
            verify=ssl.create_default_context(cadata=credentials.authority),
            timeout=60,
        )

    def close(self) -> None:
        self._http.close()

    def request(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        """A PATCH is a merge patch. Query parameters that are None are left out."""
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        params = {name: value for name, value in query.items() if value is not None}
        try:
            response = self._http.request(method, path, json=body, params=params, headers=headers)
        except httpx.TransportError as error:
            raise HubError(f"cannot reach the hub at {self.credentials.server}: {error}") from error
        for warning in response.headers.get_list("warning"):
            self._on_warning(warning.partition('"')[2][:-1].replace('\\"', '"').replace("\\\\", "\\"))
        try:
            answer = response.json()
        except ValueError:
            raise HubError(f"{response.url} answered {response.status_code}, and not as Berth does") from None
        if response.is_error:
            raise HubError(answer.get("message", response.reason_phrase), response.status_code, answer)
        return answer

    def get(self, kind: Kind, name: str, namespace: str = "") -> Json:
        body: Json = self.request("GET", kind.path(namespace, name))
        return body

    def items(self, kind: Kind, namespace: str = "", selector: str | None = None) -> list[Json]:
        found: list[Json] = self.request("GET", kind.path(namespace), labelSelector=selector)["items"]
        return found

    def create(self, kind: Kind, body: Json, *, dry_run: bool = False) -> Json:
        path = kind.path(body["metadata"].get("namespace", ""))
        body = {"apiVersion": kind.api_version, "kind": kind.name, **body}
        created: Json = self.request("POST", path, body, dryRun="All" if dry_run else None)
        return created

    def patch(self, kind: Kind, name: str, namespace: str, patch: Json, *, dry_run: bool = False) -> Json:
        patched: Json = self.request(
            "PATCH", kind.path(namespace, name), patch, dryRun="All" if dry_run else None
        )
        return patched

    def delete(self, kind: Kind, name: str, namespace: str = "", *, dry_run: bool = False) -> None:
        self.request("DELETE", kind.path(namespace, name), dryRun="All" if dry_run else None)
