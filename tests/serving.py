"""A real `workstead serve` on loopback, for tests."""

import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx

from helpers import PROGRAM, eventually

ADMIN = "test-" + "0123456789" * 3


class Served:
    def __init__(self, process, url, home, log):
        self.process, self.url, self.home, self.log = process, url, Path(home), log
        self.token = ADMIN
        self.http = httpx.Client(base_url=url, headers=bearer(ADMIN), timeout=60, trust_env=False)

    def new_token(self, **scope):
        made = self.http.post("/v1/tokens", json=scope)
        assert made.status_code == 200, made.text
        return made.json()["secret"]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@contextmanager
def serving(home, *flags, env=None):
    """Its log is beside the home. A 500 that the test did not ask about still fails it."""
    log = Path(home).with_name(f"server-{os.urandom(4).hex()}.log")
    command = [PROGRAM, "serve", "--home", home, "--port", "0", "--drain", "0", *map(str, flags)]
    with log.open("wb") as file:
        process = subprocess.Popen(command, stderr=file, env=os.environ | {"WORKSTEAD_TOKEN": ADMIN} | (env or {}))
    try:
        found = eventually(lambda: re.search(r"Serving .* at (http://[\d.:]+)", log.read_text()) or process.poll(), 60)
        assert not isinstance(found, int), log.read_text()
        served = Served(process, found[1], home, log)
        with served.http:
            try:
                served.http.get("/healthz").raise_for_status()
            except httpx.HTTPError as error:
                error.add_note(log.read_text())
                raise
            yield served
    finally:
        process.terminate()
        try:
            process.wait(60)
        finally:
            process.kill()
    assert [line for line in log.read_text().splitlines() if "Traceback" in line] == [], log
