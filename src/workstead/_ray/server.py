"""One `workstead serve`, as a child that cannot outlive the thread that started it."""

import fcntl
import hashlib
import itertools
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx

from workstead._home.layout import Layout
from workstead._ray.plan import Plan

SECONDS_TO_CLOSE = 60  # after --drain
_LARGEST_LOG = 64 << 20
_TAIL = 16 << 10
_SERVING = re.compile(r"Serving .* at http://\S+:(\d+)")
# Ray makes its workers the last to get the CPU, which would cost a server its lease. So the child takes the raylet's
# priority, if it is allowed to.
_BECOME_THE_SERVER = """
import contextlib, ctypes, os, signal, sys
actor, raylet = map(int, sys.argv[1:3])
PR_SET_PDEATHSIG = 1
ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
signal.pthread_sigmask(signal.SIG_SETMASK, [])
with contextlib.suppress(OSError):
    os.setpriority(os.PRIO_PROCESS, 0, os.getpriority(os.PRIO_PROCESS, raylet))
if os.getppid() == actor:
    os.execv(sys.executable, [sys.executable, "-P", "-m", "workstead", "serve", *sys.argv[3:]])
"""


class Server:
    def __init__(self, plan: Plan, address: str) -> None:
        self.url: str | None = None  # once it has answered
        self._plan, self._address = plan, address
        top = Layout(plan.home and os.path.expanduser(plan.home)).path / "ray"
        top.mkdir(mode=0o700, parents=True, exist_ok=True)
        _leave_the_front_of_the_oom_queue()
        with ExitStack() as held:
            place = _take_a_place(top, held)
            self.log = top / f"{place}.log"
            # What is cached from one bucket must never pass for another's.
            home = top / f"{place}-{hashlib.sha256(plan.flags['bucket'].encode()).hexdigest()[:8]}"
            arguments = [f"--home={home}", *plan.arguments(address, place)]
            with self.log.open("ab") as log:
                self._start_of_log = log.tell()
                self.process = subprocess.Popen(
                    [sys.executable, "-I", "-c", _BECOME_THE_SERVER, str(os.getpid()), str(os.getppid()), *arguments],
                    env=plan.environment(os.environ),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
            self._held = held.pop_all()

    def tend(self) -> None:
        """Notices when it is up, and keeps its log in bounds."""
        with suppress(OSError, httpx.HTTPError):  # no reason to end a server
            if self.url is None and (url := self._find_url()):
                with _client(url) as http:
                    http.get("/healthz")
                self.url = url
            elif self.url and self.log.stat().st_size > _LARGEST_LOG:
                shutil.copyfile(self.log, f"{self.log}.1")
                os.truncate(self.log, 0)
                self._start_of_log = 0

    def look(self) -> tuple[str, int | None]:
        """Its state, and how many workspaces it holds."""
        if self.url is None:
            return "starting", None
        headers = {"authorization": f"Bearer {self._plan.variables['WORKSTEAD_TOKEN'].strip()}"}
        with _client(self.url) as http:
            try:
                is_healthy = http.get("/healthz").is_success
            except httpx.HTTPError:
                return "unresponsive", None
            count = None
            with suppress(httpx.HTTPError, ValueError, LookupError):
                fleet = http.get("/v1/fleet", headers=headers).json()
                [count] = [node["workspaces"] for node in fleet["nodes"] if node["id"] == fleet["node"]]
        return "serving" if is_healthy else "unhealthy", count

    def stop(self) -> None:
        """Lets it hand its workspaces over."""
        self.process.terminate()
        try:
            self.process.wait(self._plan.setting("drain") + SECONDS_TO_CLOSE)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self._held.close()

    def why_it_ended(self) -> str:
        code = self.process.returncode
        if code < 0:
            return f"It was killed by signal {-code}."
        with suppress(OSError, IndexError), self.log.open("rb") as log:
            log.seek(max(self._start_of_log, self.log.stat().st_size - _TAIL))
            last = log.read().decode(errors="replace").strip().splitlines()[-1]
            if code and not last.startswith("{"):
                return last.removeprefix("workstead: ")
        return f"It exited with code {code}. See {self.log}."

    def _find_url(self) -> str | None:
        with self.log.open("rb") as log:
            log.seek(self._start_of_log)
            found = _SERVING.search(log.read().decode(errors="replace"))
        host = self._plan.flags.get("host", self._address)
        host = self._address if host in ("0.0.0.0", "::") else host
        return f"http://{f'[{host}]' if ':' in host else host}:{found[1]}" if found else None


def _client(url: str) -> httpx.Client:
    return httpx.Client(base_url=url, timeout=3, trust_env=False, verify=False)  # plain HTTP, so load no certificates


def _leave_the_front_of_the_oom_queue() -> None:
    """Ray has the kernel kill its workers first, and the server would die with this. So copy the raylet's score."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text(Path(f"/proc/{os.getppid()}/oom_score_adj").read_text())


def _take_a_place(top: Path, held: ExitStack) -> int:
    """The lowest number that no other Ray node on this machine has."""
    for place in itertools.count():
        lock = held.enter_context((top / f"{place}.lock").open("ab"))
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
    return place
