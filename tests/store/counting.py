"""Sends the server's application each common request, for `test_budgets`, which runs this under strace."""

import asyncio
import io
import json
import os
import sqlite3
import sys
from pathlib import Path

import httpx

import workstead
from workstead._audit import recorder
from workstead._fs import authority
from workstead._home.names import Name
from workstead._server.app import build
from workstead._server.logs import Lines
from workstead._server.service import Service
from workstead._server.settings import Settings
from workstead._store import store
from workstead._worker.channel import Channel

TEXT = "".join(f"line {number} of a file\n" for number in range(50))
READ = "import fs from 'node:fs/promises'; export default async () => (await fs.readFile('%s', 'utf8')).length"
counts = {"statements": 0, "compiled": 0, "trips": 0}


def count(kind):
    counts[kind] += 1


def traced_connection(*arguments, connect=sqlite3.connect, **options):
    connection = connect(*arguments, **options)
    connection.set_trace_callback(lambda sql: count("statements"))
    connection.set_authorizer(lambda *action: count("compiled") or sqlite3.SQLITE_OK)  # asked only while compiling
    return connection


def counted_send(self, *message, send=Channel.send):
    count("trips")
    send(self, *message)


def file(number):
    return f"src/d0/f{number * 20}.py"


def seed(folder):
    for number in range(1000):
        (path := folder / f"seed/src/d{number % 20}/f{number}.py").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(TEXT + "TODO\n" * (number % 50 == 0) + f"{number}\n")
    with workstead.open("p/a", home=folder / "home") as ws:
        ws.fs.import_from(folder / "seed", ".")


def operations(http):
    async def send(method, path, **body):
        return (await http.request(method, f"http://127.0.0.1/v1/workspaces/p/{path}", **body)).raise_for_status()

    async def run(source, backend="auto", name="a"):
        result = (await send("POST", f"{name}/runs", json={"source": source, "backend": backend})).json()
        assert result["exit_code"] == 0 and result["backend"] in ("shell", "javascript"), result

    async def first_answer(name):
        await send("PUT", name)
        await send("PUT", f"{name}/files/a.txt", content="x\n")
        await run("cat a.txt", name=name)

    async def first_answer_after_a_while(name):
        store._last_made = (None, 0.0, b"")
        await first_answer(name)

    return {
        "write": lambda number: send("PUT", f"a/files/src/d0/new{number}.txt", content=f"{TEXT}{number}"),
        "read": lambda number: send("GET", f"a/files/{file(number)}"),
        "cat": lambda number: run(f"cat {file(number)}"),
        "nl | sed -n": lambda number: run(f"nl -ba {file(number)} | sed -n '3,20p'"),
        "sed -i": lambda number: run(f"sed -i 's/line/row/' {file(number)}"),
        "sed -i with a pattern": lambda number: run(f"sed -i 's/of.*file/here/' {file(number)}"),
        "grep -r": lambda number: run("grep -rn TODO src"),
        "find": lambda number: run("find src -name '*.py' | wc -l"),
        "javascript": lambda number: run(READ % file(number), "javascript"),
        "new workspace": lambda number: first_answer(f"n{number}"),
        "new workspace after a while": lambda number: first_answer_after_a_while(f"m{number}"),
    }


async def measure(home):
    service, found = Service(home, Settings(), "secret"), {}
    service.lines = Lines(home, "secret", io.StringIO())
    transport = httpx.ASGITransport(build(service))
    async with httpx.AsyncClient(transport=transport, headers={"authorization": "Bearer secret"}) as http:
        for name, operation in operations(http).items():
            await operation(0)
            [ws] = service.residents.of(Name("p", "a"))
            ws._ledger.store.database.empty_wal()  # or a checkpoint might fall due, and sync
            ws.fs.write_text("first", name)  # an emptied log's header takes a sync of its own
            tries = []
            for number in range(1, 4):  # the least is taken, since every few thousand reads their records are saved
                counts.update(dict.fromkeys(counts, 0))
                os.access(f"/begin {name}", os.F_OK)
                await operation(number)
                os.access("/end", os.F_OK)
                tries.append(counts.copy())
            found[name] = {kind: min(each[kind] for each in tries) for kind in counts}
    await service.residents.close_all()
    return found


if __name__ == "__main__":
    seed(folder := Path(sys.argv[1]))
    sqlite3.connect, Channel.send = traced_connection, counted_send
    authority._FRESH_SECONDS = recorder.DRAIN_SECONDS = store._ALIKE_SECONDS = 3600  # so that no clock matters
    print(json.dumps(asyncio.run(measure(folder / "home"))))
