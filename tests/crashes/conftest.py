import subprocess
import sys
import textwrap

import pytest

_PRELUDE = """
import sys, time, workstead
from workstead._fs.mirror import mirror

def say(*words):
    print(*words, flush=True)

def relay(event):
    say(event.data.decode().strip())
"""


class Peer:
    """Another process with the workspace open as `ws`."""

    def __init__(self, code, options):
        program = f"{_PRELUDE}\nws = workstead.open('acme/test', **{options!r})\n{textwrap.dedent(code)}"
        self.process = subprocess.Popen(
            [sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def hear(self):
        return self.process.stdout.readline().strip()

    def tell(self):
        print(file=self.process.stdin, flush=True)

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def peer():
    started = []

    def start(code, **options):
        started.append(Peer(code, options))
        return started[-1]

    yield start
    for one in started:
        if not one.process.stdout.closed:
            one.kill()
