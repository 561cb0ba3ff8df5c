"""Whether a command acts on this machine's home or on a server."""

import os
from argparse import Namespace
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

import workstead
from workstead._errors import InvalidArgumentError

if TYPE_CHECKING:
    from workstead import Client

_SERVING = ("serve", "fleet")  # these ignore $WORKSTEAD_SERVER, which a server's own shell often has


def client_for(options: Namespace) -> "AbstractContextManager[Client | None]":
    """None for the home. A flag wins over the environment."""
    name, url = options.command.name, options.server
    if url is not None and options.home is not None:
        raise InvalidArgumentError("Give either --home or --server.")
    if url is not None and not url.strip():  # such as from a variable that is not set
        raise InvalidArgumentError("--server is empty. Give a URL, such as http://127.0.0.1:8470.")
    if options.home == "":  # or it would stand for the default home, which the caller meant to keep out of
        raise InvalidArgumentError("--home is empty. Give a folder, or leave the flag out.")
    if url is None and options.home is None and name not in _SERVING:
        url = os.environ.get("WORKSTEAD_SERVER", "").strip() or None
    if url is None:
        return nullcontext()
    if options.command.is_local:
        raise only_local(name, options)
    return workstead.connect(url)


def only_local(what: str, options: Namespace) -> InvalidArgumentError:
    remedy = "Leave out --server" if options.server else "$WORKSTEAD_SERVER is set. Unset it, or give --home"
    return InvalidArgumentError(f"`{what}` cannot act on a server, only on the machine that it runs on. {remedy}.")
