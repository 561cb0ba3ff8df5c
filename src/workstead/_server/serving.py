"""Listen, serve, and drain."""

import asyncio
import ctypes
import gc
import ipaddress
import logging
import os
import resource
import socket
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from types import FrameType

import uvicorn

from workstead._errors import InvalidArgumentError, UnavailableError
from workstead._home.layout import Layout, valid_names_in
from workstead._server.app import build
from workstead._server.protocol import Http, behind_proxies
from workstead._server.service import Service
from workstead._server.settings import Settings
from workstead._server.tokens import is_root

_SHORTEST_PUBLIC_SECRET = 20
_MOST_DESCRIPTORS = 65536
_DESCRIPTORS_A_WORKSPACE = 8  # five of its own, and room for connections and runs
_M_ARENA_MAX = -8
_LAST_REQUESTS_SECONDS = 5
_KEEP_ALIVE_SECONDS = 75  # longer than an agent thinks, and than proxies keep theirs


def serve(home: str | None, settings: Settings, say: Callable[[str], None]) -> None:
    secret = os.environ.get("WORKSTEAD_TOKEN", "").strip() or None
    ports = settings.port, settings.preview_port
    _share_one_heap()
    most_open = min(settings.max_open, _allow_more_descriptors() // _DESCRIPTORS_A_WORKSPACE)
    with ExitStack() as sockets:
        listener, second = (sockets.enter_context(listen(settings.host, port)) for port in ports)
        address, port = listener.getsockname()[:2]
        is_exposed = settings.url is not None or not ipaddress.ip_address(address).is_loopback
        if is_exposed and secret and len(secret) < _SHORTEST_PUBLIC_SECRET:
            raise InvalidArgumentError(
                f"$WORKSTEAD_TOKEN could be guessed. Give it {_SHORTEST_PUBLIC_SECRET} characters or more."
            )
        node, path = None, Layout(home).path
        if settings.bucket is not None:
            from workstead._server.node.node import Node

            node = Node(
                path, settings.bucket, settings, sockets.enter_context(listen(settings.host, settings.peer_port))
            )
        service = Service(home, replace(settings, max_open=most_open), secret, node)
        service.previews.listener = second
        local = f"http://{f'[{address}]' if ':' in address else address}:{port}"
        service.url = (settings.url or local).rstrip("/")
        server = _Server(service)
        if secret is None and not any(map(is_root, service.tokens.list())):
            say(f"The admin token, shown only this once: {service.tokens.create(name='admin', admin=True).secret}")
        service.lines.take_over()
        log = logging.getLogger("workstead.server")
        if node and any(valid_names_in(path / "workspaces")):
            log.warning("This home has workspaces of its own, which the fleet neither serves nor changes.")
        log.info("Serving %s at %s", node.bucket.url if node else path, local)
        gc.freeze()  # the libraries' objects last, and going over them would be much of each collection's pause
        with service.metrics.watching():
            server.run([listener])


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=4096
        )
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise UnavailableError(f"Cannot listen on {host}, port {port}: {cause}. Choose another.") from None


def _share_one_heap() -> None:
    """glibc gives threads heaps of their own, so the room that a closed workspace leaves may be no use to the next."""
    with suppress(AttributeError):  # another C library
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def _allow_more_descriptors() -> int:
    """The usual allowance is 1,024. Returns the one now in force."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):
        wanted = _MOST_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _MOST_DESCRIPTORS)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0] % sys.maxsize  # no limit reads as -1


class _Server(uvicorn.Server):
    """Goes on answering while runs end, so that their callers get their results."""

    def __init__(self, service: Service) -> None:
        super().__init__(
            uvicorn.Config(
                behind_proxies(build(service), os.environ.get("FORWARDED_ALLOW_IPS", "127.0.0.1,::1")),
                http=Http,
                proxy_headers=False,
                log_config=None,
                access_log=False,
                server_header=False,
                timeout_keep_alive=_KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=_LAST_REQUESTS_SECONDS,
            )
        )
        self._service = service
        self._signals = 0
        self._hurry = asyncio.Event()
        self._draining: asyncio.Task[None] | None = None

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._signals += 1

    async def on_tick(self, counter: int) -> bool:
        if self._signals and self._draining is None:
            self._draining = asyncio.create_task(self._service.drain(self._hurry))
        if self._signals > 1:
            self._hurry.set()
        return await super().on_tick(counter) or bool(self._draining and self._draining.done())
