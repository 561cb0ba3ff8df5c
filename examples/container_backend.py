"""The container: real Linux, only while a command needs it. Run it with `python examples/container_backend.py`."""

import tempfile
import time

import workstead

PROGRAM = """\
import sqlite3

with sqlite3.connect("primes.db") as database:
    database.execute("CREATE TABLE primes (n)")
    primes = [n for n in range(2, 1000) if all(n % d for d in range(2, n))]
    database.executemany("INSERT INTO primes VALUES (?)", zip(primes))
print(len(primes), "primes")
"""

with tempfile.TemporaryDirectory() as home, workstead.open("demo/primes", home=home) as ws:
    ws.fs.write_text("primes.py", PROGRAM)

    result = ws.run("python primes.py")
    print(result.stdout + result.stderr, end="")
    print(f"It ran on {result.backend}, and {result.changes[0].kind} {result.changes[0].path}.")

    refused = ws.run("python -c \"import urllib.request as web; web.urlopen('https://example.com')\"")
    print(refused.notices[0])

    time.sleep(2)  # an agent thinking, which costs nothing
    print(ws.usage())
