"""Joining a Ray cluster for the length of one command. Ray is imported only then."""

import io
import logging
import os
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stdout, suppress
from importlib.util import find_spec

from workstead._errors import AccessError, InvalidArgumentError, UnavailableError

_WHERE = "Run this on one of its machines, after `ray start`."
_SECONDS_TO_JOIN = 60


@contextmanager
def joined(address: str | None) -> Iterator[None]:
    if find_spec("ray") is None:
        raise UnavailableError("A fleet on Ray is an extra. Install it: `pip install 'workstead[fleet]'`.")
    address = address or os.environ.get("RAY_ADDRESS") or "auto"
    if head := _last_head() if address == "auto" else address:
        _knock(head)
    os.environ["RAY_ADDRESS"] = address  # which Ray prefers to its argument
    with redirect_stdout(io.StringIO()), _connected(address):  # Ray prints news of each dead actor there
        yield


@contextmanager
def _connected(address: str) -> Iterator[None]:
    import ray
    from ray.exceptions import AuthenticationError, RayError

    from workstead._ray.records import NAMESPACE

    try:
        with _in_time(), chdir("/"):  # Ray has the actors import from this folder first, on every node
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


@contextmanager
def _in_time() -> Iterator[None]:
    """Nothing interrupts `ray.init`, which waits for many minutes on a head that listens and does not answer."""

    def give_up() -> None:
        print(f"workstead: Ray's head gave no answer in {_SECONDS_TO_JOIN} seconds. See `ray status`.", file=sys.stderr)
        os._exit(1)

    timer = threading.Timer(_SECONDS_TO_JOIN, give_up)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _last_head() -> str | None:
    """Where Ray would look. It remembers a cluster that ended without `ray stop`."""
    with suppress(ImportError, TypeError, ConnectionError):  # the function is private, so it may change
        from ray._private.services import get_ray_address_from_environment

        return str(get_ray_address_from_environment("auto", None))
    return None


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
