"""Where an adapter finds workspaces, and how it opens them."""

import inspect
from collections.abc import Mapping
from typing import Any

import workstead
from workstead._errors import InvalidArgumentError


class Place:
    """`options` are those of `workstead.open`, or `server` and `token` with those of `Client.open`."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = dict(options)
        self._client = _client_of(self._options.pop("server", None), self._options.pop("token", None))
        known = inspect.signature(workstead.open).parameters.keys() - {"name"}
        if unknown := sorted(self._options.keys() - known):
            choices = ", ".join(sorted(known | {"server", "token"}))
            raise InvalidArgumentError(f"There is no option {unknown[0]!r}. Use one of: {choices}.")
        if self._client:  # now, and not in the middle of an agent's run
            known &= inspect.signature(self._client.open).parameters.keys()
            if local := sorted(key for key, value in self._options.items() if value and key not in known):
                raise InvalidArgumentError(
                    f"There is no option {local[0]!r} with a server. Use one of: {', '.join(sorted(known))}."
                )
            self._options = {key: value for key, value in self._options.items() if key in known}

    def open(self, name: str, **overrides: Any) -> workstead.Workspace:
        return (self._client.open if self._client else workstead.open)(name, **self._options | overrides)

    def list(self, project: str | None = None) -> list[str]:
        return (self._client or workstead.Home(self._options.get("home"))).list(project)

    def delete(self, name: str) -> None:
        if self._client:
            self._client.delete(name, force=True)  # there, closing has not ended its runs
        else:
            workstead.Home(self._options.get("home")).delete(name)


def _client_of(server: Any, token: str | None) -> "workstead.Client | None":
    """One that is made here connects on first use, and disconnects once it and its workspaces are dropped."""
    if isinstance(server, str):
        return workstead.connect(server, token)
    if token is not None:
        raise InvalidArgumentError("token goes with server=URL. A client has its own, and a home needs none.")
    client = getattr(server, "_blocking", server)
    if client is None or isinstance(client, workstead.Client):
        return client
    raise InvalidArgumentError(f"server is a URL, or a client from workstead.connect, not {type(server).__name__}.")
