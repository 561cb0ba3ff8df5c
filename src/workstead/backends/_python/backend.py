"""`Python`."""

from typing import Any

from workstead._runtime.backend import Context, Session


class Python:
    description = "Python."

    def __init__(self, *, id: str = "python", read_only: bool = False) -> None:
        self.id = id
        self.read_only = read_only

    def start(self, context: Context) -> Session:
        raise NotImplementedError

    def _options(self) -> dict[str, Any]:
        return {"read_only": self.read_only}

    def _not_installed(self) -> str | None:
        return None
