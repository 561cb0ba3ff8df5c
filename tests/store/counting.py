"""Does each common operation once, for `test_budgets`, which runs this under strace and reads the marks."""

import json
import os
import sqlite3
import sys

import workstead
from workstead._audit import recorder
from workstead._fs import authority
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
    return f"src/d{number % 20}/f{number}.py"


def main(home):
    sqlite3.connect, Channel.send = traced_connection, counted_send
    authority._FRESH_SECONDS = recorder.DRAIN_SECONDS = 3600  # so that nothing depends on the clock
    found, others = {}, []
    with workstead.open("a", home=home) as ws:

        def run(source, backend="auto"):
            result = ws.run(source, backend=backend)
            assert result.exit_code == 0 and result.backend in ("shell", "javascript"), result

        def first_answer(number):
            others.append(other := workstead.open(f"n{number}", home=home))
            other.fs.write_text("a.txt", "x\n")
            assert other.run("cat a.txt").stdout == "x\n"

        files = {file(number): TEXT + "TODO\n" * (number % 50 == 0) + f"{number}\n" for number in range(1000)}
        os.makedirs(seed := f"{home}-seed")
        for path, text in files.items():
            os.makedirs(os.path.dirname(f"{seed}/{path}"), exist_ok=True)
            with open(f"{seed}/{path}", "w") as written:
                written.write(text)
        ws.fs.import_from(seed, ".")
        operations = {
            "write": lambda number: ws.fs.write_text(f"src/d0/new{number}.txt", f"{TEXT}{number}"),
            "read": lambda number: ws.fs.read_text(file(number * 20)),
            "cat": lambda number: run(f"cat {file(number * 20)}"),
            "nl | sed -n": lambda number: run(f"nl -ba {file(number * 20)} | sed -n '3,20p'"),
            "sed -i": lambda number: run(f"sed -i 's/line/row/' {file(number * 20)}"),
            "grep -r": lambda number: run("grep -rn TODO src"),
            "find": lambda number: run("find src -name '*.py' | wc -l"),
            "javascript": lambda number: run(READ % file(number * 20), "javascript"),
            "new workspace": first_answer,
        }
        for name, operation in operations.items():
            operation(0)
            ws._ledger.store.database.query("PRAGMA wal_checkpoint(TRUNCATE)")  # or one might fall due, and sync
            ws.fs.write_text("first", name)  # an emptied log's header takes a sync of its own
            tries = []
            for number in range(1, 4):  # the least is taken, since every few thousand reads their records are saved
                counts.update(dict.fromkeys(counts, 0))
                os.access(f"/begin {name}", os.F_OK)
                operation(number)
                os.access("/end", os.F_OK)
                tries.append(counts.copy())
            found[name] = {kind: min(each[kind] for each in tries) for kind in counts}
    for other in others:
        other.close()
    print(json.dumps(found))


if __name__ == "__main__":
    main(sys.argv[1])
