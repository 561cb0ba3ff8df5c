"""One workspace that runs git under `auto`, beside one that only ever runs real git."""

import shlex
import tempfile
from collections import Counter
from contextlib import ExitStack

import workstead
from helpers import stored_tree
from workstead.backends import Container, Shell

ENV = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "Dev"), ("EMAIL", "dev@example.com"), ("DATE", "2026-01-02T03:04:05Z"))
}
# git knows the empty tree, 4b825dc, by heart, and does not always store it.
INSIDE = "git fsck --strict --no-dangling 2>&1 | grep -v 4b825dc"
INSIDE += "; git ls-files -s; git for-each-ref; cat .git/HEAD .git/config; git reflog"


class Twins(ExitStack):
    def __init__(self):
        super().__init__()
        home = self.enter_context(tempfile.TemporaryDirectory())
        self.ours = self.enter_context(workstead.open("ours", home=home, backends=[Shell(), Container(sleep_after=99)]))
        self.real = self.enter_context(workstead.open("real", home=home, backends=[Container(sleep_after=99)]))
        self.env = dict(ENV)
        self.isolated, self.total = Counter(), Counter()

    def set_up(self, script):
        """Real bash on both sides."""
        return [ws.run(script, backend="container", env=self.env) for ws in (self.ours, self.real)][1]

    def write(self, path, content):
        for ws in (self.ours, self.real):
            ws.fs.write_bytes(path, content)

    def git(self, line, cwd="."):
        """Returns whether the isolate answered."""
        ours, real = (ws.run(f"git {line}", cwd=cwd, env=self.env) for ws in (self.ours, self.real))
        assert (ours.stdout_bytes, ours.stderr_bytes, ours.exit_code) == (
            real.stdout_bytes,
            real.stderr_bytes,
            real.exit_code,
        ), f"git {line}"
        command = next(word for word in shlex.split(line) if word.isalpha() or word in ("ls-files", "rev-parse"))
        self.total[command] += 1
        self.isolated[command] += ours.backend == "shell"
        return ours.backend == "shell"

    def compare(self):
        """The working trees are equal, and real git finds the same in both repositories."""
        ours, real = (
            {path: entry for path, entry in stored_tree(ws).items() if ".git" not in path.split("/")}
            for ws in (self.ours, self.real)
        )
        assert ours == real
        ours, real = (ws.run(INSIDE, backend="container").stdout for ws in (self.ours, self.real))
        assert ours == real
