"""A real `workstead serve` with its default settings unless flags are given, and the lightest of clients."""

import http.client
import json
import os
import re
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple


class Server(NamedTuple):
    process: subprocess.Popen[bytes]
    port: int
    token: str

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def cpu_seconds(self) -> float:
        """Its own, without its workers'."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def mebibytes(self) -> float:
        """The proportional memory of it and all its workers and containers."""
        pids, total = [self.process.pid], 0
        for pid in pids:
            with suppress(OSError, ValueError):  # it has just ended
                for task in os.listdir(f"/proc/{pid}/task"):
                    with suppress(OSError):
                        pids += map(int, Path(f"/proc/{pid}/task/{task}/children").read_text().split())
                words = Path(f"/proc/{pid}/smaps_rollup").read_text().split()
                total += int(words[words.index("Pss:") + 1])
        return total / 1024


class Connection:
    def __init__(self, server: Server) -> None:
        self._http = http.client.HTTPConnection("127.0.0.1", server.port, timeout=300)
        self._headers = {"Authorization": f"Bearer {server.token}", "Content-Type": "application/json"}
        self._last_asked = 0.0

    def send(self, method: str, path: str, body: Any = None) -> bytes:
        """`path` is beneath /v1/workspaces/. Any answer but success raises."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        self._last_asked = time.monotonic()
        self._http.request(method, f"/v1/workspaces/{path}", data, self._headers)
        answer = self._http.getresponse()
        content = answer.read()
        if answer.status >= 300:
            raise AssertionError(f"{method} {path} gave {answer.status}: {content!r}")
        return content

    def renew(self) -> None:
        """Connects again unless it was just used. A server hangs up after a few seconds, perhaps under a request."""
        if time.monotonic() - self._last_asked > 1:
            self._http.close()
            self._http.connect()

    def close(self) -> None:
        self._http.close()


@contextmanager
def serving(home: Path, *flags: str, env: Mapping[str, str] = {}) -> Iterator[Server]:
    token, log = env.get("WORKSTEAD_TOKEN") or secrets.token_hex(16), home.with_suffix(".log")
    command = [sys.executable, "-m", "workstead", "serve", "--home", str(home), "--port", "0", *flags]
    with log.open("wb") as file:
        process = subprocess.Popen(command, stderr=file, env=os.environ | {**env, "WORKSTEAD_TOKEN": token})
    try:
        while not (found := re.search(r"Serving .* at http://[\d.]+:(\d+)", log.read_text())):
            if process.poll() is not None:
                raise SystemExit(log.read_text())
            time.sleep(0.05)
        yield Server(process, int(found[1]), token)
    finally:
        process.terminate()
        process.wait()
