"""Joining a Ray cluster for the length of one command. Ray is imported only then."""

import io
import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.util import find_spec

from workstead._errors import AccessError, InvalidArgumentError, UnavailableError

_WHERE = "Run this on one of its machines, after `ray start`."


@contextmanager
def joined(address: str | None) -> Iterator[None]:
    if find_spec("ray") is None:
        raise UnavailableError("A fleet on Ray is an extra. Install it: `pip install 'workstead[fleet]'`.")
    address = address or os.environ.get("RAY_ADDRESS") or "auto"
    if address != "auto":
        _knock(address)
    os.environ["RAY_ADDRESS"] = address  # which Ray prefers to its argument
    with redirect_stdout(io.StringIO()), _connected(address):  # Ray prints news of each dead actor there
        yield


@contextmanager
def _connected(address: str) -> Iterator[None]:
    import ray
    from ray.exceptions import AuthenticationError, RayError

    from workstead._ray.records import NAMESPACE

    try:
        ray.init(address, namespace=NAMESPACE, log_to_driver=False, logging_level=logging.ERROR)
    except AuthenticationError as error:
        raise AccessError(f"Ray refused this command. {_gist(error)}") from None
    except (ConnectionError, RuntimeError, RayError) as error:
        cause = "none was found" if "Could not find any" in str(error) else _gist(error.__cause__ or error)
        raise UnavailableError(f"Cannot join a Ray cluster ({cause}). {_WHERE}") from None
    try:
        yield
    except RayError as error:
        raise UnavailableError(f"The Ray cluster failed ({_gist(error)}). See `ray status`.") from None
    finally:
        ray.shutdown()


def _knock(address: str) -> None:
    """Ray would go on trying for minutes, and takes some words as a request to start a new cluster."""
    host, _, port = address.rpartition(":")
    if "/" in address or not host or not port.isdecimal() or int(port) >= 1 << 16:
        raise InvalidArgumentError(f"The address of Ray's head is HOST:PORT, such as 10.0.0.1:6379, not {address}.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except OSError as error:
        cause = error.strerror or error
        raise UnavailableError(f"Cannot reach Ray's head at {address} ({cause}). Check that it is up.") from None


def _gist(error: BaseException) -> str:
    return " ".join(str(error).split())
