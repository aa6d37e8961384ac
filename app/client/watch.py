"""Follows a collection for as long as the caller likes."""

from collections.abc import Iterator

from app.client.errors import HubError
from app.client.hub import Client
from app.model.objects import Json


def events(client: Client, path: str, revision: str, **query: str | None) -> Iterator[tuple[str, Json]]:
    """ADDED, MODIFIED or DELETED with its object, for each change after the revision, and with no gap."""
    while True:
        for event in client.lines(
            path, watch="true", resourceVersion=revision, allowWatchBookmarks="true", **query
        ):
            body = event["object"]
            if event["type"] == "ERROR":
                raise HubError(body["message"], body["code"], body)
            revision = body["metadata"]["resourceVersion"]
            if event["type"] != "BOOKMARK":
                yield event["type"], body
