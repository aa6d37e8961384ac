"""Apart from the client, so that catching its error does not load an HTTP library."""

from app.model.objects import Json


class HubError(Exception):
    """The hub refused, or could not be reached, in which case `code` is 0."""

    def __init__(
        self, message: str, code: int = 0, status: Json | None = None, *, in_doubt: bool = False
    ) -> None:
        super().__init__(message)
        self.code, self.status = code, status or {}
        self.in_doubt = in_doubt
        """A write was sent and no answer came, so it may have been made."""
