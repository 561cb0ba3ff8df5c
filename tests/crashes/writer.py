"""The soak's victim: a seeded mix of every kind of change, each announced before it starts and once it has returned.

What a writer owns is a model: a name for each thing (its folder, a snapshot, a fork), and the digests of its files.
"""

import random
import time

import workstead
from crashes.observing import digest

NAME = "acme/soak"
MOST_ACTIONS = 15
_KEPT_STEPS = 100  # more than two writers take in a round, so that the checker can find each one


class CutShort(Exception):
    """The other writer was killed, and took this one's container with it."""


class Writer:
    def __init__(self, root, lane, model, seed, pipe, *, alone):
        self.root, self.lane, self.model, self.pipe, self.alone = root, lane, model, pipe, alone
        self.random = random.Random(seed)
        self.home = workstead.Home(root / "home")

    def work(self):
        self.act("open", {}, self.open)
        actions = [self.write, self.stream, self.remove, self.import_, self.shell, self.container, self.container]
        actions += [self.undo, self.snapshot, self.fork, self.template, self.archive, self.gc]
        for _ in range(MOST_ACTIONS):
            self.random.choice(actions + [self.restore] * self.alone)()  # a restore would take the other's work too

    def act(self, kind, changes, call):
        """`changes` has the new files of each thing that `call` changes, or None for one that it removes."""
        after = {thing: files for thing, files in (self.model | changes).items() if files is not None}
        self.pipe.send(("begin", kind, after))
        began = time.monotonic()
        outcome = call()
        if isinstance(outcome, workstead.Result):
            if outcome.status == "lost" and not self.alone:
                raise CutShort
            assert (outcome.status, outcome.exit_code) == ("completed", 0), outcome
        self.model = after
        self.pipe.send(("done", getattr(outcome, "id", None), time.monotonic() - began))

    def change(self, kind, files, call):
        files = {name: value for name, value in (self.files | files).items() if value is not None}
        self.act(kind, {"live": files}, call)

    @property
    def files(self):
        return self.model["live"]

    def names(self, count):
        return self.random.sample("abcdef", count)

    def open(self):
        self.ws = workstead.open(NAME, home=self.home.path, actor=self.lane)

    def write(self):
        [name], data = self.names(1), self.random.randbytes(self.random.randrange(1, 20_000))
        self.change("write", {name: digest(data)}, lambda: self.ws.fs.write_bytes(f"{self.lane}/{name}", data))

    def stream(self):
        [name], data = self.names(1), self.random.randbytes(600_000)

        def call():
            with self.ws.fs.open(f"{self.lane}/{name}", "wb") as file:
                file.write(data)

        self.change("stream", {name: digest(data)}, call)

    def remove(self):
        if self.files:
            name = self.random.choice(sorted(self.files))
            self.change("remove", {name: None}, lambda: self.ws.fs.remove(f"{self.lane}/{name}"))

    def import_(self):
        source, files = self.root / f"source-{self.lane}", {name: self.random.randbytes(5000) for name in "abc"}
        source.mkdir(exist_ok=True)
        for name, data in files.items():
            (source / name).write_bytes(data)
        digests = {name: digest(data) for name, data in files.items()}
        self.change("import", digests, lambda: self.ws.fs.import_from(source, self.lane))

    def shell(self):
        self.run("shell", self.names(3), "echo {text} > {path}")

    def container(self):
        if self.alone:
            self.run("container", self.names(3), "echo {text} > {path}")
        else:  # the other writer's step collects whatever is there, so this must appear all at once
            self.run("container", self.names(1), f"echo {{text}} > {self.lane}.new; mv {self.lane}.new {{path}}")

    def run(self, backend, names, form):
        text = self.random.random()
        source = "; ".join(form.format(text=text, path=f"{self.lane}/{name}") for name in names)
        files = dict.fromkeys(names, digest(f"{text}\n".encode()))
        self.change(backend, files, lambda: self.ws.run(source, backend=backend))

    def undo(self):
        before = self.files
        self.write()
        step = [step for step in self.ws.history.steps(_KEPT_STEPS) if (step.actor, step.op) == (self.lane, "write")][
            -1
        ]
        self.act("undo", {"live": before}, lambda: self.ws.history.undo(step))

    def snapshot(self):
        if "snapshot" in self.model:
            self.act("unsnapshot", {"snapshot": None}, lambda: self.ws.history.delete_snapshot(self.lane))
        self.act("snapshot", {"snapshot": self.files}, lambda: self.ws.history.snapshot(self.lane))

    def restore(self):
        label, before = "restore-point", self.files
        if label in [snapshot.label for snapshot in self.ws.history.snapshots()]:
            self.ws.history.delete_snapshot(label)
        self.ws.history.snapshot(label)
        self.import_()
        self.act("restore", {"live": before}, lambda: self.ws.history.restore(label))

    def fork(self):
        self.act("fork", {"fork": self.files}, self.replacing("fork", lambda name: self.ws.fork(name).close()))

    def template(self):
        self.act("template", {"template": self.files}, lambda: self.ws.save_template(self.lane))
        create = self.replacing(
            "new", lambda name: workstead.open(name, home=self.home.path, template=self.lane).close()
        )
        self.act("create", {"new": self.files}, create)

    def archive(self):
        path = self.root / f"{self.lane}.gz"
        if "fork" in self.model:
            files = self.model["fork"]
            self.act("archive", {"archive": files}, lambda: self.home.archive(f"acme/{self.lane}-fork", path))
            self.act("unarchive", {"copy": files}, self.replacing("copy", lambda name: self.home.unarchive(name, path)))

    def replacing(self, thing, make):
        """Delete the workspace `thing`, as an action of its own, and return the call that makes it again."""
        name = f"acme/{self.lane}-{thing}"

        def delete():
            try:
                self.home.delete(name)
            except workstead.BusyError:  # the other writer's gc is looking at it
                time.sleep(0.01)
                delete()

        if thing in self.model:
            self.act("delete", {thing: None}, delete)
        return lambda: make(name)

    def gc(self):
        self.act("close", {}, self.ws.close)
        budget = self.random.choice([0, 1 << 30])
        self.act("gc", {}, lambda: self.home.gc(keep_steps=_KEPT_STEPS, keep_seconds=0, directory_bytes=budget))
        self.act("open", {}, self.open)
