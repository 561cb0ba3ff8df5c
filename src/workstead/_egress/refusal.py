"""The proxy's own answer, when it does not pass a request on."""

from typing import Literal

Kind = Literal["denied", "unresolved", "unreachable", "tls"]


class RefusalError(Exception):
    """`reason` is for the agent and the audit. `remedy` is for the user, and goes only into the run's notices."""

    def __init__(self, reason: str, remedy: str = "", kind: Kind = "denied", status: int | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.remedy = remedy
        self.kind = kind
        self.status = status or (403 if kind == "denied" else 502)


def explanation(kind: str, reason: str) -> str:
    return f"workstead: The request was {'refused' if kind == 'denied' else 'not completed'}: {reason}.\n"
