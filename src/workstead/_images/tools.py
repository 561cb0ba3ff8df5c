"""Run skopeo, umoci and buildah, with their files kept on a workbench."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from workstead._errors import Error, UnavailableError

TO_PULL = ("skopeo", "umoci")
TO_BUILD = ("buildah", "umoci")
_TAIL_BYTES = 4000
_SECONDS_TO_END = 10
# Becomes the tool, which the kernel then ends if we are killed. Otherwise a build would run on with no owner.
_TIED_TO_US = """
import ctypes, os, signal, sys
PR_SET_PDEATHSIG = 1
ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))
for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(ignored, signal.SIG_DFL)
if os.getppid() == int(sys.argv[1]):
    os.execvp(sys.argv[2], sys.argv[2:])
"""


class ToolError(Error):
    """The last that a tool said before it failed."""


def missing(tools: Sequence[str]) -> str | None:
    if sys.platform != "linux":
        return "Images need Linux. Run Workstead in a Linux virtual machine to use them."
    if absent := [tool for tool in tools if shutil.which(tool) is None]:
        return (
            f"Install {' and '.join(absent)} first: `sudo apt install {' '.join(absent)}`, or with dnf, pacman or apk."
        )
    return None


def require(tools: Sequence[str]) -> None:
    if problem := missing(tools):
        raise UnavailableError(problem)


def on_a_terminal() -> bool:
    return sys.stderr is not None and os.isatty(2)


def announce(text: str) -> None:
    if on_a_terminal():
        print(text, file=sys.stderr, flush=True)


class Tools:
    """They run in `bench`, so that paths can be relative: their syntax has no room for one with a colon."""

    def __init__(self, bench: Path) -> None:
        self.bench = bench
        (temporary := bench / "tmp").mkdir()
        self._env = os.environ | dict.fromkeys(("TMPDIR", "XDG_DATA_HOME", "XDG_CACHE_HOME"), str(temporary))
        for name in filter(os.environ.get, ("REGISTRY_AUTH_FILE", "DOCKER_CONFIG")):
            self._env[name] = os.path.abspath(os.environ[name])
        self.skopeo = ["skopeo", "--tmpdir", temporary.name]

    def output(self, *argv: str) -> bytes:
        done = subprocess.run(argv, cwd=self.bench, env=self._env, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            raise _failure(argv[0], done.returncode, done.stderr)
        return done.stdout

    def run(self, *argv: str) -> None:
        """On a terminal, the tool's own progress is shown."""
        shown, tail = on_a_terminal(), b""
        reader, writer = os.pipe()
        with open(reader, "rb", buffering=0) as said:
            try:
                process = subprocess.Popen(
                    [sys.executable, "-I", "-S", "-c", _TIED_TO_US, str(os.getpid()), *argv],
                    cwd=self.bench,
                    env=self._env,
                    stdin=subprocess.DEVNULL,
                    stdout=2 if shown else writer,
                    stderr=writer,
                )
            finally:
                os.close(writer)
            try:
                while piece := said.read(1 << 16):
                    tail = (tail + piece)[-_TAIL_BYTES:]
                    if shown:
                        os.write(2, piece)
                process.wait()
            finally:
                _end(process)
        if process.returncode:
            raise _failure(argv[0], process.returncode, tail)


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.terminate()
    try:
        process.wait(_SECONDS_TO_END)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _failure(tool: str, exit_code: int, said: bytes) -> ToolError:
    lines = said[-_TAIL_BYTES:].decode(errors="replace").strip().splitlines()[-12:]
    return ToolError("\n".join([f"{tool} ended with {exit_code}:", *lines]))
