"""Clients that work on every workspace through every machine, and write down all that they are told."""

import http.client
import io
import itertools
import random
import tarfile
import threading
import time
from collections import Counter, deque

from cluster.bucket import Handler, Listener
from cluster.checker import OK, REFUSED, UNKNOWN, Call, Evidence, content_of, summary_of
from cluster.machines import PATIENCE, NotSentError
from cluster.network import HUB
from helpers import eventually

WORKSPACES = 4
WITNESS_PORT = 9100
MOST_CALLS = 20_000  # of one writer
NOTHING_WAS_DONE = ("find_timeout", "attach_timeout", "shutting_down")
EXPECTED = (*NOTHING_WAS_DONE, "bucket_unreachable", "owner_lost")


class Witness(Handler):
    """Each run calls here first. Its files would not show a first execution that died with its node."""

    def do_GET(self):
        self.server.heard.append(self.path[1:])
        self.answer(200)


class Workspace:
    def __init__(self, cluster, name):
        self.cluster, self.name, self.path = cluster, name, f"/v1/workspaces/soak/{name}"
        self.calls, self.runs, self.doomed = [], {}, set()
        self.unanswered = deque()  # runs, which are sent again with the same key
        self.errors = Counter()
        self._numbers = itertools.count()

    def create(self, machine):
        self.cluster.insist(machine, "PUT", self.path)
        self.cluster.insist(machine, "POST", f"{self.path}/egress/set", {"allow": [f"{HUB}:{WITNESS_PORT}"]})
        self.cluster.insist(machine, "PUT", f"{self.path}/files/log", b"")
        self.cluster.insist(machine, "POST", f"{self.path}/fs/mkdir", {"path": "files", "exist_ok": True})

    def new_key(self):
        return f"{self.name}-{next(self._numbers)}"

    def new_run(self, backend, seconds):
        key = self.new_key()
        # It writes a file of its own, since of two runs that change one file the later wins.
        source = f"curl -sf http://{HUB}:{WITNESS_PORT}/{key}; sleep {seconds}; mkdir -p runs; echo > runs/{key}"
        self.runs[key] = {"source": source, "backend": backend, "timeout": 900}
        return key

    def act(self, machine, chance):
        kind = chance.choices(["put", "append", "read", "run"], [3, 4, 2, 1])[0]
        if kind == "run":
            try:
                key = self.unanswered.popleft()
            except IndexError:
                key = self.new_run(chance.choice(["shell", "shell", "container"]), chance.choice([0, 0.2, 1]))
            if not self.run(machine, key).status:
                self.unanswered.append(key)
        elif kind == "put":
            self._call(machine, kind, key := self.new_key(), "PUT", f"/files/files/{key}", content_of(key))
        elif kind == "append":
            self._call(machine, kind, key := self.new_key(), "PUT", "/files/log?mode=a", f"{key}\n".encode())
        else:
            self._call(machine, kind, self.new_key(), "GET", "/files/log")

    def run(self, machine, key, wait=20):
        return self._call(machine, "run", key, "POST", f"/runs?wait={wait}", self.runs[key], **{"idempotency-key": key})

    def written_since(self, moment):
        """The newest acknowledged write, if it was sent after then."""
        calls = itertools.takewhile(lambda call: call.ended > moment, self.calls[::-1])
        writes = (call for call in calls if call.outcome == OK and call.kind in ("put", "append"))
        return next((call for call in writes if call.began > moment), None)

    def evidence(self, machine, heard):
        def ask(method, path, body=None, **headers):
            return self.cluster.insist(machine, method, self.path + path, body, timeout=PATIENCE, **headers)

        # Sending every run again must find it, or start one that never began.
        results = {key: ask("POST", "/runs", run, **{"idempotency-key": key}).json() for key, run in self.runs.items()}
        with tarfile.open(fileobj=io.BytesIO(ask("GET", "/export").body)) as tar:
            tree = {each.name.removeprefix("./"): tar.extractfile(each).read() for each in tar if each.isfile()}
        writes = ask("POST", "/audit/records", {"op": "write"}).json()
        return Evidence(
            files={path[6:]: content for path, content in tree.items() if path.startswith("files/")},
            log=tree["log"].decode().splitlines(),
            finished={path[5:] for path in tree if path.startswith("runs/")},
            statuses={key: result["status"] for key, result in results.items()},
            executions=Counter(key for key in heard if key.startswith(f"{self.name}-")),
            audited={record["target"].rpartition("/")[2] for record in writes},
            doomed=self.doomed,
            problems=[*ask("POST", "/fsck").json(), *ask("POST", "/audit/verify", {}).json()["problems"]],
        )

    def _call(self, machine, kind, key, method, path, body=None, **headers):
        call = Call(kind, key, time.monotonic(), 0, UNKNOWN)
        try:
            answer = self.cluster.ask(machine, method, self.path + path, body, **headers)
        except NotSentError:
            call.outcome = REFUSED
        except (OSError, http.client.HTTPException):
            self.errors["no answer"] += 1
        else:
            call.owner = answer.owner
            if answer.status < 300:
                call.outcome = OK
                call.status = answer.json()["status"] if kind == "run" and answer.status == 200 else None
                call.seen = summary_of(answer.body.decode().splitlines()) if kind == "read" else None
            else:
                error = answer.json()["error"] if answer.body.startswith(b'{"error"') else {"code": answer.body}
                call.outcome = REFUSED if error["code"] in NOTHING_WAS_DONE else UNKNOWN
                self.errors[error["code"] if error["code"] in EXPECTED else f"{answer.status} {kind} {error}"] += 1
        call.ended = time.monotonic()
        self.calls.append(call)
        return call


class Writers:
    """One for each workspace and machine, so that one stuck on a stalled node holds up no other."""

    def __init__(self, cluster, seed):
        self._cluster, self._seed = cluster, seed
        self._threads, self._done = [], threading.Event()
        self.witness = Listener(cluster.network, WITNESS_PORT, Witness)
        self.witness.heard = []
        self.workspaces = [Workspace(cluster, f"w{number}") for number in range(WORKSPACES)]
        for workspace, machine in zip(self.workspaces, itertools.cycle(cluster.machines[::-1])):
            workspace.create(machine)

    def start_on(self, machine):
        for workspace in self.workspaces:
            self._threads.append(threading.Thread(target=self._write, args=[workspace, machine], daemon=True))
            self._threads[-1].start()

    def wait_for_writes(self):
        """Until each workspace has taken a new one. Returns the node that acknowledged each."""
        now = time.monotonic()
        return {each: eventually(lambda w=each: w.written_since(now), PATIENCE).owner[1] for each in self.workspaces}

    def stop(self, seconds=0):
        self._done.set()
        for thread in self._threads:
            thread.join(seconds)

    def close(self):
        self.stop()
        self.witness.close()

    def _write(self, workspace, machine):
        chance = random.Random(f"{self._seed} {workspace.name} {machine.address}")
        for _ in range(MOST_CALLS):
            if self._done.wait(chance.uniform(0, 0.6)) or not machine.is_on:
                return
            try:
                workspace.act(machine, chance)
            except Exception as error:  # such as an answer that makes no sense, which is then in no history
                workspace.errors[f"a writer failed with {error!r}"] += 1
