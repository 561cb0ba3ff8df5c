"""How a request can fail. An answer with any status, from the server itself, is not a failure."""

from workstead._errors import Error


class RequestError(Error):
    """`kind` is `scheme`, `url`, `request`, `timeout`, `empty`, `partial`, `malformed`, `encoding` or `redirects`."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class RefusedError(RequestError):
    """The proxy answered in the server's place. `kind` is `denied`, `unresolved`, `unreachable` or `tls`."""
