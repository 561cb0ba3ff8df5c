"""The server's cheapest request for a file, against the same without its id, its line in the log and its metrics."""

import asyncio
from collections.abc import Iterator
from pathlib import Path

import workstead
from benchmarks.harness import Row, check, compare
from workstead._server.app import build
from workstead._server.logs import Lines
from workstead._server.observer import Observer
from workstead._server.service import Service
from workstead._server.settings import Settings

PATH = "/v1/workspaces/acme/demo/files/notes.txt"
TOKEN = "benchmark"


def rows(scratch: Path) -> Iterator[Row]:
    """No socket is in the way, so the share is larger than a caller would see."""
    with workstead.open("acme/demo", home=scratch / "home") as ws:
        ws.fs.write_bytes("notes.txt", bytes(1024))
    service = Service(scratch / "home", Settings(), TOKEN)
    with (scratch / "log").open("w") as log, asyncio.Runner() as runner:
        service.lines = Lines(service.home.path, TOKEN, log)
        observed, plain = build(service), build(service)
        plain.user_middleware = [each for each in plain.user_middleware if each.cls is not Observer]

        def watched() -> None:
            with service.metrics.watching():
                runner.run(_read(observed))

        name, unwatched = "Serve 1 KB, with logs and metrics", lambda: runner.run(_read(plain))
        yield compare(name, watched, "With neither", unwatched, at_most=1.15, rounds=5000)
        runner.run(service.residents.close_all())
    check((scratch / "log").read_text().count('"status":200'), 5001)


async def _read(app) -> None:
    async def receive() -> dict[str, object]:
        return {"type": "http.request"}

    async def send(message: dict[str, object]) -> None:
        check(message.get("status", 200), 200)

    scope = {"type": "http", "method": "GET", "path": PATH, "raw_path": PATH.encode(), "query_string": b""}
    headers = [(b"host", b"127.0.0.1"), (b"authorization", f"Bearer {TOKEN}".encode())]
    await app(scope | {"scheme": "http", "headers": headers}, receive, send)
